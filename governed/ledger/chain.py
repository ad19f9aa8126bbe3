"""Walking the chain: each line must match its own hash, and name the `seq` and the hash that come before it."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from governed import limits
from governed.ledger import entry
from governed.ledger.segments import clean, segments


class Break(Exception):
    """The chain fails where the entry `seq` should stand."""

    def __init__(self, message: str, seq: int) -> None:
        super().__init__(message, seq)
        self.message, self.seq = message, seq


@dataclass(slots=True)
class Batch:
    """Sound entries in a row."""

    seq: int  # of the first
    lines: list[bytes]
    leaves: list[bytes]
    last_offset: int  # in the file, of the last


class Walk:
    """Over one segment. Bytes after its last newline that are no whole entry end up in `torn`, and break nothing."""

    def __init__(self, segment: Path, seq: int, prev: str, offset: int = 0, until: int = sys.maxsize) -> None:
        self.seq, self.prev = seq, prev  # what the next entry must have
        self.line = 0
        self.torn = b""
        self._segment, self._offset = segment, offset
        self._until = until  # the first `seq` that no batch holds

    def __iter__(self) -> Iterator[Batch]:
        with open(self._segment, "rb") as stream:
            stream.seek(self._offset)
            while not self.torn and self.seq < self._until and (block := stream.read(1 << 18)):
                block += stream.readline(limits.LEDGER_LINE_BYTES + 8)
                batch = self._check(block)
                if batch.lines:
                    yield batch
                if len(self.torn) > limits.LEDGER_LINE_BYTES:
                    raise Break(f"the line {limits.over('LEDGER_LINE_BYTES')}", self.seq)

    def _check(self, block: bytes) -> Batch:
        """The hot loop of both verifying and signing: one hash and two comparisons an entry."""
        batch = Batch(self.seq, [], [], 0)
        seq, prev, rows = self.seq, self.prev.encode(), block.split(b"\n")
        suffix = entry.SUFFIX_BYTES
        for number, line in enumerate(rows, 1):
            if (line[:1] != b"{" or line[-1:] != b"}") and not (line := clean(line)):
                continue
            leaf = sha256(b"\0" + line[:-suffix]).digest()
            digest = leaf.hex().encode()
            if line[-suffix:] != b',"hash":"%b"}' % digest:
                if number < len(rows):
                    raise Break("the entry doesn't match its hash", seq)
                self.torn = rows[-1]
                break
            if not line.startswith(b'{"seq":%d,"prev":"%b",' % (seq, prev)):
                raise Break(_misplaced(line, seq), seq)
            batch.lines.append(line)
            batch.leaves.append(leaf)
            seq, prev = seq + 1, digest
        wanted = self._until - batch.seq
        del batch.lines[wanted:], batch.leaves[wanted:]
        if batch.lines:
            batch.last_offset = self._offset + block.rfind(batch.lines[-1])
        self.seq, self.prev = seq, prev.decode()
        self.line += len(rows) - 1
        self._offset += len(block)
        return batch


def walk_from(
    folder: Path, seq: int, prev: str, segment: int, offset: int = 0, until: int = sys.maxsize
) -> Iterator[Batch]:
    """Over a ledger, from the entry `seq`, which stands at this offset of the segment of this name."""
    for file in segments(folder):
        if (name := int(file.stem)) >= segment and seq < until:
            yield from (walk := Walk(file, seq, prev, offset if name == segment else 0, until))
            seq, prev = walk.seq, walk.prev


def _misplaced(line: bytes, seq: int) -> str:
    try:
        found = entry.decode(line)["seq"]
    except ValueError as error:
        return str(error)
    if found == seq:
        return "the entry doesn't follow from the one before it, so one of the two was replaced"
    return f"the entry has seq {found}, so entries were {'removed' if found > seq else 'repeated'} or reordered"
