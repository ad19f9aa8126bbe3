"""One small file that shows one entry to be in a signed ledger, and shows no other entry."""

from __future__ import annotations

import json
import os
from base64 import b64decode, b64encode
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from governed.errors import InputError, LedgerError
from governed.formats import strict_json
from governed.formats.text import read_text
from governed.ledger import entry, merkle
from governed.ledger.chain import Break, Walk
from governed.ledger.checkpoints import Checkpoint, Keys, LedgerStart, PathName, verifier_keys
from governed.ledger.segments import ledger_segments

VERSION = 1


@dataclass(frozen=True, slots=True)
class Proof:
    line: str
    path: tuple[bytes, ...]
    checkpoint: Checkpoint

    @classmethod
    def load(cls, file: PathName) -> Proof:
        try:
            data = strict_json.loads(read_text(file))
            if data["version"] > VERSION:
                raise InputError(f"{os.fspath(file)}: a newer release wrote this proof", "Upgrade Governed.")
            path = tuple(b64decode(each, validate=True) for each in data["path"])
            return cls(str(data["entry"]), path, Checkpoint.parse(data["checkpoint"]))
        except (ValueError, LookupError, TypeError, AttributeError):
            raise InputError(f"{os.fspath(file)}: this isn't a proof", "`governed ledger prove` makes one.") from None

    def to_json(self) -> str:
        path = [b64encode(each).decode() for each in self.path]
        data = {"version": VERSION, "entry": self.line, "path": path, "checkpoint": str(self.checkpoint.note)}
        return json.dumps(data, indent=2) + "\n"

    def check(self, keys: Keys) -> dict[str, Any]:
        """The entry. Raises `LedgerError` unless a checkpoint that one of the keys signed holds it."""
        known = verifier_keys(keys)
        try:
            if not self.checkpoint.note.signers(known):
                raise ValueError("no given key signed its checkpoint")
            return _included(self)
        except (ValueError, InputError) as error:
            raise LedgerError(f"the proof doesn't hold: {error.args[0]}") from None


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
    try:
        proof = Proof(*_gather(folder, start, seq, merkle.prove_inclusion(seq, checkpoint.size)), checkpoint)
        _included(proof)
    except (Break, ValueError, IndexError):
        raise LedgerError(f"{folder} doesn't match its checkpoint", f"Run `governed ledger verify {folder}`.") from None
    return proof


def _gather(folder: Path, start: LedgerStart, seq: int, path: list[merkle.Span]) -> tuple[str, tuple[bytes, ...]]:
    """The entry's line, and the root of each span. Each begins at a multiple of its width, so is a tree of its own."""
    trees = {span: merkle.Frontier() for span in path}
    for (first, end), digest in zip(merkle.spans(0, start.tree.size), start.tree.hashes, strict=True):
        for (low, high), tree in trees.items():
            if low <= first < high:
                tree.extend([(end - first, digest)])
    line, size, prev = b"", start.tree.size, start.prev
    for segment in ledger_segments(folder):
        for batch in (walk := Walk(segment, size, prev)):
            if batch.seq <= seq < walk.seq:
                line = batch.lines[seq - batch.seq]
            for (low, high), tree in trees.items():
                if (first := max(low, batch.seq)) < (end := min(high, walk.seq)):
                    tree.extend(merkle.subtrees(batch.leaves[first - batch.seq : end - batch.seq], first))
        size, prev = walk.seq, walk.prev
    return line.decode(), tuple(tree.root() for tree in trees.values())
