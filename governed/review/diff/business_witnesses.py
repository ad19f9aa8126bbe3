"""Witnesses for a tool with business rules. The solver proposes what is looked up, counted and remembered.

The witness is then read back as `policy explain --given` would read it, and `decide` gives both verdicts.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

from msgspec import structs

from governed.errors import GovernedError
from governed.formats.node import DocumentNode
from governed.policy.business.business_facts import LookupKey
from governed.policy.business.business_rules import Clause, Limit
from governed.policy.business.judging import lookup_key
from governed.policy.business.supposing import call_text, principal_data, settings_of, supposed
from governed.policy.conditions.json_data import data_of
from governed.policy.decide import Decision, decide
from governed.policy.given import principal_from, read_given
from governed.policy.rules import Rules
from governed.policy.verdict import Verdict
from governed.review.diff.changes import Witness
from governed.review.diff.witnesses import CandidateCall, as_json, as_resolved, facts_of, given_of, spelled_out
from governed.review.rules.business_gains import NO_RULES
from governed.review.solver.argument_types import ABSENT, field_schema, fitted
from governed.review.solver.problem import CallProblem
from governed.review.solver.searching import search
from governed.review.solver.semantics import Formula, any_of, literal, negated, real
from governed.review.solver.worlds import World


@dataclass(frozen=True)
class BusinessLead:
    """One of `calls` gets `verdict` under the new rules, and it doesn't get past the old rule `escaped`, if any."""

    old: Rules
    new: Rules
    verdict: Verdict
    calls: Sequence[CandidateCall]
    escaped: Clause | Limit | None

    def witness(self) -> Witness | None:
        """None only if there is no such call. Raises `Unproven`."""
        return search(self.new.spec.parameters, self._pose, self._confirm)

    def _pose(self, problem: CallProblem) -> None:
        old, new = (rules.business or NO_RULES for rules in (self.old, self.new))
        for part in new.parts:
            problem.assume(problem.lets_through(part, self.verdict))
        if self.escaped:
            problem.assume(negated(problem.lets_through(self.escaped, self.verdict)))
        read = old.arguments | new.arguments
        self._heed_argument_rules(problem, read)
        if problem.script.extent is None:  # the rest only chooses among calls
            return
        for call in self.calls[:1]:
            for formula in self._as_in(call, problem, read):
                problem.prefer(formula)
        for part in old.parts:
            if part is not self.escaped:
                problem.prefer(problem.lets_through(part, self.verdict))

    def _heed_argument_rules(self, problem: CallProblem, read: frozenset[str]) -> None:
        """The new rules on single arguments that conditions read too."""
        for rule in self.new.arguments:
            constraint = rule.constraint
            if rule.argument not in read or constraint.otherwise.rank >= self.verdict.rank:
                continue
            value = problem.field("args", rule.argument)
            for sign, bound in ((">=", constraint.min), ("<=", constraint.max), ("<=", constraint.max_total)):
                if bound is not None:
                    problem.assume(f"(not (is-Text {value}))")
                    problem.assume(f"(=> (is-Num {value}) ({sign} (num {value}) {real(bound)}))")
            if listed := constraint.data.one_of:
                is_listed = any_of(*(f"(= {value} {literal(each)})" for each in listed))
                problem.prefer(is_listed)
                if _is_plain_text(self.new, rule.argument):
                    problem.assume(is_listed)
            if attribute := constraint.data.equals_principal:
                problem.prefer(f"(= {value} {problem.field('principal', attribute)})")

    def _as_in(self, call: CandidateCall, problem: CallProblem, read: frozenset[str]) -> Iterator[Formula]:
        seen = as_resolved(self.new, {name: it.data for name, it in call.samples.items() if name in read})
        yield from (f"(= {problem.field('args', name)} {literal(value)})" for name, value in seen.items())

    def _confirm(self, world: World) -> Witness | None:
        for call in self.calls:
            try:
                if witness := self._confirmed(call, world):
                    return witness
            except (LookupError, ValueError, GovernedError):
                continue
        return None

    def _confirmed(self, call: CandidateCall, world: World) -> Witness | None:
        old, new = self.old, self.new
        chosen = {name: value for name, value in world.arguments.items() if name not in new.resources}
        arguments = fitted(new.spec.parameters, _merged(spelled_out(call, new), chosen))
        call = replace(call, labels=call.labels.union(map(str, world.labels)))
        for name in call.samples.keys() & arguments.keys():
            if isinstance(arguments[name], str | Decimal):
                call = call.having(name, replace(call.samples[name], data=arguments[name]))
        given = self._given(call, world)
        before, after = (_decided(rules, call, arguments, given, world) for rules in (old, new))
        if after.verdict.rank <= before.verdict.rank:
            return None
        return Witness(new.skill, new.tool, as_json(arguments), given, before.verdict.value, after.verdict.value)

    def _given(self, call: CandidateCall, world: World) -> dict[str, Any]:
        sides = [rules.business or NO_RULES for rules in (self.old, self.new)]
        given = given_of(call)
        given["principal"] = as_json(world.principal) | given.get("principal", {})
        given["now"] = str(world.now) if any("now" in each.roots for each in sides) else None
        given["earlier"] = {tool: as_json(calls) for tool, calls in world.earlier.items() if calls}
        given["limits"] = _counts([limit for each in sides for limit in each.limits], world)
        return {key: value for key, value in given.items() if value}


def _is_plain_text(rules: Rules, argument: str) -> bool:
    """So that a rule on it and a condition see one value."""
    schema, is_required = field_schema(rules.spec.parameters, argument)
    return is_required and schema.get("type") == "string" and "format" not in schema and argument not in rules.resources


def _decided(rules: Rules, call: CandidateCall, arguments: Any, given: dict[str, Any], world: World) -> Decision:
    """Each lookup that the decision comes to is added to `given`. Raises `LookupError` if the world lacks one."""
    facts = facts_of(rules, call, arguments)
    if rules.business is None:
        return decide(rules, facts)
    results = {lookup_key(each.lookup, each.operands): each for each in world.lookups}
    while True:
        read = read_given(DocumentNode.of(given, "given"))
        seen, principal = data_of(as_resolved(rules, arguments)), principal_data(principal_from(read.principal))
        known = supposed(rules.business, read, seen, principal, world.now.microseconds)
        decision = decide(rules, structs.replace(facts, business=known))
        if not (decision.judgement and isinstance(key := decision.judgement.lacks, LookupKey)):
            return decision
        if (found := results.pop(key)).has_failed:
            given.setdefault("failing", []).append(call_text(key, rules.business))
        else:
            given.setdefault("lookups", {})[call_text(key, rules.business)] = as_json(found.result)


def _counts(limits: Sequence[Limit], world: World) -> dict[str, Any]:
    counts = {}
    for name in sorted({limit.name for limit in limits}):
        named = {limit.window: limit for limit in limits if limit.name == name}
        used = {window: as_json(world.used.get(window, Decimal(0))) for window in named}
        if len({*used.values()}) > 1:
            counts[name] = [{**settings_of(named[window]), "used": amount} for window, amount in used.items()]
        elif amount := next(iter(used.values())):
            counts[name] = amount
    return counts


def _merged(usual: Any, chosen: Any) -> Any:
    """The usual arguments, with the solver's choice wherever it made one."""
    if isinstance(usual, dict) and isinstance(chosen, dict):
        return usual | {key: _merged(usual.get(key, ABSENT), value) for key, value in chosen.items()}
    if isinstance(usual, list) and isinstance(chosen, list) and usual:
        return [_merged(usual[0], item) for item in chosen]
    return usual if chosen is ABSENT else chosen
