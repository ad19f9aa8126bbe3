"""Checking one segment apart from the others, so that several processes can share a ledger's verification."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import orjson

from governed.ledger import entry
from governed.ledger.chain import Batch, Break, Walk
from governed.ledger.findings import Finding
from governed.ledger.merkle import Subtree, cut_spans, subtrees
from governed.ledger.segments import lines


@dataclass(frozen=True, slots=True)
class TimeSpan:
    """The times that some entries in a row claim. A clock may go back, so the last needn't be the latest."""

    start: int
    end: int
    first: str
    last: str
    earliest: str
    latest: str


@dataclass(slots=True)
class Scan:
    segment: Path
    prev: str = ""  # as its first entry gives it; empty if it has none
    head: str = ""
    entries: int = 0
    subtrees: list[Subtree] = field(default_factory=list)
    times: list[TimeSpan] = field(default_factory=list)
    manifests: dict[str, int] = field(default_factory=dict)  # each with the first `seq` that mentions it
    notices: list[dict[str, Any]] = field(default_factory=list)  # the entries about the ledger itself
    finding: Finding | None = None
    torn_at: int = 0  # the number of a last line that isn't whole


def scan(segment: Path, cuts: Sequence[int], advance: Callable[[int], None] | None = None) -> Scan:
    """No subtree crosses one of the sorted `cuts`, so that the root at each can be had. With none, no tree is built."""
    found = Scan(segment)
    try:
        found.prev = _claimed_prev(segment)
        walk = Walk(segment, int(segment.stem), found.prev)
        for batch in walk:
            times = _read(batch, found)
            for low, high in cut_spans(batch.seq, batch.seq + len(times), cuts):
                part = slice(low - batch.seq, high - batch.seq)
                claimed = times[part]
                found.times.append(TimeSpan(low, high, claimed[0], claimed[-1], min(claimed), max(claimed)))
                if cuts:
                    found.subtrees += subtrees(batch.leaves[part], low)
            found.entries, found.head = found.entries + len(batch.leaves), walk.prev
            if advance:
                advance(sum(map(len, batch.lines)))
        found.torn_at = walk.line + 1 if walk.torn else 0
    except Break as error:
        found.entries = error.seq - int(segment.stem)
        found.finding = Finding("chain", error.message, str(segment), line_of(segment, error.seq), error.seq)
    except OSError as error:
        found.finding = Finding("chain", f"it can't be read: {error.strerror}", str(segment))
    return found


def scan_all(
    segments: Sequence[Path], cuts: Sequence[int], workers: int, advance: Callable[[int], None] | None
) -> Iterator[Scan]:
    """In order. Starting processes pays only when each gets some megabytes."""
    if workers < 2 or sum(each.stat().st_size for each in segments[1:]) < 8 << 20:
        yield from (scan(segment, cuts, advance) for segment in segments)
        return
    from concurrent.futures import ProcessPoolExecutor

    pool = ProcessPoolExecutor(min(workers, len(segments)))
    try:
        for found in pool.map(scan, segments, [cuts] * len(segments)):
            if advance:
                advance(found.segment.stat().st_size)
            yield found
    finally:
        pool.shutdown(cancel_futures=True)


def line_of(segment: Path, seq: int) -> int | None:
    """The number of the line where this entry stands, or should."""
    return next((number for number, _ in islice(lines(segment), seq - int(segment.stem), None)), None)


def _claimed_prev(segment: Path) -> str:
    try:
        return str(entry.decode(next(lines(segment))[1])["prev"])
    except (ValueError, StopIteration):
        return ""


def _read(batch: Batch, found: Scan) -> list[str]:
    """Returns each entry's time."""
    manifests, times = found.manifests, []
    for seq, line in enumerate(batch.lines, batch.seq):
        try:
            fields = orjson.loads(line)
            if fields["seq"] != seq or type(fields["time"]) is not str:
                raise ValueError
            times.append(fields["time"])
            if fields["type"].startswith("ledger."):
                found.notices.append(fields)
            if "manifest" in fields and fields["manifest"] not in manifests:
                manifests[str(fields["manifest"])] = seq
        except (ValueError, LookupError, TypeError, AttributeError):
            raise Break("the line isn't an entry: expected JSON with seq, time and type", seq) from None
    return times
