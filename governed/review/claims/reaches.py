"""`Reach`: one way in which an agent, or one beneath it, can come to call a tool."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from governed.manifest import Manifest
from governed.policy.rules import Rules
from governed.policy.verdict import Verdict
from governed.review.automata.alphabet import Unproven
from governed.review.diff.grants import CHILD_STEPS, PlacedAgent
from governed.review.diff.tool_calls import Reaching
from governed.review.rules.resources import Resources


@dataclass(frozen=True, eq=False)
class Reach:
    root: Manifest  # the agent that is run
    agent: str  # the one that makes the call
    rules: Rules
    via: Reach | None  # the nearest call that has to start a child for it
    most_calls: int | None  # the lowest budget on the way down
    lookups: Sequence[Rules]  # those that its conditions may make

    @property
    def unasked(self) -> Rules:
        """Its rules, for which `allow` means that no approver is asked. The requester's `confirm` doesn't count."""
        return self.rules.without([each for each in self.rules.approvals if each.confirms])

    def __str__(self) -> str:
        return f"{self.rules.tool} of {self.agent}/{self.rules.skill}"


def reaches_of(manifest: Manifest, resources: Resources) -> list[Reach]:
    """All but those on which each call is sure to be denied. Raises `Unproven`."""
    return list(_reaches(manifest, PlacedAgent(manifest), None, None, {}, resources))


def may_get(rules: Rules, verdict: Verdict, resources: Resources) -> bool:
    """False only when it is sure that no call gets at least that verdict."""
    try:
        return not Reaching(rules, verdict, resources).is_empty
    except Unproven:
        return True


def _reaches(
    root: Manifest,
    seat: PlacedAgent,
    via: Reach | None,
    most: int | None,
    lookups: Mapping[str, Rules],
    resources: Resources,
) -> Iterator[Reach]:
    resources.effort.spend(CHILD_STEPS)
    most = min((each for each in (most, seat.spec.budget.max_tool_calls) if each is not None), default=None)
    lookups = {**seat.lookups(), **lookups}  # the outermost agent that declares one has the fewest layers
    own: dict[tuple[str | None, str], Reach] = {}
    for rules in seat.tools():
        if most != 0 and may_get(rules, Verdict.ASK, resources):
            used = [lookups[it.tool] for _, it in rules.business.lookups] if rules.business else []
            own[rules.skill, rules.tool] = Reach(root, seat.manifest.name, rules, via, most, used)
    yield from own.values()
    for (skill, tool, _), child in seat.children().items():
        if tool is None:
            yield from _reaches(root, child, via, most, lookups, resources)
        elif (skill, tool) in own:
            yield from _reaches(root, child, own[skill, tool], most, lookups, resources)
