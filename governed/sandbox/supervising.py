"""Listens for the held calls of one sandbox, on the event loop, and hands each to whoever answers it."""

from __future__ import annotations

import asyncio
import errno
import os
from typing import TYPE_CHECKING

from governed import limits
from governed.sandbox.census import Census
from governed.sandbox.file_calls import Files
from governed.sandbox.filters import SIGNAL_CALLS, STARTING_CALLS
from governed.sandbox.notices import SyscallNotice, is_waiting, signed
from governed.sandbox.refusals import NO_LISTENING, NO_NETWORK, Refusals
from governed.sandbox.shared_memory import SharedMemory

if TYPE_CHECKING:
    from governed.sandbox.proxy import Proxy


class HeldCalls:
    """Once it is closed, or this process is gone, the kernel fails every held call."""

    def __init__(
        self,
        listener: int,
        files: Files,
        shared_memory: SharedMemory,
        census: Census,
        proxy: Proxy | None,
        refusals: Refusals,
    ) -> None:
        self.failure: Exception | None = None  # such as a connection that couldn't be recorded
        self._listener = listener
        self._files = files
        self._shared_memory = shared_memory
        self._census = census
        self._refusals = refusals
        self._proxy = proxy
        self._connections: set[asyncio.Task[None]] = set()
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(listener, self._receive)

    async def close(self) -> None:
        self._loop.remove_reader(self._listener)
        for task in self._connections:
            task.cancel()
        try:
            if self._connections:
                await asyncio.wait(self._connections)
        finally:
            os.close(self._listener)

    def _receive(self) -> None:
        if not is_waiting(self._listener):
            self._loop.remove_reader(self._listener)
            return
        try:
            notice = SyscallNotice(self._listener)
        except OSError:  # the caller was interrupted or killed
            return
        try:
            if notice.name == "connect":
                self._start_connection(notice)
            elif notice.name in ("socket", "bind"):
                self._refusals.other(NO_NETWORK if notice.name == "socket" else NO_LISTENING)
                notice.fail(errno.EACCES)
            elif notice.name in STARTING_CALLS.split():
                self._answer_start(notice)
            elif notice.name in SIGNAL_CALLS.split():
                _answer_signal(notice)
            elif not self._shared_memory.takes(notice):
                self._files.answer(notice)
        except Exception as error:
            notice.fail(getattr(error, "errno", None) or errno.EINVAL)

    def _answer_start(self, notice: SyscallNotice) -> None:
        if self._census.admits(notice.pid):
            return notice.proceed()
        most = self._census.most
        self._refusals.other(f"It may have {most:,} processes and threads. To allow more, raise sandbox.processes.")
        return notice.fail(errno.EAGAIN)

    def _start_connection(self, notice: SyscallNotice) -> None:
        if self._proxy is None or len(self._connections) >= limits.SANDBOX_CONNECTIONS:
            raise OSError(errno.ENOBUFS, "too many connections")
        task = self._loop.create_task(self._connect(self._proxy, notice))
        self._connections.add(task)
        task.add_done_callback(self._connections.discard)

    async def _connect(self, proxy: Proxy, notice: SyscallNotice) -> None:
        try:
            await proxy.answer(notice)
        except (OSError, OverflowError) as error:
            notice.fail(getattr(error, "errno", None) or errno.EINVAL)
        except Exception as error:
            self.failure = self.failure or error
            notice.fail(errno.EACCES)


def _answer_signal(notice: SyscallNotice) -> None:
    """For a kernel whose Landlock doesn't cover signals. The target is in a register, so it can't be changed."""
    target, group = signed(notice.arguments[0]), os.getpgid(notice.pid)
    if target in (0, -group) or (target > 0 and os.getpgid(target) == group):
        notice.proceed()
    else:
        notice.fail(errno.EPERM)
