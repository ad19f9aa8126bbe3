"""The shared store."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Collection
from contextlib import AbstractAsyncContextManager, asynccontextmanager

from asyncpg import Connection

from governed.errors import RefusedError
from governed.runtime.state.approval_table import ApprovalTable
from governed.runtime.state.outbox import Outbox
from governed.runtime.state.postgres.counters import PostgresCounters, PostgresThreadCalls
from governed.runtime.state.postgres.database import Database
from governed.runtime.state.postgres.erasing import erase
from governed.runtime.state.postgres.holds import Hold
from governed.runtime.state.postgres.journals import PostgresJournal, read_rows
from governed.runtime.state.postgres.url import DatabaseUrl
from governed.runtime.state.postgres.vectors import PostgresVectors
from governed.runtime.state.results import ResultTable
from governed.runtime.state.rows import Header, Row
from governed.runtime.state.store import (
    Journal,
    ThreadKey,
    Turn,
    check_root_id,
    no_journal,
    read_turn,
    thread_digest,
)


class PostgresStore:
    shared = True

    def __init__(self, address: DatabaseUrl) -> None:
        self.server = self.tables = Database(address)
        self.vectors = PostgresVectors(self.server)
        self.approvals = ApprovalTable(self.server)
        self.outbox = Outbox(self.server)
        self.results = ResultTable(self.server)
        self.counters = PostgresCounters(self.server)
        self.thread_calls = PostgresThreadCalls(self.server)

    def secrets(self) -> list[str]:
        return self.server.address.secret_files()

    async def create_journal(self, header: Header) -> Journal:
        journal = PostgresJournal(self.server, header.run)
        await journal.take()
        try:
            await journal.append(header)
        except BaseException:
            await journal.release(keep=False)
            raise
        return journal

    async def claim_journal(self, run: str) -> tuple[Journal, list[Row]]:
        if await self.server.rows("SELECT FROM governed.jobs WHERE run = $1", check_root_id(run)):
            raise RefusedError(f"run {run} belongs to the cluster", "A worker takes it up once its calls are answered.")
        journal = PostgresJournal(self.server, run)
        if not (rows := await journal.claim()):
            await journal.release(keep=True)
            raise no_journal(self.server.address, run)
        return journal, rows

    async def read_journal(self, run: str) -> list[Row]:
        if not (rows := await read_rows(self.server, run)):
            raise no_journal(self.server.address, run)
        return [*rows.values()]

    async def journals(self) -> list[str]:
        return sorted(run for (run,) in await self.server.rows("SELECT run FROM governed.journals"))

    def hold_thread(self, key: ThreadKey) -> AbstractAsyncContextManager[None]:
        return self._holding(f"thread {thread_digest(key)}")

    def hold_lock(self, name: str) -> AbstractAsyncContextManager[None]:
        return self._holding(f"lock {name}")

    @asynccontextmanager
    async def _holding(self, name: str) -> AsyncIterator[None]:
        hold, pause = Hold(self.server, name), 0.01
        while not await hold.take():
            await asyncio.sleep(pause := min(pause * 1.5, 0.25))
        try:
            yield
        finally:
            await hold.release()

    async def turns(self, key: ThreadKey, after: int = 0) -> list[Turn]:
        query = """SELECT run, content, labels FROM governed.turns
                   WHERE owner = $1 AND thread = $2 AND number > $3 ORDER BY number"""
        return [read_turn(key[1], *row) for row in await self.server.rows(query, *key, after)]

    async def add_turn(self, key: ThreadKey, turn: Turn) -> int:
        statement = """INSERT INTO governed.turns SELECT $1, $2, coalesce(max(number), 0) + 1, $3, $4, $5
                       FROM governed.turns WHERE owner = $1 AND thread = $2 ON CONFLICT (run) DO NOTHING"""
        values = *key, turn.run, list(turn.labels), turn.content()

        async def add(connection: Connection) -> int:
            await connection.execute("SELECT pg_advisory_xact_lock(hashtextextended($1, 0))", thread_digest(key))
            await connection.execute(statement, *values)
            return int(await connection.fetchval("SELECT number FROM governed.turns WHERE run = $1", turn.run))

        return await self.server.transact(add)

    async def erase(self, runs: Collection[str], principal: str | None = None) -> None:
        await self.server.transact(lambda connection: erase(connection, runs, principal))

    async def aclose(self) -> None:
        await self.server.aclose()
