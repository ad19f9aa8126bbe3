"""The auditor's side: what witnesses and authorities said of a ledger, held against its entries and their times."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, groupby
from pathlib import Path

from governed.errors import InputError
from governed.formats.text import quoted
from governed.ledger.anchors import Anchors
from governed.ledger.checkpoints import Checkpoint
from governed.ledger.entry import time_text
from governed.ledger.findings import Finding, Vouched
from governed.ledger.period import Period, in_utc
from governed.ledger.scanning import TimeSpan
from governed.ledger.verifying import CheckedCopy
from governed.ledger.vouching.vouchers import Voucher, voucher_files

CLOCK_SECONDS = 300  # by which a host's clock may differ from theirs
LATE_SECONDS = 1_800  # from an entry to its first voucher, of which one in ten minutes is kept


@dataclass(frozen=True, slots=True)
class Testimony:
    """A third party saw this checkpoint at this time."""

    check: str
    by: str
    seconds: float
    checkpoint: Checkpoint
    file: str

    @property
    def size(self) -> int:
        return self.checkpoint.size

    @property
    def when(self) -> str:
        return in_utc(time_text(self.seconds))


@dataclass(slots=True)
class Testimonies:
    """All that the auditor's third parties said of one origin. The vouchers of others are passed over."""

    given: list[Testimony] = field(default_factory=list)
    refused: list[Testimony] = field(default_factory=list)  # signed by the operator, and not cosigned
    damaged: list[Finding] = field(default_factory=list)

    @classmethod
    def gather(cls, origin: str, folders: Sequence[Path], anchors: Anchors) -> Testimonies:
        found = cls()
        if not anchors.has_third_parties:
            return found
        for path in (path for folder in folders for path in voucher_files(folder)):
            try:
                found.given += _testimonies(Voucher.load(path), str(path), anchors)
            except InputError as error:
                found.damaged.append(Finding("voucher", error.message.removeprefix(f"{path}: "), str(path)))
        for file, kept in anchors.kept.items():
            if kept.origin == origin:
                found.given += _testimonies(Voucher(kept), file, anchors)
        for file, listed in anchors.lists.items():
            for seen in (each for each in listed.ledgers if each.origin == origin):
                for last in _testimonies(Voucher(seen.latest), file, anchors):
                    found.given.append(last)
                    found.refused += [
                        Testimony("witness", last.by, 0, Checkpoint.parse(it), file) for it in seen.refused
                    ]
        found.given.sort(key=lambda each: (each.size, each.seconds))
        return found

    @property
    def sizes(self) -> set[int]:
        return {each.size for each in (*self.given, *self.refused)}


def check_vouching(parts: Sequence[CheckedCopy], said: Testimonies, period: Period) -> None:
    """Adds to each result. `parts` are the folders of one origin in order: a ledger after its archives."""
    last = parts[-1].result
    last.findings += said.damaged
    if any(each.check == "chain" for part in parts for each in part.result.findings):
        return
    held = [each for each in said.given if parts[0].result.first <= each.size <= parts[-1].size]
    # The ledger may have gone on since it was copied. That is harmless if they saw the period end within this copy.
    closing = _closing_span(parts, period)
    saw_the_end = {each.by for each in held if closing and each.size >= closing.end}
    ahead = [each for each in said.given if each.size > parts[-1].size and each.by not in saw_the_end]
    last.findings += [_rollback(each, parts[-1].size) for each in ahead[-1:]]
    last.findings += [_rewriting(each) for each in held if not _matches(each, parts)][:1]
    for each in said.refused:
        is_comparable = parts[0].result.first <= each.size and (
            each.size <= parts[-1].size or each.by not in saw_the_end
        )
        if is_comparable and not _matches(each, parts):
            message = f"{each.by} refused a signed checkpoint of {each.size:,} entries, which aren't these"
            last.findings.append(Finding("witness", f"{message}: the ledger has a second history", each.file))
    if not any(part.result.findings for part in parts):
        for part in parts:
            _judge_times(part, held, period, closing)


def _closing_span(parts: Sequence[CheckedCopy], period: Period) -> TimeSpan | None:
    """With the first entry that follows all of the period's. It needs a voucher too, or it could be made up."""
    closing = None
    for span in (span for part in reversed(parts) for span in reversed(part.times)):
        if period.until is None or span.last < period.until:
            break
        closing = span
        if span.earliest < period.until:
            break
    return closing


