"""Erasing, as `Store.erase` describes it, in one transaction."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from asyncpg import Connection

from governed.errors import RefusedError
from governed.runtime.state.postgres.holds import is_held
from governed.runtime.state.store import read_turn

_FIRST_ERASED = """WITH erased AS (
    SELECT owner, thread, min(number) AS number FROM governed.turns
    WHERE content IS NOT NULL AND run = ANY($1) GROUP BY owner, thread)"""
# Later runs in a thread saw the erased turn, and may hold a summary of it.
_AFFECTED = f"""{_FIRST_ERASED}
    SELECT run FROM governed.journals JOIN erased USING (owner, thread) WHERE turns >= erased.number
    UNION SELECT run FROM governed.turns JOIN erased USING (owner, thread) WHERE turns.number >= erased.number
    UNION SELECT run FROM governed.journals WHERE owner = $2
    UNION SELECT run FROM governed.jobs WHERE owner = $2"""
_SAME_THREAD = f"""{_FIRST_ERASED}
    SELECT thread, run, content FROM governed.turns JOIN erased USING (owner, thread)
    WHERE content IS NOT NULL AND run <> ALL($1)"""


async def erase(connection: Connection, runs: Collection[str], principal: str | None) -> None:
    runs = list(runs)
    await connection.execute("LOCK TABLE governed.holds IN SHARE ROW EXCLUSIVE MODE")  # no run is taken up meanwhile
    affected = [*runs, *(run for (run,) in await connection.fetch(_AFFECTED, runs, principal))]
    if held := await is_held(connection, [f"run {run}" for run in affected]):
        raise RefusedError(f"{held} is still going on", "Erase once it has ended.")
    for thread, run, content in await connection.fetch(_SAME_THREAD, runs):
        if (turn := read_turn(thread, run, content, ())).notes:
            content = replace(turn, notes={}).content()
            await connection.execute("UPDATE governed.turns SET content = $2 WHERE run = $1", run, content)
    for statement, *values in (
        ("DELETE FROM governed.journals WHERE run = ANY($1)", affected),
        ("DELETE FROM governed.jobs WHERE run = ANY($1)", affected),
        ("DELETE FROM governed.approvals WHERE root = ANY($1) OR owner = $2", affected, principal),
        ("DELETE FROM governed.results WHERE run = ANY($1) OR owner = $2", affected, principal),
        ("DELETE FROM governed.outbox WHERE root = ANY($1)", affected),
        ("DELETE FROM governed.vectors WHERE run = ANY($1)", runs),
        ("DELETE FROM governed.vectors WHERE run IN (SELECT run FROM governed.turns WHERE owner = $1)", principal),
        ("UPDATE governed.turns SET content = NULL WHERE run = ANY($1)", runs),
        ("UPDATE governed.thread_calls SET content = NULL WHERE root = ANY($1)", runs),
        ("DELETE FROM governed.thread_calls WHERE owner = $1", principal),
        ("DELETE FROM governed.turns WHERE owner = $1", principal),
    ):
        await connection.execute(str(statement), *values)
