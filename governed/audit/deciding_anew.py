"""Decides a recorded call under other rules than it had, where the ledger holds all that those need."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

from msgspec.structs import replace

from governed.ledger.records import ToolDecided
from governed.policy.business.business_facts import BusinessFacts, BusinessRecord
from governed.policy.conditions.stops import SealedError
from governed.policy.conditions.syntax import LookUp, Variable, nodes_in, normal_form
from governed.policy.decide import DENY, Decision, decide
from governed.policy.facts import CallFacts, Value
from governed.policy.paths import Workspace
from governed.policy.rules import ArgumentRule, Rules

_POLICY_STAGE = 4  # a call that was denied before it has no facts


def decided_anew(record: ToolDecided, ran: Rules, rules: Rules, workspace: Workspace) -> Decision | None:
    """`ran` are the rules under which it was recorded. None if the verdict can't be told."""
    facts = CallFacts.from_record(record.facts, workspace)
    if not rules.granted or rules.denials:
        return decide(rules, facts)
    if not ran.granted or not _sees_the_same_resources(ran, rules):
        return None
    if record.stage < _POLICY_STAGE or record.rule.startswith(("error", "unavailable")):
        return Decision(DENY, record.rule, record.reason)  # by validation or an interceptor, whatever the policy
    doubtful = [each for each in rules.arguments if not _is_told(each, facts, ran)]
    if rules.business and record.facts.business and ran.business:
        facts = replace(facts, business=_business_facts(record.facts.business, ran, rules))
    decision = decide(rules.without(doubtful) if doubtful else rules, facts)
    judgement = decision.judgement
    if rules.business and decision.rule == "error":
        return None
    if judgement and (judgement.lacks or judgement.unchecked):
        return decision if _failed_the_same(record, ran, rules, judgement.unchecked) else None
    if decision.rule == "commands" and _commands(ran) != _commands(rules):
        return None
    return decision if decision.verdict is DENY or not doubtful else None


@lru_cache(maxsize=1_024)
def _sees_the_same_resources(ran: Rules, rules: Rules) -> bool:
    variables = {name for layer in rules.layers for name in layer.path_variables}
    were_recorded = variables <= {name for layer in ran.layers for name in layer.path_variables}
    return were_recorded and all(kinds == ran.resources.get(name) for name, kinds in rules.resources.items())


def _commands(rules: Rules) -> set[str]:
    """The ledger holds which of these a command matched, and not the command."""
    return {text for layer in rules.layers if layer.commands for text in layer.commands.texts}


def _is_told(rule: ArgumentRule, facts: CallFacts, ran: Rules) -> bool:
    if (values := facts.values.get(rule.argument)) is None:
        return False
    if rule.constraint.max_total is not None and rule.argument not in facts.totals and facts.calls:
        return False
    made = [(test, each.data.operand(test)) for each in ran.tested.get(rule.argument, ()) for test in each.tests]
    new_tests = (test for test in rule.constraint.tests if (test, rule.constraint.data.operand(test)) not in made)
    return not any(_needs_the_guard(test, values) for test in new_tests)


def _needs_the_guard(test: str, values: Sequence[Value]) -> bool:
    return test in ("equals_principal", "from") or (test in ("one_of", "like") and any(it.opaque for it in values))


def _business_facts(record: BusinessRecord, ran: Rules, rules: Rules) -> BusinessFacts:
    """With the guard's word for each clause that is the same, wherever it now stands."""
    from governed.policy.business.disclosure import facts_in_clear

    assert ran.business and rules.business
    facts = facts_in_clear(ran.business, ran.recorded, record)
    results = {it.that.normal_form: said.holds for it, said in zip(ran.business.clauses, record.clauses, strict=False)}
    assert facts.attested
    clauses = _KnownResults(results.get(clause.that.normal_form) for clause in rules.business.clauses)
    facts = replace(facts, attested=replace(facts.attested, clauses=clauses, unchecked=None))
    # The arguments of a lookup are sealed, so its result serves only a condition that asks for the same.
    return facts if _lookups(rules) <= _lookups(ran) else replace(facts, looked_up={})


class _KnownResults(list[Any]):
    def __getitem__(self, index: Any) -> Any:
        if (holds := super().__getitem__(index)) is None:
            raise SealedError
        return holds


@lru_cache(maxsize=1_024)
def _lookups(rules: Rules) -> set[str]:
    """One that is made for each item of a list counts as the whole condition that it stands in."""
    found = set()
    for condition in (it for part in (rules.business.parts if rules.business else ()) for it in part.conditions):
        for node in (each for each in condition.nodes if isinstance(each, LookUp)):
            is_for_an_item = any(isinstance(each, Variable) for each in nodes_in(node))
            found.add(condition.normal_form if is_for_an_item else normal_form(node))
    return found


def _failed_the_same(record: ToolDecided, ran: Rules, rules: Rules, unchecked: str | None) -> bool:
    """Whether it is the very rule which the guard couldn't work out either."""
    recorded = record.facts.business and record.facts.business.unchecked
    return bool(recorded and unchecked) and [*_forms(ran, recorded)] == [*_forms(rules, unchecked)]


def _forms(rules: Rules, rule: object) -> Iterator[str]:
    parts = (part for part in (rules.business.parts if rules.business else ()) if part.rule == rule)
    return (condition.normal_form for part in parts for condition in part.conditions)
