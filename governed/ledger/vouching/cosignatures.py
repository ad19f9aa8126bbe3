"""Ed25519 cosignatures (https://c2sp.org/tlog-cosignature): a witness's word that it saw a checkpoint, and when."""

from __future__ import annotations

import os
from base64 import b64decode, b64encode
from dataclasses import dataclass
from hashlib import sha256

from governed.errors import InputError
from governed.formats.notes import Note, Signer, VerifierKey
from governed.formats.text import parse_file

_COSIGNATURE = b"\x04"
_ML_DSA = b"\x06"
_LAST_SECOND = 253_402_300_799  # of the year 9999


@dataclass(frozen=True, slots=True)
class WitnessKey:
    """A witness's public key. It is written with the type 0x04, which also goes into its id."""

    plain: VerifierKey

    @classmethod
    def parse(cls, text: str) -> WitnessKey:
        """Also takes the `.pub` that `governed keygen` wrote for the witness."""
        try:
            name, _, encoded = text.strip().split("+", 2)
            data = b64decode(encoded, validate=True)
        except ValueError:
            name, data = "", b""
        if data[:1] == _ML_DSA:
            raise InputError("this witness key is for ML-DSA-44", "Ask for the witness's Ed25519 key.")
        if data[:1] != _COSIGNATURE:
            return cls(VerifierKey.parse(text))
        key = cls(VerifierKey(name, data[1:]))
        if len(data) != 33 or str(key) != text.strip():
            raise InputError("the key doesn't match its id", "Copy it again, whole.")
        return key

    @classmethod
    def load(cls, file: str | os.PathLike[str]) -> WitnessKey:
        return parse_file(file, cls.parse)

    @property
    def name(self) -> str:
        return self.plain.name

    @property
    def id(self) -> bytes:
        return sha256(self.name.encode() + b"\n" + _COSIGNATURE + self.plain.public).digest()[:4]

    def cosigned_at(self, note: Note) -> int | None:
        """In seconds since the epoch, or None if it didn't. Raises `InputError` for a line that only claims to."""
        times = []
        for name, line in note.signatures:
            if (name, line[:4]) == (self.name, self.id):
                seconds = int.from_bytes(line[4:12])
                if not (0 < seconds <= _LAST_SECOND and self.plain.verifies(_message(note, seconds), line[12:])):
                    raise InputError(f"the cosignature by {self.name} doesn't match the checkpoint")
                times.append(seconds)
        return min(times, default=None)

    def __str__(self) -> str:
        return f"{self.name}+{self.id.hex()}+{b64encode(_COSIGNATURE + self.plain.public).decode()}"


def cosignature(note: Note, signer: Signer, seconds: int) -> tuple[str, bytes]:
    """One more of a note's `signatures`."""
    key = WitnessKey(signer.verifier)
    return key.name, key.id + seconds.to_bytes(8) + signer.sign(_message(note, seconds))


def _message(note: Note, seconds: int) -> bytes:
    return f"cosignature/v1\ntime {seconds}\n{note.text}".encode()
