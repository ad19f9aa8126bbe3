"""The two signed statements about a ledger: a checkpoint (https://c2sp.org/tlog-checkpoint), and where it starts."""

from __future__ import annotations

import os
import re
from base64 import b64decode, b64encode
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from governed.errors import InputError
from governed.formats.notes import Note, Signer, SigningKey, VerifierKey
from governed.formats.text import read_text
from governed.ledger import entry
from governed.ledger.merkle import Frontier
from governed.ledger.segments import lines, segments

PathName = str | os.PathLike[str]
Keys = Iterable[VerifierKey | PathName] | VerifierKey | PathName

_HASH = r"[A-Za-z0-9+/]{43}="
_CHECKPOINT = re.compile(rf"(.+)\n(0|[1-9][0-9]{{0,18}})\n({_HASH})\n(?:.+\n)*")
_PRUNED = re.compile(rf"governed pruned v1\n(.+)\n([1-9][0-9]{{0,18}})\n([0-9a-f]{{64}})\n((?:{_HASH}\n)+)")


@dataclass(frozen=True, slots=True)
class Checkpoint:
    """Says that the first `size` entries of one ledger have this root. Trust it once `note.signers` knows a key."""

    origin: str
    size: int
    root: bytes
    note: Note

    @classmethod
    def sign(cls, origin: str, tree: Frontier, signer: Signer) -> Checkpoint:
        root = tree.root()
        return cls(origin, tree.size, root, Note(f"{origin}\n{tree.size}\n{b64encode(root).decode()}\n").signed(signer))

    @classmethod
    def parse(cls, text: str) -> Checkpoint:
        pasted = "\n".join(line.rstrip(" \t") for line in text.split("\n"))  # as from a mail or a terminal
        note = Note.parse(pasted.lstrip("\n"))
        if not (found := _CHECKPOINT.fullmatch(note.text)):
            raise InputError("this isn't a checkpoint: expected an origin, a size and a root")
        return cls(found[1], int(found[2]), b64decode(found[3]), note)

    @classmethod
    def load(cls, file: PathName) -> Checkpoint:
        text = read_text(file)
        try:
            return cls.parse(text)
        except InputError as error:
            raise InputError(f"{os.fspath(file)}: {error.message}") from None


@dataclass(frozen=True, slots=True)
class LedgerStart:
    """What comes before the first segment: nothing, or what `prune` removed and signed for in `note`."""

    origin: str
    prev: str
    tree: Frontier
    note: Note | None = None

    @classmethod
    def of(cls, folder: Path) -> LedgerStart:
        """Raises `InputError`. An origin that can't be read is empty; checking the first entry will say why."""
        first = segments(folder)[0]
        if int(first.stem) == 0:
            return cls(_origin_in(first), entry.GENESIS, Frontier())
        record = pruned_path(folder, int(first.stem))
        if not record.exists():
            raise InputError(f"the entries before seq {int(first.stem)} are missing, with no record of pruning")
        try:
            note = Note.parse(read_text(record))
            if (found := _PRUNED.fullmatch(note.text)) and int(found[2]) == int(first.stem):
                return cls(found[1], found[3], Frontier(int(found[2]), map(b64decode, found[4].split())), note)
        except (InputError, ValueError):
            pass
        raise InputError(f"the record of pruning, {record}, is damaged")

    def signed(self, signer: Signer) -> Note:
        hashes = "".join(f"{b64encode(each).decode()}\n" for each in self.tree.hashes)
        return Note(f"governed pruned v1\n{self.origin}\n{self.tree.size}\n{self.prev}\n{hashes}").signed(signer)


def pruned_path(folder: Path, first_seq: int) -> Path:
    return folder / "pruned" / f"{first_seq:012}"


def verifier_keys(keys: Keys) -> list[VerifierKey]:
    given = [keys] if isinstance(keys, VerifierKey | str | os.PathLike) else keys
    return [key if isinstance(key, VerifierKey) else VerifierKey.load(key) for key in given]


def signer_of(key: Signer | PathName) -> Signer:
    return SigningKey.load(key) if isinstance(key, str | os.PathLike) else key


def _origin_in(first: Path) -> str:
    try:
        return str(entry.decode(next(lines(first))[1])["origin"])
    except (ValueError, KeyError, StopIteration, OSError):
        return ""
