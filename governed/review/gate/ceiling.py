"""Holds an agent to the organisation's ceiling, as if the ceiling had been its policy until now."""

from __future__ import annotations

from collections.abc import Iterator

from governed.manifest import Manifest
from governed.manifest.spec import AgentSpec
from governed.policy.layer import Layer
from governed.policy.rules import Rules
from governed.policy.shape import Names
from governed.policy.system import SYSTEM
from governed.policy.tool_spec import SandboxSpec
from governed.review.automata.alphabet import Unproven
from governed.review.diff.changes import Change
from governed.review.diff.grants import CHILD_STEPS, PlacedAgent, lost, once_each, tool_widenings
from governed.review.diff.orders import shown
from governed.review.diff.protections import Loss, variable_gains
from governed.review.gate.trust import Ceiling, Server
from governed.review.rules.reach import Layers
from governed.review.rules.resources import Resources, layer_granting


def excesses(manifest: Manifest, ceiling: Ceiling) -> list[Change]:
    """All that the agent or a child may do and the ceiling doesn't allow."""
    try:
        return list(_excesses(PlacedAgent(manifest), ceiling, Resources()))
    except Unproven as error:
        return [Change("widens", "policy", f"unproven: {error}")]


def _excesses(seat: PlacedAgent, ceiling: Ceiling, resources: Resources) -> Iterator[Change]:
    resources.effort.spend(CHILD_STEPS)
    top = (ceiling.layer,)
    free = {seat.prefix + rule for rule in _left_to_the_agent(ceiling.layer)}
    found: list[tuple[str, Change]] = []
    for rules in (*seat.tools(), *seat.lookups().values()):
        marks = rules.resources  # what the agent marks as a path is one for the ceiling too
        held = Rules(rules.skill, rules.tool, rules.spec, rules.allowlist, top, marks=marks, is_lookup=rules.is_lookup)
        changes = tool_widenings(held, rules, seat.prefix, resources)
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
        yield from _excesses(child, ceiling, resources)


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
