"""Holds an agent to the organisation's ceiling, as if the ceiling had been its policy until now."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from governed.manifest import Manifest
from governed.manifest.spec import AgentSpec
from governed.policy.arguments import name_matches
from governed.policy.layer import Layer
from governed.policy.rules import Rules
from governed.policy.shape import Names
from governed.policy.system import SYSTEM
from governed.policy.tool_spec import SandboxSpec
from governed.review.automata.alphabet import Unproven
from governed.review.diff.changes import Change
from governed.review.diff.grants import CHILD_STEPS, PlacedAgent, lost, moved, once_each, tool_widenings
from governed.review.diff.orders import shown
from governed.review.diff.protections import Loss, kinds_reached, runs_a_process, variable_gains
from governed.review.diff.renames import NO_RENAMES, Renames
from governed.review.gate.trust import Ceiling, Server
from governed.review.rules.reach import Gain, Layers
from governed.review.rules.resources import ANY_METHOD, Resources, layer_granting, methods_of

_NAME_IT = "a wildcard never reaches one, so put this host by name in the ceiling's `network.allow` first"
_DOES = {"deny": "denies it", "ask": "holds it for approval", "allow": "allows it"}
_TIMELESS = {
    " need no longer ": " need not ",
    " no longer holds it back": " doesn't hold it back",
    " is lifted": " isn't among its rules",
    " is gone": " isn't among its rules",
    " now has ": " has ",
    ".max_calls was ": ".max_calls of the ceiling is ",
}


def excesses(manifest: Manifest, ceiling: Ceiling, renames: Renames = NO_RENAMES) -> list[Change]:
    """All that the agent or a child may do and the ceiling doesn't allow."""
    renamed = renames.tools.items()
    escaping = {now: was for now, was in renamed if _rules_on(was, ceiling) - _rules_on(now, ceiling)}
    advice = "the ceiling has rules on {1}, and they don't name {0}, its new name; add that to the ceiling first"
    found = [Change("widens", f"tools.{now}", advice.format(now, was)) for now, was in escaping.items()]
    try:
        for former in [NO_RENAMES, *([Renames(tools=escaping)] if escaping else ())]:
            found += _excesses(PlacedAgent(manifest), ceiling, Resources(), former)
    except Unproven as error:
        found.append(Change("widens", "policy", f"unproven: {error}"))
    return [*{(change.where, change.summary): change for change in found}.values()]


def _rules_on(tool: str, ceiling: Ceiling) -> set[str]:
    """The ceiling's rules that name the tool, each as a text that is the same whichever tool it names."""
    policy = ceiling.layer.data
    rules = [([pattern], repr(rule)) for pattern, rule in policy.tools.items()]
    rules += [(limit.tools, f"limit {name}") for name, limit in policy.limits.items()]
    rules += [(label.tools or [], f"label {name}") for name, label in policy.labels.items()]
    rules += [(flow.tools or [], f"flow {flow.after} {flow.then}") for flow in policy.flows]
    return {rule for patterns, rule in rules if any(name_matches(pattern, tool) for pattern in patterns)}


def _excesses(seat: PlacedAgent, ceiling: Ceiling, resources: Resources, former: Renames) -> Iterator[Change]:
    resources.effort.spend(CHILD_STEPS)
    top = (ceiling.layer,)
    free = {seat.prefix + rule for rule in _left_to_the_agent(ceiling.layer)}
    found: list[tuple[str, Change]] = []
    for rules in (*seat.tools(), *seat.lookups().values()):
        marks = rules.resources  # what the agent marks as a path is one for the ceiling too
        known_as = former.tool(rules.tool)
        held = Rules(rules.skill, known_as, rules.spec, [known_as], top, marks=marks, is_lookup=rules.is_lookup)
        by_name = {seat.prefix + gain.rule for gain in _hosts_by_name(top, rules, resources)}
        changes = [
            replace(change, summary=f"{change.summary}; {_NAME_IT}") if change.where in by_name else change
            for change in map(_as_an_excess, tool_widenings(held, rules, seat.prefix, resources))
        ]
        found += [(rules.skill, change) for change in changes if change.where not in free]

    losses = list(variable_gains(top, seat.layers))
    for rules in seat.tools():
        losses += _missing_arguments(rules, ceiling.layer)
    for name, tool in seat.spec.tools.items():
        if tool.sandbox:
            losses += _sandbox_excesses(f"tools.{name}.sandbox", tool.sandbox, top, resources)
    losses += _unlisted_endpoints(seat.spec, ceiling)
    yield from once_each(found, [lost(loss, seat.layers, seat.prefix) for loss in dict.fromkeys(losses)])
    for child in seat.children().values():
        yield from _excesses(child, ceiling, resources, former)


