"""Every way in which an agent or its children reach a tool, and what the rules on each way gain over the old ones."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from governed.formats.node import Place
from governed.manifest import Manifest
from governed.manifest.manifest import rulebook_of
from governed.manifest.spec import AgentSpec
from governed.policy.decide import ASK
from governed.policy.rules import Rules
from governed.policy.tool_spec import NO_TOOL
from governed.policy.verdict import Verdict
from governed.review.automata.alphabet import Unproven
from governed.review.diff.approver_losses import approver_losses
from governed.review.diff.changes import Change
from governed.review.diff.protections import Loss, tool_losses, variable_gains
from governed.review.diff.renames import NO_RENAMES, Renames
from governed.review.diff.tool_calls import CallGain, Reaching, call_gains
from governed.review.rules.reach import Layers
from governed.review.rules.resources import Resources

Way = tuple[str | None, str | None, str]  # the skill and the tool that start a child, and the child's name
CHILD_STEPS = 1_000  # what each agent costs, since the ways down to a child can multiply at each level
_PAST = {"deny": "denied", "ask": "held for approval", "allow": "allowed"}


@dataclass(frozen=True, slots=True)
class PlacedAgent:
    """An agent, under the layers that it inherits from the runs above it."""

    manifest: Manifest
    inherited: Layers = ()
    prefix: str = ""  # "children.NAME." for each step down

    @property
    def spec(self) -> AgentSpec:
        return rulebook_of(self.manifest).spec

    @property
    def layers(self) -> Layers:
        return self.inherited + rulebook_of(self.manifest).layers()

    def rules(self, skill: str, tool: str) -> Rules:
        return rulebook_of(self.manifest).rules(skill, tool, self.inherited)

    def tools(self) -> Iterator[Rules]:
        """The plainest tool for a kind of access comes first, so that it is the one in the witness."""
        for name, skill in sorted(self.spec.skills.items()):
            tools = sorted(skill.tools, key=lambda tool: (tool not in ("read_file", "write_file"), tool))
            yield from (rules for tool in tools if (rules := self.rules(name, tool)).granted)

    def lookups(self) -> dict[str, Rules]:
        """By tool: what holds it when the guard calls it for itself."""
        rulebook = rulebook_of(self.manifest)
        return {tool: rulebook.lookup_rules(tool, self.inherited) for tool in rulebook.lookup_tools}

    def children(self) -> dict[Way, PlacedAgent]:
        children = {}
        for skill, tool, name in self._ways_down():
            if child := self.manifest.children.get(name):
                inherited = self.inherited + rulebook_of(self.manifest).layers(skill, tool)
                children[skill, tool, name] = PlacedAgent(child, inherited, f"{self.prefix}children.{name}.")
        return children

    def _ways_down(self) -> list[Way]:
        ways: list[Way] = []
        for name, skill in sorted(self.spec.skills.items()):
            ways += [(name, None, child) for child in skill.children or ()]
            for tool in skill.tools:
                ways += [(name, tool, child) for child in self.spec.tools.get(tool, NO_TOOL).children or ()]
        unreached = self.manifest.children.keys() - {child for _, _, child in ways}
        return ways + [(None, None, child) for child in sorted(unreached)]


def widenings(
    old: PlacedAgent | None, new: PlacedAgent, resources: Resources, renames: Renames = NO_RENAMES
) -> Iterator[Change]:
    """For one agent and all beneath it. With no `old`, nothing was allowed."""
    try:
        resources.effort.spend(CHILD_STEPS)
    except Unproven as error:
        yield Change("widens", new.prefix + "policy", f"unproven: {error}")
        return
    found: list[tuple[str, Change]] = []
    for rules in new.tools():
        skill, tool = renames.skill(rules.skill), renames.tool(rules.tool)
        before = old.rules(skill, tool) if old else Rules(skill, tool, None, (), ())
        found += [(rules.skill, change) for change in tool_widenings(before, rules, new.prefix, resources)]
    looked_up_before = old.lookups() if old else {}
    for tool, rules in new.lookups().items():
        changes = tool_widenings(looked_up_before.get(tool, rules), rules, new.prefix, resources)
        found += [(rules.skill, change) for change in changes]
    yield from _new_lookups(old, new)
    losses = list(variable_gains(old.layers if old else (), new.layers))
    yield from once_each(found, [lost(loss, new.layers, new.prefix) for loss in losses])
    earlier = old.children() if old else {}
    for (by_skill, by_tool, name), child in new.children().items():
        way = by_skill and renames.skill(by_skill), by_tool and renames.tool(by_tool), name
        yield from widenings(earlier.get(way), child, resources, Renames(tools=renames.tools))


def _new_lookups(old: PlacedAgent | None, new: PlacedAgent) -> Iterator[Change]:
    """Its name is only what conditions call it. Any other change makes it a new one."""
    known = (
        [spec for layer in rulebook_of(old.manifest).all_layers() for spec in layer.data.lookups.values()]
        if old
        else []
    )
    for layer in rulebook_of(new.manifest).all_layers():
        for name, spec in layer.data.lookups.items():
            if spec not in known:
                kept = f", and the ledger keeps {', '.join(spec.record)} of it in clear" if spec.record else ""
                summary = f"the guard may now call {spec.tool}({', '.join(spec.parameters)}) for itself{kept}"
                yield lost((f"lookups.{name}", summary), (layer,), new.prefix)


def tool_widenings(old: Rules, new: Rules, prefix: str, resources: Resources) -> Iterator[Change]:
    for finding in call_gains(old, new, resources):
        yield _described(finding, new, prefix)
    if old.granted and (losses := [*tool_losses(old, new, resources), *approver_losses(old, new, resources)]):
        try:
            unusable = Reaching(new, ASK, resources).is_empty
        except Unproven:
            unusable = False
        yield from (lost(loss, new.process_layers + new.layers, prefix) for loss in losses if not unusable)


def once_each(by_skill: list[tuple[str, Change]], general: list[Change]) -> list[Change]:
    """One change for each rule and skill, with a witness if any has one."""
    kept: dict[tuple[str, str], Change] = {}
    for skill, change in by_skill:
        if (key := (skill, change.where)) not in kept or (change.witness and not kept[key].witness):
            kept[key] = change
    told = {where for _, where in kept}
    return [*kept.values(), *(change for change in general if change.where not in told)]


def lost(loss: Loss, layers: Layers, prefix: str) -> Change:
    rule, summary = loss
    return Change("widens", prefix + rule, summary, None, _place(rule, layers))


def moved(skill: str, call: object, before: str, after: str) -> str:
    verb = "can now call" if Verdict(after).rank > Verdict(before).rank else "loses"
    return f"skill {skill} {verb} {call}: was {_PAST[before]}, now {_PAST[after]}"


def _described(finding: CallGain, new: Rules, prefix: str) -> Change:
    if witness := finding.witness:
        summary = f"{moved(new.skill, witness, witness.before, witness.after)}, {finding.cause}"
    else:
        doubt = finding.doubt or "no call was found that shows it"
        summary = f"unproven: skill {new.skill} may do more with {new.tool}, {finding.cause} ({doubt})"
    return Change("widens", prefix + finding.rule, summary, witness, _place(finding.rule, new.layers))


def _place(rule: str, layers: Layers) -> Place | None:
    """The rule's own line; for one that is gone, the nearest key above where it stood."""
    written = [layer for layer in layers if rule in layer.places]
    places = (layer.place(rule) for layer in (*written, *layers))
    return next((place for place in places if place and place.line), None)
