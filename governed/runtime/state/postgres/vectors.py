"""Vectors, ranked by pgvector. A search covers one thread, so it is exact and needs no index.

They are stored as arrays, so a database whose agents have no vector memory needs no extension.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from asyncpg import Connection, PostgresError

from governed.errors import StateError
from governed.memory.vector import Vector, VectorId
from governed.runtime.state.postgres.database import Database

_AMONG = """SELECT run, digest FROM governed.vectors
            JOIN unnest($1::text[], $2::text[]) WITH ORDINALITY AS wanted (run, digest, place) USING (run, digest)"""


class PostgresVectors:
    def __init__(self, server: Database) -> None:
        self._server = server
        self._has_extension = False

    async def missing(self, ids: Collection[VectorId]) -> Collection[VectorId]:
        stored = set(map(tuple, await self._server.rows(_AMONG, *_columns(ids))))
        return [each for each in ids if each not in stored]

    async def add(self, vectors: Mapping[VectorId, Vector]) -> None:
        rows = [(*key, list(vector)) for key, vector in vectors.items()]
        statement = """INSERT INTO governed.vectors VALUES ($1, $2, $3)
                       ON CONFLICT (run, digest) DO UPDATE SET vector = excluded.vector"""
        await self._server.do(lambda connection: connection.executemany(statement, rows))

    async def nearest(self, vector: Vector, among: Collection[VectorId], count: int) -> Sequence[VectorId]:
        if not self._has_extension:
            await self._server.transact(self._add_extension)
            self._has_extension = True
        query = f"{_AMONG} ORDER BY vector::vector <=> $3::real[]::vector, place LIMIT $4"
        return [(run, digest) for run, digest in await self._server.rows(query, *_columns(among), list(vector), count)]

    async def _add_extension(self, connection: Connection) -> None:
        await connection.execute("SELECT pg_advisory_xact_lock(hashtext('governed vector'))")
        try:
            if not await connection.fetchval("SELECT true FROM pg_extension WHERE extname = 'vector'"):
                await connection.execute("CREATE EXTENSION vector")
        except PostgresError as error:
            advice = "Install pgvector, and have a superuser run `CREATE EXTENSION vector` in that database."
            raise StateError(f"{self._server.address} can't search vectors: {error.args[0]}", advice) from None


def _columns(ids: Collection[VectorId]) -> tuple[list[str], list[str]]:
    return [run for run, _ in ids], [digest for _, digest in ids]
