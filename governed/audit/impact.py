"""What a new manifest would have made of recorded calls. Ledgers are streamed, and not verified.

Each call is decided alone, with the counts and labels that it met. What another verdict would lead to isn't followed.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

from governed.audit.deciding_anew import decided_anew
from governed.audit.entry_stream import MALFORMED, StoredManifests, read
from governed.audit.queries import recorded_arguments
from governed.errors import InputError
from governed.ledger.entry import root_of
from governed.ledger.records import Record, RunFinished, RunOpening, RunResumed, ToolDecided
from governed.manifest import Manifest
from governed.manifest.manifest import rulebook_of
from governed.policy.paths import Workspace
from governed.policy.rules import Rules
from governed.policy.tool_spec import NO_TOOL
from governed.review.diff.grants import PlacedAgent
from governed.review.diff.renames import Renames, renames_between
from governed.review.diff.tool_calls import call_gains
from governed.review.gate.ruling import Impact, MovedCalls
from governed.review.rules.resources import Resources

_MOST_EXAMPLES = 3

Movement = tuple[str, str, str, str]  # the tool, the rule, and the two verdicts


@dataclass(frozen=True, slots=True)
class _Seats:
    """One run's agent: as it ran, and in each of the two manifests if that has it."""

    ran: PlacedAgent
    old: PlacedAgent | None
    new: PlacedAgent | None
    workspace: Workspace


def impact_of(old: Manifest | None, new: Manifest, folders: Sequence[Path], *, examples: bool = False) -> Impact:
    counter = _ImpactCounter(old, new, StoredManifests(folders), _MOST_EXAMPLES if examples else 0)
    for folder in folders:
        for placed in read(folder, lambda _: counter.note(None)):
            counter.note(placed.record)
    return counter.impact()


class _ImpactCounter:
    def __init__(self, old: Manifest | None, new: Manifest, stored: StoredManifests, most_examples: int) -> None:
        self._old, self._new, self._stored = old, new, stored
        self._present = (renames_between(old, new) if old else Renames()).undone()
        self._most_examples = most_examples
        self._runs: dict[str, _Seats | None] = {}  # those under way. None is another agent's.
        self._counted: dict[str, set[str]] = defaultdict(set)  # the calls of each run that may be decided again
        self._resumed: set[str] = set()
        self._calls = self._unreadable = 0
        self._moved: Counter[Movement] = Counter()
        self._examples: dict[Movement, list[str]] = defaultdict(list)
        self._unknown: Counter[str] = Counter()
        self._differ = cache(_differ)

    def note(self, record: Record | None) -> None:
        try:
            match record:
                case None:
                    self._unreadable += 1
                case RunOpening():
                    self._runs[record.run] = self._seats(record)
                    if isinstance(record, RunResumed):
                        self._resumed.add(root_of(record.run))
                case RunFinished():
                    self._runs.pop(record.run, None)
                    if record.status == "completed" and record.run not in self._resumed:
                        self._counted.pop(record.run, None)  # no ledger holds another attempt
                case ToolDecided() if record.hop is None and not record.facts.approved:
                    if (seats := self._runs[record.run]) and self._is_new(record):
                        self._count(record, seats)
        except (InputError, *MALFORMED):
            self._unreadable += 1

    def impact(self) -> Impact:
        moved = [MovedCalls(*key, count, self._examples[key]) for key, count in self._moved.most_common()]
        return Impact(self._calls, moved, dict(self._unknown.most_common()), self._unreadable)

    def _seats(self, start: RunOpening) -> _Seats | None:
        protected, variables = start.protected, tuple((start.path_values or {}).items())
        site = _workspace(start.workspace, start.home, tuple(protected.read), tuple(protected.write), variables)
        if (parent := start.parent) is None:
            if start.agent != (self._old or self._new).name and start.agent != self._new.name:
                return None
            ran = PlacedAgent(self._stored.get(start.manifest))
            return _Seats(ran, PlacedAgent(self._old) if self._old else None, PlacedAgent(self._new), site)
        if (above := self._runs[parent.run]) is None:
            return None
        skill, tool = self._present.skill(parent.skill), parent.tool and self._present.tool(parent.tool)
        child = _child(above.ran, parent.skill, parent.tool, start.agent)
        if child is None:
            raise LookupError(start.agent)
        old = _child(above.old, parent.skill, parent.tool, start.agent)
        return _Seats(child, old, _child(above.new, skill, tool, start.agent), site)

    def _is_new(self, record: ToolDecided) -> bool:
        """A run that resumes decides a call again, perhaps in a ledger that is read before the first one."""
        counted = self._counted[root_of(record.run)]
        is_new = record.call not in counted
        counted.add(record.call)
        return is_new

    def _count(self, record: ToolDecided, seats: _Seats) -> None:
        self._calls += 1
        skill, tool = record.skill, record.tool
        old = _rules(seats.old, skill, tool)
        new = _rules(seats.new, self._present.skill(skill), self._present.tool(tool))
        if not (old.granted or new.granted) or not self._differ(old, new):
            return
        ran = seats.ran.rules(skill, tool)
        before, after = (decided_anew(record, ran, rules, seats.workspace) for rules in (old, new))
        if before is None or after is None:
            self._unknown[tool] += 1
        elif before.verdict != after.verdict:
            stricter = min(before, after, key=lambda decision: decision.verdict.rank)
            key = tool, stricter.rule, before.verdict.value, after.verdict.value
            self._moved[key] += 1
            if len(self._examples[key]) < self._most_examples:
                shown = ", ".join(f"{name}={' '.join(values)}" for name, values in recorded_arguments(record).items())
                self._examples[key].append(f"{record.call}: {tool}({shown})")


def _child(above: PlacedAgent | None, skill: str, tool: str | None, name: str) -> PlacedAgent | None:
    if above is None or name not in above.manifest.children:
        return None
    inherited = above.inherited + rulebook_of(above.manifest).layers(skill, tool)
    return PlacedAgent(above.manifest.children[name], inherited)


def _rules(seat: PlacedAgent | None, skill: str, tool: str) -> Rules:
    rules = seat and seat.rules(skill, tool)
    return rules if rules and rules.granted else _ungranted(skill, tool)


def _differ(old: Rules, new: Rules) -> bool:
    """False only if no call could get another verdict."""
    return any(next(call_gains(*pair, Resources()), None) for pair in ((old, new), (new, old)))


@lru_cache(maxsize=1_024)
def _ungranted(skill: str, tool: str) -> Rules:
    return Rules(skill, tool, NO_TOOL, (), ())


_workspace = lru_cache(maxsize=256)(Workspace)
