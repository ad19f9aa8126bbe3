"""Turns that made calls and were never committed. Later turns are told of them, so that no action is forgotten."""

from __future__ import annotations

import json
import time

from governed.runtime.state.store import ThreadKey, Turn, read_turn
from governed.runtime.state.tables import Tables


class UnfinishedTurns:
    def __init__(self, tables: Tables) -> None:
        self._tables = tables

    async def keep(self, key: ThreadKey, turns_before: int, turn: Turn) -> None:
        statement = """INSERT INTO governed.unfinished VALUES ($1, $2, $3, $4, $5, $6, $7)
                       ON CONFLICT (run) DO UPDATE SET turns = $4, time = $5, labels = $6, content = $7"""
        values = turn.run, *key, turns_before, time.time(), json.dumps(turn.labels), turn.content().decode()
        await self._tables.apply([(statement, *values)])

    async def drop(self, run: str) -> None:
        await self._tables.apply([("DELETE FROM governed.unfinished WHERE run = $1", run)])

    async def of(self, key: ThreadKey, after: int) -> list[tuple[int, Turn]]:
        """Oldest first, each after the number of turns before it, which is at least `after`."""
        query = """SELECT turns, run, content, labels FROM governed.unfinished
                   WHERE owner = $1 AND thread = $2 AND turns >= $3 ORDER BY turns, time"""
        return [(turns, read_turn(key[1], *row)) for turns, *row in await self._tables.rows(query, *key, after)]
