"""Verifying folders together: those of several hosts, or a pruned ledger with its archives."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from itertools import pairwise
from pathlib import Path

from governed.errors import InputError
from governed.formats.text import quoted
from governed.ledger.anchors import Anchors
from governed.ledger.checkpoints import Checkpoint, LedgerStart, PathName
from governed.ledger.entry import time_text
from governed.ledger.excerpts import LedgerCopy
from governed.ledger.findings import Finding, Status, Verification, describe_pruning, worst
from governed.ledger.period import ALL_TIME, Period, in_utc
from governed.ledger.verifying import CheckedCopy, Verifier
from governed.ledger.vouching.vouched import LATE_SECONDS, Testimonies, check_vouching

Starts = Mapping[LedgerCopy, LedgerStart | None]


@dataclass(slots=True)
class Examination:
    ledgers: list[Verification]
    anchors: Anchors
    period: Period
    missing: list[Finding] = field(default_factory=list)  # ledgers that the anchors tell of, and that aren't here
    unproven: list[str] = field(default_factory=list)  # of the ledgers as a whole

    @property
    def status(self) -> Status:
        return worst(["incomplete" if self.missing else "ok", *(each.status for each in self.ledgers)])


def distinct(folders: Iterable[PathName] | PathName) -> list[Path]:
    given = [Path(folders)] if isinstance(folders, str | os.PathLike) else [Path(each) for each in folders]
    if not given:
        raise InputError("no ledger was named")
    return list({each.resolve(): each for each in given}.values())


def verify_together(
    copies: Sequence[LedgerCopy],
    anchors: Anchors,
    period: Period = ALL_TIME,
    *,
    workers: int = 1,
    progress: Callable[[int], None] | None = None,
) -> Examination:
    """The chain is checked whole. The period says which entries need a voucher, and which ledgers must be here."""
    starts = {copy: _start_of(copy) for copy in copies}
    holders = {file: _holder(checkpoint, starts) for file, checkpoint in anchors.kept.items()}
    checked: dict[LedgerCopy, CheckedCopy] = {}
    for origin, parts in _by_origin(starts):
        said = Testimonies.gather(origin, [each.folder for each in parts], anchors)
        for copy in parts:
            kept = {file: anchors.kept[file] for file, holder in holders.items() if holder == copy}
            checked[copy] = Verifier(copy, anchors.keys, said.sizes).run(kept, workers, progress)
        _check_joints([(checked[copy].result, starts[copy]) for copy in parts])
        if anchors.has_third_parties:
            check_vouching([checked[copy] for copy in parts], said, period)

    found = Examination([checked[copy].result for copy in copies], anchors, period)
    for file in (file for file, holder in holders.items() if holder is None):
        _note_unchecked(found, file, starts)
    for key in anchors.keys:
        if not any(key in each.keys for each in checked.values()):
            found.missing.append(Finding("missing", f"no ledger here is signed by the key {key.name}+{key.id.hex()}"))
    found.missing += _withheld(found)
    found.unproven += filter(None, [period_missed(found.ledgers, period), *_doubts_about_lists(found)])
    return found


def period_missed(ledgers: Sequence[Verification], period: Period) -> str:
    """A sentence if all the entries lie on one side of the period, and else nothing."""
    if any(each.findings or not each.began for each in ledgers):
        return ""
    began, ended = min(each.began for each in ledgers), max(each.ended for each in ledgers)
    if period.until and period.until <= began:
        return f"The evidence begins after the period, at {in_utc(began)}, and shows nothing of it."
    if period.since and ended < period.since:
        return f"The evidence ends before the period, at {in_utc(ended)}, and shows nothing of it."
    return ""


def _start_of(copy: LedgerCopy) -> LedgerStart | None:
    with suppress(InputError, OSError, IndexError):  # verifying will say what is wrong
        return copy.start()
    return None


def _by_origin(starts: Starts) -> Iterator[tuple[str, list[LedgerCopy]]]:
    """Each ledger's folders, the earliest first. One with no known origin stands alone."""
    known = {copy: start for copy, start in starts.items() if start and start.origin}
    yield from (("", [copy]) for copy in starts if copy not in known)
    in_order = sorted(known, key=lambda copy: known[copy].tree.size)
    for origin in dict.fromkeys(start.origin for start in known.values()):
        yield origin, [copy for copy in in_order if known[copy].origin == origin]


def _holder(checkpoint: Checkpoint, starts: Starts) -> LedgerCopy | None:
    """The folder that should hold its last entry."""
    firsts = {
        copy: start.tree.size
        for copy, start in starts.items()
        if start and start.origin == checkpoint.origin and start.tree.size <= checkpoint.size
    }
    return max(firsts, key=firsts.__getitem__, default=None)


def _check_joints(parts: Sequence[tuple[Verification, LedgerStart | None]]) -> None:
    for (earlier, _), (later, start) in pairwise([part for part in parts if not part[0].findings]):
        if start and start.prev != earlier.head:
            message = f"it has the origin {quoted(later.origin)}, as {earlier.folder} has, and doesn't continue that"
            later.findings.append(Finding("chain", message, later.folder))
        elif (doubt := describe_pruning(later.first)) in later.unproven:
            later.unproven.remove(doubt)


def _note_unchecked(found: Examination, file: str, starts: Starts) -> None:
    origin = found.anchors.kept[file].origin
    later = [copy for copy, start in starts.items() if start and start.origin == origin]
    if any(copy.given_start for copy in later):
        found.unproven.append(f"The checkpoint {file} is from before the bundle's entries, and wasn't checked.")
    else:
        lacking = "the archive of the ledger" if later else "the ledger"
        message = f"this checkpoint is of {lacking} {quoted(origin, 200)}, which isn't here"
        found.missing.append(Finding("missing", message, file))


def _withheld(found: Examination) -> Iterator[Finding]:
    present = {each.origin for each in found.ledgers}
    for file, listed in found.anchors.lists.items():
        for seen in listed.ledgers:
            began = time_text(datetime.fromisoformat(seen.first_seen).timestamp() - LATE_SECONDS)
            if seen.origin not in present and seen.latest.size and found.period.meets(began, seen.last_seen):
                when = f"from {in_utc(seen.first_seen)} to {in_utc(seen.last_seen)}"
                message = f"the ledger {quoted(seen.origin, 200)} isn't here; the witness saw it {when}"
                yield Finding("missing", f"{message}, with {seen.latest.size:,} entries", file)


def _doubts_about_lists(found: Examination) -> Iterator[str]:
    anchors, until = found.anchors, found.period.until
    if anchors.has_third_parties and not anchors.lists:
        yield "With no witness's list, a ledger could have been rolled back, or withheld."
    for listed in anchors.lists.values():
        if until is None or listed.time < until:
            yield f"What the witness saw after {in_utc(listed.time)}, when it signed its list, could be withheld."
