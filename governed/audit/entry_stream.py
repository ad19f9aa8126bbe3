"""Entries with their places, from several ledgers as one stream, and the manifests that they mention."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from governed.errors import InputError
from governed.formats.text import quoted
from governed.ledger import entry
from governed.ledger.findings import Finding
from governed.ledger.records import (
    Record,
    record_of,
)
from governed.ledger.segments import MANIFEST_HASH, ledger_segments, lines, manifest_path

if TYPE_CHECKING:
    from governed.manifest import Manifest

Entry = dict[str, Any]  # a line's fields as they stand, whatever they are; exports pass them on unchanged
STARTS = ("run.started", "run.resumed")
# What following an entry raises when its fields make no sense, alone or after those before it.
MALFORMED = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError)


@dataclass(slots=True)
class Placed:
    entry: Entry
    record: Record | None  # None if the type is unknown, or the fields aren't those of the type
    folder: Path
    segment: Path
    line: int

    @property
    def time(self) -> str:
        return str(self.entry.get("time", ""))

    def finding(self, check: str, message: str) -> Finding:
        return Finding(check, message, str(self.segment), self.line, self.entry["seq"])


def readable(fields: Entry) -> Record | None:
    try:
        return record_of(fields)
    except ValueError:
        return None


def read(folder: Path, damaged: Callable[[Finding], None] | None = None) -> Iterator[Placed]:
    """Each entry that matches its own hash. Whether they form a chain is for `verify` to say."""
    for segment in ledger_segments(folder, or_remains=True):
        try:
            for number, line in lines(segment):
                try:
                    found = entry.decode(line)
                except ValueError as error:
                    if damaged:
                        damaged(Finding("chain", str(error), str(segment), number))
                else:
                    yield Placed(found, readable(found), folder, segment, number)
        except OSError as error:
            if damaged:
                damaged(Finding("chain", f"it can't be read: {error.strerror}", str(segment)))


def of_kind(folder: Path, prefix: str) -> Iterator[Placed]:
    """The few entries whose type begins so, without parsing the others."""
    mark = f'"type":"{prefix}'.encode()
    for segment in ledger_segments(folder, or_remains=True):
        with suppress(OSError):  # verifying reports damage
            for number, line in (each for each in lines(segment) if mark in each[1]):
                with suppress(ValueError):
                    found = entry.decode(line)
                    yield Placed(found, readable(found), folder, segment, number)


def joined(
    folders: Sequence[Path],
    is_ready: Callable[[Placed], bool] = lambda _: True,
    damaged: Callable[[Finding], None] | None = None,
) -> Iterator[Placed]:
    """Each ledger in its own order, and by time between them.

    Hosts' clocks differ, so an entry that isn't ready waits for as long as another ledger has one that is.
    """
    streams = [read(folder, damaged) for folder in folders]
    heads = {stream: head for stream in streams if (head := next(stream, None))}
    while len(heads) > 1:
        stream = min(heads, key=lambda each: (not is_ready(heads[each]), str(heads[each].entry.get("time"))))
        yield heads.pop(stream)
        if head := next(stream, None):
            heads[stream] = head
    for stream, head in heads.items():
        yield head
        yield from stream


class StoredManifests:
    def __init__(self, folders: Sequence[Path]) -> None:
        self.loaded: dict[str, Manifest] = {}
        self._folders = folders

    def get(self, manifest_hash: str) -> Manifest:
        """Raises `InputError` unless some ledger holds a sound copy."""
        if manifest_hash not in self.loaded:
            self.loaded[manifest_hash] = self._load(manifest_hash)
        return self.loaded[manifest_hash]

    def _load(self, manifest_hash: str) -> Manifest:
        from governed.manifest import Manifest

        failure = InputError(f"no ledger holds the manifest {quoted(manifest_hash, 80)}")
        for folder in self._folders if MANIFEST_HASH.fullmatch(manifest_hash) else ():
            if (path := manifest_path(folder, manifest_hash)).exists():
                try:
                    if (manifest := Manifest.load(path)).hash == manifest_hash:
                        return manifest
                except InputError as error:
                    failure = error
        raise failure
