"""Finds the few entries that hold some text, without reading the others as lines."""

from __future__ import annotations

import mmap
import re
from collections.abc import Iterator
from pathlib import Path

from governed.errors import LedgerError
from governed.ledger import entry
from governed.ledger.records import Record, UnknownType, record_of
from governed.ledger.segments import clean, segments


def records_about(folder: Path, root: str, since: int) -> Iterator[tuple[int, Record]]:
    """Each `seq` and record of a run and its descendants, whose ids start with its own, from one `seq` on."""
    found = records_holding(folder, re.escape(f'"run":"{root}'.encode()), since)
    return ((seq, record) for seq, record in found if getattr(record, "run", "").startswith(root))


def records_holding(folder: Path, pattern: bytes, since: int) -> Iterator[tuple[int, Record]]:
    found = segments(folder) if folder.is_dir() else []
    first = max((index for index, segment in enumerate(found) if int(segment.stem) <= since), default=0)
    for segment in found[first:]:
        for line in _lines_holding(segment, re.compile(pattern), since):
            try:
                fields = entry.decode(line)
            except ValueError:  # a torn line, from which nothing followed
                continue
            try:
                if fields["seq"] >= since:
                    yield fields["seq"], record_of(fields)
            except UnknownType:
                continue
            except ValueError as error:
                raise LedgerError(f"{segment}: the entry {fields['seq']} is malformed: {error}") from None


def _lines_holding(segment: Path, pattern: re.Pattern[bytes], since: int) -> Iterator[bytes]:
    if not segment.stat().st_size:
        return
    with open(segment, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        position = data.rfind(b'\n{"seq":%d,' % since) + 1 if int(segment.stem) < since else 0
        while match := pattern.search(data, position):
            start, end = data.rfind(b"\n", 0, match.start()) + 1, data.find(b"\n", match.end())
            position = len(data) if end < 0 else end
            yield clean(data[start:position])
