"""Serves callers that aren't async, from one event loop on a thread of its own.

That works inside a notebook's running loop too, and lets their runs share connections, flushes and limits.
"""

from __future__ import annotations

import asyncio
import os
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

from governed.errors import InputError

T = TypeVar("T")

_mutex = threading.Lock()
_loops: dict[int, asyncio.AbstractEventLoop] = {}  # by process: a thread doesn't survive a fork


def wait_for(work: Coroutine[Any, Any, T]) -> T:
    if threading.current_thread().name == "governed-loop":
        work.close()
        raise InputError("this would wait for itself", "In async code, await the async form of the call.")
    ended = threading.Event()

    async def watched() -> T:
        try:
            return await work
        finally:
            ended.set()

    future = asyncio.run_coroutine_threadsafe(watched(), _loop())
    try:
        return future.result()
    except KeyboardInterrupt:
        future.cancel()
        ended.wait(5)  # so that the ledger has the outcome
        raise


async def await_apart(work: Coroutine[Any, Any, T]) -> T:
    """`wait_for`, from another loop."""
    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, _loop()))


def start_apart(work: Coroutine[Any, Any, T]) -> Future[T]:
    """For work that belongs to no caller's loop."""
    return asyncio.run_coroutine_threadsafe(work, _loop())


def _loop() -> asyncio.AbstractEventLoop:
    with _mutex:
        if (loop := _loops.get(os.getpid())) is None:
            loop = _loops[os.getpid()] = asyncio.new_event_loop()
            threading.Thread(target=loop.run_forever, name="governed-loop", daemon=True).start()
        return loop