def _testimonies(voucher: Voucher, file: str, anchors: Anchors) -> Iterator[Testimony]:
    checkpoint = voucher.checkpoint
    for key in anchors.witnesses:
        if seconds := key.cosigned_at(checkpoint.note):
            yield Testimony("witness", f"the witness {quoted(key.name, 200)}", seconds, checkpoint, file)
    if voucher.token is None or anchors.authorities is None:
        return
    if stamp := anchors.authorities.stamped(voucher.token, str(checkpoint.note).encode()):
        yield Testimony("timestamp", f"the authority {quoted(stamp[0], 200)}", stamp[1], checkpoint, file)


def _matches(testimony: Testimony, parts: Sequence[CheckedCopy]) -> bool:
    """Under another origin, the same entries would be another ledger to a witness, and free to fork."""
    is_this_ledger = testimony.checkpoint.origin == parts[0].result.origin
    return is_this_ledger and any(part.roots.get(testimony.size) == testimony.checkpoint.root for part in parts)


def _rollback(seen: Testimony, size: int) -> Finding:
    counts = f"{seen.by} saw {seen.size:,} entries by {seen.when}, and the ledger has {size:,}"
    return Finding(seen.check, f"{counts}: it was rolled back, or copied before then", seen.file)


def _rewriting(seen: Testimony) -> Finding:
    message = f"the first {seen.size:,} entries aren't those that {seen.by} saw by {seen.when}, so they were rewritten"
    return Finding(seen.check, message, seen.file)


def _judge_times(part: CheckedCopy, held: Sequence[Testimony], period: Period, closing: TimeSpan | None) -> None:
    """An entry was written after each checkpoint that lacks it, and before each that has it."""
    result, sizes = part.result, [each.size for each in held]
    latest = {each.by: each for each in held}
    result.vouched = [Vouched(each.by, each.size, time_text(each.seconds)) for each in latest.values()]
    first_with = [*accumulate(reversed(held), _earlier)][::-1]  # by index: of this one and all larger
    last_without = [*accumulate(held, _later)]
    waits: list[tuple[str, TimeSpan, Testimony | None]] = []
    for span in part.times:
        index = bisect_left(sizes, span.end)  # no span crosses a size
        before = last_without[index - 1] if index else None
        after = first_with[index] if index < len(held) else None
        if not result.findings and (message := _false_time(span, before, after)):
            result.findings.append(Finding("time", message, result.folder))
        if not period.meets(span.earliest, span.latest) and not (span is closing and after is None):
            continue
        is_late = after is not None and span.earliest < time_text(after.seconds - LATE_SECONDS)
        waits.append(("never" if after is None else "late" if is_late else "in time", span, after))
    for wait, group in groupby(waits, key=lambda each: each[0]):
        (_, first, after), *others = group
        entries = f"the entries from seq {first.start} to {(others[-1][1] if others else first).end - 1}"
        if after is None:
            result.open.append(Finding("unvouched", f"nobody but the operator vouches for {entries}", result.folder))
        elif wait == "late":
            times = f"claim times from {in_utc(first.earliest)}, and {after.by} first saw them at {after.when}"
            result.open.append(Finding("late", f"{entries} {times}: they may have been written later", result.folder))


def _false_time(span: TimeSpan, before: Testimony | None, after: Testimony | None) -> str:
    entry = f"an entry from seq {span.start} to {span.end - 1} claims the time"
    if before and span.earliest < time_text(before.seconds - CLOCK_SECONDS):
        seen = f"{before.by} saw the ledger without it at {before.when}"
        return f"{entry} {in_utc(span.earliest)}, and {seen}: it is backdated, or the host's clock was behind"
    if after and span.latest > time_text(after.seconds + CLOCK_SECONDS):
        seen = f"{after.by} had seen it by {after.when}"
        return f"{entry} {in_utc(span.latest)}, and {seen}: it is postdated, or the host's clock was ahead"
    return ""


def _earlier(one: Testimony, other: Testimony) -> Testimony:
    return one if one.seconds <= other.seconds else other


def _later(one: Testimony, other: Testimony) -> Testimony:
    return other if one.seconds <= other.seconds else one
