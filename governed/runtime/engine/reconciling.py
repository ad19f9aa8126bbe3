"""Brings a journal and the ledger into agreement after a crash.

The ledger is flushed before a tool starts and the journal isn't, so after a power cut the ledger may know of calls that
the journal has lost. Those still count, and are never repeated unasked.
"""

from __future__ import annotations

import asyncio
from contextlib import suppress
from decimal import Decimal
from functools import cache
from pathlib import Path

from governed.guard.business.business_state import Charge, Counters
from governed.ledger.record_search import records_about
from governed.ledger.recorder import Recorder
from governed.ledger.records import ToolDecided, ToolEnded
from governed.policy.arguments import added
from governed.policy.facts import Value
from governed.policy.verdict import Verdict
from governed.runtime.state.journal_state import JournalState
from governed.runtime.state.rows import CallStarting, OrphanCall
from governed.runtime.state.store import Journal


@cache
def boot_id() -> str:
    """While it stays the same, the system has lost no write. Empty where it can't be known."""
    with suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return ""


async def reconciled(history: JournalState, journal: Journal, recorder: Recorder, counters: Counters) -> JournalState:
    """Give each decision its outcome, and count those that the journal never heard of."""
    orphans, outcomes, unused = await asyncio.to_thread(_differences, history)
    for row in orphans:
        await journal.append(row)
    for record in outcomes:
        recorder.write(record)
    if unused:
        await counters.give_back(unused)
    return JournalState(history.root, [*history.rows, *orphans])


def _differences(history: JournalState) -> tuple[list[OrphanCall], list[ToolEnded], list[Charge]]:
    """The rows that the journal lacks, the entries that the ledger lacks, and the shares of calls that never ran."""
    attempt, rows = history.attempts[-1]
    is_whole = bool(boot_id()) and attempt.boot == boot_id()
    calls = [row for row in rows if isinstance(row, CallStarting | OrphanCall)]
    known = {row.seq for row in calls}
    started = {row.seq for row in calls if isinstance(row, CallStarting) or row.doubtful}
    orphans = []
    shares: dict[str, list[Charge]] = {}
    unfinished: dict[str, ToolEnded] = {}
    for seq, record in records_about(Path(attempt.ledger), history.root, attempt.seq):
        if isinstance(record, ToolEnded):
            unfinished.pop(record.call, None)
        elif isinstance(record, ToolDecided) and record.verdict is Verdict.ALLOW and record.hop is None:
            status = "not_run" if is_whole and seq not in started else "unknown"
            unfinished[record.call] = ToolEnded(
                manifest=record.manifest, run=record.run, call=record.call, status=status
            )
            counts = record.facts.business.counts if record.facts.business else ()
            shares[record.call] = [Charge(it.counter, it.at or 0, Decimal(it.amount), record.call) for it in counts]
            if seq not in known:
                orphans.append(_orphan(seq, record, doubtful=not is_whole))
    unused = [charge for call, end in unfinished.items() if end.status == "not_run" for charge in shares[call]]
    return orphans, list(unfinished.values()), unused


def _orphan(seq: int, record: ToolDecided, doubtful: bool) -> OrphanCall:
    amounts = {}
    for name in record.facts.totals:
        numbers = [Value(Decimal(each.number)) for each in record.facts.values[name] if each.number is not None]
        amounts[name] = added(Decimal(0), numbers)
    return OrphanCall(
        run=record.run,
        call=record.call,
        tool=record.tool,
        seq=seq,
        amounts=amounts,
        labels=[*(record.labels or ())],
        digest=record.arguments_digest or "",
        doubtful=doubtful,
    )
