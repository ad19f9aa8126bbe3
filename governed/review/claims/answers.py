"""What the prover says of a claim."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

from governed.review.claims.claims_file import AnyClaim


@dataclass(frozen=True, slots=True)
class SupposedLookup:
    tool: str
    arguments: Mapping[str, Any]
    result: Any
    fails: bool


@dataclass(frozen=True, slots=True)
class RefutingCall:
    agent: str
    skill: str
    tool: str
    arguments: Mapping[str, Any]
    lookups: Sequence[SupposedLookup]
    result: Any  # what the tool is supposed to return; None if that doesn't matter
    verdict: Literal["allowed", "confirmed", "approved"]
    times: int = 1


@dataclass(frozen=True, slots=True)
class RefutingRun:
    agent: str
    principal: Mapping[str, Any] | None
    input: str
    time: str
    same_thread: bool  # as the run before
    calls: Sequence[RefutingCall]
    times: int = 1


@dataclass(frozen=True, slots=True)
class ClaimAnswer:
    claim: AnyClaim
    status: Literal["proven", "refuted", "unproven"]
    reason: str = ""
    assumes: Sequence[str] = ()
    runs: Sequence[RefutingRun] = ()
    of_this_change: bool = False  # at the gate: the change words the claim, or has to

    def to_dict(self) -> dict[str, Any]:
        told = {"name": self.claim.name, "claim": str(self.claim), "status": self.status, "reason": self.reason}
        return told | {"assumes": list(self.assumes), "runs": [asdict(run) for run in self.runs]}
