"""Names that one process holds at a time: a run, or a thread. Those of a process whose session has ended are free.

A process may go on after it has lost its session, so each write for a run checks, in the same statement, that its hold
still stands. Taking a hold waits for such writes, and none comes after.
"""

from __future__ import annotations

import secrets
from contextlib import suppress

from asyncpg import Connection

from governed.errors import StateError
from governed.runtime.state.postgres.database import Database

# Begins a statement whose first two values are a hold's name and token. `held` has a row only if the hold stands.
IF_HELD = "WITH held AS (SELECT FROM governed.holds WHERE name = $1 AND token = $2 FOR SHARE)"

_TAKE = "INSERT INTO governed.holds VALUES ($1, $2, $3) ON CONFLICT DO NOTHING RETURNING true"
# All of that session's holds go, so that a run which has lost its thread has lost its journal too.
_FREE_THE_DEAD = """DELETE FROM governed.holds WHERE session = (
    SELECT CASE WHEN pg_try_advisory_xact_lock_shared(session) THEN session END FROM governed.holds WHERE name = $1)"""
_RELEASE = "DELETE FROM governed.holds WHERE name = $1 AND token = $2"


class Hold:
    def __init__(self, server: Database, name: str) -> None:
        self._server = server
        self.key = name, secrets.randbits(63)
        self._abandoned = False

    async def take(self) -> bool:
        """False if a living process has it."""
        (name, token), session = self.key, self._server.session

        async def take(connection: Connection) -> bool:
            if not (taken := await connection.fetchval(_TAKE, name, session, token)):
                await connection.execute(_FREE_THE_DEAD, name)
                taken = await connection.fetchval(_TAKE, name, session, token)
            if self._abandoned:
                await connection.execute(_RELEASE, name, token)
            return bool(taken)

        try:
            return await self._server.do(take)
        except BaseException:  # it may have been taken all the same, or be taken yet
            self._abandoned = True
            self._server.owe(_RELEASE, name, token)
            raise

    async def release(self, statement: str = _RELEASE, *values: object) -> None:
        """Now, or else when the database is back."""
        with suppress(StateError):
            try:
                await self._server.rows(statement, *self.key, *values)
            except BaseException:
                self._server.owe(statement, *self.key, *values)
                raise


async def is_held(connection: Connection, names: list[str]) -> str | None:
    """One of these names that a living process holds. The holds of the dead among them are ended."""
    for (name,) in await connection.fetch("SELECT name FROM governed.holds WHERE name = ANY($1)", names):
        await connection.execute(_FREE_THE_DEAD, name)
    held: str | None = await connection.fetchval("SELECT name FROM governed.holds WHERE name = ANY($1)", names)
    return held
