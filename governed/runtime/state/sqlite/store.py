"""The embedded store: a folder that only its owner can read, with threads and approvals in SQLite."""

from __future__ import annotations

import asyncio
import json
import os
from collections.abc import AsyncIterator, Collection
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from governed.runtime.state.approval_table import ApprovalTable
from governed.runtime.state.outbox import Outbox
from governed.runtime.state.results import ResultTable
from governed.runtime.state.rows import Header, Row
from governed.runtime.state.sqlite.claims import claim, discard
from governed.runtime.state.sqlite.counters import SqliteCounters, SqliteThreadCalls
from governed.runtime.state.sqlite.database import Database
from governed.runtime.state.sqlite.journals import JournalFolder, explained
from governed.runtime.state.sqlite.vectors import SqliteVectors
from governed.runtime.state.store import (
    Journal,
    ThreadKey,
    Turn,
    read_turn,
    thread_digest,
)

if TYPE_CHECKING:
    from sqlite3 import Connection


class SqliteStore:
    shared = False

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(os.path.abspath(folder))
        self._database = Database(self.folder / "state.db")
        self._journals = JournalFolder(self.folder / "journals")
        self.tables = self._database
        self.vectors = SqliteVectors(self._database)
        self.approvals = ApprovalTable(self._database)
        self.outbox = Outbox(self._database)
        self.results = ResultTable(self._database)
        self.counters = SqliteCounters(self._database)
        self.thread_calls = SqliteThreadCalls(self._database)
        self._made = False

    def secrets(self) -> list[str]:
        return [str(self.folder)]

    async def create_journal(self, header: Header) -> Journal:
        self._make_folders()
        return await self._journals.create(header)

    async def claim_journal(self, run: str) -> tuple[Journal, list[Row]]:
        return self._journals.claim(run)

    async def read_journal(self, run: str) -> list[Row]:
        return self._journals.read(run)

    async def journals(self) -> list[str]:
        return self._journals.runs()

    def hold_thread(self, key: ThreadKey) -> AbstractAsyncContextManager[None]:
        return self.hold_lock(thread_digest(key))

    @asynccontextmanager
    async def hold_lock(self, name: str) -> AsyncIterator[None]:
        self._make_folders()
        path = str(self.folder / "locks" / name)
        with explained(path):
            while (descriptor := claim(path, os.O_CREAT)) is None:
                await asyncio.sleep(0.02)
        try:
            yield
        finally:
            discard(path, descriptor)

    async def turns(self, key: ThreadKey, after: int = 0) -> list[Turn]:
        query = "SELECT run, content, labels FROM turns WHERE owner = ? AND thread = ? AND number > ? ORDER BY number"
        return [read_turn(key[1], *row) for row in await self._database.select(query, (*key, after))]

    async def add_turn(self, key: ThreadKey, turn: Turn) -> int:
        def add(connection: Connection) -> int:
            connection.execute(
                """INSERT OR IGNORE INTO turns
                   SELECT :owner, :thread, coalesce(max(number), 0) + 1, :run, :labels, :content FROM turns
                   WHERE owner = :owner AND thread = :thread""",
                {"owner": key[0], "thread": key[1], "run": turn.run, "labels": json.dumps(turn.labels)}
                | {"content": turn.content().decode()},
            )
            return int(connection.execute("SELECT number FROM turns WHERE run = ?", [turn.run]).fetchone()[0])

        return await self._database.transact(add)

    async def erase(self, runs: Collection[str], principal: str | None = None) -> None:
        journals = await self._journals_to_erase(set(runs), principal)

        def erase(connection: Connection) -> None:
            for run in runs:
                # The notes of later turns, such as summaries, may repeat what this one held.
                connection.execute(
                    """UPDATE turns SET content = json_set(content, '$.notes', json('{}'))
                       WHERE (owner, thread) IN (SELECT owner, thread FROM turns WHERE run = ?)""",
                    [run],
                )
                for table, has_ended in (("approvals", "waiting = 0 AND due = 0"), ("results", "ended IS NOT NULL")):
                    same_thread = "(owner, thread) IN (SELECT owner, thread FROM turns WHERE run = ?)"
                    connection.execute(f"DELETE FROM {table} WHERE {has_ended} AND {same_thread}", [run])
                connection.execute("UPDATE turns SET content = NULL WHERE run = ?", [run])
                connection.execute("DELETE FROM vectors WHERE run = ?", [run])
                connection.execute("UPDATE thread_calls SET content = NULL WHERE root = ?", [run])
            connection.execute("DELETE FROM thread_calls WHERE owner = ?", [principal])
            for rows in ("approvals WHERE root", "outbox WHERE root", "results WHERE run"):
                connection.executemany(f"DELETE FROM {rows} = ?", [[run] for run in (*runs, *journals)])
            connection.execute("DELETE FROM vectors WHERE run IN (SELECT run FROM turns WHERE owner = ?)", [principal])
            connection.execute("DELETE FROM turns WHERE owner = ?", [principal])
            connection.execute("DELETE FROM approvals WHERE owner = ?", [principal])
            connection.execute("DELETE FROM results WHERE owner = ?", [principal])

        self._journals.erase(journals)
        if self._database.file.exists():
            await self._database.transact(erase)
            await self._database.scrub()

    async def aclose(self) -> None:
        self._database.close()
        self._made = False

    async def _journals_to_erase(self, runs: set[str], principal: str | None) -> list[str]:
        """Also those of later runs in a thread, which saw the erased turn and may hold a summary of it."""
        query = """SELECT owner, thread, min(number) FROM turns
                   WHERE content IS NOT NULL AND run IN (SELECT value FROM json_each(?)) GROUP BY owner, thread"""
        rows = await self._database.select(query, [json.dumps([*runs])])
        first_erased = {(owner, thread): number for owner, thread, number in rows}
        found = []
        for run in self._journals.runs():
            owner, thread, turns_before = self._journals.place_of(run)
            saw_erased = (owner, thread) in first_erased and first_erased[owner, thread] <= turns_before
            if run in runs or (principal and owner == principal) or saw_erased:
                found.append(run)
        return found

    def _make_folders(self) -> None:
        if not self._made:
            with explained(self.folder):
                for folder in (self.folder, self._journals.folder, self.folder / "locks"):
                    folder.mkdir(0o700, parents=True, exist_ok=True)
                if not (self.folder / ".gitignore").exists():
                    (self.folder / ".gitignore").write_text("/journals/\n/locks/\n/state.db*\n")
            self._made = True
