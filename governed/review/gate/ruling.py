"""The gate's ruling on one agent: what changed, who approved that, and whether it passes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from governed.manifest import Manifest
from governed.review.diff.changes import Change, Comparison
from governed.review.diff.comparing import compare
from governed.review.gate.ceiling import excesses
from governed.review.gate.reviews import ReviewedStep
from governed.review.gate.trust import Trust
from governed.review.gate.weighing import Approvals, backing_of


@dataclass(frozen=True, slots=True)
class Ruling:
    agent: str
    file: str
    comparison: Comparison
    step: ReviewedStep | None = None  # None when the agent was removed
    approvers: Sequence[str] = ()
    threshold: int = 1
    excesses: Sequence[Change] = ()
    passed_over: Sequence[str] = ()  # a sentence for each approval that doesn't count
    stale: bool = False  # the file isn't what the agent compiles to

    @property
    def unreviewed(self) -> bool:
        return self.comparison.widened and len(self.approvers) < self.threshold

    @property
    def passed(self) -> bool:
        return not (self.unreviewed or self.excesses or self.stale)

    @property
    def status(self) -> str:
        faults = {"stale": self.stale, "widened": self.unreviewed, "above the ceiling": self.excesses}
        if not self.passed:
            return " and ".join(word for word, applies in faults.items() if applies)
        if self.comparison.widened:
            return f"widens, with the approval of {', '.join(self.approvers)}"
        return "allows nothing new" if self.comparison.changes else "unchanged"

    def to_dict(self) -> dict[str, Any]:
        return {
            "agent": self.agent,
            "file": self.file,
            "old": self.step and self.step.old and self.step.old.hash,
            "new": self.step and self.step.new.hash,
            "passed": self.passed,
            "stale": self.stale,
            "approvers": list(self.approvers),
            "above_ceiling": [change.to_dict() for change in self.excesses],
            **self.comparison.to_dict(),
        }


def step_between(old: Manifest | None, new: Manifest) -> ReviewedStep:
    """A renamed agent is a new one."""
    return ReviewedStep(old if old and old.name == new.name else None, new)


def rule(old: Manifest | None, new: Manifest, file: str, trust: Trust, approvals: Approvals) -> Ruling:
    """The ceiling is checked even when nothing changed, since it may have been lowered."""
    step = step_between(old, new)
    above = excesses(new, trust.ceiling) if trust.ceiling else ()
    backing = backing_of(step, trust, approvals)
    return Ruling(
        new.name, file, compare(old, new), step, backing.approvers, trust.threshold, above, backing.passed_over
    )


def paired(old: Mapping[str, Manifest], new: Mapping[str, Manifest]) -> Iterator[tuple[str, Manifest | None]]:
    """Each new file, and the old manifest that it follows.

    That is the one in the same file: an agent's profiles share its name, and one mustn't pass for another. A file
    that was only moved follows itself.
    """
    moved = {manifest.hash: manifest for name, manifest in old.items() if name not in new}
    for name, manifest in sorted(new.items()):
        yield name, old.get(name) or moved.pop(manifest.hash, None)


def removal(old: Manifest, file: str) -> Ruling:
    return Ruling(old.name, file, Comparison((Change("narrows", "name", f"{old.name} is removed"),)))
