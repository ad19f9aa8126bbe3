"""Finds an owner's runs: this process remembers those that it served, and the state those that have paused."""

from __future__ import annotations

import json
from collections import defaultdict
from typing import Any

from governed.agent import Result
from governed.integrations.server.bodies import Run
from governed.integrations.web.service import RUNS_KEPT, NoSuchRun, Service
from governed.policy.principal import Principal, owner_of
from governed.runtime.state.results import StoredResult
from governed.runtime.state.run_states import RunState


class RunRegistry:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._runs: defaultdict[str, dict[str, Run]] = defaultdict(dict)

    async def of(self, principal: Principal) -> list[Run]:
        owner, service = owner_of(principal), self._service
        stored = await service.engine.store.results.of_owner(owner, service.agent.name, RUNS_KEPT)
        runs = dict(reversed(self._runs[owner].items())) | {each.run: self._as_now(each) for each in stored}
        return [*runs.values()]

    async def find(self, run_id: str, principal: Principal) -> Run:
        if stored := await self._service.stored(run_id, principal):
            return self._as_now(stored)
        if run := self._runs[owner_of(principal)].get(run_id):
            return run
        await self._service.check_owner(run_id, principal)  # of one that paused under no server
        history = await self._service.engine.read_history(run_id)
        is_running = run_id in self._service.engine.scheduler().runs
        if not is_running and history.state_of(run_id) is not RunState.PAUSED:
            raise NoSuchRun(run_id)
        return Run(
            run_id=run_id,
            status="running" if is_running else "paused",
            manifest=history.last_attempt.manifest,
            approvals=await self._service.waiting(run_id),
        )

    def started(self, run_id: str, principal: Principal, thread: str | None) -> Run:
        manifest = self._service.agent.manifest().hash
        return self.keep(Run(run_id=run_id, status="running", manifest=manifest, thread=thread), principal)

    def ended(self, result: Result[Any], principal: Principal) -> Run:
        return self.keep(_as_run(self._service.as_served(result, principal)), principal)

    def keep(self, run: Run, principal: Principal) -> Run:
        runs = self._runs[owner_of(principal)]
        runs[run.run_id] = run
        if len(runs) > RUNS_KEPT:
            del runs[next(iter(runs))]
        return run

    def _as_now(self, stored: StoredResult) -> Run:
        if stored.status == "paused" and stored.run in self._service.engine.scheduler().runs:
            return Run(run_id=stored.run, status="running", manifest=stored.manifest, thread=stored.thread)
        return _as_run(stored)


def _as_run(stored: StoredResult) -> Run:
    return Run(
        run_id=stored.run,
        status=stored.status,
        output=json.loads(stored.output or "null"),
        reason=stored.reason,
        usage=stored.usage,
        manifest=stored.manifest,
        thread=stored.thread,
        approvals=stored.approvals,
    )
