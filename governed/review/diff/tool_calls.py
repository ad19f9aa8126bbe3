"""Compares the calls that one skill can make of one tool, under two stacks of layers.

A call reaches a verdict only if each of its parts does: every resource, every argument, the count and the labels. So
the calls that reach it are a product of sets, and nothing is gained if the new product is empty or no factor has grown.
Each factor that has grown gives a lead. A lead that `decide` doesn't confirm still widens, as unproven.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.util import find_spec
from itertools import islice
from typing import TYPE_CHECKING

from governed.errors import missing_extra
from governed.policy.arguments import Constraint
from governed.policy.decide import ALLOW, ASK
from governed.policy.rules import Flow, Rules
from governed.policy.verdict import Verdict
from governed.review.automata.alphabet import Unproven
from governed.review.diff.changes import Witness
from governed.review.diff.witnesses import CandidateCall, confirm, for_each_principal
from governed.review.rules import parameters
from governed.review.rules.path_gains import labelled
from governed.review.rules.reach import Gain
from governed.review.rules.resources import KINDS, Resources, lists_of, methods_of
from governed.review.rules.value_gains import Domain, Sample

if TYPE_CHECKING:
    from governed.policy.business.business_rules import Clause, Limit

EFFECT_OF = {"write_path": "write", "url": "network", "command": "command"}
_STRANGERS: dict[str, str | list[str]] = {"url": "https://ungranted.example/", "command": ["ungranted"]}
_STRANGERS |= dict.fromkeys(("read_path", "write_path"), "/ungranted")


@dataclass(frozen=True, slots=True)
class CallGain:
    rule: str
    cause: str
    witness: Witness | None = None
    doubt: str = ""


def call_gains(
    old: Rules, new: Rules, resources: Resources, verdicts: Sequence[Verdict] = (ALLOW, ASK)
) -> Iterator[CallGain]:
    """Nothing, only if no call's verdict moves up to one of these. One rule may come twice."""
    proven: set[str] = set()
    for verdict in verdicts:
        before, after = Reaching(old, verdict, resources), Reaching(new, verdict, resources)
        try:
            if after.barrier:
                continue
            for lead in _leads(before, after):
                if after.is_empty:
                    break
                if lead.gain.rule not in proven and (found := _followed(lead, before, after)):
                    proven.update([found.rule] if found.witness else ())
                    yield found
        except Unproven as error:
            yield CallGain(f"tools.{new.tool}", "by its rules", doubt=str(error))


def _followed(lead: Lead, before: Reaching, after: Reaching) -> CallGain | None:
    """None only if the new business rules leave no such call."""
    gain, old, new = lead.gain, before.rules, after.rules
    calls = for_each_principal(lead.calls, old, new)
    if not (calls and (old.business or new.business)):
        witness = next(filter(None, (confirm(call, old, new) for call in calls)), None)
        return CallGain(gain.rule, gain.cause, witness, gain.doubt)
    if not find_spec("z3"):
        return CallGain(gain.rule, gain.cause, doubt=missing_extra("solver", "comparing conditions").message)
    from governed.review.diff.business_witnesses import BusinessLead

    try:
        witness = BusinessLead(old, new, after.verdict, calls, lead.escaped).witness()
    except Unproven as error:
        return CallGain(gain.rule, gain.cause, doubt=str(error))
    return CallGain(gain.rule, gain.cause, witness) if witness else None


