"""A ledger's folder as a reader gets it: whole, or as the excerpt that a bundle holds."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from governed.ledger.checkpoints import LedgerStart

LATER = "later"  # the file with the hash of each entry after an excerpt, as 32 bytes


@dataclass(frozen=True, slots=True)
class LedgerCopy:
    """An excerpt has a `start` that nobody signed. Only the true one leads to the root of a checkpoint."""

    folder: Path
    is_excerpt: bool = False
    given_start: LedgerStart | None = None

    def start(self) -> LedgerStart:
        """Raises `InputError`."""
        return self.given_start or LedgerStart.of(self.folder)

    def later_leaves(self) -> Iterator[list[bytes]]:
        if self.is_excerpt and (self.folder / LATER).exists():
            with open(self.folder / LATER, "rb") as stream:
                while block := stream.read(1 << 20):
                    yield [block[index : index + 32] for index in range(0, len(block), 32)]
