"""Everything that bears on one tool under one skill, worked out once so that no call has to search for it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from typing import TYPE_CHECKING

from governed.policy.arguments import Constraint, name_matches
from governed.policy.layer import Layer
from governed.policy.policy_spec import ConstraintSpec, FlowSpec, ToolRuleSpec
from governed.policy.restriction import Restriction as Restriction
from governed.policy.shape import Names, is_required, shape_of
from governed.policy.tool_spec import NO_TOOL, ToolSpec
from governed.policy.verdict import Verdict

if TYPE_CHECKING:
    from governed.policy.business.business_rules import BusinessRules

_LOCATIONS = {"read_path", "write_path", "url"}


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
    `marks` are added to those that the tool and the layers give its arguments.
    For a lookup the layers give their path and network rules, and their marks, and nothing else.
    """

    def __init__(
        self,
        skill: str,
        tool: str,
        spec: ToolSpec | None,
        allowlist: Sequence[str],
        layers: Iterable[Layer],
        process_layers: tuple[Layer, ...] = (),
        marks: Mapping[str, set[str]] | None = None,
        *,
        is_lookup: bool = False,
    ) -> None:
        self.is_lookup = is_lookup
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

        # What the layers say of this tool.
        self.denials: list[Restriction] = []
        self.approvals: list[Restriction] = []  # those that ask about every call, `confirm` too
        self.call_limits: list[CallLimit] = []
        self.arguments: list[ArgumentRule] = []
        self.flows: list[Flow] = []
        self.recorded: set[str] = set()
        self.subjects: set[str] = set()  # the arguments that say whom a call is about
        self.resources: dict[str, set[str]] = {name: set(kinds) for name, kinds in self.spec.resources.items()}
        self.shape = shape_of(self.spec.parameters)
        self._names = Names(self.shape)
        for layer in self.layers:
            for name, rule in layer.tool_rules(tool):
                self._add_tool_rule(layer, f"tools.{name}", _marks_of(rule) if is_lookup else rule)
            for flow in () if is_lookup else layer.data.flows:
                self._add_flow(layer, flow)
        self.business = None if is_lookup else _business_rules(tool, self.layers)
        for name, kinds in (marks or {}).items():
            self.resources.setdefault(name, set()).update(kinds)

        # What follows from that.
        self.always_marked = sorted(  # the paths and URLs that no call is without, unless a list of them is empty
            name for name, kinds in self.resources.items() if kinds & _LOCATIONS and is_required(self.shape, name)
        )
        self.path_labels = [pair for layer in self.layers for pair in layer.path_labels if not is_lookup]
        self.tool_labels = frozenset(() if is_lookup else self._labels_of_results())
        self.hides_errors = any(layer.data.tool_errors for layer in self.layers)
        self.is_source = any(tool in layer.sources for layer in self.layers)
        self.tested: dict[str, list[Constraint]] = {}
        for each in self.arguments:
            self.tested.setdefault(each.argument, []).append(each.constraint)
        self.may_ask = bool(self.asking)
        self.names_approvers = any(each.approvers or each.confirms for each in self.asking)
        self.totalled = sorted({each.argument for each in self.arguments if each.constraint.max_total is not None})

    @property
    def asking(self) -> list[Restriction]:
        """Every rule that can ask. The gate knows of a rule's approvers only if it is here, and in `without`."""
        arguments = [each for each in self.arguments if each.constraint.otherwise is Verdict.ASK]
        flows = [flow for flow in self.flows if flow.then is Verdict.ASK]
        return [*self.approvals, *arguments, *flows, *(self.business.asking if self.business else ())]

    def without(self, asking: Sequence[Restriction]) -> Rules:
        """As if these rules didn't ask, for the gate to compare the rest."""
        rest = copy(self)
        rest.approvals = [each for each in self.approvals if each not in asking]
        rest.arguments = [each for each in self.arguments if each not in asking]
        rest.flows = [each for each in self.flows if each not in asking]
        rest.business = self.business and self.business.without(asking)
        return rest

    def _labels_of_results(self) -> Iterator[str]:
        for layer in self.layers:
            for name, label in layer.data.labels.items():
                if any(name_matches(pattern, self.tool) for pattern in label.tools or ()):
                    yield name

    def _add_tool_rule(self, layer: Layer, name: str, rule: ToolRuleSpec) -> None:
        if rule.deny:
            self.denials.append(Restriction(layer, f"{name}.deny"))
        if rule.approval:
            self.approvals.append(Restriction(layer, f"{name}.approval", approvers=rule.approvers))
        if rule.confirm:
            self.approvals.append(Restriction(layer, f"{name}.confirm", confirms=True))
        if rule.max_calls is not None:
            self.call_limits.append(CallLimit(layer, f"{name}.max_calls", rule.max_calls))
        for pattern in rule.record or ():
            self.recorded.update(self._names.meant_by(pattern))
        for subject in rule.subjects or ():
            self.subjects.update(self._names.meant_by(subject.removeprefix("args.")))
        for pattern, constraints in (rule.arguments or {}).items():
            for constraint in constraints:
                self._add_constraint(layer, f"{name}.arguments.{pattern}", pattern, Constraint(constraint))

    def _add_constraint(self, layer: Layer, rule: str, pattern: str, constraint: Constraint) -> None:
        marks = set(constraint.data.is_ or ()) - {"text"}
        for argument in self._names.meant_by(pattern):
            if marks:
                self.resources.setdefault(argument, set()).update(marks)
            if constraint.tests:
                approvers = constraint.data.approvers
                self.arguments.append(ArgumentRule(layer, rule, argument, constraint, approvers=approvers))

    def _add_flow(self, layer: Layer, flow: FlowSpec) -> None:
        after, then, approvers = flow.after, Verdict(flow.then), flow.approvers
        for effect in flow.effects or ():
            self.flows.append(Flow(layer, f"flows.{after} {effect}", after, effect, then, approvers=approvers))
        for pattern in flow.tools or ():
            if name_matches(pattern, self.tool):
                self.flows.append(Flow(layer, f"flows.{after} {pattern}", after, None, then, approvers=approvers))


def _marks_of(rule: ToolRuleSpec) -> ToolRuleSpec:
    named = (rule.arguments or {}).items()
    return ToolRuleSpec(arguments={name: [ConstraintSpec(is_=each.is_) for each in tests] for name, tests in named})


def _business_rules(tool: str, layers: Sequence[Layer]) -> BusinessRules | None:
    if not any(layer.has_business_rules for layer in layers):
        return None
    from governed.policy.business.business_rules import BusinessRules

    return BusinessRules.of(tool, layers)