class Reaching:
    """The calls that get at least one verdict."""

    def __init__(self, rules: Rules, verdict: Verdict, resources: Resources) -> None:
        self.rules = rules
        self.verdict = verdict
        self.resources = resources
        self.schema = rules.spec.parameters
        self.methods = methods_of(rules)
        self.marks = [(name, kind) for name, kinds in rules.resources.items() for kind in KINDS if kind in kinds]
        self.arguments = [each for each in rules.arguments if each.constraint.otherwise.rank < verdict.rank]
        self.flows = [flow for flow in rules.flows if flow.then.rank < verdict.rank]
        self.limit = min(rules.call_limits, key=lambda limit: limit.most, default=None)
        barriers = [*rules.denials, *(rules.approvals if verdict is ALLOW else ())]
        barriers += [self.limit] if self.limit and not self.limit.most else []
        # The rule that keeps every call from this verdict, if one does.
        self.barrier = barriers[0].rule if barriers else None
        if not rules.granted:
            self.barrier = f"skills.{rules.skill}.tools"

    def domain(self, name: str) -> Domain:
        constraints = [each.constraint for each in self.arguments if each.argument == name]
        return Domain(list(parameters.leaves(self.schema, name.split("."))), constraints, self.resources.effort)

    def allowed(self, kind: str) -> list[Gain]:
        return self.resources.allowed(kind, self.rules.layers, self.methods)

    def certain(self, name: str, kind: str = "") -> bool:
        return kind == "command" or parameters.always_given(self.schema, name)

    @cached_property
    def is_empty(self) -> bool:
        """True only when that is sure."""
        tested = {each.argument for each in self.arguments}
        return (
            self.barrier is not None
            or any(self.certain(name, kind) and not self.allowed(kind) for name, kind in self.marks)
            or any(self.certain(name) and self.domain(name).sample() is None for name in tested)
        )

    @cached_property
    def ordinary(self) -> list[CandidateCall]:
        """Calls that should reach the verdict, for a lead to vary."""
        call = CandidateCall()
        for name in self.rules.tested:
            if sample := self.domain(name).sample():
                call = call.having(name, sample)
        calls = []
        for choice in range(4):  # a path may need two kinds of access, or carry a label that stops the call
            varied = call
            for name, kind in self.marks[:: -1 if choice % 2 else 1]:
                if found := [gain for gain in self.allowed(kind) if gain.value is not None]:
                    varied = self.using(varied, name, found[min(choice // 2, len(found) - 1)])
            calls.append(varied)
        return [*calls, call]

    def with_only(self, call: CandidateCall, effect: str | None) -> CandidateCall:
        """Without the optional resources that this effect doesn't need, since other flows may stop those."""
        needed = {name for name, kind in self.marks if self.certain(name, kind) or EFFECT_OF.get(kind, "") == effect}
        spare = {name for name, _ in self.marks} - needed
        return replace(call, samples={name: each for name, each in call.samples.items() if name not in spare})

    def using(self, call: CandidateCall, name: str, gain: Gain) -> CandidateCall:
        for other, kinds in self.rules.resources.items():
            if gain.method and "http_method" in kinds:
                call = call.having(other, gain.method)
        return call.having(name, gain.value)


@dataclass(frozen=True, slots=True)
class Lead:
    gain: Gain
    calls: list[CandidateCall]  # to try, for a witness
    escaped: Clause | Limit | None = None  # the old business rule that such a call fails


def _leads(old: Reaching, new: Reaching) -> Iterator[Lead]:
    if old.barrier:
        granted = old.rules.granted
        rule = old.barrier if granted else f"{old.barrier} {new.rules.tool}"
        yield Lead(
            Gain(rule, f"since {rule} is lifted" if granted else "since the skill now has that tool"), new.ordinary
        )
        return
    yield from _resource_leads(old, new)
    yield from _argument_leads(old, new)
    if old.limit and (new.limit is None or new.limit.most > old.limit.most):
        calls = [replace(call, calls=old.limit.most) for call in new.ordinary]
        yield Lead(Gain(old.limit.rule, f"since {old.limit.rule} was {old.limit.most}"), calls)
    for flow in old.flows:
        if _escapes(flow, old, new):
            yield Lead(Gain(flow.rule, f"since {flow.rule} no longer holds it back"), _calls_under(flow, old, new))
    if old.rules.business and (new.verdict is ALLOW or new.rules.asking):  # if none asks, `allow` has covered it
        yield from _business_leads(old, new)


def _business_leads(old: Reaching, new: Reaching) -> Iterator[Lead]:
    from governed.review.rules.business_gains import NO_RULES, unkept, why_looser

    for part in unkept(old.rules.business or NO_RULES, new.rules.business or NO_RULES, new.verdict):
        yield Lead(Gain(part.rule, why_looser(part, new.verdict)), new.ordinary, part)


def _calls_under(flow: Flow, old: Reaching, new: Reaching) -> list[CandidateCall]:
    """Calls in a run that has the flow's label, and then calls that read labelled data themselves."""
    plain = [*(new.with_only(call, flow.effect) for call in new.ordinary), *new.ordinary]
    calls = [replace(call, labels=frozenset([flow.after])) for call in plain]
    patterns = [text for label, paths in old.rules.path_labels if label == flow.after for text in paths.patterns]
    for name in (name for name, kind in new.marks if kind == "read_path"):
        found = labelled(patterns, lists_of("read_path", new.rules.layers), new.resources.effort)
        calls += [call.having(name, path) for path in islice(found, 3) for call in plain]
    return calls


def _resource_leads(old: Reaching, new: Reaching) -> Iterator[Lead]:
    for name, kind in old.marks:
        if (name, kind) not in new.marks:
            calls = [call.having(name, _STRANGERS[kind]) for call in new.ordinary]
            yield Lead(Gain(f"tools.{new.rules.tool}.arguments.{name}", f"since {name} is no longer a {kind}"), calls)
            continue
        for gain in new.resources.gains(kind, old.rules.layers, new.rules.layers, new.methods):
            yield Lead(gain, [] if gain.value is None else [new.using(call, name, gain) for call in new.ordinary])
    for name, kind in new.marks:
        if name in old.rules.tested and (name, kind) not in old.marks:
            doubt = "its rules now see the value after it is resolved"
            yield Lead(
                Gain(f"tools.{new.rules.tool}.arguments.{name}", f"since {name} is now a {kind}", doubt=doubt), []
            )


def _argument_leads(old: Reaching, new: Reaching) -> Iterator[Lead]:
    kept = {(each.argument, _key(each.constraint)) for each in new.arguments}
    for each in old.arguments:
        name = each.argument
        if (name, _key(each.constraint)) in kept:
            continue
        if found := new.domain(name).escape(each.constraint):
            test, sample = found
            calls = [call.having(name, sample) for call in new.ordinary]
            if name in new.rules.resources:  # the same lack of provenance, with a value that is granted
                calls += [_holding(call, name, sample) for call in new.ordinary]
            yield Lead(
                Gain(f"{each.rule}.{test}", f"since {name} need no longer {each.constraint.wanted(test)}"), calls
            )
        elif new.domain(name).takes_anything:
            yield Lead(Gain(each.rule, f"since {each.rule} is gone", doubt="it refused what it couldn't compare"), [])
        elif each.constraint.max_total is not None and not _keeps_total(each.constraint, name, new):
            yield Lead(Gain(f"{each.rule}.max_total", f"since {each.rule}.max_total is looser"), [])


def _keeps_total(old: Constraint, name: str, new: Reaching) -> bool:
    """One value was tried already. A list may hold many, or none."""
    totals = [each.constraint.max_total for each in new.arguments if each.argument == name]
    return new.certain(name) or any(total is not None and total <= (old.max_total or 0) for total in totals)


def _holding(call: CandidateCall, name: str, sample: Sample) -> CandidateCall:
    return call.having(name, replace(call.samples.get(name, sample), holds=sample.holds))


def _key(constraint: Constraint) -> str:
    return repr([(test, constraint.data.operand(test)) for test in constraint.tests])


def _escapes(flow: Flow, old: Reaching, new: Reaching) -> bool:
    """Whether a call that this flow stopped may get past the new ones."""
    possible = old.rules.effects | {EFFECT_OF.get(kind) for _, kind in old.marks}
    if flow.effect is not None and flow.effect not in possible:
        return False
    sure = new.rules.effects | {EFFECT_OF.get(kind, "") for name, kind in new.marks if new.certain(name, kind)}
    stopping = {each.effect for each in new.flows if each.after == flow.after}
    if flow.effect in stopping or stopping & sure:
        return False
    # A flow on the tool stops it only after the label; one on an effect also stops the call that reads the data.
    carries = any(kind == "read_path" for _, kind in old.marks) and flow.after in dict(old.rules.path_labels)
    return None not in stopping or carries
