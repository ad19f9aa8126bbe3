"""Group commit: all runs that wait at one moment share a flush.

A thread does it, so that a slow disk stalls no event loop. But waking a thread and being woken by it takes as long as a
quick disk does. So a run that waits alone flushes on its own loop, for as long as the disk has been quick.
"""

from __future__ import annotations

import asyncio
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue

from governed.errors import LedgerError

QUICK_SECONDS = 0.001
_QUICK_IN_A_ROW = 8  # flushes, before the disk counts as quick. One slow flush ends that.

_Waiters = list[asyncio.Future[None]]


class Flusher:
    def __init__(self, flush: Callable[[], None]) -> None:
        self._flush = flush
        self._gathering: dict[asyncio.AbstractEventLoop, _Waiters] = {}
        self._queue: SimpleQueue[tuple[asyncio.AbstractEventLoop, _Waiters] | None] = SimpleQueue()
        self._quick_in_a_row = 0
        self._is_flushing = False  # on the thread
        threading.Thread(target=self._work, name="governed-ledger", daemon=True).start()

    async def flushed(self) -> None:
        """Returns once a flush that began after this call has ended."""
        loop = asyncio.get_running_loop()
        if (waiters := self._gathering.get(loop)) is not None:
            waiters.append(joined := loop.create_future())
            await joined
            return
        waiters = self._gathering[loop] = []
        try:
            await asyncio.sleep(0)  # each run that is ready has its turn, and may join
            if not waiters and self._quick_in_a_row >= _QUICK_IN_A_ROW and not self._is_flushing:
                self._timed_flush()
                return
            waiters.append(own := loop.create_future())
        finally:
            if waiters:
                self._queue.put((loop, waiters))
            del self._gathering[loop]
        await own

    def stop(self) -> None:
        self._queue.put(None)

    def _timed_flush(self) -> None:
        began = time.perf_counter()
        self._flush()
        self._quick_in_a_row = self._quick_in_a_row + 1 if time.perf_counter() - began < QUICK_SECONDS else 0

    def _work(self) -> None:
        stopping = False
        while not (stopping and not self._gathering and self._queue.empty()):
            batches = []
            with suppress(Empty):  # a run that was gathering as we stopped may have flushed for itself
                batches.append(self._queue.get(timeout=0.1 if stopping else None))
            while not self._queue.empty():
                batches.append(self._queue.get())
            stopping = stopping or None in batches
            if not any(batches):
                continue
            failure, self._is_flushing = None, True
            try:
                self._timed_flush()
            except LedgerError as error:
                failure = error
            self._is_flushing = False
            for loop, waiters in filter(None, batches):
                with suppress(RuntimeError):  # the loop has closed, and nobody waits
                    loop.call_soon_threadsafe(_wake, waiters, failure)


def _wake(waiters: _Waiters, failure: LedgerError | None) -> None:
    for waiter in waiters:
        if waiter.done():
            continue
        if failure:
            waiter.set_exception(LedgerError(failure.message, failure.advice))
        else:
            waiter.set_result(None)
