"""One run on one worker: from taking its journal, through the runtime's own loop, to storing its result."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from governed.agent import Result
from governed.agent.definition import CompiledAgent
from governed.errors import GovernedError, LedgerError
from governed.integrations.cluster.effect_gate import EffectGate, Gated
from governed.integrations.cluster.jobs import Job, Jobs
from governed.integrations.cluster.workflows import Progress
from governed.runtime.engine.engine import Engine, RunOptions
from governed.runtime.engine.root import RootRun
from governed.runtime.engine.runner import ended_row
from governed.runtime.state.journal_state import JournalState
from governed.runtime.state.postgres.journals import PostgresJournal
from governed.runtime.state.rows import Row
from governed.runtime.state.store import Unavailable


@dataclass(frozen=True, slots=True)
class WorkerResources:
    """What a worker brings to each of its runs."""

    name: str
    engine: Engine
    agents: Mapping[str, CompiledAgent]  # by manifest
    deps: Any
    jobs: Jobs


class CarriedRun:
    """`task` raises if the run was interrupted, and then the journal stays for the next try."""

    def __init__(self, resources: WorkerResources, run: str, gate: EffectGate) -> None:
        self.gate = gate
        self._resources, self._run = resources, run
        self._cancelled = False
        self._conducting: asyncio.Task[Result[Any]] | None = None
        self.task = asyncio.create_task(self._carry())

    def cancel(self) -> None:
        self._cancelled = True
        if self._conducting and not self._conducting.cancelling():
            self._conducting.cancel()

    async def _carry(self) -> Progress:
        """The job is read and settled under the journal's hold, so a late try finds that the run has ended."""
        resources, journal, keep = self._resources, PostgresJournal(self._resources.jobs.server, self._run), True
        rows = await journal.claim()
        try:
            if (job := await resources.jobs.take_up(self._run)) is None or job.ended:
                keep = job is not None and resources.engine.keeps_journals
                return Progress()
            agent = resources.agents[job.manifest]
            result = await self._result(agent, job, journal, rows)
            await resources.jobs.settle(journal, agent, result)
            if result.status == "paused":
                first = min((each.expires for each in result.approvals), default=0)
                return Progress(paused_seconds=max(first - time.time(), 0) + 1)
            keep = resources.engine.keeps_journals
            if keep and journal.has_begun:
                await journal.append(ended_row(agent, result))
            return Progress()
        finally:
            await journal.release(keep)

    async def _result(self, agent: CompiledAgent, job: Job, journal: PostgresJournal, rows: list[Row]) -> Result[Any]:
        self._cancelled |= job.cancelled
        self._conducting = asyncio.create_task(self._conduct(agent, job, journal, rows))
        try:
            result = await self._conducting
        except asyncio.CancelledError:
            if not self._cancelled:  # the process is ending, and the run isn't
                raise
            result = Result(self._run, "cancelled")
        except GovernedError as error:
            result = Result(self._run, "failed", reason=error.message, error=error)
        if isinstance(result.error, Unavailable | LedgerError):
            raise result.error
        if result.status in ("cancelled", "failed"):
            await self._resources.engine.broker.end_run(self._run, "its run has ended")
        return result

    async def _conduct(self, agent: CompiledAgent, job: Job, journal: PostgresJournal, rows: list[Row]) -> Result[Any]:
        engine, asked = self._resources.engine, job.read(self._run)
        options = RunOptions(  # the workspace is each worker's own
            principal=asked.principal.restored() if asked.principal else None,
            thread=asked.thread,
            skill=asked.skill,
            deps=self._resources.deps,
        )
        input = agent.input.restore(asked.input, asked.member)
        order = engine.order(agent, input, options, [Gated(self._before_effect)])
        if not rows and self._cancelled:
            raise asyncio.CancelledError
        if not rows and order.account:
            order.account.admit()
        root = RootRun(engine.services(), order, JournalState(self._run, rows), journal, self._resources.name)
        return await engine.run_in_turn(root, keep_journal=False)

    async def _before_effect(self) -> None:
        if self._cancelled:  # before it was taken up; it is driven this far so that the ledger gets its end
            self.cancel()
            await asyncio.Future()
        await self.gate.wait()
