"""Notices state that is older than the ledger, as after a restore from a backup, and brings it up to the ledger.

The state keeps, for each ledger, how much of it the state is known to reflect. A backup has an older figure, so a
runtime that starts reads the entries since then. Doing that twice changes nothing.
"""

from __future__ import annotations

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path

import msgspec
from msgspec.structs import replace

from governed.errors import InputError, RefusedError
from governed.guard.business.business_state import Claim
from governed.guard.scope import RunScope
from governed.guard.stages import PendingCall
from governed.ledger import records
from governed.ledger.checkpoints import LedgerStart
from governed.ledger.entry import time_text
from governed.ledger.record_search import records_about, records_holding
from governed.ledger.recorder import Recorder
from governed.ledger.segments import ledger_segments, segments
from governed.policy.business.business_facts import CountRecord
from governed.runtime.approvals.broker import ApprovalBroker
from governed.runtime.engine.live import Extension
from governed.runtime.engine.reconciling import boot_id
from governed.runtime.operating.erasure import erase_state
from governed.runtime.operating.halts import Halt, Halts
from governed.runtime.state.choosing import open_store
from governed.runtime.state.encoding import VERSION
from governed.runtime.state.journal_state import JournalState
from governed.runtime.state.rows import CallStarting, OrphanCall
from governed.runtime.state.store import Store

Told = Sequence[tuple[int, records.Record]]  # one ledger's entries about a run, each after its `seq`

MARK_SECONDS = 60  # between notes of how far the state reflects the ledger

_OF_INTEREST = rb'"counts":|"no_effect":|"not_run"|"limit\.released"|"run\.(?:resumed|finished)"'
_ENDS = ("completed", "terminated", "cancelled")
_WENT_FURTHER = "the state was restored from before this run went on, so its calls may have run; the ledger says which"
_END_OF_TIME = 2**62


@dataclass
class CaughtUp:
    calls: int = 0
    runs: int = 0
    halts: int = 0
    erasures: int = 0


