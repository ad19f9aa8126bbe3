"""`Carrier`: resumes each served run that has an answer to act on, wherever it began and wherever it was answered.

The state says which runs are due, and only one process can hold a run's journal, so replicas need no other agreement.
"""

from __future__ import annotations

import asyncio
import logging
import time
from contextlib import suppress
from itertools import islice

from starlette.types import ASGIApp, Receive, Scope, Send

from governed.errors import GovernedError, InputError, RefusedError
from governed.integrations.web.service import Service
from governed.runtime.engine.served_results import reason_of
from governed.runtime.state.run_states import RunState, can_go_on, state_after

POLL_SECONDS = 1
MOST_CARRIED = 100  # at once: each holds a journal open, and thousands may expire together
_RETRY_SECONDS = 30  # after a run couldn't go on

_log = logging.getLogger("governed")


class Carrier:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._engine = service.engine
        self._task: asyncio.Task[None] | None = None
        self._woken = asyncio.Event()
        self._carrying: dict[str, asyncio.Task[None]] = {}
        self._put_off: dict[str, float] = {}

    def beside(self, app: ASGIApp) -> ASGIApp:
        """It starts with the app. One that is mounted isn't told of that, so there it may take the first request."""

        async def started(scope: Scope, receive: Receive, send: Send) -> None:
            self._start()
            await app(scope, receive, send)

        with suppress(RuntimeError):  # no event loop runs yet
            self._start()
        return started

    def wake(self) -> None:
        self._woken.set()

    def _start(self) -> None:
        loop = asyncio.get_running_loop()
        is_running = self._task is not None and not self._task.done() and self._task.get_loop() is loop
        if not is_running and not self._engine.is_closed:
            self._woken = asyncio.Event()
            self._task = loop.create_task(self._keep_looking())
            self._engine.scheduler().chores.add(self._task)

    async def _keep_looking(self) -> None:
        while not self._engine.is_closed:
            self._woken.clear()
            with suppress(GovernedError):  # requests report a store that is down
                await self._look()
            with suppress(TimeoutError):
                async with asyncio.timeout(POLL_SECONDS):
                    await self._woken.wait()

    async def _look(self) -> None:
        await self._engine.broker.sweep()
        await self._engine.controls.halts.announce()
        if self._engine.scheduler().runs:
            for run in await self._engine.store.results.to_be_cancelled():
                self._engine.cancel(run)
        due = await self._engine.store.approvals.due_runs(self._service.surface, self._service.agent.name)
        self._put_off = {run: until for run, until in self._put_off.items() if until > time.monotonic()}
        self._carrying = {run: task for run, task in self._carrying.items() if not task.done()}
        free = {*due} - {*self._put_off, *self._carrying, *self._engine.scheduler().runs}
        for run in islice(free, MOST_CARRIED - len(self._carrying)):
            self._carrying[run] = asyncio.create_task(self._carry(run))

    async def _carry(self, run: str) -> None:
        try:
            if not await self._resume(run):
                self._put_off[run] = time.monotonic() + _RETRY_SECONDS
        except RefusedError:  # another replica has it
            return
        except Exception as error:
            _log.error("run %s couldn't be carried on: %s", run, error)
            self._put_off[run] = time.monotonic() + _RETRY_SECONDS

    async def _resume(self, run: str) -> bool:
        """False if it should be left alone for a while."""
        try:
            history = await self._engine.read_history(run)
        except InputError:
            history = None
        if history is None or not can_go_on(history.state_of(run)):
            await self._engine.broker.end_run(run, "its run has ended")
            return True
        if (
            history.last_attempt.manifest != self._service.agent.manifest().hash
            and not self._engine.asking.carries_over
        ):
            _log.warning("run %s has its answer, and waits for `accept` or --carry-over: the agent has changed", run)
            return False
        principal = history.header.principal
        result = await self._service.carry(run, principal.restored() if principal else None)
        reason_of(result)  # which logs a failure
        return state_after(result) is not RunState.INTERRUPTED
