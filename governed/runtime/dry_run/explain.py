"""Decides one call as the first of a run would be decided, with nothing run and nothing recorded."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from governed.agent.definition import AnyAgent, CompiledAgent, compiled
from governed.errors import InputError, suggest
from governed.formats.text import inert
from governed.guard.preview import preview
from governed.guard.tally import Tally
from governed.guard.validation import invalid, parse_arguments
from governed.policy.arguments import USER
from governed.policy.business.business_facts import BusinessFacts, LookupKey
from governed.policy.decide import Decision
from governed.policy.given import NOTHING_GIVEN, Given, principal_from
from governed.policy.layer import Layer
from governed.policy.principal import Principal
from governed.policy.rules import Rules
from governed.review.diff.grants import PlacedAgent
from governed.runtime.engine.workspaces import Workspaces
from governed.tools.signature import InvalidArguments

Caller = tuple[CompiledAgent, Rules]


@dataclass(frozen=True, slots=True)
class Situation:
    """What is assumed about the run in which the call is made."""

    skill: str | None = None
    workspace: str | os.PathLike[str] = "."
    principal: Principal | None = None
    labels: Collection[str] = ()
    typed: str = ""  # by the user
    given: Given = NOTHING_GIVEN


def explain_call(agent: AnyAgent, tool: str, arguments: Mapping[str, Any] | str, **situation: Any) -> Decision:
    """The keywords are the fields of `Situation`. Arguments that the tool refuses are denied, as the guard would."""
    try:
        return decide_in(Situation(**situation), compiled(agent), tool, arguments)
    except InvalidArguments as error:
        return invalid(error)


def decide_in(situation: Situation, agent: CompiledAgent, tool: str, arguments: Mapping[str, Any] | str) -> Decision:
    """Of a child that can be started in several ways, this gives the highest verdict. Raises `InvalidArguments`."""
    callers = _callers(agent, tool, situation.skill)
    given = situation.given
    labels = frozenset({*situation.labels, *given.labels})
    principal = situation.principal or principal_from(given.principal)
    _check_labels(labels, [layer for _, rules in callers for layer in rules.layers])
    try:
        parse_arguments(arguments)
    except InvalidArguments as error:
        raise InputError(f"the arguments can't be read: {error}", 'Write them as {"path": "notes/a.md"}.') from None
    workspace = Workspaces(situation.workspace).for_run(agent, principal=principal)
    sources = {source: [*texts] for source, texts in given.sources.items()}
    sources.setdefault(USER, []).append(situation.typed)
    totals = {(tool, name): total for name, total in given.totals.items()}
    tally = Tally({tool: given.calls}, totals, labels, sources)
    decisions = []
    for caller, rules in callers:
        known = _supposed(rules, given, principal)
        decision = preview(rules, caller.executors[rules.skill], arguments, workspace, principal, tally, known)
        _check_nothing_lacks(decision, rules)
        decisions.append(decision)
    return max(decisions, key=lambda decision: decision.verdict.rank)


def _supposed(rules: Rules, given: Given, principal: Principal | None) -> BusinessFacts | None:
    if rules.business is None:
        return None
    from governed.policy.business.supposing import check_names, principal_data, supposed

    check_names(rules.business, given)
    return supposed(rules.business, given, None, principal_data(principal), time.time_ns() // 1_000)


def _check_nothing_lacks(decision: Decision, rules: Rules) -> None:
    """No lookup is run here, and a denial for want of one would say nothing of the policy."""
    if rules.business and decision.judgement and isinstance(key := decision.judgement.lacks, LookupKey):
        from governed.policy.business.supposing import call_text

        call = call_text(key, rules.business)
        example = json.dumps({"lookups": {call.partition("(")[0]: {}}})
        advice = f"Put its result in `given`, as in {example}. A key such as {call} is for those arguments alone."
        raise InputError(f"{decision.rule} needs {inert(call)}, and no lookup is run here", advice)


def _check_labels(labels: Collection[str], layers: Sequence[Layer]) -> None:
    known = {name for layer in layers for name in layer.data.labels}
    known |= {flow.after for layer in layers for flow in layer.data.flows}  # another member may give it
    if unknown := set(labels) - known:
        raise InputError(f"no label is named `{min(unknown)}`", suggest(min(unknown), known))


def _callers(agent: CompiledAgent, tool: str, skill: str | None) -> list[Caller]:
    """Who makes the call, and under which rules: the agent itself if it can, or else a child's `NAME/SKILL`."""
    below: dict[str, list[Caller]] = {}
    for child, placed in _beneath(agent, PlacedAgent(agent.manifest)):
        for name in child.skills:
            below.setdefault(f"{child.name}/{name}", []).append((child, placed.rules(name, tool)))

    if skill is None and tool not in agent.tools:
        holders = sorted(name for name, callers in below.items() if callers[0][1].granted)
        if len(holders) > 1:
            raise InputError(f"several skills have {tool}", f"Name one of them: {', '.join(holders)}.")
        skill = holders[0] if holders else None
    if skill is None or skill in agent.skills:
        return [(agent, agent.rulebook.rules(agent.rulebook.skill_for(tool, skill), tool))]
    if skill not in below:
        raise InputError(f"{agent.name} has no skill `{inert(skill)}`", suggest(skill, [*agent.skills, *below]))
    return below[skill]


def _beneath(agent: CompiledAgent, placed: PlacedAgent) -> Iterator[tuple[CompiledAgent, PlacedAgent]]:
    for (_, _, name), placed_child in placed.children().items():
        yield agent.children[name], placed_child
        yield from _beneath(agent.children[name], placed_child)
