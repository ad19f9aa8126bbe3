"""What witnesses and authorities answered, as files in `vouchers/<who>/` of a ledger's folder.

Of each ten minutes the last answer is kept. So an auditor can bound each entry's time, and a year is 52,560 files.
"""

from __future__ import annotations

import time
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from governed.formats.durable_files import replace_file
from governed.ledger.checkpoints import Checkpoint
from governed.ledger.folder_lock import FolderLock

_SLOT_SECONDS = 600
_NAMES = "vouchers/*/" + "[0-9]" * 12 + ".note"


@dataclass(frozen=True, slots=True)
class Voucher:
    """A checkpoint whose note has cosignatures, or else with a `token`: the RFC 3161 reply for that note's bytes."""

    checkpoint: Checkpoint
    token: bytes | None = None

    @classmethod
    def load(cls, file: Path) -> Voucher:
        token = file.with_suffix(".tsr")
        return cls(Checkpoint.load(file), token.read_bytes() if token.exists() else None)

    def save(self, file: Path) -> None:
        """The token comes first, since readers look for the note."""
        if self.token is not None:
            replace_file(file.with_suffix(".tsr"), self.token, 0o660)
        replace_file(file, str(self.checkpoint.note).encode(), 0o660)


def voucher_files(folder: Path) -> list[Path]:
    """Each is named for its checkpoint's size."""
    return sorted(folder.glob(_NAMES))


class VoucherShelf:
    """One party's vouchers, and what its couriers know. Processes that share the ledger share this."""

    def __init__(self, ledger: Path, kind: str, address: str) -> None:
        self.folder = ledger / "vouchers" / f"{kind}-{sha256(address.encode()).hexdigest()[:8]}"
        self._last = self.folder / "last"  # the slot and the size of the last voucher
        self._waiting = self.folder / "waiting"  # since when a checkpoint has lacked one

    def keep(self, voucher: Voucher) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        slot, size = int(time.time() // _SLOT_SECONDS), voucher.checkpoint.size
        with FolderLock(self.folder):
            last_slot, last_size = self._last_kept()
            if size > last_size:
                voucher.save(self.folder / f"{size:012}.note")
                replace_file(self._last, b"%d %d" % (slot, size), 0o660, durable=False)
            if size > last_size and slot == last_slot:
                for suffix in ("note", "tsr"):
                    (self.folder / f"{last_size:012}.{suffix}").unlink(missing_ok=True)
            self._waiting.unlink(missing_ok=True)

    def size(self) -> int:
        """Of the last checkpoint that was vouched for."""
        return self._last_kept()[1]

    def waiting_since(self) -> float | None:
        try:
            return float(self._waiting.read_bytes())
        except (OSError, ValueError):
            return None

    def note_waiting(self, since: float) -> None:
        """So that a restart doesn't set the clock of `max_unwitnessed` back."""
        if self.waiting_since() is None:
            self.folder.mkdir(parents=True, exist_ok=True)
            replace_file(self._waiting, repr(since).encode(), 0o660)

    def _last_kept(self) -> tuple[int, int]:
        try:
            slot, size = map(int, self._last.read_bytes().split())
        except (OSError, ValueError):
            return 0, 0
        return slot, size
