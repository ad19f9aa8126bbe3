"""`Worker`: one process that carries runs for a cluster."""

from __future__ import annotations

import asyncio
import logging
import os
import socket
from collections.abc import Iterable
from contextlib import suppress
from datetime import timedelta
from typing import Any

from temporalio import activity, worker
from temporalio.client import Client
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from governed.agent import Agent
from governed.errors import GovernedError, InputError, RefusedError
from governed.integrations.cluster.carried_run import CarriedRun, WorkerResources
from governed.integrations.cluster.effect_gate import EffectGate
from governed.integrations.cluster.jobs import Jobs
from governed.integrations.cluster.temporal import Temporal, connect
from governed.integrations.cluster.workflows import EFFECT, Progress, RunWorkflow, ThreadWorkflow
from governed.ledger.records import WorkerSeen, WorkerStarted
from governed.runtime import Runtime
from governed.runtime.runtime import engine_of
from governed.runtime.state.store import Unavailable

_log = logging.getLogger("governed.cluster")
_TICK_SECONDS = 1
_STOPPING = "the worker is stopping"


class Worker:
    """Carries runs of these agents in `runtime`, whose state must be in PostgreSQL and whose ledger is its own.

    `name` tells an auditor whose ledger is missing. Each activity has up to `batch` effects, or by default
    those that begin within a second.
    """

    def __init__(
        self,
        runtime: Runtime,
        agents: Iterable[Agent[Any, Any]],
        *,
        temporal: str | Client,
        name: str | None = None,
        deps: Any = None,
        batch: int | None = None,
    ) -> None:
        agents = [agents] if isinstance(agents, Agent) else list(agents)
        if not agents:
            raise InputError("a worker needs at least one agent")
        if batch is not None and batch < 1:
            raise InputError("batch must be at least 1")
        engine = engine_of(runtime)
        by_manifest = {checked.manifest.hash: checked for checked in map(engine.accept, agents)}
        for checked in by_manifest.values():
            engine.workspaces.for_run(checked)  # now, rather than failing each run that comes here
        self._resources = WorkerResources(name or socket.gethostname(), engine, by_manifest, deps, Jobs(engine.store))
        self._address, self._batch = temporal, batch
        self._carried: dict[str, CarriedRun] = {}
        self._seen: set[str] = set()
        self._stopping = asyncio.Event()

    async def run(self) -> None:
        """Work until `stop`, or until cancelled. Effects under way then finish, and their runs go to other workers."""
        if not await self._connect():
            return
        resources = self._resources
        self._own_queue = f"{self._temporal.workflow_queue}-worker-{os.urandom(8).hex()}"
        resources.engine.recorder.write(WorkerStarted(worker=resources.name, serves=sorted(resources.agents)))
        with suppress(Unavailable):  # each tick does it again
            await self._note_workers()
        pollers = self._pollers()
        polling = [asyncio.create_task(each.run()) for each in pollers]
        others = [asyncio.create_task(self._tend()), asyncio.create_task(self._stopping.wait())]
        _log.info("%s is serving %s", resources.name, ", ".join(agent.name for agent in resources.agents.values()))
        try:
            for done in (await asyncio.wait([*polling, *others], return_when=asyncio.FIRST_COMPLETED))[0]:
                done.result()
        except RuntimeError as error:  # such as a namespace that doesn't exist
            raise GovernedError(f"{self._temporal} can't be used: {error}") from error
        finally:
            self.stop()
            await self._wind_up([each for each, task in zip(pollers, polling, strict=True) if not task.done()])
            for task in (*others, *polling):
                task.cancel()
            await asyncio.gather(*others, *polling, return_exceptions=True)

    def stop(self) -> None:
        self._stopping.set()
        for carried_run in self._carried.values():
            carried_run.gate.close(_STOPPING)

    async def _connect(self) -> bool:
        """Waits for a server that is down. False if it was stopped first."""
        told = ""
        while not self._stopping.is_set():
            try:
                self._temporal = Temporal(await connect(self._address), *await self._resources.jobs.deployment())
                return True
            except Unavailable as error:
                if error.message != told:
                    _log.warning("waiting, since %s", error.message)
                told = error.message
                await asyncio.sleep(_TICK_SECONDS)
        return False

    def _pollers(self) -> list[worker.Worker]:
        """Workflows, which any worker can run; new runs of each manifest; and the next effects of the runs here."""
        temporal, slots = self._temporal, self._resources.engine.concurrency or 100
        workflows = worker.Worker(
            temporal.client,
            task_queue=temporal.workflow_queue,
            workflows=[RunWorkflow, ThreadWorkflow],
            workflow_runner=worker.UnsandboxedWorkflowRunner(),  # they are ours, and touch nothing but Temporal
            sticky_queue_schedule_to_start_timeout=timedelta(seconds=3),
        )
        queues = {temporal.queue_of(manifest): slots for manifest in self._resources.agents} | {
            self._own_queue: 2 * slots
        }
        return [workflows] + [
            worker.Worker(
                temporal.client,
                task_queue=queue,
                activities=[self._effect],
                max_concurrent_activities=most,
                max_heartbeat_throttle_interval=timedelta(seconds=2),
                graceful_shutdown_timeout=timedelta(days=1),
            )
            for queue, most in queues.items()
        ]

    @activity.defn(name=EFFECT)
    async def _effect(self, run: str, cancelled: bool) -> Progress:
        """Temporal may run this any number of times. The journal, and not the activity, says what is left to do."""
        beating = asyncio.create_task(_beat())
        try:
            if cancelled:
                await self._resources.jobs.cancel(run)
            carried_run = self._carried.get(run) or self._take_up(run)
            if cancelled:
                carried_run.cancel()
            await carried_run.gate.let_through(self._batch, carried_run.task)
            return carried_run.task.result() if carried_run.task.done() else Progress(self._own_queue)
        except Exception as error:  # this goes into Temporal's history, and only our own words are free of content
            cause = error.message if isinstance(error, GovernedError) else type(error).__name__
            raise ApplicationError(cause, category=ApplicationErrorCategory.BENIGN) from None
        finally:
            beating.cancel()

    def _take_up(self, run: str) -> CarriedRun:
        if self._stopping.is_set():
            raise RefusedError(_STOPPING)

        def put_down(task: asyncio.Task[Progress]) -> None:
            del self._carried[run]
            error = None if task.cancelled() else task.exception()
            if isinstance(error, GovernedError):
                level = logging.DEBUG if isinstance(error, RefusedError) else logging.WARNING
                _log.log(level, "run %s will be tried again: %s", run, error.message)
            elif error:
                _log.error("run %s will be tried again", run, exc_info=error)

        self._carried[run] = carried_run = CarriedRun(self._resources, run, EffectGate(self._temporal))
        carried_run.task.add_done_callback(put_down)
        return carried_run

    async def _tend(self) -> None:
        """Act on what only the database was told: cancellations, answers, and other workers."""
        jobs = self._resources.jobs
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            with suppress(GovernedError):  # the runs report a server that is down, and the next tick tries again
                await self._note_workers()
                await self._resources.engine.broker.sweep()
                carried = dict(self._carried)
                for run in carried.keys() - await jobs.still_wanted(carried):
                    carried[run].cancel()
                for run, call in await jobs.unsignalled():
                    await self._temporal.wake(run)
                    await jobs.mark_signalled(call)

    async def _note_workers(self) -> None:
        """So that the other ledgers name a worker whose own is withheld."""
        resources, recorder = self._resources, self._resources.engine.recorder
        for origin, name in (await resources.jobs.see_workers(recorder.origin(), resources.name)).items():
            if origin not in self._seen:
                recorder.write(WorkerSeen(worker=name, origin=origin))
                self._seen.add(origin)

    async def _wind_up(self, pollers: list[worker.Worker]) -> None:
        """The runs come first, and Temporal, which may be down, gets only a short while after them."""
        shutdowns = [asyncio.create_task(each.shutdown()) for each in pollers]
        if self._carried:
            await asyncio.wait([each.task for each in self._carried.values()])
        if shutdowns:
            await asyncio.wait(shutdowns, timeout=10)


async def _beat() -> None:
    while True:
        await asyncio.sleep(_TICK_SECONDS)
        activity.heartbeat()
