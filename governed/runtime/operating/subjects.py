"""Notes whom a run is about, as keyed digests, so that erasing a person reaches the runs that others asked for."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any
from unicodedata import normalize

from governed.errors import InputError
from governed.guard.business.business_state import keyed
from governed.guard.scope import RunScope
from governed.guard.stages import Assessment, CallObserver, FinishedCall, PendingCall, ValidCall
from governed.guard.validation import parse_arguments
from governed.ledger.entry import root_of
from governed.ledger.records import RunAbout
from governed.policy.gather import value_of
from governed.policy.shape import Shape
from governed.policy.value_search import values_at
from governed.runtime.engine.live import Extension
from governed.runtime.state.store import Store
from governed.tools.context import Host
from governed.tools.signature import InvalidArguments


async def subject_digest(store: Store, subject: str, tenant: str | None) -> str:
    return keyed(await store.counters.secret(), "subject", tenant or "", normalize("NFC", subject))


def checked_subjects(given: object) -> list[str]:
    subjects = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if len(ids := _ids_in(subjects)) != len(subjects):
        raise InputError("`subjects` must be ids, each a text or a number")
    return ids


class Subjects(Extension):
    """For one run tree. `given` are those that the application named."""

    def __init__(self, store: Store, given: Sequence[str]) -> None:
        self._store = store
        self._given = given
        self._noted: set[str] = set()
        self._unrecorded: list[str] = []

    async def before_run(self, root: RunScope, is_new: bool) -> None:
        await self._keep(root, self._given)

    def run_began(self, scope: RunScope, input: Any) -> None:
        self._record(scope)

    def observer(self, scope: RunScope) -> CallObserver:
        return _SubjectsOfCalls(self, scope)

    async def note(self, scope: RunScope, subjects: Sequence[str]) -> None:
        await self._keep(scope, subjects)
        self._record(scope)

    async def _keep(self, scope: RunScope, subjects: Sequence[str]) -> None:
        statement = "INSERT INTO governed.subjects VALUES ($1, $2) ON CONFLICT DO NOTHING"
        for subject in {*subjects} - self._noted:
            digest = await subject_digest(self._store, subject, scope.shared.tenant)
            await self._store.tables.apply([(statement, digest, root_of(scope.run_id))])
            self._noted.add(subject)
            self._unrecorded.append(digest)

    def _record(self, scope: RunScope) -> None:
        if digests := sorted(self._unrecorded):
            self._unrecorded = []
            scope.shared.recorder.write(RunAbout(manifest=scope.rulebook.hash, run=scope.run_id, subjects=digests))


class _SubjectsOfCalls(CallObserver):
    """A denied call counts too, since its arguments are kept."""

    def __init__(self, subjects: Subjects, scope: RunScope) -> None:
        self._subjects = subjects
        self._scope = scope
        self._undecided: dict[str, PendingCall] = {}

    def requested(self, call: PendingCall) -> None:
        if call.rules.subjects:
            self._undecided[call.id] = call

    async def decided(self, host: Host, call: ValidCall, found: Assessment) -> None:
        self._undecided.pop(call.pending.id, None)
        await self._note(call.pending, call.executor.shape, call.arguments)

    async def finished(self, call: FinishedCall) -> None:
        if pending := self._undecided.pop(call.outcome.call_id, None):
            with suppress(InvalidArguments):
                await self._note(pending, pending.rules.shape, parse_arguments(pending.request.arguments))

    async def _note(self, call: PendingCall, shape: Shape, arguments: Mapping[str, Any]) -> None:
        for name in call.rules.subjects:
            with suppress(ValueError):  # nothing there could name anyone
                await self._subjects.note(self._scope, _ids_in(values_at(shape, arguments, name)))


def _ids_in(values: Iterable[object]) -> list[str]:
    """As they would be typed: 17 and "17" are one."""
    found = (value.data for value in map(value_of, values) if not value.opaque)
    return [str(data) for data in found if isinstance(data, str | Decimal) and data != ""]
