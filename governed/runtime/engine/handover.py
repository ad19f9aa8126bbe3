"""Taking a run over from a replica whose ledger is out of reach.

A shared journal loses no row, and has each call before it starts, so it is all that the next replica needs. The ledger
of the last one may hold more, such as a decision that it made just before it died. So each attempt's first entry says
which ledger it follows, how far, and which calls were under way, and `audit` joins the two by that.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypeVar

from msgspec import structs

from governed.guard.scope import RunScope
from governed.ledger.recorder import Recorder
from governed.ledger.records import Follows, ToolEnded
from governed.runtime.engine.runner import Succession
from governed.runtime.state.journal_state import JournalState
from governed.runtime.state.rows import AttemptRow, CallFinished, CallStarting, Row
from governed.runtime.state.run_states import RunState
from governed.runtime.state.store import Journal

AnyRow = TypeVar("AnyRow", bound=Row)


class NoHandover:
    """For a store on this machine, where `reconciling` has read the last attempt's ledger itself."""

    def succession(self) -> Succession:
        """What the attempt's first entry says of the one before."""
        return Succession()

    async def stamped(self, row: AnyRow) -> AnyRow:
        """The row, with what the next attempt will need to know of this one's ledger."""
        return row

    def wrap(self, journal: Journal) -> Journal:
        """A journal that stamps each row."""
        return journal

    def record_unsettled(self, scope: RunScope) -> None:
        """Give an outcome to each call that the attempt before left under way."""


class Handover(NoHandover):
    def __init__(self, recorder: Recorder, history: JournalState, worker: str) -> None:
        self._recorder = recorder
        self._history = history
        self._worker = worker

    def succession(self) -> Succession:
        if not (attempts := self._history.attempts):
            return Succession(attempt=1)
        first, rows = attempts[-1]
        follows = Follows(first.origin or "", first.worker or "", max(row.size or 0 for row in rows))
        return Succession(attempt=len(attempts) + 1, follows=follows, unsettled=[*_unsettled(rows)])

    async def stamped(self, row: AnyRow) -> AnyRow:
        size = self._recorder.size()
        await self._recorder.durable()  # so that no power cut makes that untrue
        writer = {"origin": self._recorder.origin(), "worker": self._worker} if isinstance(row, AttemptRow) else {}
        return structs.replace(row, size=size, **writer)

    def wrap(self, journal: Journal) -> Journal:
        return _StampedJournal(journal, self)

    def record_unsettled(self, scope: RunScope) -> None:
        history = self._history
        if history.state_of(history.root) is not RunState.INTERRUPTED:  # a pause gives each call its outcome itself
            return
        for call, run in _unsettled(history.attempts[-1][1]).items():
            self._recorder.write(ToolEnded(manifest=scope.rulebook.hash, run=run, call=call, status="unknown"))


class _StampedJournal:
    def __init__(self, journal: Journal, handover: Handover) -> None:
        self._journal = journal
        self._handover = handover

    async def append(self, row: Row) -> None:
        await self._journal.append(await self._handover.stamped(row))

    async def release(self, keep: bool) -> None:
        await self._journal.release(keep)


def _unsettled(rows: Iterable[Row]) -> dict[str, str]:
    """The run of each call that started and has no outcome."""
    found = {}
    for row in rows:
        if isinstance(row, CallStarting):
            found[row.call] = row.run
        elif isinstance(row, CallFinished):
            found.pop(row.call, None)
    return found
