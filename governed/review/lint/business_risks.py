"""Business rules that are valid, and probably not what their author meant. Each is a check, a layer, a rule and why."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from governed.policy.conditions.syntax import LookUp
from governed.policy.layer import Layer
from governed.policy.rules import Rules

Found = tuple[str, Layer, str, str]


def unused(layer: Layer, tools: Sequence[Rules]) -> Iterator[Found]:
    """`tools` are all that the layer bears on."""
    businesses = [rules.business for rules in tools if rules.business]
    called = {lookup.name for each in businesses for owner, lookup in each.lookups if owner is layer}
    counted = {limit.name for each in businesses for limit in each.limits if limit.layer is layer}
    for name in sorted(layer.data.lookups.keys() - called):
        yield "unused-rule", layer, f"lookups.{name}", "no condition calls this lookup"
    for name in sorted(layer.data.limits.keys() - counted):
        yield "unused-rule", layer, f"limits.{name}", "this limit names no tool that a skill has"


def unlocked(rules: Rules) -> Iterator[Found]:
    """Two runs can both pass a check of a record before either has changed it."""
    if not rules.business or rules.business.locks or rules.spec.idempotent or rules.denials:
        return
    for clause in rules.business.clauses:
        if any(isinstance(node, LookUp) for node in clause.that.nodes):
            why = f"another run can change the record between this check and {rules.tool}; add a `lock`"
            yield "unlocked-check", clause.layer, clause.rule, why
            return
