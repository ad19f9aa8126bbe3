"""What a comparison finds."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from governed.formats.node import Place

Effect = Literal["widens", "narrows", "neutral"]


@dataclass(frozen=True, slots=True)
class Witness:
    """A call whose two verdicts `decide` has confirmed. `given` is what the run must be like for that."""

    skill: str
    tool: str
    arguments: Mapping[str, Any]
    given: Mapping[str, Any]
    before: str
    after: str

    def __str__(self) -> str:
        call = f"{self.tool}({_listed(self.arguments)})"
        return f"{call} given {_listed(self.given)}" if self.given else call


@dataclass(frozen=True, slots=True)
class Change:
    """One way in which two manifests differ."""

    effect: Effect
    where: str
    summary: str
    witness: Witness | None = None
    _place: Place | None = field(default=None, compare=False, repr=False)  # in the new policy, given a source map

    @property
    def proven(self) -> bool:
        """A widening is proven by its witness. Anything else is reported only when it is certain."""
        return self.effect != "widens" or self.witness is not None

    def to_dict(self) -> dict[str, Any]:
        return {
            "effect": self.effect,
            "proven": self.proven,
            "where": self.where,
            "summary": self.summary,
            "witness": self.witness and asdict(self.witness),
        }


@dataclass(frozen=True, slots=True)
class Comparison:
    """Widenings come first."""

    changes: tuple[Change, ...]

    @property
    def widened(self) -> bool:
        return any(change.effect == "widens" for change in self.changes)

    def to_dict(self) -> dict[str, Any]:
        return {"widened": self.widened, "changes": [change.to_dict() for change in self.changes]}


def place_of(change: Change) -> Place | None:
    return change._place  # noqa: SLF001


def _listed(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in values.items())
