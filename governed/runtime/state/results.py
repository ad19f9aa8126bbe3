"""`ResultTable`: how each served run that has paused stands now, since any replica may be the one to carry it on."""

from __future__ import annotations

import json
import time

import msgspec
from msgspec import Struct

from governed import limits
from governed.agent.result import Status
from governed.errors import StateError
from governed.formats.text import inert
from governed.runtime.state.encoding import VERSION, encode
from governed.runtime.state.tables import Tables

_KEEP = """INSERT INTO governed.results (run, owner, agent, thread, surface, task, ended, content)
           VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT (run) DO UPDATE SET ended = $7, content = $8"""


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
    status: Status
    reason: str
    usage: dict[str, int]
    output: str | None = None  # JSON, if it completed
    approvals: list[str] = []  # the calls that it paused for
    version: int = VERSION


class ResultTable:
    def __init__(self, tables: Tables) -> None:
        self._tables = tables

    async def keep(self, result: StoredResult) -> None:
        now, served = time.time(), result.served
        place = result.run, result.owner, result.agent, result.thread or "", served.surface, served.task
        keep = _KEEP, *place, None if result.status == "paused" else now, encode(result).decode()
        await self._tables.apply([keep, ("DELETE FROM governed.results WHERE ended < $1", now - limits.KEPT_SECONDS)])

    async def of_run(self, run: str) -> StoredResult | None:
        return next(iter(await self._select("run = $1", inert(run))), None)

    async def of_task(self, owner: str, agent: str, task: str) -> StoredResult | None:
        found = await self._select("owner = $1 AND agent = $2 AND task = $3 AND task <> ''", owner, agent, inert(task))
        return next(iter(found), None)

    async def of_owner(self, owner: str, agent: str, most: int) -> list[StoredResult]:
        """Newest first."""
        return await self._select(f"owner = $1 AND agent = $2 ORDER BY number DESC LIMIT {most:d}", owner, agent)

    async def _select(self, condition: str, *values: object) -> list[StoredResult]:
        rows = await self._tables.rows(f"SELECT run, content FROM governed.results WHERE {condition}", *values)
        return [_decoded(*row) for row in rows]


def _decoded(run: str, content: str) -> StoredResult:
    try:
        return msgspec.convert(json.loads(content), StoredResult)
    except (ValueError, msgspec.ValidationError) as error:
        raise StateError(f"the result of run {run} can't be read: {error}") from None
