"""`Notifier`: takes notices from the outbox to their receivers, at least once, beside the runs."""

from __future__ import annotations

import asyncio
import logging
import os
import time
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial

from governed import limits
from governed.errors import StateError
from governed.models.http.tls import trusted_roots
from governed.runtime.blocking import start_apart
from governed.runtime.notices.receivers import NoticeReceiver, checked_url, name_of_receiver, request_to
from governed.runtime.state.outbox import DueNotice, Notice, Outbox

POLL_SECONDS = 0.5
SEND_SECONDS = 15  # for a receiver to answer
CLOSE_SECONDS = 3  # for the last notices, when the runtime closes
_LONGEST_PAUSE_SECONDS = 600
_UNSTORED_PAUSE_SECONDS = 60  # between tries of a notice that the outbox couldn't take

Chore = Callable[[], Awaitable[None]]

_log = logging.getLogger("governed")


class Notifier:
    """`sweep` posts the news that time alone brings, such as an expiry."""

    def __init__(
        self, outbox: Outbox, receivers: Sequence[NoticeReceiver], public_url: str | None, sweep: Chore
    ) -> None:
        self.receivers = {name_of_receiver(each): each for each in receivers}
        self._outbox = outbox
        self._public_url = public_url and checked_url(public_url, "the approver's page").rstrip("/") + "/"
        self._sending: dict[int, Future[None]] = {}  # by process: a thread doesn't survive a fork
        self._sweep = sweep
        self._unposted: deque[Notice] = deque()
        self._is_closing = False

    async def post(self, notice: Notice) -> None:
        """Once this returns, the notice outlives the process."""
        await self._outbox.post(notice, self.receivers)

    def post_soon(self, notice: Notice) -> None:
        """From any thread, without waiting. It goes out even if the state fails too, as on one full disk."""
        if self.receivers and not self._is_closing:
            self._unposted.append(notice)

    def start(self) -> None:
        if self.receivers and not self._is_closing and os.getpid() not in self._sending:
            self._sending[os.getpid()] = start_apart(self._send_all())

    async def aclose(self) -> None:
        """What can't be sent in time stays for the next process that has the same receiver."""
        self._is_closing = True
        if sending := self._sending.pop(os.getpid(), None):
            await asyncio.wrap_future(sending)

    async def _send_all(self) -> None:
        """Each receiver by itself, so that a slow one holds up no other."""
        chores: list[Chore] = [self._sweep, self._post_unposted]
        chores += [partial(self._send_due, name) for name in self.receivers]
        tasks = [asyncio.create_task(self._repeat(chore)) for chore in chores]
        while not self._is_closing:
            await asyncio.sleep(0.1)
        _, late = await asyncio.wait(tasks, timeout=CLOSE_SECONDS)
        for task in late:
            task.cancel()
        await asyncio.wait(tasks)

    async def _repeat(self, chore: Chore) -> None:
        while True:
            is_last = self._is_closing
            with suppress(StateError):  # the runs report a store that is down
                await chore()
            if is_last:
                return
            await asyncio.sleep(POLL_SECONDS)

    async def _post_unposted(self) -> None:
        while self._unposted:
            notice = self._unposted[0]
            try:
                await self.post(notice)
            except StateError:
                failures = await asyncio.gather(*(self._send(each, notice) for each in self.receivers.values()))
                if any(failures):
                    await asyncio.sleep(_UNSTORED_PAUSE_SECONDS)
                    return
            self._unposted.popleft()
            await asyncio.gather(*map(self._send_due, self.receivers))  # now, as the runtime may be closing

    async def _send_due(self, name: str) -> None:
        while delivery := await self._outbox.claim(name, time.time(), time.time() + 2 * SEND_SECONDS):
            await self._deliver(delivery)

    async def _deliver(self, delivery: DueNotice) -> None:
        receiver, notice = self.receivers[delivery.receiver], delivery.notice
        try:
            failure = await self._send(receiver, notice)
        except asyncio.CancelledError:
            await self._outbox.put_off(delivery, 0)
            raise
        if not failure:
            await self._outbox.remove(delivery)
        elif time.time() > notice.time + limits.KEPT_SECONDS:
            _log.error("the notice %s never reached %r, and is given up: %s", notice.id, receiver, failure)
            await self._outbox.remove(delivery)
        else:
            _log.warning("the notice %s didn't reach %r, and will be sent again: %s", notice.id, receiver, failure)
            await self._outbox.put_off(delivery, time.time() + min(2 ** (delivery.tries - 1), _LONGEST_PAUSE_SECONDS))

    async def _send(self, receiver: NoticeReceiver, notice: Notice) -> str:
        """Why it failed, if it did. No redirect is followed, and the reply's body isn't read."""
        import httpx

        url, headers, body = request_to(receiver, notice, self._public_url and self._public_url + notice.path)
        try:
            async with (
                asyncio.timeout(SEND_SECONDS),
                httpx.AsyncClient(verify=trusted_roots(), trust_env=False, timeout=None) as client,
                client.stream("POST", url, headers=headers, content=body) as response,
            ):
                return "" if response.is_success else f"it answered HTTP {response.status_code}"
        except (httpx.HTTPError, httpx.InvalidURL, OSError) as error:
            return type(error).__name__
