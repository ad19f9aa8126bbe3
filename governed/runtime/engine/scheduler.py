"""The runs under way on one event loop: their order, their number, and their connections."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from governed.errors import RefusedError
from governed.models.http.connections import Connections
from governed.runtime.state.store import Store, ThreadKey


class RunScheduler:
    def __init__(self, store: Store, concurrency: int | None) -> None:
        self.connections = Connections()
        self.runs: dict[str, asyncio.Task[Any]] = {}
        self.listening: set[asyncio.Task[None]] = set()
        self.chores: set[asyncio.Task[None]] = set()  # which go on for as long as the runtime does
        self.suspending = asyncio.Event()
        self._store = store
        self._slots = asyncio.Semaphore(concurrency) if concurrency else None
        self._queues: dict[ThreadKey, asyncio.Lock] = {}  # which hand over in order of arrival
        self._queued: Counter[ThreadKey] = Counter()

    def launch(self, run_id: str, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        if run_id in self.runs:
            work.close()
            raise RefusedError(f"run {run_id} is going on already")
        task = self.runs[run_id] = asyncio.create_task(work)
        task.add_done_callback(lambda _: self.runs.pop(run_id))
        return task

    @asynccontextmanager
    async def admitted(self, key: ThreadKey | None) -> AsyncIterator[None]:
        """The thread first, so that a run that waits for its turn takes no slot."""
        async with AsyncExitStack() as held:
            if key:
                self._queued[key] += 1
                held.callback(self._leave, key)
                await held.enter_async_context(self._queues.setdefault(key, asyncio.Lock()))
                await held.enter_async_context(self._store.hold_thread(key))
            if self._slots:
                await held.enter_async_context(self._slots)
            yield

    async def drain(self, timeout: float | None, suspend: bool) -> None:
        """Let the runs end, cancel or suspend those that take longer, and close the connections."""
        try:
            for chore in self.chores:
                chore.cancel()
            await asyncio.gather(*self.chores, return_exceptions=True)
            if self.runs:
                await asyncio.wait(self.runs.values(), timeout=timeout)
        finally:
            if suspend:
                self.suspending.set()
            for task in self.runs.values():
                task.cancel()
            if self.runs:
                await asyncio.wait(self.runs.values())
            if self.listening:
                await asyncio.wait(self.listening, timeout=5)
            await self.connections.aclose()

    def _leave(self, key: ThreadKey) -> None:
        self._queued[key] -= 1
        if not self._queued[key]:
            del self._queued[key], self._queues[key]
