"""Asks the person at the terminal about a call."""

from __future__ import annotations

import getpass
import json
import sys
import threading
import time

from governed.errors import InputError
from governed.formats.text import inert
from governed.guard.approvals import Approval, ApprovalRequest, check_answer, person_at_hand, quorum_of

_one_at_a_time = threading.Lock()


def describe(request: ApprovalRequest) -> str:
    """The exact call, with nothing cut and nothing that a terminal would act on or hide."""
    lines = [f"{request.agent} wants to call {request.tool}"]
    lines += [f"  {name} = {json.dumps(value, ensure_ascii=False)}" for name, value in request.arguments.items()]
    lines.append(f"Why it asks: {' '.join(request.reasons) or request.reason} ({request.rule})")
    so_far = f"; so far {', '.join(request.approved_by)}" if request.approved_by else ""
    lines.append(f"It needs: {' and '.join(map(str, quorum_of(request).needs))}{so_far}")
    if request.requester:
        lines.append(f"For: {request.requester}" + (f" of {request.tenant}" if request.tenant else ""))
    lines.append(f"Call {request.call}, expires {time.strftime('%Y-%m-%d %H:%M UTC', time.gmtime(request.expires))}")
    return "\n".join(map(inert, lines))


def ask_on_terminal(request: ApprovalRequest) -> Approval | None:
    """An `approver`. The login name is recorded as unauthenticated, so a call that needs more than that waits.

    The person at the terminal gave the run its principal, and so confirms as the requester.
    """
    try:
        name = person_at_hand(request, getpass.getuser())
        check_answer(request, Approval(True, name))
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