def _as_an_excess(change: Change) -> Change:
    """A widening speaks of before and after. Here nothing need have changed."""
    opening, cause = "", change.summary
    if call := change.witness:
        cause = cause.removeprefix(moved(call.skill, call, call.before, call.after))
        opening = f"skill {call.skill} can call {call}: the ceiling {_DOES[call.before]}, the agent {_DOES[call.after]}"
    for words, timeless in _TIMELESS.items():
        cause = cause.replace(words, timeless)
    return replace(change, summary=opening + cause)


def _hosts_by_name(top: Layers, rules: Rules, resources: Resources) -> list[Gain]:
    """The grants that fit inside the ceiling's wildcards, but for what a name may resolve to."""
    if "url" not in kinds_reached(rules):
        return []
    methods = ANY_METHOD if runs_a_process(rules) else methods_of(rules)
    outside = {gain.rule for gain in resources.gains("url", top, rules.process_layers, methods)}
    return [gain for gain in resources.newly_private(top, rules.process_layers, methods) if gain.rule not in outside]


def _left_to_the_agent(ceiling: Layer) -> Iterator[str]:
    """The terms of approval about which the ceiling says nothing."""
    if ceiling.data.approvals.keys is None:
        yield "approvals.keys"
    if ceiling.data.approvals.expires is None:
        yield "approvals.expires"


def _unlisted_endpoints(agent: AgentSpec, ceiling: Ceiling) -> Iterator[Loss]:
    for name, server in (agent.mcp or {}).items():
        address: Server = (server.url or "") if server.command is None else tuple(server.command)
        if ceiling.mcp is not None and address not in ceiling.mcp:
            yield f"mcp.{name}", f"the ceiling doesn't list the server {shown(address)}"
    for name, tool in agent.tools.items():
        if tool.a2a and ceiling.a2a is not None and tool.a2a.url.rstrip("/") not in ceiling.a2a:
            yield f"tools.{name}.a2a", f"the ceiling doesn't list the agent {tool.a2a.url}"
    endpoints = [("models", model.endpoint) for model in agent.models]
    if agent.proxy is not None:
        endpoints.append(("proxy", agent.proxy))
    for where, endpoint in endpoints:
        if ceiling.models is not None and endpoint.rstrip("/") not in ceiling.models:
            yield where, f"the ceiling doesn't list the endpoint {endpoint}"


def _missing_arguments(rules: Rules, ceiling: Layer) -> Iterator[Loss]:
    """A rule that finds no argument tests nothing, so renaming one would lift it. A name with `*` may match none."""
    rule = ceiling.data.tools.get(rules.tool)
    if rule is None or rules.denials:
        return
    names = Names(rules.shape)
    for name in rule.arguments or ():
        if "*" not in name and not names.has(name):
            summary = f"the ceiling has a rule on the argument {name}, and {rules.tool} has none of that name"
            yield f"tools.{rules.tool}.arguments.{name}", summary


def _sandbox_excesses(where: str, terms: SandboxSpec, top: Layers, resources: Resources) -> Iterator[Loss]:
    if terms.unsafe_unconfined:
        yield where, "it has no sandbox, so nothing holds it to the ceiling"
    for folder in sorted({*terms.system} - {*SYSTEM}):
        if resources.gains("read_path", top, (layer_granting("read_path", f"{folder}/**"),)):
            yield where, f"the ceiling doesn't let all of the system folder {folder} be read"