class RestoreCheck(Extension):
    """One for a runtime."""

    def __init__(self, store: Store, recorder: Recorder) -> None:
        self._store = store
        self._recorder = recorder
        self._mutex: dict[asyncio.AbstractEventLoop, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._marked_at: float | None = None  # None until the state has caught up

    async def before_run(self, root: RunScope, is_new: bool) -> None:
        await self._catch_up_once()

    def brake(self) -> RestoreCheck:
        return self

    async def objection(self, scope: RunScope, call: PendingCall) -> None:
        if self._marked_at is not None and time.monotonic() - self._marked_at > MARK_SECONDS:
            await self.mark()

    async def mark(self) -> None:
        if self._marked_at is not None and (size := self._recorder.size()):
            self._marked_at = time.monotonic()
            statement = "INSERT INTO governed.ledgers VALUES ($1, $2) ON CONFLICT (origin) DO UPDATE SET size = $2"
            await self._store.tables.apply([(statement, self._recorder.origin(), size)])

    async def check_resumable(self, history: JournalState) -> None:
        """The caller holds the journal."""
        store, attempt, own = self._store, history.last_attempt, self._recorder.folder
        places = {Path(attempt.ledger): attempt.seq}
        if store.shared:  # where the others' ledgers are out of reach, and each tells the state what it knows
            await self._catch_up_once()
            places = {own: attempt.seq} if Path(attempt.ledger) == own else {}
        else:
            places.setdefault(own, 0)
        barred = bool(await store.tables.rows("SELECT 1 FROM governed.outdated WHERE run = $1", history.root))
        if barred or _went_further(history, await asyncio.to_thread(_told_of, history.root, places), store.shared):
            await _bar(store, history.root)
            message = f"the ledger shows that run {history.root} went further than the state knows, as after a restore"
            raise RefusedError(message, "It isn't resumed. `governed ledger show --run ID` shows what it did.")

    async def _catch_up_once(self) -> None:
        if self._marked_at is None:
            async with self._mutex[asyncio.get_running_loop()]:
                if self._marked_at is None:
                    await catch_up(self._store, [self._recorder.folder])
                    self._marked_at = time.monotonic()


async def catch_up(store: Store, folders: Iterable[Path]) -> CaughtUp:
    """Counts, and runs that went further."""
    done, story = CaughtUp(), _Story(set(await store.journals()))
    for folder in (each for each in folders if each.is_dir() and any(it.stat().st_size for it in segments(each))):
        query = "SELECT size FROM governed.ledgers WHERE origin = $1"
        since = next((size for (size,) in await store.tables.rows(query, LedgerStart.of(folder).origin)), 0)
        await asyncio.to_thread(story.read, folder, since)
    for call, counts in story.charges.items():
        if call not in story.released and not await store.counters.charges_of(call):
            claims = [Claim(each.counter, _END_OF_TIME, Decimal(each.amount)) for each in counts]
            await store.counters.take(call, max(each.at or 0 for each in counts), claims, lambda _: True)
            done.calls += 1
    for run, places in story.places.items():
        told = await asyncio.to_thread(_told_of, run, places)  # first, since the run may be going on
        with suppress(InputError):  # or have ended
            if _went_further(JournalState(run, await store.read_journal(run)), told, store.shared):
                done.runs += await _bar(store, run)
    return done


async def _bar(store: Store, run: str) -> bool:
    """Nobody is asked about it any more, and its owner is told. False if it was barred already."""
    await ApprovalBroker(store, lambda _: None).end_run(run, _WENT_FURTHER)
    if (served := await store.results.of_run(run)) and (served.resumable or not served.has_ended):
        reason = f"{_WENT_FURTHER.capitalize()}."
        await store.results.keep(replace(served, status="failed", reason=reason, approvals=[], resumable=False))
    return await store.tables.apply([("INSERT INTO governed.outdated VALUES ($1) ON CONFLICT DO NOTHING", run)])


async def catch_up_wholly(state: str | None, folders: Sequence[Path]) -> CaughtUp:
    """Halts and erasures too, for an operator who says that this state belongs to these ledgers."""
    for folder in folders:
        ledger_segments(folder)
    pattern = rb'"type":"(?:halt\.set|halt\.lifted|payload\.erased)"'
    found = [record for folder in folders for _, record in records_holding(folder, pattern, 0)]
    lifted = {each.halt for each in found if isinstance(each, records.HaltLifted)}
    async with aclosing(open_store(state)) as store:
        done, halts = await catch_up(store, folders), Halts(store.tables, Recorder(folders[0]))
        settled = lifted | {halt.id for halt in await halts.in_force()}
        for record in found:
            if isinstance(record, records.HaltSet) and record.halt not in settled:
                fields = {"id": record.halt, "time": time_text(time.time()), "by": record.by, "reason": record.reason}
                await halts.store(msgspec.convert(fields | record.matches | {"version": VERSION}, Halt))
                done.halts += 1
            elif isinstance(record, records.PayloadErased):
                await erase_state(store, {*record.runs}, None)  # not by principal, who may have come back since
                done.erasures += 1
    return done


@dataclass
class _Story:
    """What ledgers tell, of all that a restore could undo."""

    journalled: set[str]
    charges: dict[str, list[CountRecord]] = field(default_factory=dict)  # by call
    released: set[str] = field(default_factory=set)
    places: dict[str, dict[Path, int]] = field(default_factory=dict)  # where each journalled run went on or ended

    def read(self, folder: Path, since: int) -> None:
        for seq, record in records_holding(folder, _OF_INTEREST, since):
            match record:
                case records.ToolDecided(verdict="allow", hop=None) if record.facts.business:
                    if taken := [each for each in record.facts.business.counts if each.at]:
                        self.charges[record.call] = taken
                case records.ToolEnded() if record.status == "not_run" or record.no_effect:
                    self.charges.pop(record.call, None)
                case records.LimitReleased():
                    self.released.add(record.call)
                case records.RunResumed() | records.RunFinished() if record.run in self.journalled:
                    self.places.setdefault(record.run, {}).setdefault(folder, seq)


def _told_of(run: str, places: dict[Path, int]) -> list[Told]:
    """`places` are ledgers, each with the `seq` to read from."""
    return [[*records_about(folder, run, since)] for folder, since in places.items()]


def _went_further(history: JournalState, ledgers: Iterable[Told], is_shared: bool) -> bool:
    root, attempts = history.root, [first for first, _ in history.attempts]
    known_calls = {row.call for row in history.rows if isinstance(row, CallStarting | OrphanCall)}
    lost_no_row = is_shared or (bool(boot_id()) and attempts[-1].boot == boot_id())
    for told in ledgers:
        is_known = True  # the attempt that the entries belong to
        for seq, record in told:
            match record:
                case records.RunResumed() if record.run == root:
                    is_known = record.attempt <= len(attempts) if record.attempt else seq in {a.seq for a in attempts}
                case records.RunFinished() if record.run == root and record.status in _ENDS:
                    return True
                case records.ToolDecided(verdict="allow") if not is_known:
                    return True
                case records.ToolEnded(status="ok" | "error") if lost_no_row and record.call not in known_calls:
                    return True
    return False
