"""Verifying folders together: those of several hosts, or a pruned ledger with its archives."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from governed.errors import InputError
from governed.formats.text import quoted
from governed.ledger.checkpoints import Checkpoint, Keys, LedgerStart, PathName, verifier_keys
from governed.ledger.findings import Finding, Verification
from governed.ledger.verifying import Verifier


def distinct(folders: Iterable[PathName] | PathName) -> list[Path]:
    given = [Path(folders)] if isinstance(folders, str | os.PathLike) else [Path(each) for each in folders]
    if not given:
        raise InputError("no ledger was named")
    return list({each.resolve(): each for each in given}.values())


def verify_together(
    folders: Iterable[PathName] | PathName,
    keys: Keys = (),
    checkpoints: Sequence[PathName] = (),
    *,
    workers: int = 1,
    progress: Callable[[int], None] | None = None,
) -> list[Verification]:
    """Each kept checkpoint is checked in the folder that should hold its last entry; with none, it fails them all."""
    known, starts = verifier_keys(keys), {folder: _start_of(folder) for folder in distinct(folders)}
    kept: dict[Path, dict[str, Checkpoint]] = {folder: {} for folder in starts}
    for file in checkpoints:
        checkpoint = Checkpoint.load(file)
        holders = {
            folder: start.tree.size
            for folder, start in starts.items()
            if start and start.origin == checkpoint.origin and start.tree.size <= checkpoint.size
        }
        for folder in [max(holders, key=holders.__getitem__)] if holders else starts:
            kept[folder][str(file)] = checkpoint
    results = [Verifier(folder, known).run(kept[folder], workers, progress) for folder in starts]
    sound = sorted((each for each in results if not each.findings), key=lambda each: (each.origin, each.first))
    for earlier, later in pairwise(sound):
        start = starts[Path(later.folder)]
        if earlier.origin == later.origin and start and start.prev != earlier.head:
            message = f"it has the origin {quoted(later.origin)}, as {earlier.folder} has, and doesn't continue that"
            later.findings.append(Finding("chain", message, later.folder))
    return results


def _start_of(folder: Path) -> LedgerStart | None:
    with suppress(InputError, OSError, IndexError):  # verifying will say what is wrong
        return LedgerStart.of(folder)
    return None
