"""Vectors in SQLite, searched exactly. A search covers one thread, so it needs no index."""

from __future__ import annotations

import heapq
import json
import math
import struct
from collections.abc import Collection, Mapping, Sequence
from operator import mul

from governed.memory.vector import Vector, VectorId
from governed.runtime.state.sqlite.database import Database


class SqliteVectors:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def missing(self, ids: Collection[VectorId]) -> Collection[VectorId]:
        stored = await self._stored(ids)
        return [each for each in ids if each not in stored]

    async def add(self, vectors: Mapping[VectorId, Vector]) -> None:
        rows = [(*key, _packed(vector)) for key, vector in vectors.items()]
        statement = "INSERT OR REPLACE INTO vectors VALUES (?, ?, ?)"
        await self._database.transact(lambda connection: connection.executemany(statement, rows).rowcount)

    async def nearest(self, vector: Vector, among: Collection[VectorId], count: int) -> Sequence[VectorId]:
        stored, unpack = await self._stored(among), struct.Struct(f"<{len(vector)}f").unpack
        found = [each for each in among if each in stored]
        return heapq.nlargest(count, found, key=lambda each: sum(map(mul, vector, unpack(stored[each]))))

    async def _stored(self, ids: Collection[VectorId]) -> dict[VectorId, bytes]:
        query = "SELECT run, digest, vector FROM vectors WHERE run IN (SELECT value FROM json_each(?))"
        rows = await self._database.select(query, [json.dumps([run for run, _ in ids])])
        return {(run, digest): vector for run, digest, vector in rows}


def _packed(vector: Vector) -> bytes:
    """At unit length, so that a dot product ranks as the cosine does."""
    length = math.hypot(*vector) or 1
    return struct.pack(f"<{len(vector)}f", *(each / length for each in vector))
