"""The SQLite file of the embedded store. Each transaction runs on a thread, so that a slow disk stalls no run."""

from __future__ import annotations

import asyncio
import os
import re
import threading
import time
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from governed.errors import StateError
from governed.runtime.state.approval_schema import approval_steps
from governed.runtime.state.operating_schema import operating_steps
from governed.runtime.state.tables import Statement

if TYPE_CHECKING:
    from sqlite3 import Connection

T = TypeVar("T")

_WAIT_SECONDS = 60  # for another process

# A step that has been on main never changes. The file's `user_version` is how many it has taken.
STEPS: tuple[tuple[str, ...], ...] = (
    (
        """CREATE TABLE turns (owner TEXT, thread TEXT, number INTEGER, run TEXT UNIQUE, labels TEXT, content TEXT,
           PRIMARY KEY (owner, thread, number))""",
        "CREATE TABLE vectors (run TEXT, digest TEXT, vector BLOB, PRIMARY KEY (run, digest))",
        """CREATE TABLE approvals (call TEXT PRIMARY KEY, root TEXT, requester TEXT, digest TEXT, request TEXT,
           answer TEXT)""",
        "CREATE INDEX approvals_by_root ON approvals (root)",
    ),
    approval_steps(
        schema="", serial="integer PRIMARY KEY AUTOINCREMENT", request="request", answer="answer", order="rowid"
    ),
    (
        """CREATE TABLE charges (counter TEXT, at INTEGER, amount TEXT, total TEXT, call TEXT,
           PRIMARY KEY (counter, at)) WITHOUT ROWID""",
        "CREATE INDEX charges_by_call ON charges (call)",
        "CREATE TABLE secret AS SELECT randomblob(32) AS key",
        """CREATE TABLE thread_calls (call TEXT PRIMARY KEY, owner TEXT, thread TEXT, root TEXT, tool TEXT,
           content TEXT)""",
        "CREATE INDEX thread_calls_by_thread ON thread_calls (owner, thread)",
    ),
    operating_steps(""),
)


class Database:
    def __init__(self, file: Path) -> None:
        self.file = file
        self._mutex = threading.Lock()
        self._connection: Connection | None = None
        self._opened: os.stat_result | None = None

    async def select(self, query: str, values: Any) -> list[Any]:
        if self._connection is None and not self.file.exists():
            return []
        return await self.transact(lambda connection: connection.execute(query, values).fetchall(), "DEFERRED")

    async def change(self, statement: str, values: Any) -> bool:
        """Whether any row changed."""
        return await self.transact(lambda connection: connection.execute(statement, values).rowcount > 0)

    async def rows(self, statement: str, *values: object) -> list[Any]:
        return await self.select(_translated(statement), values)

    async def apply(self, statements: Sequence[Statement], *, durable: bool = True) -> bool:
        def apply(connection: Connection) -> bool:
            for number, (statement, *values) in enumerate(statements):
                if not connection.execute(_translated(statement), values).rowcount and number == 0:
                    return False
            return True

        return await self.transact(apply, durable=durable)

    async def scrub(self) -> None:
        """The log holds pages as they were, and so does the file until the log is written into it."""
        if not self.file.exists():
            return
        is_busy, *_ = await self.transact(lambda it: it.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone(), None)
        if is_busy:
            raise StateError(
                f"{self.file} still holds erased text, since another program is reading it", "Erase again."
            )

    async def transact(
        self, work: Callable[[Connection], T], mode: str | None = "IMMEDIATE", *, durable: bool = True
    ) -> T:
        import sqlite3

        def transact() -> T:
            try:
                with self._mutex, self._open() as connection:
                    connection.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
                    if mode:
                        connection.execute(f"BEGIN {mode}")
                    return work(connection)
            except (sqlite3.Error, OSError) as error:
                raise StateError(f"{self.file} can't be used: {error}") from error

        return await asyncio.to_thread(transact)

    def close(self) -> None:
        with self._mutex:
            if self._connection:
                self._connection.close()
            self._connection = None

    def _open(self) -> Connection:
        import sqlite3

        if self._connection is None:
            self.file.parent.mkdir(0o700, parents=True, exist_ok=True)
            if not self.file.exists():  # closing a descriptor would drop the locks of another connection
                self.file.touch(0o600)
            connection = sqlite3.connect(
                self.file, timeout=_WAIT_SECONDS, isolation_level=None, check_same_thread=False
            )
            _write_ahead(connection)
            with connection:
                connection.execute("PRAGMA secure_delete = ON")
                connection.execute("BEGIN IMMEDIATE")
                if (version := connection.execute("PRAGMA user_version").fetchone()[0]) > len(STEPS):
                    raise StateError(f"{self.file} is version {version}, which is newer", "Upgrade Governed.")
                for number, step in enumerate(STEPS[version:], version + 1):
                    for statement in step:
                        connection.execute(statement)
                    connection.execute(f"PRAGMA user_version = {number}")
            self._connection, self._opened = connection, self.file.stat()
        elif not self._is_in_place():
            raise StateError(f"{self.file} was removed or replaced while it was in use", "Restore it, then restart.")
        return self._connection

    def _is_in_place(self) -> bool:
        try:
            return self._opened is not None and os.path.samestat(self._opened, os.stat(self.file))
        except FileNotFoundError:
            return False


def _write_ahead(connection: Connection) -> None:
    """A commit is then one flush, and not three. SQLite doesn't wait for its turn to change the mode."""
    import sqlite3

    deadline = time.monotonic() + _WAIT_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


@lru_cache(maxsize=256)
def _translated(statement: str) -> str:
    """From the form that `Tables` takes."""
    return re.sub(r"\$(?=\d)", "?", statement).replace("governed.", "")
