"""All the ledgers that one of our witnesses has seen, as it signs them at one moment. One that is withheld shows here.

The list is a signed note, so the operator may pass it on, and can leave nothing out of it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import msgspec
from msgspec import Struct

from governed.errors import InputError
from governed.formats.notes import Note, Signer
from governed.formats.text import parse_file
from governed.ledger.checkpoints import Checkpoint, PathName
from governed.ledger.vouching.cosignatures import WitnessKey

_HEADER = "governed witness list v1"


class SeenLedger(Struct, frozen=True):
    origin: str
    first_seen: str
    last_seen: str
    checkpoint: str  # the last that was cosigned
    refused: Sequence[str] = ()  # checkpoints that an enrolled key signed, and that weren't shown to extend it

    @property
    def latest(self) -> Checkpoint:
        return Checkpoint.parse(self.checkpoint)


@dataclass(frozen=True, slots=True)
class WitnessList:
    time: str
    ledgers: Sequence[SeenLedger]
    note: Note

    @classmethod
    def sign(cls, time: str, ledgers: Sequence[SeenLedger], signer: Signer) -> WitnessList:
        rows = "".join(msgspec.json.encode(each).decode() + "\n" for each in ledgers)
        return cls(time, ledgers, Note(f"{_HEADER}\n{time}\n{rows}").signed(signer))

    @classmethod
    def parse(cls, text: str) -> WitnessList:
        """Trust it once `signer` finds a key."""
        try:
            note = Note.parse("\n".join(line.rstrip(" \t") for line in text.strip().split("\n")))  # as from a mail
            header, time, *rows = note.text.removesuffix("\n").split("\n")
            if header == _HEADER:
                return cls(time, [msgspec.json.decode(row, type=SeenLedger) for row in rows], note)
        except (InputError, ValueError, msgspec.DecodeError):
            pass
        raise InputError("this isn't a witness's list", "`governed witness list URL -o FILE` fetches one.")

    @classmethod
    def load(cls, file: PathName) -> WitnessList:
        return parse_file(file, cls.parse, "WITNESS_LIST_BYTES")

    def signer(self, keys: Sequence[WitnessKey]) -> WitnessKey | None:
        """Raises `InputError` for a signature that only claims to be one of theirs."""
        signers = self.note.signers(key.plain for key in keys)
        return WitnessKey(signers[0]) if signers else None
