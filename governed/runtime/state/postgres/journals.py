"""Journals as rows of a table. Each is committed before the run goes on, so none is ever lost."""

from __future__ import annotations

import asyncio
import time
from itertools import count

from governed.errors import RefusedError, StateError
from governed.runtime.state.postgres.database import Database
from governed.runtime.state.postgres.holds import IF_HELD, Hold
from governed.runtime.state.rows import CallFinished, Header, Row, decode_row, encode_row
from governed.runtime.state.store import Unavailable, check_root_id

OUTCOME_SECONDS = 30  # how long a call's outcome waits for the database; once it is lost, the call is `unknown`

_ADD = "added AS (INSERT INTO governed.rows SELECT $3, $4, $5 FROM held ON CONFLICT DO NOTHING) SELECT FROM held"
_APPEND = f"{IF_HELD}, {_ADD}"
_BEGIN = f"{IF_HELD}, begun AS (INSERT INTO governed.journals SELECT $3, $6, $7, $8 FROM held), {_ADD}"
_DELETE = """WITH held AS (DELETE FROM governed.holds WHERE name = $1 AND token = $2 RETURNING true)
             DELETE FROM governed.journals WHERE run = $3 AND EXISTS (SELECT FROM held)"""


class PostgresJournal:
    def __init__(self, server: Database, run: str) -> None:
        self._server, self._run = server, check_root_id(run)
        self._hold = Hold(server, f"run {run}")
        self._numbers = count(1)
        self._failure: StateError | None = None
        self.has_begun = False

    async def take(self) -> None:
        if not await self._hold.take():
            raise RefusedError(f"run {self._run} is going on in another process")

    async def claim(self) -> list[Row]:
        """Take it, and read the rows so far. A run that hasn't begun has none."""
        await self.take()
        try:
            rows = await read_rows(self._server, self._run)
        except BaseException:
            await self.release(keep=True)
            raise
        self._numbers = count(max(rows, default=0) + 1)
        self.has_begun = bool(rows)
        return [*rows.values()]

    async def append(self, row: Row) -> None:
        is_outcome = isinstance(row, CallFinished)
        if self._failure and not is_outcome:  # nothing may follow from a row that was lost
            raise self._failure
        values: list[object] = [self._run, next(self._numbers), encode_row(row)]
        statement = _APPEND
        if isinstance(row, Header):
            statement = _BEGIN
            values += [row.owner, row.thread, row.turns]
        try:
            await self.write(statement, *values, patience=OUTCOME_SECONDS if is_outcome else 0)
        except StateError as error:
            self._failure = error
            raise
        self.has_begun = True

    async def write(self, statement: str, *values: object, patience: float = 0) -> None:
        """Run a statement that begins with `IF_HELD`, and gives a row if the hold stood."""
        deadline = time.monotonic() + patience
        while True:
            try:
                held = await self._server.rows(statement, *self._hold.key, *values)
                break
            except Unavailable:
                if time.monotonic() >= deadline:
                    raise
                await asyncio.sleep(0.25)
        if not held:
            raise Unavailable(f"this process was cut off from {self._server.address}, and lost run {self._run}")

    async def release(self, keep: bool) -> None:
        await (self._hold.release() if keep else self._hold.release(_DELETE, self._run))


async def read_rows(server: Database, run: str) -> dict[int, Row]:
    query = "SELECT number, content FROM governed.rows WHERE run = $1 ORDER BY number"
    rows = await server.rows(query, check_root_id(run))
    return {number: decode_row(run, number, content) for number, content in rows}
