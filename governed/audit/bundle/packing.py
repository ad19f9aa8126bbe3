"""Writing a bundle. Its files are laid out in a folder first, so that the report inside is made from them alone."""

from __future__ import annotations

import re
import shutil
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

import msgspec

from governed.audit.bundle.contents import INDEX, MEMBER, VERSION, BundledLedger, BundleIndex, ExcerptStart
from governed.audit.bundle.extent import Extent, extents
from governed.audit.entry_stream import of_kind
from governed.errors import InputError, LedgerError
from governed.ledger import merkle
from governed.ledger.anchors import Anchors
from governed.ledger.chain import Batch, walk_from
from governed.ledger.checkpoints import Checkpoint, LedgerStart, PathName, pruned_path
from governed.ledger.excerpts import LATER, LedgerCopy
from governed.ledger.findings import Verification
from governed.ledger.period import Period
from governed.ledger.records import ManifestReviewed, type_of
from governed.ledger.segments import ledger_segments, segment_path
from governed.ledger.several import verify_together
from governed.ledger.vouching.vouchers import voucher_files
from governed.manifest import Manifest
from governed.review.gate.reviews import read_reviews

_README = """\
Evidence of what an AI agent did, {period}.

report.html is a view of it, which anyone could have edited. To check the evidence itself, with no network:

    governed ledger audit BUNDLE.zip --key OPERATOR.pub --witness-key WITNESS.pub --witnessed LIST --trust TRUST.yaml

Or check the chain and the signatures with Python and `cryptography` alone. Read the program first, since it came
from the operator too:

    python verify_ledger.py BUNDLE.zip OPERATOR.pub --witness-key WITNESS.pub --witnessed LIST

Get each key from its holder. One that came with this file proves nothing: whoever forged the file could forge that too.
"""


def lay_out(folders: Sequence[Path], period: Period, target: Path) -> None:
    """The ledgers' part of a bundle, in an empty folder."""
    # Each checkpoint is read before the entries, so that a writer at work can't get one ahead of them.
    checkpoints = {folder: _checkpoint_of(folder) for folder in folders}
    parts: dict[str, list[Verification]] = defaultdict(list)
    for ledger in sorted(verify_together([*map(LedgerCopy, folders)], Anchors()).ledgers, key=lambda each: each.first):
        if ledger.findings:
            raise LedgerError(f"{ledger.folder} wasn't bundled, since it doesn't verify: {ledger.findings[0]}")
        parts[ledger.origin].append(ledger)
    by_origin = {origin: [Path(each.folder) for each in found] for origin, found in parts.items()}
    bundled = []
    for number, (origin, extent) in enumerate(extents(by_origin, period).items(), 1):
        name = f"{number}-{re.sub('[^A-Za-z0-9]+', '-', origin)[:80]}"
        start = _excerpt(by_origin[origin], checkpoints[by_origin[origin][-1]], extent, target / "ledgers" / name)
        bundled.append(BundledLedger(name, start))
    index = msgspec.json.encode(BundleIndex(VERSION, period.since, period.until, bundled))
    (target / INDEX).write_bytes(msgspec.json.format(index) + b"\n")
    (target / "README.txt").write_text(_README.format(period=period), "utf-8")
    shutil.copyfile(Path(__file__).with_name("verify_ledger.py"), target / "verify_ledger.py")


def add_reviews(ledgers: Sequence[Path], folders: Sequence[Path], given: Sequence[PathName], target: Path) -> None:
    """Those in `folders`, with the manifests that they are of, and those that the ledgers hold from any time."""
    notes = [str(review.note) for folder in folders for review in read_reviews(folder)]
    for placed in (placed for folder in ledgers for placed in of_kind(folder, type_of(ManifestReviewed))):
        notes += placed.record.notes if isinstance(placed.record, ManifestReviewed) else ()
    kept = [file for folder in folders for file in sorted(folder.glob("*.manifest"))]
    manifests = [Manifest.load(file).to_json() for file in (*kept, *given)]
    for name, texts in (("reviews/{}.note", notes), ("reviewed/{}.json", manifests)):
        for number, text in enumerate(dict.fromkeys(texts), 1):
            (file := target / name.format(number)).parent.mkdir(exist_ok=True)
            file.write_bytes(text.encode())


def add_files(files: Iterable[PathName], folder: Path, suffix: str) -> None:
    for number, file in enumerate(files, 1):
        _copy(Path(file), folder / f"{number}{suffix}")


def write_zip(folder: Path, stream: BinaryIO) -> None:
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for file in sorted(folder.rglob("*")):
            if MEMBER.fullmatch(name := file.relative_to(folder).as_posix()):
                archive.write(file, name)


def _checkpoint_of(folder: Path) -> Checkpoint:
    ledger_segments(folder)
    if not (folder / "checkpoint").exists():
        raise InputError(f"{folder} has no checkpoint to prove anything against", "Sign it: `governed ledger seal`.")
    return Checkpoint.load(folder / "checkpoint")


def _excerpt(folders: Sequence[Path], checkpoint: Checkpoint, extent: Extent, target: Path) -> ExcerptStart | None:
    start = LedgerStart.of(folders[0])
    first = max(min(extent.first, checkpoint.size - 1), start.tree.size)
    end = max(extent.last, first) + 1
    target.mkdir(parents=True)
    (target / "checkpoint").write_bytes(str(checkpoint.note).encode())
    tree, prev = start.tree.copy(), start.prev
    with ExitStack() as stack:
        entries, later = (stack.enter_context(open(it, "wb")) for it in (segment_path(target, first), target / LATER))
        for batch in _batches(folders):
            low, high, signed = (max(seq - batch.seq, 0) for seq in (first, end, checkpoint.size))
            if before := batch.leaves[:low]:
                tree.extend(merkle.subtrees(before, batch.seq))
                prev = before[-1].hex()
            entries.writelines(line + b"\n" for line in batch.lines[low:high])
            later.writelines(batch.leaves[high:signed])
    if end >= checkpoint.size:
        (target / LATER).unlink()
    for folder in folders:
        for file in _side_files(folder, first, end, checkpoint.size):
            _copy(file, target / file.relative_to(folder))
    if first > start.tree.size:
        return ExcerptStart(start.origin, first, prev, tree.hashes)
    if start.note:
        _copy(pruned_path(folders[0], first), pruned_path(target, first))
    return None


def _batches(folders: Sequence[Path]) -> Iterator[Batch]:
    for folder in folders:
        start = LedgerStart.of(folder)
        yield from walk_from(folder, start.tree.size, start.prev, start.tree.size)


def _side_files(folder: Path, first: int, end: int, signed: int) -> Iterator[Path]:
    """Of each party's vouchers, those among the entries, and the first after them."""
    yield from folder.glob("manifests/*.json")
    yield from (each for each in folder.glob("checkpoints/" + "[0-9]" * 12) if int(each.name) <= signed)
    covered = set()
    for note in voucher_files(folder):
        if first <= int(note.stem) <= signed and note.parent not in covered:
            yield from (each for each in (note, note.with_suffix(".tsr")) if each.exists())
            if int(note.stem) >= end:
                covered.add(note.parent)


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)
