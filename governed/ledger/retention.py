"""Removing old segments, and erasing payloads. Both leave an entry, and the chain and the signature hold after both."""

from __future__ import annotations

import filecmp
import os
import shutil
from collections.abc import Collection, Sequence
from contextlib import closing
from pathlib import Path

from msgspec.structs import replace

from governed.errors import InputError, LedgerError
from governed.formats.durable_files import replace_file, sync_data, sync_folder
from governed.formats.text import quoted
from governed.ledger import entry
from governed.ledger.chain import Walk
from governed.ledger.checkpoints import Checkpoint, LedgerStart, pruned_path
from governed.ledger.folder_lock import FolderLock
from governed.ledger.merkle import subtrees
from governed.ledger.payloads import payload_path, runs_of
from governed.ledger.recorder import Recorder
from governed.ledger.records import LedgerPruned, PayloadErased
from governed.ledger.segments import ledger_segments, lines, segments, tail
from governed.ledger.verifying import verify
from governed.policy.principal import owner_key

_RUNS_IN_AN_ENTRY = 10_000


def prune(recorder: Recorder, before: str, archive: Path | None) -> range:
    """Remove the segments that end before a time, first copying them to `archive`. Returns the `seq`s removed.

    Each segment that could come to be the first gets its record before any goes, so a crash leaves a sound ledger.
    """
    folder, signer = recorder.folder, recorder.signer
    ledger_segments(folder)
    if signer is None:
        raise InputError("pruning needs the ledger's signing key, or it would look like tampering", "Pass --key FILE.")
    if archive and archive.resolve() == folder.resolve():
        raise InputError("the archive must be another folder than the ledger")
    with FolderLock(folder, "prune.lock"):
        if findings := verify(folder).findings:
            raise LedgerError(f"{folder} wasn't pruned, since it doesn't verify: {findings[0]}")
        recorder.seal()  # which refuses a key that isn't this ledger's
        start, old = LedgerStart.of(folder), _ending_before(folder, before)
        if not old:
            recorder.end_segment()  # or a quiet ledger would never have one to remove
            return range(0)
        starts = _starts_after(start, old)
        removed = range(start.tree.size, starts[-1].tree.size)
        if archive:
            _archive(folder, archive, start, old, Checkpoint.sign(start.origin, starts[-1].tree, signer))
        frontier = [each.hex() for each in starts[-1].tree.hashes]
        pruned = LedgerPruned(
            from_=removed.start, to=removed.stop, before=before, archived=archive is not None, frontier=frontier
        )
        with closing(recorder):
            recorder.write(pruned)
        (folder / "pruned").mkdir(exist_ok=True)
        for each in starts:
            replace_file(pruned_path(folder, each.tree.size), str(each.signed(signer)).encode(), 0o660)
        with FolderLock(folder, "seal.lock"), FolderLock(folder):  # nobody is between listing and opening segments
            for segment in old:
                segment.unlink()
                sync_folder(folder)
    return removed


def erase_payloads(recorder: Recorder, erased: PayloadErased) -> None:
    for root in erased.runs:
        payload_path(recorder.folder, root).unlink(missing_ok=True)
    if (recorder.folder / "payloads").is_dir():
        sync_folder(recorder.folder / "payloads")
    for index in range(0, len(erased.runs) or 1, _RUNS_IN_AN_ENTRY):
        recorder.write(replace(erased, runs=erased.runs[index : index + _RUNS_IN_AN_ENTRY]))


def roots_of(folder: Path, runs: Collection[str], principal: str | None, tenant: str | None) -> list[str]:
    """A payload file says whose it is too, since its run's entries may have been pruned."""
    for run in runs:
        if run != entry.root_of(run):
            raise InputError(f"{quoted(run, 80)} is a child run", f"Erase its root, {entry.root_of(run)}.")
    owner = principal and owner_key(principal, tenant)
    found = {run for run in runs if payload_path(folder, run).exists()} | set(runs_of(folder, owner))
    for segment in ledger_segments(folder):
        for number, line in lines(segment):
            if b'"type":"run.started"' in line or b'"type":"run.resumed"' in line:
                try:
                    each = entry.decode(line)
                except ValueError as error:
                    raise LedgerError(f"{segment}:{number}: {error}", "Nothing was erased.") from None
                is_theirs = principal is not None and (each["principal"], each.get("tenant")) == (principal, tenant)
                if each["run"] in runs or is_theirs:
                    found.add(entry.root_of(each["run"]))
    was_pruned = int(segments(folder)[0].stem) > 0  # then a run may be among the pruned, and have state still
    if not was_pruned and (unknown := set(runs) - found):
        raise InputError(f"{folder} has no run {quoted(min(unknown), 80)}", "Nothing was erased.")
    return sorted(found.union(runs))


def _ending_before(folder: Path, time: str) -> list[Path]:
    """Never the last that has entries, from which writers take the end of the chain."""
    old = []
    for segment in [each for each in segments(folder) if tail(each)[0]][:-1]:
        if entry.decode(tail(segment)[0])["time"] >= time:
            break
        old.append(segment)
    return old


def _starts_after(start: LedgerStart, old: Sequence[Path]) -> list[LedgerStart]:
    starts = [start]
    for segment in old:
        tree = starts[-1].tree.copy()
        for batch in (walk := Walk(segment, tree.size, starts[-1].prev)):
            tree.extend(subtrees(batch.leaves, batch.seq))
        starts.append(LedgerStart(start.origin, walk.prev, tree))
    return starts[1:]


def _archive(folder: Path, archive: Path, start: LedgerStart, old: Sequence[Path], checkpoint: Checkpoint) -> None:
    """The archive is a ledger itself: a new one, or the one that the last pruning left."""
    if archive.is_dir() and segments(archive):
        held = verify(archive)
        if (
            held.findings
            or held.origin != start.origin
            or not held.first <= start.tree.size <= held.first + held.entries
        ):
            raise InputError(f"{archive} holds a ledger that these entries don't continue", "Name an empty folder.")
    records = [pruned_path(folder, start.tree.size)] if start.note else []
    vouchers = [each for each in folder.glob("vouchers/*/" + "[0-9]" * 12 + ".*") if int(each.stem) <= checkpoint.size]
    for source in (*records, *folder.glob("manifests/*.json"), *vouchers, *old):
        target = archive / source.relative_to(folder)
        target.parent.mkdir(parents=True, exist_ok=True)
        if not target.exists():
            _copy(source, target)
        if not filecmp.cmp(source, target, shallow=False):
            raise LedgerError(f"{target} differs from {source}", "Nothing was pruned.")
    replace_file(archive / "checkpoint", str(checkpoint.note).encode(), 0o660)


def _copy(source: Path, target: Path) -> None:
    draft = shutil.copy(source, target.with_name(f".{target.name}.tmp"))
    with open(draft, "ab") as stream:
        sync_data(stream.fileno())
    os.replace(draft, target)
    sync_folder(target.parent)
