"""Holds an agent to the organisation's ceiling, as if the ceiling had been its policy until now."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from governed.manifest import Manifest
from governed.manifest.manifest import rulebook_of
from governed.policy.layer import Layer
from governed.policy.rules import Rules
from governed.policy.shape import Names
from governed.policy.system import SYSTEM, UNCONFINED
from governed.review.automata.alphabet import Unproven
from governed.review.diff.changes import Change
from governed.review.diff.grants import CHILD_STEPS, PlacedAgent, lost, once_each, tool_widenings
from governed.review.diff.orders import shown
from governed.review.diff.protections import Loss, variable_gains
from governed.review.gate.trust import Ceiling, Server
from governed.review.rules.reach import Layers
from governed.review.rules.resources import Resources


def excesses(manifest: Manifest, ceiling: Ceiling) -> list[Change]:
    """All that the agent or a child may do and the ceiling doesn't allow."""
    try:
        return list(_excesses(PlacedAgent(manifest), ceiling, Resources()))
    except Unproven as error:
        return [Change("widens", "policy", f"unproven: {error}")]


def _excesses(seat: PlacedAgent, ceiling: Ceiling, resources: Resources) -> Iterator[Change]:
    resources.effort.spend(CHILD_STEPS)
    data, top = rulebook_of(seat.manifest).data, (ceiling.layer,)
    # A ceiling that says nothing of approval keys or their expiry leaves them to the agent.
    free = {f"{seat.prefix}approvals.{key}" for key in {"keys", "expires"} - {*ceiling.layer.data.get("approvals", ())}}
    found: list[tuple[str, Change]] = []
    for rules in seat.tools():
        held = Rules(rules.skill, rules.tool, rules.spec, rules.allowlist, top)
        for name, kinds in rules.resources.items():  # what the agent marks as a path is one for the ceiling too
            held.resources.setdefault(name, set()).update(kinds)
        changes = tool_widenings(held, rules, seat.prefix, resources)
        found += [(rules.skill, change) for change in changes if change.where not in free]

    losses = list(variable_gains(top, seat.layers))
    for rules in seat.tools():
        losses += _missing_arguments(rules, ceiling.layer)
    for name, tool in data["tools"].items():
        losses += _sandbox_excesses(f"tools.{name}.sandbox", tool.get("sandbox", {}), top, resources)
    for name, server in data.get("mcp", {}).items():
        address: Server = tuple(server["command"]) if "command" in server else server.get("url", "")
        if ceiling.mcp is not None and address not in ceiling.mcp:
            losses.append((f"mcp.{name}", f"the ceiling doesn't list the server {shown(address)}"))
    for name, tool in data["tools"].items():
        if "a2a" in tool and ceiling.a2a is not None and tool["a2a"]["url"].rstrip("/") not in ceiling.a2a:
            losses.append((f"tools.{name}.a2a", f"the ceiling doesn't list the agent {tool['a2a']['url']}"))
    endpoints = [("models", model["endpoint"]) for model in data["models"]]
    for where, endpoint in [*endpoints, *([("proxy", data["proxy"])] if "proxy" in data else [])]:
        if ceiling.models is not None and endpoint.rstrip("/") not in ceiling.models:
            losses.append((where, f"the ceiling doesn't list the endpoint {endpoint}"))
    yield from once_each(found, [lost(loss, seat.layers, seat.prefix) for loss in dict.fromkeys(losses)])
    for child in seat.children().values():
        yield from _excesses(child, ceiling, resources)


def _missing_arguments(rules: Rules, ceiling: Layer) -> Iterator[Loss]:
    """A rule that finds no argument tests nothing, so renaming one would lift it. A name with `*` may match none."""
    if rules.denials:
        return
    names = Names(rules.shape)
    for name in ceiling.data.get("tools", {}).get(rules.tool, {}).get("arguments", ()):
        if "*" not in name and not names.has(name):
            summary = f"the ceiling has a rule on the argument {name}, and {rules.tool} has none of that name"
            yield f"tools.{rules.tool}.arguments.{name}", summary


def _sandbox_excesses(where: str, terms: Mapping[str, Any], top: Layers, resources: Resources) -> Iterator[Loss]:
    if terms.get(UNCONFINED):
        yield where, "it has no sandbox, so nothing holds it to the ceiling"
    for folder in sorted({*terms.get("system", ())} - {*SYSTEM}):
        if resources.gains("read_path", top, (Layer(where, {"filesystem": {"read": [f"{folder}/**"]}}),)):
            yield where, f"the ceiling doesn't let all of the system folder {folder} be read"
