"""The order of every field of a manifest. docs/manifest.md has the same table in words.

A field that is added to `governed.manifest.spec` gets one line here. Until it has, any change to it widens, and a
test fails. When in doubt, use `fixed`.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from governed import limits
from governed.manifest.permissions import is_local
from governed.review.diff.changes import Change
from governed.review.diff.orders import (
    FieldDifference,
    Optional,
    Record,
    each,
    elsewhere,
    fixed,
    grant,
    limit,
    limit_with_default,
    members,
    neutral,
)
from governed.review.diff.schema_orders import parameters_order


def _destination(model: Mapping[str, Any]) -> str:
    """All but the model's name: where requests go, and which key goes with them."""
    others = ", ".join(f"{key} {model[key]}" for key in sorted(model.keys() - {"name", "endpoint"}))
    return f"{model['endpoint']} ({others})"


def _models(found: FieldDifference) -> Iterator[Change]:
    """Parameters can switch on a provider's own tools, and the manifest holds only their digest."""
    old, new = ([_without(each, "parameters") for each in side or ()] for side in (found.old, found.new))
    if not found.old or [*map(_destination, old)] != [*map(_destination, new)]:
        yield from members(key=_destination)(found)
        return
    for before, after in zip(found.old, found.new, strict=True):
        if before.get("parameters") != after.get("parameters"):
            yield found.change("widens", f"a parameter of {after['name']} changed, such as its temperature")
        if before["name"] != after["name"]:
            yield found.change("neutral", f"was {before['name']}, now {after['name']}, at the same endpoint")


def _without(fields: Mapping[str, Any], key: str) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if name != key}


def _tool_description(found: FieldDifference) -> Iterable[Change]:
    return neutral(found) if found.owner and is_local(found.owner.new) else fixed(found)


def _enforcement(found: FieldDifference) -> Iterator[Change]:
    yield found.change("narrows" if (found.old, found.new) == ("arguments", "kernel") else "widens")


def _marks(found: FieldDifference) -> Iterator[Change]:
    """A first mark brings an argument under the policy. Any other change says that the tool does something else."""
    yield found.change("narrows" if not found.old and "http_method" not in found.new else "widens")


def _memory(found: FieldDifference) -> Iterator[Change]:
    """With no memory the model sees the whole thread, and a window shows it less. Other kinds have no order."""
    old, new = (_turns_recalled(side) for side in (found.old, found.new))
    yield found.change("narrows" if old is not None and new is not None and new <= old else "widens")


def _turns_recalled(memory: Mapping[str, Any] | None) -> float | None:
    if memory is None:
        return math.inf
    if memory == {"kind": "none"}:
        return 0
    turns = memory.get("turns")
    return turns if isinstance(turns, int) and memory == {"kind": "window", "turns": turns} else None


BUDGET = Record({"max_steps": limit, "max_tool_calls": limit, "max_tokens": limit, "max_seconds": limit})
SKILL = Record(
    {
        "kind": fixed,
        "description": neutral,
        "instructions": neutral,
        "tools": elsewhere,
        "policy": elsewhere,
        "children": members(),
        "digest": neutral,
        "structure": Record({"bounds": Record({"*": limit}), "*": fixed}),  # members, nodes, edges, actions
    }
)
SANDBOX = Record(
    {
        "system": members(),
        "memory_mib": limit,
        "processes": limit_with_default(limits.SANDBOX_PROCESSES),
        "scratch_mib": limit_with_default(limits.SANDBOX_SCRATCH_MIB),
        "held_at_start": elsewhere,  # it follows from the denies, which are judged as denies
        "unsafe_unconfined": grant,
    }
)
SERVER = Record(
    {
        **dict.fromkeys(("command", "url", "query", "transport", "oauth", "instructions"), fixed),
        "token_env": grant,
        "headers_env": Record({"*": grant}),
        "policy": elsewhere,  # it is what the process of each of its tools may reach
    }
)
TOOL = Record(
    {
        "description": _tool_description,
        "parameters": parameters_order,
        "risk": fixed,
        "resources": Record({"*": _marks}),
        "enforcement": Record({"files": _enforcement, "network": _enforcement}),
        "effects": fixed,
        "idempotent": grant,
        "policy": elsewhere,
        "timeout": limit,
        "sandbox": Optional(SANDBOX, added="narrows", removed="widens"),
        "server": fixed,
        "a2a": fixed,
        "children": members(),
    }
)
AGENT = Record(
    {
        "version": fixed,
        "semantics": fixed,
        "hash": elsewhere,
        "name": fixed,
        "instructions": neutral,
        "models": _models,
        "budget": BUDGET,
        "policy": elsewhere,
        "skills": each(SKILL, added="neutral"),  # what a new skill or tool may do is found call by call
        "tools": each(TOOL, added="neutral"),
        "interceptors": fixed,
        "hooks": fixed,
        "guardrails": fixed,  # one can change an input or an output, so even a new one needs a look
        "listeners": members(),  # each sees all that a run reads
        "proxy": fixed,
        "input": neutral,
        "output": neutral,
        "router": fixed,
        "memory": _memory,
        "mcp": each(SERVER),
        "knowledge": each(fixed),
        "children": elsewhere,
    }
)
