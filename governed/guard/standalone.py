"""`Guard`: a run's guard for a caller who has a loop of their own."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import count
from typing import Any

from governed.guard.guard import RunGuard
from governed.guard.outcome import Outcome
from governed.guard.scope import RunScope
from governed.guard.stages import PendingCall
from governed.models.messages import ToolCall
from governed.tools.context import Host


class Guard:
    """Get one from `runtime.guard(agent)`."""

    def __init__(self, guard: RunGuard, host: Host, skill: str | None) -> None:
        self.run_id = guard.scope.run_id
        self._guard = guard
        self._host = host
        self._skill = skill
        self._numbers = count(1)

    async def call(
        self, tool: str, arguments: Mapping[str, Any] | str | None = None, *, skill: str | None = None
    ) -> Outcome:
        """Check, record and perhaps run one call. A denial is an outcome; only a failure to record is raised."""
        scope = self._guard.scope
        rules = scope.rules(scope.rulebook.skill_for(tool, skill or self._skill), str(tool))
        request = ToolCall(tool, {} if arguments is None else arguments)
        call = PendingCall(f"{self.run_id}-{next(self._numbers)}", request, rules)
        [outcome] = await self._guard.call_all(self._host, [call])
        return outcome


def scope_of(guard: Guard) -> RunScope:
    return guard._guard.scope  # noqa: SLF001
