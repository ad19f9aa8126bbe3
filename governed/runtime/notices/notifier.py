"""`Notifier`: takes notices from the outbox to their receivers, at least once, beside the runs."""

from __future__ import annotations

import asyncio
import logging
import os
import time
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress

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

_log = logging.getLogger("governed")


class Notifier:
    def __init__(self, outbox: Outbox, receivers: Sequence[NoticeReceiver], public_url: str | None) -> None:
        self.receivers = {name_of_receiver(each): each for each in receivers}
        self._outbox = outbox
        self._public_url = public_url and checked_url(public_url, "the approver's page").rstrip("/") + "/"
        self._sending: dict[int, Future[None]] = {}  # by process: a thread doesn't survive a fork
        self._is_closing = False

    async def post(self, notice: Notice) -> None:
        """Once this returns, the notice outlives the process."""
        await self._outbox.post(notice, self.receivers)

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
        senders = [asyncio.create_task(self._keep_sending(name)) for name in self.receivers]
        while not self._is_closing:
            await asyncio.sleep(0.1)
        _, late = await asyncio.wait(senders, timeout=CLOSE_SECONDS)
        for sender in late:
            sender.cancel()
        await asyncio.wait(senders)

    async def _keep_sending(self, name: str) -> None:
        while True:
            is_last = self._is_closing
            with suppress(StateError):  # the runs report a store that is down
                while delivery := await self._outbox.claim(name, time.time(), time.time() + 2 * SEND_SECONDS):
                    await self._deliver(delivery)
            if is_last:
                return
            await asyncio.sleep(POLL_SECONDS)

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
