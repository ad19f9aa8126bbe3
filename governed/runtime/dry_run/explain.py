"""Decides one call as the first of a run would be decided, with nothing run and nothing recorded."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from governed.agent import Agent
from governed.errors import InputError, suggest
from governed.formats.text import inert
from governed.guard.preview import preview
from governed.guard.tally import Tally
from governed.guard.ticket import parse_arguments
from governed.manifest.manifest import rulebook_of
from governed.policy.arguments import USER
from governed.policy.decide import Decision
from governed.policy.principal import Principal
from governed.policy.rules import Rules
from governed.review.diff.grants import PlacedAgent
from governed.runtime.engine.workspaces import Workspaces
from governed.tools.signature import InvalidArguments

Place = tuple[Agent[Any, Any], Rules]


def explain_call(
    agent: Agent[Any, Any],
    tool: str,
    arguments: Mapping[str, Any] | str,
    *,
    skill: str | None = None,
    workspace: str | os.PathLike[str] = ".",
    principal: Principal | None = None,
    labels: Collection[str] = (),
    typed: str = "",
) -> Decision:
    """Of a child that can be started in several ways, this gives the highest verdict."""
    places = _places(agent, tool, skill)
    layers = [layer.data for _, rules in places for layer in rules.layers]
    known = {name for layer in layers for name in layer.labels}
    known |= {flow.after for layer in layers for flow in layer.flows}  # another member may give it
    if unknown := set(labels) - known:
        raise InputError(f"no label is named `{min(unknown)}`", suggest(min(unknown), known))
    try:
        parse_arguments(arguments)
    except InvalidArguments as error:
        raise InputError(f"the arguments can't be read: {error}", 'Write them as {"path": "notes/a.md"}.') from None
    site, tally = Workspaces((), ()).site(agent, workspace), Tally(labels=frozenset(labels), sources={USER: [typed]})
    decisions = [
        preview(rules, caller._executors[rules.skill], arguments, site, principal, tally) for caller, rules in places
    ]
    return max(decisions, key=lambda decision: decision.verdict.rank)


def _places(agent: Agent[Any, Any], tool: str, skill: str | None) -> list[Place]:
    """Who makes the call, and under which rules: the agent itself if it can, or else a child's `NAME/SKILL`."""
    manifest = agent.manifest()
    below: dict[str, list[Place]] = {}
    for child, seat in _beneath(agent, PlacedAgent(manifest)):
        for name in child._skills:
            below.setdefault(f"{child.name}/{name}", []).append((child, seat.rules(name, tool)))

    if skill is None and tool not in rulebook_of(manifest).data["tools"]:
        holders = sorted(name for name, places in below.items() if places[0][1].granted)
        if len(holders) > 1:
            raise InputError(f"several skills have {tool}", f"Name one of them: {', '.join(holders)}.")
        skill = holders[0] if holders else None
    if skill is None or skill in agent._skills:
        return [(agent, rulebook_of(manifest).rules(rulebook_of(manifest).skill_for(tool, skill), tool))]
    if skill not in below:
        raise InputError(f"{agent.name} has no skill `{inert(skill)}`", suggest(skill, [*agent._skills, *below]))
    return below[skill]


def _beneath(agent: Agent[Any, Any], seat: PlacedAgent) -> Iterator[tuple[Agent[Any, Any], PlacedAgent]]:
    for (_, _, name), child_seat in seat.children().items():
        yield agent._children[name], child_seat
        yield from _beneath(agent._children[name], child_seat)
