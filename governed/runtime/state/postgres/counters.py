"""Counters and threads' calls in PostgreSQL. As in SQLite, each charge holds the running total of its counter."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal

from asyncpg import Connection

from governed.guard.business.business_state import Charge, Claim, Counted, RememberedCall
from governed.policy.arguments import EXACT
from governed.runtime.state.postgres.database import Database

_LAST = "SELECT at, total FROM governed.charges WHERE counter = $1 AND at <= $2 ORDER BY at DESC LIMIT 1"
_CHARGES = "SELECT counter, at, amount, call FROM governed.charges"
_END_OF_TIME = 2**62


class PostgresCounters:
    def __init__(self, server: Database) -> None:
        self._server = server
        self._secret = b""

    async def secret(self) -> bytes:
        if not self._secret:
            [(self._secret,)] = await self._server.rows("SELECT key FROM governed.secret")
        return self._secret

    async def take(
        self, call: str, now: int, claims: Sequence[Claim], goes_ahead: Callable[[Sequence[Decimal]], bool]
    ) -> Counted:
        amounts = {claim.counter: claim.amount for claim in claims}

        async def take(connection: Connection) -> Counted:
            await _lock(connection, amounts)
            ends = {name: await _last(connection, name, _END_OF_TIME) for name in amounts}
            starts = [await _last(connection, claim.counter, claim.since) for claim in claims]
            used = [EXACT.subtract(ends[it.counter][1], total) for it, (_, total) in zip(claims, starts, strict=True)]
            if not goes_ahead(used):
                return Counted(used, [])
            charges = [Charge(name, max(now, ends[name][0] + 1), amount, call) for name, amount in amounts.items()]
            rows = [(it.counter, it.at, it.amount, EXACT.add(ends[it.counter][1], it.amount), call) for it in charges]
            await connection.executemany("INSERT INTO governed.charges VALUES ($1, $2, $3, $4, $5)", rows)
            return Counted(used, charges)

        return await self._server.transact(take)

    async def give_back(self, charges: Sequence[Charge]) -> None:
        statement = """WITH gone AS (
                           DELETE FROM governed.charges WHERE counter = $1 AND at = $2 AND call = $3 RETURNING amount)
                       UPDATE governed.charges SET total = total - gone.amount FROM gone
                       WHERE counter = $1 AND at > $2"""

        async def give_back(connection: Connection) -> None:
            await _lock(connection, {charge.counter for charge in charges})
            await connection.executemany(statement, [(it.counter, it.at, it.call) for it in charges])

        await self._server.transact(give_back)

    async def charges_of(self, call: str) -> list[Charge]:
        return [Charge(*row) for row in await self._server.rows(f"{_CHARGES} WHERE call = $1", call)]

    async def charges(self, prefix: str, since: int) -> list[Charge]:
        query = f"{_CHARGES} WHERE counter BETWEEN $1 AND $2 AND at > $3 ORDER BY at"
        return [Charge(*row) for row in await self._server.rows(query, prefix, f"{prefix}~", since)]


class PostgresThreadCalls:
    def __init__(self, server: Database) -> None:
        self._server = server

    async def add(self, thread: tuple[str, str], root: str, call: RememberedCall) -> None:
        statement = """INSERT INTO governed.thread_calls (call, owner, thread, root, tool, content)
                       VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (call) DO UPDATE SET content = $6"""
        await self._server.rows(statement, call.call, *thread, root, call.tool, call.content)

    async def of(self, thread: tuple[str, str]) -> list[RememberedCall]:
        query = "SELECT call, tool, content FROM governed.thread_calls WHERE owner = $1 AND thread = $2 ORDER BY number"
        return [RememberedCall(*row) for row in await self._server.rows(query, *thread)]


async def _lock(connection: Connection, counters: Iterable[str]) -> None:
    """Until the transaction ends, and in one order for everyone. Each later read then sees all that came before."""
    await connection.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
    for name in sorted(counters):
        await connection.execute("SELECT pg_advisory_xact_lock(hashtextextended($1, 0))", name)


async def _last(connection: Connection, counter: str, until: int) -> tuple[int, Decimal]:
    at, total = await connection.fetchrow(_LAST, counter, until) or (0, 0)
    return at, Decimal(total)
