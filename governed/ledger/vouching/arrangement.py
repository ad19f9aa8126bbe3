"""Who is to vouch for a ledger, as `Ledger` is told."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from governed.errors import InputError
from governed.formats.durations import seconds_in
from governed.ledger.vouching.couriers import Couriers, voucher_sources


@dataclass(frozen=True, slots=True)
class Vouching:
    folder: Path
    witnesses: Sequence[str]
    authority: str | None
    patience: float | None

    @classmethod
    def checked(
        cls, folder: Path, witnesses: Sequence[str] | str, authority: str | None, patience: timedelta | str | None
    ) -> Vouching:
        urls = [witnesses] if isinstance(witnesses, str) else [*witnesses]
        if not voucher_sources(folder, urls, authority):
            raise InputError("max_unwitnessed needs a witness or a timestamp authority")
        return cls(folder, urls, authority, None if patience is None else seconds_in(patience, "max_unwitnessed"))

    def couriers(self) -> Couriers:
        return Couriers(voucher_sources(self.folder, self.witnesses, self.authority), self.patience)
