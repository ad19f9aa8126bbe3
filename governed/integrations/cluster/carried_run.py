"""One run on one worker: from taking its journal, through the runtime's own loop, to storing its result."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from governed.agent import Agent, Result
from governed.errors import GovernedError, LedgerError
from governed.integrations.cluster.effect_gate import EffectGate
from governed.integrations.cluster.jobs import Job, Jobs
from governed.integrations.cluster.workflows import Progress
from governed.runtime.engine.root import ended_row
from governed.runtime.runtime import Runtime, options_of
from governed.runtime.state.journal_state import JournalState
from governed.runtime.state.postgres.journals import PostgresJournal
from governed.runtime.state.store import Row, Unavailable


@dataclass(frozen=True, slots=True)
class WorkerResources:
    """What a worker brings to each of its runs."""

    name: str
    runtime: Runtime
    agents: Mapping[str, Agent[Any, Any]]  # by manifest
    deps: Any
    jobs: Jobs


class CarriedRun:
    """`task` raises if the run was interrupted, and then the journal stays for the next try."""

    def __init__(self, post: WorkerResources, run: str, gate: EffectGate) -> None:
        self.gate = gate
        self._post, self._run = post, run
        self._cancelled = False
        self._conducting: asyncio.Task[Result[Any]] | None = None
        self.task = asyncio.create_task(self._carry())

    def cancel(self) -> None:
        self._cancelled = True
        if self._conducting and not self._conducting.cancelling():
            self._conducting.cancel()

    async def _carry(self) -> Progress:
        """The job is read and settled under the journal's hold, so a late try finds that the run has ended."""
        post, journal, keep = self._post, PostgresJournal(self._post.jobs.server, self._run), True
        rows = await journal.claim()
        try:
            if (job := await post.jobs.take_up(self._run)) is None or job.ended:
                keep = job is not None and post.runtime._keep_journals
                return Progress()
            agent = post.agents[job.manifest]
            result = await self._result(agent, job, journal, rows)
            await post.jobs.settle(journal, agent, result)
            if result.status == "paused":
                first = min((each.expires for each in result.approvals), default=0)
                return Progress(paused_seconds=max(first - time.time(), 0) + 1)
            keep = post.runtime._keep_journals
            if keep and journal.has_begun:
                await journal.append(ended_row(agent, result))
            return Progress()
        finally:
            await journal.release(keep)

    async def _result(self, agent: Agent[Any, Any], job: Job, journal: PostgresJournal, rows: list[Row]) -> Result[Any]:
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
            await self._post.runtime._store.drop_requests(self._run)
        return result

    async def _conduct(
        self, agent: Agent[Any, Any], job: Job, journal: PostgresJournal, rows: list[Row]
    ) -> Result[Any]:
        runtime, asked = self._post.runtime, job.read(self._run)
        past = JournalState.read(self._run, rows) if rows else JournalState(self._run)
        options = options_of(asked | {"workspace": None}) | {"deps": self._post.deps}  # each worker has its own
        tree = runtime._tree(agent, past, options, None)
        tree.journal, tree.gate, tree.worker = journal, self._before_effect, self._post.name
        root = runtime._root(tree, agent, agent._input.restore(asked["input"], asked["member"]), asked["skill"])
        if not rows and self._cancelled:
            raise asyncio.CancelledError
        if not rows and runtime._accounts:
            runtime._accounts.admit(tree.owner)
        return await runtime._in_turn(tree, root, keep_journal=False)

    async def _before_effect(self) -> None:
        if self._cancelled:  # before it was taken up; it is driven this far so that the ledger gets its end
            self.cancel()
            await asyncio.Future()
        await self.gate.wait()
