"""What a change does to the ceiling and the claims. The base's still judge it, so the next change is the one freed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from governed.review.gate.trust import Ceiling, Trust


@dataclass(frozen=True, slots=True)
class BoundChanges:
    """All that may loosen a bound. A new claim or a first ceiling can't."""

    drops_ceiling: bool = False
    changes_ceiling: bool = False
    dropped_claims: Sequence[str] = ()
    changed_claims: Sequence[str] = ()

    def __str__(self) -> str:
        """Such as "drops the ceiling and the claim small", or nothing."""
        dropped = _listed(self.drops_ceiling, self.dropped_claims)
        changed = _listed(self.changes_ceiling, self.changed_claims)
        return ", and ".join(f"{verb} {what}" for verb, what in (("drops", dropped), ("rewrites", changed)) if what)


def bound_changes(standing: Trust, proposed: Trust) -> BoundChanges:
    kept = {claim.name: claim for claim in proposed.claims}
    return BoundChanges(
        drops_ceiling=bool(standing.ceiling and not proposed.ceiling),
        changes_ceiling=bool(standing.ceiling and proposed_ceiling(standing, proposed)),
        dropped_claims=[claim.name for claim in standing.claims if claim.name not in kept],
        changed_claims=[claim.name for claim in standing.claims if kept.get(claim.name, claim) != claim],
    )


def proposed_ceiling(standing: Trust, proposed: Trust) -> Ceiling | None:
    """None if the change leaves none, or leaves it as it is."""
    before, after = standing.ceiling, proposed.ceiling
    return None if before and after and _terms(before) == _terms(after) else after


def _terms(ceiling: Ceiling) -> tuple[object, ...]:
    return ceiling.layer.data, ceiling.models, ceiling.mcp, ceiling.a2a


def _listed(ceiling: bool, claims: Sequence[str]) -> str:
    parts = ["the ceiling"] if ceiling else []
    parts += [f"the claim{'s' * (len(claims) > 1)} {', '.join(claims)}"] if claims else []
    return " and ".join(parts)
