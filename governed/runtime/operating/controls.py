"""`Controls`: a runtime's halts, shadows, quota and restore check, and which of them each run gets."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from governed.agent.definition import CompiledAgent
from governed.errors import InputError, suggest
from governed.ledger.recorder import Recorder
from governed.manifest import Manifest
from governed.runtime.engine.live import Extension
from governed.runtime.operating.halts import Halts
from governed.runtime.quotas import Quota
from governed.runtime.state.store import Store

if TYPE_CHECKING:
    from governed.runtime.operating.restoring import RestoreCheck


class Controls:
    """Each module is imported when a run first needs it."""

    def __init__(
        self,
        store: Store,
        recorder: Recorder,
        receivers: Sequence[str],
        shadows: Sequence[Manifest],
        quota: Quota | None,
    ) -> None:
        self.halts = Halts(store.tables, recorder, receivers)
        self._store = store
        self._recorder = recorder
        self._shadows = shadows
        self._quota = quota

    @cached_property
    def restore_check(self) -> RestoreCheck:
        from governed.runtime.operating.restoring import RestoreCheck

        return RestoreCheck(self._store, self._recorder)

    def for_run(self, agent: CompiledAgent, owner: str, subjects: object) -> Iterator[Extension]:
        yield self.halts
        if agent.has_business_rules or self._store.shared:
            yield self.restore_check
        if self._quota:
            from governed.runtime.operating.shared_quota import SharedQuota

            yield SharedQuota(self._quota, self._store, owner)
        if subjects is not None or agent.names_subjects:
            from governed.runtime.operating.subjects import Subjects, checked_subjects

            yield Subjects(self._store, checked_subjects(() if subjects is None else subjects))
        for candidate in self._shadows:
            from governed.runtime.operating.shadow import Shadow

            if candidate.name == agent.name:
                yield Shadow(candidate, agent, self._store)

    def check_shadows(self, agents: Sequence[str]) -> None:
        """For a caller that knows every agent that the runtime will run."""
        for candidate in self._shadows:
            if candidate.name not in agents:
                message = f"a shadow manifest is of the agent {candidate.name}, which doesn't run here"
                raise InputError(message, suggest(candidate.name, agents))

    async def aclose(self) -> None:
        if "restore_check" in vars(self):
            await self.restore_check.mark()
