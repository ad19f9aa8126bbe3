"""How holders of a ledger's key know each other's entries, before a checkpoint has signed them.

Each entry that a key holder writes ends in a `mac`. Its secret is a signature that is never published, so a key in a
KMS has one too, and every process with the key derives the same (Ed25519 is deterministic, RFC 8032).
"""

from __future__ import annotations

from hashlib import blake2b
from hmac import compare_digest
from pathlib import Path
from typing import TYPE_CHECKING

from governed.errors import LedgerError
from governed.ledger.entry import SUFFIX_BYTES
from governed.ledger.segments import lines, segments

if TYPE_CHECKING:
    from governed.formats.notes import Signer

_SECRET_MESSAGE = b"governed ledger mac v1"  # with no newline at its end, it is the text of no note
_FIELD_BYTES = 41


class Author:
    def __init__(self, signer: Signer) -> None:
        self._keyed = blake2b(key=signer.sign(_SECRET_MESSAGE), digest_size=16)

    def marked(self, body: bytes) -> bytes:
        """An entry up to its hash, with the field `mac` added. That covers `seq` and `prev`, so it fits one place."""
        mac = self._keyed.copy()
        mac.update(body)
        return b'%b,"mac":"%b"' % (body, mac.hexdigest().encode())

    def wrote(self, line: bytes) -> bool:
        body = line[:-SUFFIX_BYTES]
        return compare_digest(body, self.marked(body[:-_FIELD_BYTES]))

    def known_until(self, folder: Path, signed: int) -> int:
        """The `seq` after the last entry that has this key's `mac`, or is among the first `signed`."""
        for segment in reversed(segments(folder)):
            first = int(segment.stem)
            own = (seq for seq, (_, line) in enumerate(lines(segment), first) if self.wrote(line))
            last_own = max(own, default=None)
            if last_own is not None:
                return max(last_own + 1, signed)
            if first <= signed:
                break
        return signed


def refuse_if_signed(folder: Path) -> None:
    """For a writer that has no key."""
    if (folder / "checkpoint").exists():
        advice = "Give it the key, as `Ledger(folder, key=FILE)` or `--key FILE`, or name another folder."
        raise LedgerError(f"the ledger {folder} is signed, and this writer has no key", advice)
