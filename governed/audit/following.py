"""Reading ledgers as they grow, and going on after a restart from where the last reader stopped."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from governed.audit.entry_stream import Entry, Placed, readable
from governed.errors import InputError, LedgerError
from governed.formats.durable_files import replace_file
from governed.formats.text import quoted, read_text
from governed.ledger import entry
from governed.ledger.segments import clean, ledger_segments

VERSION = 1
_PAUSE_SECONDS = 0.2


def follow(folders: Sequence[Path], on_idle: Callable[[], object] = lambda: None) -> Iterator[Placed]:
    """Every entry, and then each new one as it is written. It never ends."""
    offsets: dict[Path, int] = {}
    while True:
        for segment in [segment for folder in folders for segment in ledger_segments(folder)]:
            with suppress(FileNotFoundError), open(segment, "rb") as stream:  # it may be pruned meanwhile
                stream.seek(offsets.setdefault(segment, 0))
                while (line := stream.readline()).endswith(b"\n"):
                    offsets[segment] += len(line)
                    if line := clean(line):
                        fields = _decoded(segment, line)
                        yield Placed(fields, readable(fields), segment.parent, segment, 0)
        on_idle()
        time.sleep(_PAUSE_SECONDS)


class LastSent(Struct, frozen=True):
    seq: int
    hash: str


class _CursorFile(Struct, frozen=True):
    version: int
    ledgers: dict[str, LastSent]  # by origin


class ExportCursor:
    """Save it only once what it has passed is written out. Then each entry goes at least once."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._sent = _load(file) if file.exists() else {}
        self._unmet = set(self._sent)  # the origins whose last sent entry has yet to come up
        self._read: dict[str, int] = {}
        self.unsaved = 0

    def is_new(self, origin: str, fields: Entry) -> bool:
        """Give it every entry in order. Raises `LedgerError` if the ledger isn't the one that was sent."""
        last, seq = self._sent.get(origin), int(fields["seq"])
        self._read[origin] = seq
        if last is None or origin not in self._unmet:
            return True
        if seq == last.seq and fields["hash"] != last.hash:
            raise self._lost(origin, f"its entry {seq} isn't the one that was sent")
        if seq > last.seq + 1:
            raise self._lost(origin, f"its entries from {last.seq + 1} to {seq - 1} were pruned before they were sent")
        if seq >= last.seq:
            self._unmet.remove(origin)
        return seq > last.seq

    def advance(self, origin: str, fields: Entry) -> None:
        self._sent[origin] = LastSent(fields["seq"], fields["hash"])
        self.unsaved += 1

    def check_reached(self) -> None:
        """At the end of all that the ledgers hold so far."""
        for origin in self._unmet & self._read.keys():
            raise self._lost(origin, f"it ends at {self._read[origin]}, and {self._sent[origin].seq} was sent")

    def save(self) -> None:
        if self.unsaved:
            self._file.parent.mkdir(parents=True, exist_ok=True)
            replace_file(self._file, msgspec.json.encode(_CursorFile(VERSION, self._sent)))
            self.unsaved = 0

    def _lost(self, origin: str, cause: str) -> LedgerError:
        advice = "Run `governed ledger verify`, and give any archive too. With a new cursor, all is sent again."
        return LedgerError(f"the ledger {quoted(origin, 200)} doesn't go on from {self._file}: {cause}", advice)


def _load(file: Path) -> dict[str, LastSent]:
    try:
        found = msgspec.json.decode(read_text(file), type=_CursorFile)
    except msgspec.DecodeError:
        raise InputError(f"{file} isn't a cursor", "Name a file that doesn't exist yet to start one.") from None
    if found.version > VERSION:
        raise InputError(f"a newer release wrote {file}", "Upgrade Governed.")
    return found.ledgers


def _decoded(segment: Path, line: bytes) -> Entry:
    try:
        return entry.decode(line)
    except ValueError as error:
        raise LedgerError(f"{segment}: {error}", "Run `governed ledger verify`.") from None
