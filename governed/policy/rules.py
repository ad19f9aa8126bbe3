"""Everything that bears on one tool under one skill, worked out once so that no call has to search for it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from governed.policy.arguments import Constraint, name_matches
from governed.policy.layer import Layer
from governed.policy.shape import Names, is_required, shape_of
from governed.policy.tool_spec import NO_TOOL, ToolSpec
from governed.policy.verdict import Verdict

_LOCATIONS = {"read_path", "write_path", "url"}


@dataclass(frozen=True, slots=True)
class Restriction:
    """A rule of one layer, under the name that decisions give it."""

    layer: Layer
    rule: str


@dataclass(frozen=True, slots=True)
class ArgumentRule(Restriction):
    argument: str
    constraint: Constraint


@dataclass(frozen=True, slots=True)
class CallLimit(Restriction):
    most: int


@dataclass(frozen=True, slots=True)
class Flow(Restriction):
    after: str
    effect: str | None  # None: the flow names the tool itself
    then: Verdict


class Rules:
    """`spec` is the tool's entry in the manifest, or None for a name that exists nowhere.

    `process_layers` bound the tool's process. They differ from `layers` only for a server with a policy of its own.
    """

    def __init__(
        self,
        skill: str,
        tool: str,
        spec: ToolSpec | None,
        allowlist: Sequence[str],
        layers: Iterable[Layer],
        process_layers: tuple[Layer, ...] = (),
    ) -> None:
        self.skill = skill
        self.tool = tool
        self.known = spec is not None
        self.spec = spec or NO_TOOL
        self.enforcement = spec.enforcement if spec else None  # as the ledger records it
        self.allowlist = allowlist
        self.granted = self.known and tool in allowlist
        self.layers = tuple(layers)
        self.process_layers = process_layers or self.layers
        self.effects = frozenset(self.spec.effects)
        self.sandbox = self.spec.sandbox
        self.is_unconfined = bool(self.sandbox and self.sandbox.unsafe_unconfined)
        if self.is_unconfined:
            self.effects |= {"network", "write"}
        self.denials: list[Restriction] = []
        self.approvals: list[Restriction] = []
        self.call_limits: list[CallLimit] = []
        self.arguments: list[ArgumentRule] = []
        self.flows: list[Flow] = []
        self.recorded: set[str] = set()
        self.resources: dict[str, set[str]] = {name: set(kinds) for name, kinds in self.spec.resources.items()}
        self.shape = shape_of(self.spec.parameters)
        self._names = Names(self.shape)
        for layer in self.layers:
            for name, rule in layer.tool_rules(tool):
                self._add_tool_rule(layer, f"tools.{name}", rule)
            for flow in layer.data.get("flows", ()):
                self._add_flow(layer, flow)
        self.always_marked = sorted(  # the paths and URLs that no call is without, unless a list of them is empty
            name for name, kinds in self.resources.items() if kinds & _LOCATIONS and is_required(self.shape, name)
        )
        self.path_labels = [pair for layer in self.layers for pair in layer.path_labels]
        self.tool_labels = frozenset(
            label
            for layer in self.layers
            for label, sources in layer.data.get("labels", {}).items()
            if any(name_matches(pattern, tool) for pattern in sources.get("tools", ()))
        )
        self.is_source = any(tool in layer.sources for layer in self.layers)
        self.tested: dict[str, list[Constraint]] = {}
        for each in self.arguments:
            self.tested.setdefault(each.argument, []).append(each.constraint)
        asking = [each for each in self.arguments if each.constraint.otherwise is Verdict.ASK]
        self.may_ask = bool(self.approvals or asking or any(flow.then is Verdict.ASK for flow in self.flows))
        self.totalled = sorted({each.argument for each in self.arguments if each.constraint.max_total is not None})

    def _add_tool_rule(self, layer: Layer, name: str, rule: Mapping[str, Any]) -> None:
        if rule.get("deny"):
            self.denials.append(Restriction(layer, f"{name}.deny"))
        if rule.get("approval"):
            self.approvals.append(Restriction(layer, f"{name}.approval"))
        if "max_calls" in rule:
            self.call_limits.append(CallLimit(layer, f"{name}.max_calls", rule["max_calls"]))
        for pattern in rule.get("record", ()):
            self.recorded.update(self._names.meant_by(pattern))
        for pattern, constraints in rule.get("arguments", {}).items():
            for constraint in map(Constraint, constraints):
                for argument in self._names.meant_by(pattern):
                    if marks := set(constraint.data.get("is", ())) - {"text"}:
                        self.resources.setdefault(argument, set()).update(marks)
                    if constraint.tests:
                        self.arguments.append(ArgumentRule(layer, f"{name}.arguments.{pattern}", argument, constraint))

    def _add_flow(self, layer: Layer, flow: Mapping[str, Any]) -> None:
        after, then = flow["after"], Verdict(flow["then"])
        self.flows += [
            Flow(layer, f"flows.{after} {effect}", after, effect, then) for effect in flow.get("effects", ())
        ]
        self.flows += [
            Flow(layer, f"flows.{after} {pattern}", after, None, then)
            for pattern in flow.get("tools", ())
            if name_matches(pattern, self.tool)
        ]
