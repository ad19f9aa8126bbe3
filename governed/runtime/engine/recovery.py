"""Brings a journal and the ledger into agreement after a crash.

The ledger is flushed before a tool starts and the journal isn't, so after a power cut the ledger may know of calls that
the journal has lost. Those still count, and are never repeated unasked.
"""

from __future__ import annotations

from contextlib import suppress
from decimal import Decimal
from functools import cache
from pathlib import Path
from typing import Any

from msgspec import to_builtins

from governed.ledger import Ledger
from governed.ledger.records import records_about
from governed.policy.arguments import added
from governed.policy.facts import Value
from governed.runtime.state.journal_state import JournalState
from governed.runtime.state.store import Row


@cache
def boot_id() -> str:
    """While it stays the same, the system has lost no write. Empty where it can't be known."""
    with suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return ""


def reconcile(past: JournalState, ledger: Ledger) -> tuple[list[Row], list[dict[str, Any]]]:
    """The rows that the journal lacks, and the `tool.finished` entries that the ledger lacks."""
    start = max(index for index, row in enumerate(past.rows) if row["kind"] in ("header", "resumed"))
    attempt, rows = past.rows[start], past.rows[start:]
    complete = bool(boot_id()) and attempt["boot"] == boot_id()
    known = {row["seq"] for row in rows if row["kind"] in ("starting", "orphan")}
    started = {row["seq"] for row in rows if row["kind"] == "starting" or row.get("doubtful")}
    orphans = []
    unfinished: dict[str, dict[str, Any]] = {}
    for seq, record in records_about(ledger.folder, past.header["run"], attempt["seq"]):
        entry = to_builtins(record) | {"seq": seq}
        if entry["type"] == "tool.finished":
            unfinished.pop(entry["call"], None)
        elif entry["type"] == "tool.decided" and entry["verdict"] == "allow" and "hop" not in entry:
            status = "not_run" if complete and entry["seq"] not in started else "unknown"
            unfinished[entry["call"]] = {key: entry[key] for key in ("manifest", "run", "call")} | {"status": status}
            if entry["seq"] not in known:
                orphans.append(_orphan(entry, doubtful=not complete))
    return orphans, list(unfinished.values())


def _orphan(entry: dict[str, Any], doubtful: bool) -> Row:
    facts, amounts = entry["facts"], {}
    for name in facts.get("totals", ()):
        numbers = [Value(Decimal(each["number"])) for each in facts["values"][name] if "number" in each]
        amounts[name] = str(added(Decimal(0), numbers))
    row = {"kind": "orphan", "doubtful": doubtful, "amounts": amounts, "digest": entry["arguments_digest"]}
    return row | {"labels": entry.get("labels", [])} | {key: entry[key] for key in ("run", "call", "tool", "seq")}
