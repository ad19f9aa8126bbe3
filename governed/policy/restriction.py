"""`Restriction`: what every compiled rule has."""

from __future__ import annotations

from dataclasses import dataclass, field

from governed.policy.layer import Layer
from governed.policy.policy_spec import ApproversSpec


@dataclass(frozen=True, slots=True)
class Restriction:
    """A rule of one layer, under the name that decisions give it."""

    layer: Layer
    rule: str
    approvers: ApproversSpec | None = field(default=None, kw_only=True)  # whom it asks, if not the usual ones
    confirms: bool = field(default=False, kw_only=True)  # it asks the requester
