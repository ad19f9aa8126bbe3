"""`ResultTable`: how each served run stands now, for any replica, and after a restart."""

from __future__ import annotations

import json
import time
from dataclasses import dataclass
from typing import Literal

import msgspec
from msgspec import Struct

from governed import limits
from governed.agent.result import Status
from governed.errors import StateError
from governed.formats.text import inert
from governed.runtime.state.encoding import VERSION, encode
from governed.runtime.state.tables import Statement, Tables

RUNS_KEPT = 1_000  # how many of an owner's ended runs of one agent are remembered

_KEEP = """INSERT INTO governed.results (run, owner, agent, thread, surface, task, ended, content)
           VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT (run) DO UPDATE SET ended = $7, content = $8"""
_FORGET_OLDEST = f"""DELETE FROM governed.results WHERE owner = $1 AND agent = $2 AND ended IS NOT NULL AND number <= (
    SELECT number FROM governed.results WHERE owner = $1 AND agent = $2
    ORDER BY number DESC LIMIT 1 OFFSET {RUNS_KEPT})"""
_PAST_THE_NEWEST = 2**62


class Served(Struct, frozen=True):
    """Marks a run as one that a server carries on by itself."""

    surface: str  # "http" or "a2a"
    task: str = ""  # the surface's own name for it


class StoredResult(Struct, frozen=True, kw_only=True):
    """As its owner may see it."""

    run: str
    owner: str
    agent: str
    served: Served
    manifest: str
    thread: str | None
    status: Status | Literal["running"]
    reason: str = ""
    usage: dict[str, int] = {}
    output: str | None = None  # JSON, if it completed
    approvals: list[str] = []  # the calls that it paused for
    resumable: bool = False  # although it has failed
    was_stopped: bool = False  # it is resumable, and what failed was its server
    time: float = 0  # when it came to stand so
    version: int = VERSION

    @property
    def has_ended(self) -> bool:
        return self.status not in ("running", "paused")


@dataclass(frozen=True, slots=True)
class ResultPage:
    results: list[StoredResult]  # newest first
    next: int | None  # the `after` of the following page


class ResultTable:
    def __init__(self, tables: Tables) -> None:
        self._tables = tables

    async def keep(self, result: StoredResult) -> None:
        now, served = time.time(), result.served
        place = result.run, result.owner, result.agent, result.thread or "", served.surface, served.task
        content = encode(msgspec.structs.replace(result, time=now)).decode()
        statements: list[Statement] = [(_KEEP, *place, now if result.has_ended else None, content)]
        if result.status != "running":
            statements += [
                ("DELETE FROM governed.cancellations WHERE run = $1", result.run),
                ("DELETE FROM governed.results WHERE ended < $1", now - limits.KEPT_SECONDS),
                (_FORGET_OLDEST, result.owner, result.agent),
            ]
        await self._tables.apply(statements, durable=result.status == "paused")  # as with its journal

    async def of_run(self, run: str) -> StoredResult | None:
        return await self._first("run = $1", inert(run))

    async def of_task(self, owner: str, agent: str, task: str) -> StoredResult | None:
        return await self._first("owner = $1 AND agent = $2 AND task = $3 AND task <> ''", owner, agent, inert(task))

    async def of_owner(self, owner: str, agent: str, most: int, after: int | None = None) -> ResultPage:
        query = """SELECT number, run, content FROM governed.results WHERE owner = $1 AND agent = $2 AND number < $3
                   ORDER BY number DESC LIMIT $4"""
        rows = await self._tables.rows(query, owner, agent, after or _PAST_THE_NEWEST, most + 1)
        results = [_decoded(run, content) for _, run, content in rows[:most]]
        return ResultPage(results, next=rows[most - 1][0] if len(rows) > most else None)

    async def ask_to_cancel(self, run: str) -> None:
        """Leaves word for the replica that carries it."""
        await self._tables.apply([("INSERT INTO governed.cancellations VALUES ($1) ON CONFLICT DO NOTHING", run)])

    async def to_be_cancelled(self) -> list[str]:
        return [run for (run,) in await self._tables.rows("SELECT run FROM governed.cancellations")]

    async def _first(self, condition: str, *values: object) -> StoredResult | None:
        rows = await self._tables.rows(f"SELECT run, content FROM governed.results WHERE {condition}", *values)
        return _decoded(*rows[0]) if rows else None


def _decoded(run: str, content: str) -> StoredResult:
    try:
        return msgspec.convert(json.loads(content), StoredResult)
    except (ValueError, msgspec.ValidationError) as error:
        raise StateError(f"the result of run {run} can't be read: {error}") from None
