"""Asks the person at the terminal about a call."""

from __future__ import annotations

import getpass
import json
import sys
import threading
import time

from governed.errors import InputError
from governed.formats.text import inert
from governed.guard.approvals import Approval, ApprovalRequest

_one_at_a_time = threading.Lock()


def describe(request: ApprovalRequest) -> str:
    """The exact call, with nothing cut and nothing that a terminal would act on or hide."""
    lines = [f"{request.agent} wants to call {request.tool}"]
    lines += [f"  {name} = {json.dumps(value, ensure_ascii=False)}" for name, value in request.arguments.items()]
    lines += [
        f"Why it asks: {request.reason} ({request.rule})",
        *([f"For: {request.requester}"] if request.requester else ()),
    ]
    lines.append(f"Call {request.call}, expires {time.strftime('%Y-%m-%d %H:%M UTC', time.gmtime(request.expires))}")
    return "\n".join(map(inert, lines))


def ask_on_terminal(request: ApprovalRequest) -> Approval | None:
    """An `approver`. The login name is recorded as unauthenticated, so a call that needs more than that waits."""
    try:
        name = getpass.getuser()
        request._check(Approval(True, name))
    except (InputError, OSError, KeyError):
        return None
    with _one_at_a_time:
        print(
            f"\n{describe(request)}\nApprove? [y]es, [n]o, or Enter to decide later: ",
            end="",
            file=sys.stderr,
            flush=True,
        )
        answer = sys.stdin.readline().strip().lower()
    return Approval(answer in ("y", "yes"), name) if answer in ("y", "yes", "n", "no") else None
