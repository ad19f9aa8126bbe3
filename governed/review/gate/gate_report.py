"""`GateReport`: all that one run of the gate found."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from governed.review.claims.answers import ClaimAnswer
from governed.review.gate.bound_changes import BoundChanges
from governed.review.gate.ruling import Ruling


@dataclass(frozen=True, slots=True)
class Remark:
    """About something other than a manifest's permissions."""

    file: str
    text: str
    fails: bool = False


@dataclass(frozen=True, slots=True)
class GateReport:
    rulings: Sequence[Ruling]
    claims: Sequence[ClaimAnswer] = ()
    remarks: Sequence[Remark] = ()
    base: str | None = None
    logins: Sequence[str] = ()  # of those who can approve on GitHub
    bounds: BoundChanges = field(default_factory=BoundChanges)

    @property
    def passed(self) -> bool:
        return not self.faults

    @property
    def faults(self) -> list[str]:
        """Each reason to fail, in a few words."""
        return [
            *(f"{ruling.agent} ({ruling.file}) is {ruling.status}" for ruling in self.rulings if not ruling.passed),
            *(f"the claim {it.claim.name} is {it.status}" for it in self.claims if it.status != "proven"),
            *(f"{remark.file}: {remark.text}" for remark in self.remarks if remark.fails),
        ]
