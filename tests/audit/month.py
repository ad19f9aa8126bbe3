"""A month of a support agent on three hosts, under a witness, and what truly happened in it."""

import os
import pickle
import sys
import time
from contextlib import chdir, contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from importlib import import_module, invalidate_caches
from pathlib import Path

import pytest

from governed import Agent, Ledger, Principal, Runtime, ScriptedModel, ToolCall
from governed.ledger.folder_lock import FolderLock
from tests.kit import cli, entries, write
from tests.ledger.kit import make_key
from tests.ledger.vouchers import WITNESS_KEY, witness

HOSTS = ("a", "b", "c")
KEY_FILES = ("a.key", "b.key", "b2.key", "c.key")
KEYS = [part for name in KEY_FILES for part in ("--key", f"{name}.pub")]
ANCHORS = [*KEYS, "--witness-key", WITNESS_KEY, "--witnessed", "seen"]
WEEK = ["--since", "2026-03-09", "--until", "2026-03-16"]
PEOPLE = ("ana", "u-1", "u-17", "zoë")
MANAGERS = ("mia", "max")
DAYS, ASKED_A_DAY, DAYS_WITH_SILENCE = 25, 10, 11
NEW_CODE, NEW_KEY, ERASURE, NEW_MANIFEST, HALT = 6, 12, 15, 20, 23  # the day of each
TOOLS = """
from governed import tool

@tool
async def refund(order: str, amount: int) -> str:
    return "{}"
"""


@dataclass
class TrueCall:
    day: int
    run: str
    principal: str
    tool: str
    verdict: str
    outcome: str
    order: str = ""
    answer: str = ""
    by: str = ""


@dataclass
class Month:
    folder: Path
    calls: list[TrueCall] = field(default_factory=list)
    manifests: list[str] = field(default_factory=list)

    @property
    def asked(self):
        return [call for call in self.calls if call.verdict == "ask"]


@contextmanager
def clock():
    """Gives a function that sets the time, which then runs on."""
    real, shift = time.time_ns, [0]

    def set_to(moment):
        shift[0] = int(datetime.fromisoformat(f"{moment}Z").timestamp() * 1e9) - real()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(time, "time_ns", lambda: real() + shift[0])
        patch.setattr(time, "time", lambda: (real() + shift[0]) / 1e9)
        yield set_to


def agent_of(day):
    name = "desk_tools"
    write({f"{name}.py": TOOLS.format("Refunded." if day < NEW_CODE else "Refunded, with our apologies.")})
    sys.modules.pop(name, None)
    invalidate_caches()
    refunds = [ToolCall("refund", {"order": f"o-{day}-{n}", "amount": 200 + n}) for n in range(ASKED_A_DAY)]
    reads = [ToolCall("read_file", {"path": path}) for path in ("notes/a.md", ".env")]
    limit = {"max": 100 if day < NEW_MANIFEST else 50, "otherwise": "ask"}
    policy = {
        "filesystem": {"read": ["notes/**"]},
        "tools": {"refund": {"record": ["order"], "arguments": {"amount": limit}}},
        "approvals": {"by": {"role": "manager"}, "expires": "8h"},
    }
    tools = ["read_file", import_module(name).refund]
    return Agent("support", model=ScriptedModel([[*reads, *refunds], "Done."]), tools=tools, policy=policy)


def simulate():
    """In the current folder. Each day a run pauses at 20:00, and goes on at 05:00 on the next host."""
    month = Month(Path.cwd())
    write({"notes/a.md": "Be kind."})
    make_key("payloads.key")
    with clock() as set_time, witness(*KEY_FILES) as server, pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(month.folder)
        patch.setattr(sys, "dont_write_bytecode", True)
        keys = {host: f"{host}.key" for host in HOSTS}

        def on(host):
            options = {"other_keys": "b.key.pub", "payload_key": "payloads.key", "witnesses": [server.url]}
            return Runtime(ledger=Ledger(host, sync="os", key=keys[host], segment_bytes=100_000, **options))

        for day in range(1, DAYS + 1):
            agent, person, manager = agent_of(day), PEOPLE[day % 4], MANAGERS[day % 2]
            keys["b"] = "b.key" if day < NEW_KEY else "b2.key"
            month.manifests = [*dict.fromkeys([*month.manifests, agent.manifest().hash])]
            set_time(f"2026-03-{day:02}T20:00")
            with on(HOSTS[day % 3]) as runtime:
                paused = runtime.run_sync(agent, "Help", principal=Principal(person))
            whose = day, paused.run_id, person
            month.calls += [TrueCall(*whose, "read_file", *end) for end in (("allow", "ok"), ("deny", "not_run"))]
            set_time(f"2026-03-{day:02}T20:45")
            with on(HOSTS[(day + 1) % 3]) as runtime:
                for request in paused.approvals:
                    order, by = request.arguments["order"], Principal(manager, {"role": "manager"})
                    if order.endswith("-0") and day <= DAYS_WITH_SILENCE:
                        end = "not_run", order, "unanswered"
                    elif order.endswith("-1"):
                        runtime.reject_sync(request.call, by=by)
                        end = "not_run", order, "rejected", manager
                    else:
                        runtime.approve_sync(request.call, by=by)
                        end = "ok", order, "approved", manager
                    month.calls.append(TrueCall(*whose, "refund", "ask", *end))
            set_time(f"2026-03-{day + 1:02}T05:00")
            with on(HOSTS[(day + 2) % 3]) as runtime:
                assert runtime.resume_sync(agent, paused.run_id).status == "completed"
                if day == ERASURE:
                    assert runtime.erase_sync(principal="ana")
            if day == HALT:
                options = ["--ledger", "a", "--key", "a.key", "--witness", server.url, "--by", "ops"]
                halted = cli("halt", "--tool", "refund", "--reason", "Incident 7", *options)
                assert halted.exit_code == 0, halted.stderr
                set_time(f"2026-03-{day + 1:02}T11:00")
                assert cli("unhalt", entries("halt.set", "a")[0]["halt"], *options).exit_code == 0
        set_time("2026-04-01T09:00")
        assert cli("witness", "list", server.url, "-o", "seen").exit_code == 0
    return month


def shared_month(tmp_path_factory):
    """Made once for all of pytest's processes, with a bundle of one week."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "month"
    folder.mkdir(exist_ok=True)
    with FolderLock(folder), chdir(folder):
        if not Path("truth").exists():
            month = simulate()
            made = cli("ledger", "bundle", *HOSTS, *WEEK, *KEYS, "-o", "week.zip")
            assert made.exit_code == 0, made.output
            Path("truth").write_bytes(pickle.dumps(month))
        return pickle.loads(Path("truth").read_bytes())
