"""Counters and threads' calls in SQLite.

Each charge holds the running total of its counter, so what a window has used is the difference of two rows, however
many lie between. Amounts are text, since SQLite has no exact decimals.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from governed.guard.business.business_state import Charge, Claim, Counted, RememberedCall
from governed.policy.arguments import EXACT
from governed.runtime.state.sqlite.database import Database

if TYPE_CHECKING:
    from sqlite3 import Connection

_LAST = "SELECT at, total FROM charges WHERE counter = ? AND at <= ? ORDER BY at DESC LIMIT 1"
_END_OF_TIME = 2**62


class SqliteCounters:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._secret = b""

    async def secret(self) -> bytes:
        if not self._secret:
            self._secret = await self._database.transact(lambda it: it.execute("SELECT * FROM secret").fetchone()[0])
        return self._secret

    async def take(
        self, call: str, now: int, claims: Sequence[Claim], goes_ahead: Callable[[Sequence[Decimal]], bool]
    ) -> Counted:
        def take(connection: Connection) -> Counted:
            ends = {claim.counter: _last(connection, claim.counter, _END_OF_TIME) for claim in claims}
            used = [EXACT.subtract(ends[it.counter][1], _last(connection, it.counter, it.since)[1]) for it in claims]
            if not goes_ahead(used):
                return Counted(used, [])
            amounts = {claim.counter: claim.amount for claim in claims}
            charges = [Charge(name, max(now, ends[name][0] + 1), amount, call) for name, amount in amounts.items()]
            for charge in charges:
                total = EXACT.add(ends[charge.counter][1], charge.amount)
                row = charge.counter, charge.at, str(charge.amount), str(total), call
                connection.execute("INSERT INTO charges VALUES (?, ?, ?, ?, ?)", row)
            return Counted(used, charges)

        return await self._database.transact(take)

    async def give_back(self, charges: Sequence[Charge]) -> None:
        def give_back(connection: Connection) -> None:
            for charge in charges:
                place = charge.counter, charge.at
                statement = "DELETE FROM charges WHERE counter = ? AND at = ? AND call = ?"
                if connection.execute(statement, (*place, charge.call)).rowcount:
                    later = connection.execute("SELECT at, total FROM charges WHERE counter = ? AND at > ?", place)
                    rows = [(str(EXACT.subtract(Decimal(it), charge.amount)), charge.counter, at) for at, it in later]
                    connection.executemany("UPDATE charges SET total = ? WHERE counter = ? AND at = ?", rows)

        await self._database.transact(give_back)

    async def charges_of(self, call: str) -> list[Charge]:
        query = "SELECT counter, at, amount, call FROM charges WHERE call = ?"
        return _charges(await self._database.select(query, [call]))

    async def charges(self, prefix: str, since: int) -> list[Charge]:
        query = "SELECT counter, at, amount, call FROM charges WHERE counter BETWEEN ? AND ? AND at > ? ORDER BY at"
        return _charges(await self._database.select(query, [prefix, f"{prefix}~", since]))


class SqliteThreadCalls:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def add(self, thread: tuple[str, str], root: str, call: RememberedCall) -> None:
        row = call.call, *thread, root, call.tool, call.content
        await self._database.change("INSERT OR REPLACE INTO thread_calls VALUES (?, ?, ?, ?, ?, ?)", row)

    async def of(self, thread: tuple[str, str]) -> list[RememberedCall]:
        query = "SELECT call, tool, content FROM thread_calls WHERE owner = ? AND thread = ? ORDER BY rowid"
        return [RememberedCall(*row) for row in await self._database.select(query, thread)]


def _last(connection: Connection, counter: str, until: int) -> tuple[int, Decimal]:
    """The time and the running total of the last charge that is no later."""
    at, total = connection.execute(_LAST, (counter, until)).fetchone() or (0, 0)
    return at, Decimal(total)


def _charges(rows: Iterable[Any]) -> list[Charge]:
    return [Charge(counter, at, Decimal(amount), call) for counter, at, amount, call in rows]
