"""One process's connections to the database, and the session that shows the others that it lives.

They have an event loop of their own, so they serve callers on any loop, and a tool that blocks one loses no hold.
"""

from __future__ import annotations

import asyncio
import os
import secrets
import threading
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import asyncpg
from asyncpg import Connection

from governed.errors import StateError
from governed.runtime.state.postgres.connecting import STATEMENT_SECONDS, connect, connect_for_good, has_session
from governed.runtime.state.postgres.migrations import migrate
from governed.runtime.state.postgres.url import DatabaseUrl
from governed.runtime.state.store import Unavailable
from governed.runtime.state.tables import Statement

T = TypeVar("T")
Work = Callable[[Connection], Awaitable[T]]

CONNECTIONS = 8
_PING_SECONDS = 1
_FAILURES = (asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError, OSError, OverflowError)
_BAD_SET_UP = ("28", "3D", "42")  # the SQLSTATE classes of a wrong password, name, option or right
_BAD_DATA = ("22", "54")  # and those that no later try would get past


class Database:
    def __init__(self, address: DatabaseUrl) -> None:
        self.address = address
        self._mutex = threading.Lock()
        self._link: _Session | None = None

    @property
    def session(self) -> int:
        """The advisory lock that this process holds for as long as it lives."""
        return self._linked().session

    @property
    def was_reached(self) -> bool:
        """Until it was, a failure is more likely a wrong URL than an outage."""
        return self._linked().was_reached

    async def do(self, work: Work[T]) -> T:
        """The work is finished even if its caller is cancelled."""
        link = self._linked()
        done = asyncio.wrap_future(asyncio.run_coroutine_threadsafe(link.do(work), link.loop))
        done.add_done_callback(lambda _: done.cancelled() or done.exception())
        return await asyncio.shield(done)

    async def transact(self, work: Work[T]) -> T:
        async def whole(connection: Connection) -> T:
            async with connection.transaction():
                return await work(connection)

        return await self.do(whole)

    async def rows(self, statement: str, *values: object) -> list[Any]:
        found: list[Any] = await self.do(lambda connection: connection.fetch(statement, *values))
        return found

    async def apply(self, statements: Sequence[Statement], *, durable: bool = True) -> bool:
        async def apply(connection: Connection) -> bool:
            for number, statement in enumerate(statements):
                status = await connection.execute(*statement)  # such as "UPDATE 1"
                if status.endswith(" 0") and number == 0:
                    return False
            return True

        return await (self.transact(apply) if len(statements) > 1 else self.do(apply))

    async def scrub(self) -> None:
        """That is left to the server's vacuum."""

    def owe(self, statement: str, *values: object) -> None:
        """Run a statement as soon as the database can be reached."""
        self._linked().owed.append((statement, *values))

    async def aclose(self) -> None:
        """A later use connects again."""
        with self._mutex:
            link, self._link = self._link, None
        if link and link.pid == os.getpid():
            await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(link.close(), link.loop))
            link.loop.call_soon_threadsafe(link.loop.stop)

    def _linked(self) -> _Session:
        with self._mutex:
            if self._link is None or self._link.pid != os.getpid():  # a thread doesn't survive a fork
                self._link = _Session(self.address)
            return self._link


class _Session:
    def __init__(self, address: DatabaseUrl) -> None:
        self.pid = os.getpid()
        self.session = secrets.randbits(63)
        self.owed: list[tuple[Any, ...]] = []
        self.loop = asyncio.new_event_loop()
        self._address = address
        self._opening = asyncio.Lock()
        self._failure: Exception | None = None  # of the last try to connect
        self._lifeline: Connection | None = None  # holds the session's lock
        self._backend = 0  # its process at the server
        self._pool: asyncpg.Pool | None = None
        self._keeper: asyncio.Task[None] | None = None
        threading.Thread(target=self._serve, name="governed-postgres", daemon=True).start()

    @property
    def was_reached(self) -> bool:
        return self._pool is not None

    async def do(self, work: Work[T]) -> T:
        try:
            pool = await self._open()
            async with pool.acquire(timeout=STATEMENT_SECONDS) as connection:
                return await work(connection)
        except _FAILURES as error:
            raise self._explained(error) from None

    async def close(self) -> None:
        if self._keeper:
            self._keeper.cancel()
        if others := asyncio.all_tasks() - {asyncio.current_task()}:
            await asyncio.wait(others, timeout=STATEMENT_SECONDS)
        if self._pool:
            self._pool.terminate()
        if self._lifeline:
            with suppress(*_FAILURES):
                await self._lifeline.close(timeout=1)

    def _serve(self) -> None:
        self.loop.run_forever()
        self.loop.close()

    async def _open(self) -> asyncpg.Pool:
        queued = self._opening.locked()
        async with self._opening:
            if queued and self._failure:  # or each caller would wait out a timeout of its own, one after another
                raise self._failure
            try:
                if self._lifeline is None or self._lifeline.is_closed():
                    self._lifeline = await self._connect_lifeline()
            except Exception as error:
                self._failure = error
                raise
            self._failure = None
            if self._pool is None:
                self._pool = await asyncpg.create_pool(
                    connect=self._connect, min_size=0, max_size=CONNECTIONS, reset=_leave_as_it_is
                )
                self._keeper = asyncio.create_task(self._keep())
            return self._pool

    async def _connect(self, *_: object, **__: object) -> Connection:
        return await connect(self._address)

    async def _connect_lifeline(self) -> Connection:
        """It takes the same lock each time, so that the holds which nobody took meanwhile stand again."""
        try:
            lifeline, self._backend = await connect_for_good(self._address)
        except ValueError as error:  # an option in the URL
            raise self._explained(error) from None
        try:
            await lifeline.execute("SELECT pg_advisory_lock($1)", self.session)
            await migrate(lifeline)
        except BaseException:
            lifeline.terminate()
            raise
        return lifeline

    async def _keep(self) -> None:
        while True:
            await asyncio.sleep(_PING_SECONDS)
            try:
                await self._open()
                assert self._lifeline
                if not await has_session(self._lifeline, self._backend):
                    raise ConnectionError("the session has changed")
                while self.owed:
                    await self.do(lambda connection: connection.execute(*self.owed[0]))
                    self.owed.pop(0)
            except _FAILURES:
                if self._lifeline:
                    self._lifeline.terminate()
            except StateError:
                continue

    def _explained(self, error: Exception) -> StateError:
        cause = self._address.hidden(str(error).partition("\n")[0]) or "it didn't answer in time"
        kind = (getattr(error, "sqlstate", None) or "")[:2]
        if isinstance(error, ValueError) or kind in _BAD_DATA or (kind in _BAD_SET_UP and self._pool is None):
            return StateError(f"{self._address} can't be used: {cause}")
        return Unavailable(f"{self._address} can't be used: {cause}", "Once it is back, try again, or resume the run.")


async def _leave_as_it_is(_: Connection) -> None:
    """No work leaves anything in its session, and a reset would double the round trips."""
