"""Rows that any later entry may change, in little memory: all but the newest wait in a temporary file."""

from __future__ import annotations

import sqlite3
import weakref
from collections.abc import Iterator
from typing import Generic, TypeVar

import msgspec

from governed.audit.populations.table_rows import TableRow

HELD_ROWS = 5_000
Kept = TypeVar("Kept", bound=TableRow)


class Spool(Generic[Kept]):
    """A row from `get` or `add` may be changed in place until the next call of either."""

    def __init__(self, kind: type[Kept]) -> None:
        self._decoder = msgspec.json.Decoder(kind)
        self._held: dict[str, Kept] = {}
        self._database = sqlite3.connect("", check_same_thread=False)  # on disk, and gone once it is closed
        self._database.execute("CREATE TABLE rows (id TEXT PRIMARY KEY, time TEXT, content BLOB)")
        weakref.finalize(self, self._database.close)

    def get(self, name: str) -> Kept | None:
        if (row := self._held.get(name)) is not None:
            return row
        found = self._database.execute("SELECT content FROM rows WHERE id = ?", (name,)).fetchone()
        return self.add(self._decoder.decode(found[0])) if found else None

    def add(self, row: Kept) -> Kept:
        if len(self._held) >= HELD_ROWS:
            self._write_out()
        self._held[row.id] = row
        return row

    def __iter__(self) -> Iterator[Kept]:
        """Copies, in the order of time."""
        self._write_out()
        for (content,) in self._database.execute("SELECT content FROM rows ORDER BY time, id"):
            yield self._decoder.decode(content)

    def _write_out(self) -> None:
        rows = ((row.id, row.time, msgspec.json.encode(row)) for row in self._held.values())
        with self._database:
            self._database.executemany("INSERT OR REPLACE INTO rows VALUES (?, ?, ?)", rows)
        self._held.clear()
