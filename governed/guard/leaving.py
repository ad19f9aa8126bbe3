"""Leaves behind a tool that won't stop at its deadline, so that its run can go on.

The tool is stepped in its caller's task, as `await` would do it. It gets a task of its own only when it is left.
"""

from __future__ import annotations

import asyncio
import types
from collections.abc import Callable, Coroutine, Generator
from typing import Any

from governed.tools.threads import on_late

GRACE_SECONDS = 1  # for a tool that was told to stop to clean up

Work = Coroutine[Any, Any, Any]

_left: set[asyncio.Task[None]] = set()


class _Grace:
    """Cancels the present task once more when it is over."""

    def __init__(self) -> None:
        self.is_over = False
        self._task = asyncio.current_task()
        self._alarm = asyncio.get_running_loop().call_later(GRACE_SECONDS, self._ring)

    def end(self) -> None:
        self._alarm.cancel()
        if self.is_over and self._task:
            self._task.uncancel()

    def _ring(self) -> None:
        self.is_over = bool(self._task and self._task.cancel())


@types.coroutine
def until_expiry(
    work: Work, has_expired: Callable[[], bool], thrown: BaseException | None = None
) -> Generator[Any, Any, Any]:
    """As `await work`. If it still waits when the grace after its expiry is over, this raises `CancelledError`."""
    grace = None
    try:
        while not (grace and grace.is_over):
            try:
                waited_for = work.throw(thrown) if thrown else work.send(None)
            except StopIteration as ended:
                return ended.value
            if grace is None and has_expired():
                grace = _Grace()
            try:
                thrown = yield waited_for
            except BaseException as error:
                thrown = error
    finally:
        if grace:
            grace.end()
    task = asyncio.ensure_future(_see_out(work, thrown))
    _left.add(task)
    task.add_done_callback(_left.discard)
    raise asyncio.CancelledError


async def _see_out(work: Work, thrown: BaseException | None) -> None:
    """If it does end by itself, that is recorded, as for a thread."""
    has_failed = False
    try:
        await until_expiry(work, lambda: False, thrown)
    except Exception:
        has_failed = True
    if late := on_late.get():
        late(has_failed)
