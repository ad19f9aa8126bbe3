"""Which entries a period's bundle needs: one unbroken stretch of each ledger, so that the chain shows it to be whole.

It takes in each run that has an entry in the period, each earlier run that a limit still counted, each halt that still
held, and one entry beyond each end of the period.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from governed.audit.entry_stream import Placed, read
from governed.audit.halt_checks import recorded_halts
from governed.ledger.entry import root_of
from governed.ledger.period import Period
from governed.ledger.records import RunRecord, ToolDecided
from governed.policy.business.business_facts import CountRecord

Ledgers = Mapping[str, Sequence[Path]]  # by origin, each after its archives


@dataclass(slots=True)
class Extent:
    """The `seq` of the first entry and of the last. Either may lie past what the ledger has."""

    first: int = sys.maxsize
    last: int = -1

    def take(self, seq: int) -> None:
        self.first, self.last = min(self.first, seq), max(self.last, seq)


def extents(ledgers: Ledgers, period: Period) -> dict[str, Extent]:
    found = {origin: Extent() for origin in ledgers}
    if not period.is_bounded:
        return {origin: Extent(0, sys.maxsize) for origin in ledgers}
    roots: set[str] = set()
    counted_since: dict[str, int] = {}  # by counter, in microseconds
    # 1. The period itself, with one more entry at each end.
    for origin, placed in _entries(ledgers):
        extent, seq = found[origin], placed.entry["seq"]
        if period.since is None or placed.time >= period.since:
            extent.first = min(extent.first, seq - 1)
        if period.until is None or placed.time < period.until:
            extent.last = seq + 1
        if isinstance(record := placed.record, RunRecord) and period.holds(placed.time):
            roots.add(root_of(record.run))
            for now, count in _counts(placed):
                since = 0 if count.within is None else now - count.within * 1_000_000
                counted_since[count.counter] = min(since, counted_since.get(count.counter, since))
    # 2. The earlier runs whose calls the limits still counted.
    for _, placed in _entries(ledgers) if counted_since and period.since else ():
        if isinstance(record := placed.record, RunRecord) and placed.time < (period.since or ""):
            takings = [count for _, count in _counts(placed) if count.at and count.counter in counted_since]
            if any((count.at or 0) > counted_since[count.counter] for count in takings):
                roots.add(root_of(record.run))
    # 3. All entries of those runs, and the halts.
    for origin, placed in _entries(ledgers):
        if isinstance(record := placed.record, RunRecord) and root_of(record.run) in roots:
            found[origin].take(placed.entry["seq"])
    origins = {folder: origin for origin, folders in ledgers.items() for folder in folders}
    for halt in recorded_halts([*origins]):
        if period.meets(halt.time, halt.lifted or "9999"):
            found[origins[halt.placed.folder]].take(halt.placed.entry["seq"])
    return found


def _entries(ledgers: Ledgers) -> Iterator[tuple[str, Placed]]:
    return ((origin, placed) for origin, folders in ledgers.items() for folder in folders for placed in read(folder))


def _counts(placed: Placed) -> list[tuple[int, CountRecord]]:
    business = placed.record.facts.business if isinstance(placed.record, ToolDecided) else None
    return [(business.now, count) for count in business.counts] if business else []
