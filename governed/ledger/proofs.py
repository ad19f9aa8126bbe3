"""One small file that shows one entry to be in a signed ledger, and shows no other entry."""

from __future__ import annotations

import json
import os
from base64 import b64decode, b64encode
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from governed.errors import InputError, LedgerError
from governed.formats import strict_json
from governed.formats.text import read_text
from governed.ledger import entry, merkle
from governed.ledger.chain import Break, walk_from
from governed.ledger.checkpoints import Checkpoint, Keys, LedgerStart, PathName, verifier_keys
from governed.ledger.excerpts import LedgerCopy
from governed.ledger.segments import ledger_segments

VERSION = 1


@dataclass(frozen=True, slots=True)
class Proof:
    line: str
    path: tuple[bytes, ...]
    checkpoint: Checkpoint

    @classmethod
    def from_data(cls, data: Mapping[str, Any]) -> Proof:
        path = tuple(b64decode(each, validate=True) for each in data["path"])
        return cls(str(data["entry"]), path, Checkpoint.parse(data["checkpoint"]))

    def to_data(self) -> dict[str, Any]:
        path = [b64encode(each).decode() for each in self.path]
        return {"version": VERSION, "entry": self.line, "path": path, "checkpoint": str(self.checkpoint.note)}

    def to_json(self) -> str:
        return json.dumps(self.to_data(), indent=2) + "\n"

    def check(self, keys: Keys) -> dict[str, Any]:
        """The entry. Raises `LedgerError` unless a checkpoint that one of the keys signed holds it."""
        known = verifier_keys(keys)
        try:
            if not self.checkpoint.note.signers(known):
                raise ValueError("no given key signed its checkpoint")
            return _included(self)
        except (ValueError, InputError) as error:
            raise LedgerError(f"the proof doesn't hold: {error.args[0]}") from None


def load_proofs(file: PathName) -> list[Proof]:
    """The one in a file from `prove`, or all those in a sample."""
    try:
        data = strict_json.loads(read_text(file, "SAMPLE_BYTES"))
        if data["version"] > VERSION:
            raise InputError(f"{os.fspath(file)}: a newer release wrote this proof", "Upgrade Governed.")
        found = [each for row in data["rows"] for each in row["proofs"]] if "rows" in data else [data]
        if found:
            return [Proof.from_data(each) for each in found]
    except (ValueError, LookupError, TypeError, AttributeError):
        pass
    raise InputError(f"{os.fspath(file)}: this isn't a proof", "`governed ledger prove` makes one.")


def _included(proof: Proof) -> dict[str, Any]:
    """The entry, whoever signed the checkpoint. Raises `ValueError` unless the path leads from it to the root."""
    found, head = entry.decode(proof.line.encode()), proof.checkpoint
    merkle.check_inclusion(bytes.fromhex(found["hash"]), found["seq"], head.size, proof.path, head.root)
    return found


def prove(folder: PathName, seq: int) -> Proof:
    """Reads the ledger once, and keeps a few hashes for each step of the path."""
    folder = Path(folder)
    ledger_segments(folder)
    if not (folder / "checkpoint").exists():
        raise InputError(f"{folder} has no checkpoint to prove anything against", "Sign it: `governed ledger seal`.")
    checkpoint, start = Checkpoint.load(folder / "checkpoint"), LedgerStart.of(folder)
    if not start.tree.size <= seq < checkpoint.size:
        raise InputError(f"{folder} has no signed entry {seq}: it has seq {start.tree.size} to {checkpoint.size - 1}")
    return prove_all(LedgerCopy(folder), checkpoint, [seq])[seq]


def prove_all(copy: LedgerCopy, checkpoint: Checkpoint, seqs: Collection[int]) -> dict[int, Proof]:
    """For entries that the folder and the checkpoint both hold, in one pass."""
    start, paths = copy.start(), {seq: merkle.prove_inclusion(seq, checkpoint.size) for seq in seqs}
    roots = merkle.SpanRoots(start.tree, (span for path in paths.values() for span in path))
    lines: dict[int, bytes] = {}
    proofs = {}
    try:
        for batch in walk_from(copy.folder, start.tree.size, start.prev, start.tree.size):
            roots.add_leaves(batch.leaves)
            lines |= {seq: line for seq, line in enumerate(batch.lines, batch.seq) if seq in paths}
        for leaves in copy.later_leaves():
            roots.add_leaves(leaves)
        for seq, path in paths.items():
            proofs[seq] = Proof(lines[seq].decode(), tuple(map(roots.of, path)), checkpoint)
            _included(proofs[seq])
    except (Break, ValueError, LookupError):
        advice = f"Run `governed ledger verify {copy.folder}`."
        raise LedgerError(f"{copy.folder} doesn't match its checkpoint", advice) from None
    return proofs
