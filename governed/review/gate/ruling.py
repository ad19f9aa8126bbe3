"""The gate's ruling on one agent: what changed, who approved that, and whether it passes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from governed.manifest import Manifest
from governed.manifest.manifest import rulebook_of
from governed.manifest.permissions import permissions_digest
from governed.review.claims.worst_case import WorstChange, worst_case_changes
from governed.review.diff.changes import Change, Comparison
from governed.review.diff.comparing import compare_renamed
from governed.review.diff.edits import Edit, edits_between
from governed.review.diff.renames import NO_RENAMES, Renames, renames_between, under_new_names
from governed.review.gate.ceiling import excesses
from governed.review.gate.reviews import ReviewedStep
from governed.review.gate.trust import Ceiling, Trust
from governed.review.gate.weighing import Approvals, Backing, backing_of


@dataclass(frozen=True, slots=True)
class Pair:
    """A manifest, and the one that it follows."""

    file: str
    old: Manifest | None
    new: Manifest
    moved_from: str | None = None  # the old one's file, where its other permissions count for nothing here
    stale: bool = False  # the file isn't what the agent compiles to

    @property
    def step(self) -> ReviewedStep:
        """A renamed agent is a new one."""
        is_same_agent = self.old and self.old.name == self.new.name and not self.moved_from
        return ReviewedStep(self.old if is_same_agent else None, self.new)


@dataclass(frozen=True, slots=True)
class MovedCalls:
    tool: str
    rule: str  # the stricter side's
    before: str
    after: str
    count: int
    examples: Sequence[str]


@dataclass(frozen=True, slots=True)
class Impact:
    """Of the calls that some ledgers hold."""

    calls: int
    moved: Sequence[MovedCalls]
    unknown: Mapping[str, int]  # by tool: a fact that would settle it is sealed, or was never recorded
    unreadable: int  # entries, and calls whose run or manifest isn't there


@dataclass(frozen=True, slots=True, kw_only=True)
class Ruling:
    agent: str
    file: str
    comparison: Comparison
    step: ReviewedStep | None = None  # None when the agent was removed
    renames: Renames = NO_RENAMES
    edits: Sequence[Edit] = ()
    worst_case: Sequence[WorstChange] = ()
    impact: Impact | None = None
    backing: Backing = field(default_factory=Backing)
    threshold: int = 1
    excesses: Sequence[Change] = ()
    ceiling_is_proposed: bool = False  # the agent fits the base's ceiling, and exceeds the one that the change leaves
    stale: bool = False

    @property
    def unreviewed(self) -> bool:
        return self.comparison.widened and len(self.backing.approvers) < self.threshold

    @property
    def passed(self) -> bool:
        return not (self.unreviewed or self.excesses or self.stale)

    @property
    def status(self) -> str:
        above = "above the proposed ceiling" if self.ceiling_is_proposed else "above the ceiling"
        faults = {"stale": self.stale, "widened": self.unreviewed, above: self.excesses}
        if not self.passed:
            return " and ".join(word for word, applies in faults.items() if applies)
        if self.comparison.widened:
            return f"widens, with the approval of {', '.join(self.backing.approvers)}"
        return "allows nothing new" if self.comparison.changes else "unchanged"

    def to_dict(self) -> dict[str, Any]:
        return {
            "agent": self.agent,
            "file": self.file,
            "old": self.step and self.step.old and self.step.old.hash,
            "new": self.step and self.step.new.hash,
            "passed": self.passed,
            "stale": self.stale,
            "approvers": list(self.backing.approvers),
            "above_ceiling": [change.to_dict() for change in self.excesses],
            **self.comparison.to_dict(),
            "edits": [asdict(edit) for edit in self.edits],
            "worst_case": [asdict(change) for change in self.worst_case],
            "impact": self.impact and asdict(self.impact),
        }


def rule(pair: Pair, trust: Trust, approvals: Approvals, proposed: Ceiling | None = None) -> Ruling:
    """The ceiling is checked even when nothing changed, since it may have been lowered.

    So is the one that the change proposes: once merged, a ceiling beneath an agent would stop its own revert.
    """
    old, new = pair.old, pair.new
    renames = renames_between(old, new) if old else NO_RENAMES
    comparison = compare_renamed(old, new, renames)
    if pair.moved_from:
        move = Change("widens", "name", f"it has changed and moved from {pair.moved_from}, so it is reviewed as new")
        comparison = Comparison((move, *comparison.changes))
    above = excesses(new, trust.ceiling, renames) if trust.ceiling else []
    above_proposed = excesses(new, proposed) if proposed and not above else []
    return Ruling(
        agent=new.name,
        file=pair.file,
        comparison=comparison,
        step=pair.step,
        renames=renames,
        edits=[*edits_between(under_new_names(old, renames) if old else _blank(new), new.to_dict())],
        worst_case=worst_case_changes(old, new, renames) if old != new else (),
        backing=backing_of(pair.step, trust, approvals),
        threshold=trust.threshold,
        excesses=above or above_proposed,
        ceiling_is_proposed=bool(above_proposed),
        stale=pair.stale,
    )


def paired(old: Mapping[str, Manifest], new: Mapping[str, Manifest]) -> tuple[list[Pair], dict[str, Manifest]]:
    """By file: each new manifest with the old one that it follows, and the old ones that are gone.

    It follows the one in the same file: an agent's profiles share its name, and one mustn't pass for another. A file
    that was only moved follows itself.
    """
    gone = {file: manifest for file, manifest in sorted(old.items()) if file not in new}
    pairs = {file: Pair(file, old[file], manifest) for file, manifest in new.items() if file in old}
    for is_alike in (_has_the_same_permissions, _has_the_same_name, _has_the_same_skills):
        for file in sorted(new.keys() - pairs.keys()):
            if former := next((name for name, manifest in gone.items() if is_alike(manifest, new[file])), None):
                moved_from = former if is_alike is _has_the_same_name else None
                pairs[file] = Pair(file, gone.pop(former), new[file], moved_from)
    return [pairs.get(file) or Pair(file, None, new[file]) for file in sorted(new)], gone


def removal(old: Manifest, file: str) -> Ruling:
    comparison = Comparison((Change("narrows", "name", f"{old.name} is removed"),))
    return Ruling(agent=old.name, file=file, comparison=comparison)


def _has_the_same_permissions(old: Manifest, new: Manifest) -> bool:
    return permissions_digest(old) == permissions_digest(new)


def _has_the_same_name(old: Manifest, new: Manifest) -> bool:
    return old.name == new.name


def _has_the_same_skills(old: Manifest, new: Manifest) -> bool:
    """With the same tools, so it is probably that agent under a new name."""
    before, after = ({name: it.tools for name, it in rulebook_of(each).spec.skills.items()} for each in (old, new))
    return before == after


def _blank(manifest: Manifest) -> dict[str, Any]:
    """What a new agent is compared with. It holds what every agent has, and what says nothing."""
    data = manifest.to_dict()
    return {key: value for key, value in data.items() if not value or key in ("version", "semantics", "name")}
