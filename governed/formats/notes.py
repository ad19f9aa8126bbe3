"""C2SP signed notes with Ed25519 keys (https://c2sp.org/signed-note): checkpoints, reviews and approvals."""

from __future__ import annotations

import os
import re
from base64 import b64decode, b64encode
from collections.abc import Iterable
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from typing import Protocol

from governed.errors import InputError
from governed.formats.text import parse_file, quoted, read_text

_ED25519 = b"\x01"
_PRIVATE = "PRIVATE+KEY+"
_NAME = re.compile(r"[^\s+\x00-\x1f\x7f]+")
_SIGNATURE = re.compile(r"— ([^\s+]+) ([A-Za-z0-9+/]{8,}={0,2})")
_MOST_SIGNATURES = 100


@dataclass(frozen=True, slots=True)
class VerifierKey:
    """A named public key, written `name+id+base64`."""

    name: str
    public: bytes

    @classmethod
    def parse(cls, text: str) -> VerifierKey:
        if text.strip().startswith(_PRIVATE):
            raise InputError("this is a private key", "Use the verifier key, which is in the .pub file beside it.")
        name, identifier, public = _fields(text, "verifier key")
        key = cls(name, public)
        _check_id(key, identifier)
        return key

    @classmethod
    def load(cls, file: str | os.PathLike[str]) -> VerifierKey:
        return parse_file(file, cls.parse)

    @property
    def id(self) -> bytes:
        return sha256(self.name.encode() + b"\n" + _ED25519 + self.public).digest()[:4]

    def verifies(self, message: bytes, signature: bytes) -> bool:
        from cryptography.exceptions import InvalidSignature
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

        try:
            Ed25519PublicKey.from_public_bytes(self.public).verify(signature, message)
        except InvalidSignature:
            return False
        return True

    def __str__(self) -> str:
        return f"{self.name}+{self.id.hex()}+{b64encode(_ED25519 + self.public).decode()}"


class Signer(Protocol):
    """Makes Ed25519 signatures. Implement this to keep the private key in a KMS."""

    @property
    def verifier(self) -> VerifierKey: ...

    def sign(self, message: bytes) -> bytes: ...


@dataclass(frozen=True, slots=True)
class SigningKey:
    """A private key held in memory, and stored in the form that Go's `note` package uses."""

    verifier: VerifierKey
    seed: bytes = field(repr=False)

    @classmethod
    def generate(cls, name: str) -> SigningKey:
        if not _NAME.fullmatch(name):
            raise InputError(f"{quoted(name)} can't name a key", "Use no spaces and no `+`.")
        return cls._from_seed(name, os.urandom(32))

    @classmethod
    def parse(cls, text: str) -> SigningKey:
        if not text.strip().startswith(_PRIVATE):
            raise InputError("this isn't a private key", "Make one with `governed keygen FILE`.")
        name, identifier, seed = _fields(text.strip().removeprefix(_PRIVATE), "private key")
        key = cls._from_seed(name, seed)
        _check_id(key.verifier, identifier)
        return key

    @classmethod
    def load(cls, file: str | os.PathLike[str]) -> SigningKey:
        text = read_text(file)
        try:
            return cls.parse(text)
        except InputError as error:
            advice = "Use the file without `.pub`." if os.fspath(file).endswith(".pub") else error.advice
            raise InputError(f"{os.fspath(file)}: {error.message}", advice) from None

    def save(self, file: str | os.PathLike[str]) -> None:
        """Write FILE for its owner alone, and FILE.pub. Neither is ever overwritten."""
        private, public = Path(file), Path(f"{os.fspath(file)}.pub")
        for path in (private, public):
            if os.path.lexists(path):
                raise InputError(f"{path} exists already", "Choose another name, so that no key is lost.")
        secret = f"{_PRIVATE}{self.verifier.name}+{self.verifier.id.hex()}+{b64encode(_ED25519 + self.seed).decode()}"
        private.parent.mkdir(parents=True, exist_ok=True)
        with open(os.open(private, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w", encoding="utf-8") as stream:
            stream.write(secret + "\n")
        public.write_text(f"{self.verifier}\n", encoding="utf-8")

    def sign(self, message: bytes) -> bytes:
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

        return Ed25519PrivateKey.from_private_bytes(self.seed).sign(message)

    @classmethod
    def _from_seed(cls, name: str, seed: bytes) -> SigningKey:
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

        return cls(VerifierKey(name, Ed25519PrivateKey.from_private_bytes(seed).public_key().public_bytes_raw()), seed)


@dataclass(frozen=True, slots=True)
class Note:
    """Text that ends in a newline, and its signatures, each a key's name with the key's id and the signature."""

    text: str
    signatures: tuple[tuple[str, bytes], ...] = ()

    @classmethod
    def parse(cls, note: str) -> Note:
        """Split a note. Nothing is trusted until `signers` has found a known key."""
        text, gap, block = note.rstrip("\n").rpartition("\n\n")
        lines = [_SIGNATURE.fullmatch(line) for line in block.split("\n")]
        if not gap or not all(lines) or len(lines) > _MOST_SIGNATURES or re.search(r"[\x00-\x09\x0b-\x1f]", note):
            raise InputError("this isn't a signed note: expected text, a blank line, and signature lines")
        try:
            return cls(text + "\n", tuple((line[1], b64decode(line[2], validate=True)) for line in lines if line))
        except ValueError:
            raise InputError("a signature of this note isn't base64") from None

    def signed(self, signer: Signer) -> Note:
        """This note with one more signature."""
        key = signer.verifier
        if not key.verifies(self.text.encode(), signature := signer.sign(self.text.encode())):
            raise InputError(f"the signer {key.name} made a signature that its own key doesn't verify")
        others = tuple(line for line in self.signatures if (line[0], line[1][:4]) != (key.name, key.id))
        return Note(self.text, (*others, (key.name, key.id + signature)))

    def signers(self, known: Iterable[VerifierKey]) -> list[VerifierKey]:
        """The known keys that signed. As the specification asks, a bad signature by one of them spoils the note."""
        keys = {(key.name, key.id): key for key in known}
        found: dict[VerifierKey, None] = {}
        for name, signature in self.signatures:
            if key := keys.get((name, signature[:4])):
                if not key.verifies(self.text.encode(), signature[4:]):
                    raise InputError(f"the signature by {name} doesn't match the note's text")
                found[key] = None
        return list(found)

    def __str__(self) -> str:
        return self.text + "\n" + "".join(f"— {name} {b64encode(data).decode()}\n" for name, data in self.signatures)


def holds_private_key(path: Path) -> bool:
    if not path.is_file():  # reading a pipe could wait for ever
        return False
    with open(path, "rb") as stream:
        return _PRIVATE.encode() in stream.read(64).replace(b"\0", b"")  # UTF-16 too


def _check_id(key: VerifierKey, identifier: str) -> None:
    if identifier != key.id.hex():
        raise InputError("the key doesn't match its id", "Copy it again, whole.")


def _fields(text: str, kind: str) -> tuple[str, str, bytes]:
    try:
        name, identifier, encoded = text.strip().split("+", 2)
        data = b64decode(encoded, validate=True)
    except ValueError:
        name, identifier, data = "", "", b""
    if not _NAME.fullmatch(name) or len(data) != 33 or data[:1] != _ED25519:
        raise InputError(f"this isn't an Ed25519 {kind}", "Make a key with `governed keygen FILE`.")
    return name, identifier, data[1:]
