"""Halts as the ledgers tell them. No matching call may be allowed more than a second after one, until it is lifted."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from governed.audit.entry_stream import Placed, of_kind
from governed.audit.recorded_runs import RecordedRun
from governed.ledger import entry
from governed.ledger.period import in_utc
from governed.ledger.records import HaltLifted, HaltSet, ToolDecided
from governed.policy.arguments import name_matches

_SPREADING_SECONDS = 1  # for a halt to reach every process


@dataclass(slots=True)
class RecordedHalt:
    record: HaltSet
    placed: Placed
    binds_after: str
    lifted: str = ""
    lifted_by: str = ""

    @property
    def time(self) -> str:
        return self.placed.time

    def stops(self, decided: ToolDecided, time: str, run: RecordedRun) -> bool:
        """An agent or a manifest takes its children with it."""
        if time <= self.binds_after or (self.lifted and time >= self.lifted):
            return False
        matches, manifests = self.record.matches, [each.manifest for each in _with_ancestors(run)]
        return (
            any(matches.get("agent", each.name) == each.name for each in manifests)
            and any(each.hash.startswith(matches.get("manifest", "")) for each in manifests)
            and name_matches(matches.get("tool", "*"), decided.tool)
            and matches.get("principal", run.principal) == run.principal
            and matches.get("tenant", run.tenant) == run.tenant
        )


def recorded_halts(folders: Sequence[Path]) -> list[RecordedHalt]:
    """Read before the calls, since any ledger may hold the halt and another its lifting."""
    found = sorted((placed for folder in folders for placed in of_kind(folder, "halt.")), key=lambda each: each.time)
    halts: dict[str, RecordedHalt] = {}
    for placed in found:
        if isinstance(record := placed.record, HaltSet) and record.halt not in halts:
            with suppress(ValueError, OverflowError):
                seconds = datetime.fromisoformat(placed.time).timestamp() + _SPREADING_SECONDS
                halts[record.halt] = RecordedHalt(record, placed, entry.time_text(seconds))
    for placed in reversed(found):
        if isinstance(record := placed.record, HaltLifted) and record.halt in halts:
            halts[record.halt].lifted, halts[record.halt].lifted_by = placed.time, record.by
    return [*halts.values()]


def objection_to(decided: ToolDecided, time: str, run: RecordedRun, halts: Sequence[RecordedHalt]) -> str | None:
    """A redirect or a connection belongs to a call that had started."""
    if decided.verdict != "allow" or decided.hop is not None:
        return None
    if halt := next((each for each in halts if each.stops(decided, time, run)), None):
        halted = f"{halt.record.by} had halted it at {in_utc(halt.time)} (halt {halt.record.halt})"
        return f"{decided.tool} was allowed at {in_utc(time)}, and {halted}"
    return None


def _with_ancestors(run: RecordedRun | None) -> Iterator[RecordedRun]:
    while run:
        yield run
        run = run.above
