"""`Handle`: a run that goes on in the background, and `Stream`, which follows one."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Generator
from typing import Any, Generic

from governed.agent.result import Out, Result
from governed.agent.run_events import Event


class Handle(Generic[Out]):
    """Await it for the `Result`. Cancelling a task that awaits it cancels the run too."""

    def __init__(self, task: asyncio.Task[Result[Out]], if_cancelled: Result[Out]) -> None:
        self.run_id = if_cancelled.run_id
        self._task = task
        self._if_cancelled = if_cancelled

    def cancel(self) -> None:
        """A call under way is recorded as `unknown`, and nothing is added to the thread."""
        if not self._task.cancelling():
            self._task.cancel()

    def done(self) -> bool:
        return self._task.done()

    async def result(self) -> Result[Out]:
        waiter = asyncio.current_task() or self._task
        before = waiter.cancelling()
        try:
            result = await self._task
        except asyncio.CancelledError:
            result = self._if_cancelled
        if waiter.cancelling() > before:
            raise asyncio.CancelledError
        return result

    def __await__(self) -> Generator[Any, None, Result[Out]]:
        return self.result().__await__()


class Stream:
    """The run begins no request and no tool until its reader has taken every event and asks for more."""

    def __init__(self) -> None:
        self._events: deque[Event] = deque()
        self._arrived = asyncio.Event()
        self._caught_up = asyncio.Event()

    def emit(self, event: Event) -> None:
        self._events.append(event)
        self._caught_up.clear()
        self._arrived.set()

    async def pace(self) -> None:
        await self._caught_up.wait()

    async def follow(self, handle: Handle[Any]) -> AsyncGenerator[Event, None]:
        handle._task.add_done_callback(lambda _: self._arrived.set())
        try:
            while self._events or not handle.done():
                if self._events:
                    yield self._events.popleft()
                else:
                    self._arrived.clear()
                    self._caught_up.set()
                    await self._arrived.wait()
        finally:
            handle.cancel()
            await handle
