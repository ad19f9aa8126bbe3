"""`Handle`: a run that goes on in the background."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Generator
from typing import Any, Generic

from governed.agent.result import Out, Result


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


def when_done(handle: Handle[Any], callback: Callable[[], None]) -> None:
    handle._task.add_done_callback(lambda _: callback())  # noqa: SLF001
