"""The runs that this process has served lately, so that their owners can ask after them."""

from __future__ import annotations

import asyncio
import logging
from collections import defaultdict
from typing import Any

from governed.agent import Result
from governed.errors import GovernedError
from governed.integrations.server.bodies import Run
from governed.integrations.web.service import RUNS_KEPT, NoSuchRun, Service, reason_of
from governed.models.messages import usage_to_data
from governed.policy.principal import Principal, owner_of
from governed.runtime.runtime import engine_of
from governed.runtime.state.run_states import RunState


class RunRegistry:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._runs: defaultdict[str, dict[str, Run]] = defaultdict(dict)
        self._paused: dict[str, Principal] = {}
        self._resuming: set[asyncio.Task[None]] = set()

    def of(self, principal: Principal) -> list[Run]:
        return [*reversed(self._runs[owner_of(principal)].values())]

    async def find(self, run_id: str, principal: Principal) -> Run:
        """A paused run outlives the process, and is then known by its journal."""
        if run := self._runs[owner_of(principal)].get(run_id):
            return run
        await self._service.check_owner(run_id, principal)
        history = await engine_of(self._service.runtime).read_history(run_id)
        if history.state_of(run_id) is not RunState.PAUSED:
            raise NoSuchRun(run_id)
        calls = [request.call for request in await self._service.waiting(run_id)]
        return Run(run_id=run_id, status="paused", manifest=self._service.agent.manifest().hash, approvals=calls)

    def started(self, run_id: str, principal: Principal, thread: str | None) -> Run:
        manifest = self._service.agent.manifest().hash
        return self.keep(Run(run_id=run_id, status="running", manifest=manifest, thread=thread), principal)

    def ended(self, result: Result[Any], principal: Principal) -> Run:
        run = Run(
            run_id=result.run_id,
            status=result.status,
            output=self._service.output(result),
            reason=reason_of(result),
            usage=usage_to_data(result.usage),
            manifest=result.manifest,
            thread=result.thread,
            approvals=[request.call for request in result.approvals],
        )
        if run.status == "paused":  # an answer may have come while the step's other calls went on
            self.review(run.run_id)
        return self.keep(run, principal)

    def keep(self, run: Run, principal: Principal) -> Run:
        runs = self._runs[owner_of(principal)]
        runs[run.run_id] = run
        if run.status == "paused":
            self._paused[run.run_id] = principal
        else:
            self._paused.pop(run.run_id, None)
        if len(runs) > RUNS_KEPT:
            self._paused.pop(runs.pop(next(iter(runs))).run_id, None)
        return run

    async def resume(self, run: Run, principal: Principal) -> Run:
        self.started(run.run_id, principal, run.thread)
        try:
            return self.ended(await self._service.resume(run.run_id, principal), principal)
        except BaseException:
            self.keep(run, principal)
            raise

    def review(self, run_id: str) -> None:
        """Carry on a run that paused here, if it has all its answers. Any other is for its owner to resume."""
        task = asyncio.create_task(self._resume_if_answered(run_id))
        self._resuming.add(task)
        task.add_done_callback(self._resuming.discard)

    async def _resume_if_answered(self, run_id: str) -> None:
        runtime = self._service.runtime
        if pausing := engine_of(runtime).scheduler().runs.get(run_id):
            await asyncio.wait([pausing])
        try:
            if run_id not in self._paused or engine_of(runtime).is_closed or await self._service.waiting(run_id):
                return
            if owner := self._paused.pop(run_id, None):
                await self.resume(self._runs[owner_of(owner)][run_id], owner)
        except GovernedError as error:
            logging.getLogger("governed").error("run %s couldn't be resumed: %s", run_id, error.message)
