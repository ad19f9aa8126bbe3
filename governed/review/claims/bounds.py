"""The most that calls can add up to with no approver asked. Each figure is one that no runs can pass."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import reduce
from itertools import islice, product
from typing import TYPE_CHECKING

from governed.manifest.manifest import rulebook_of
from governed.policy.arguments import EXACT, Constraint
from governed.policy.conditions.syntax import Apply, Constant, Name, Node, Select, conjuncts, normal_form
from governed.policy.rules import Rules
from governed.review.claims.reaches import Reach
from governed.review.rules.parameters import options

if TYPE_CHECKING:
    from governed.policy.business.business_rules import Limit

NO_LIMIT = Decimal("Infinity")
_ZERO, _ONE = Decimal(0), Decimal(1)
_MOST_CHOICES = 2_000  # of one limit for each reach. Any choice gives a true bound, and these are tried for the least.


@dataclass(frozen=True, slots=True)
class Measure:
    amount: Node | None  # None: each call counts as one
    per: Sequence[Node] = ()
    seconds: int | None = None

    def is_counted_by(self, limit: Limit) -> bool:
        """Whether the two add up the same thing."""
        return _form(self.amount) == (limit.amount.normal_form if limit.amount else None)


@dataclass(frozen=True, slots=True)
class _Allowance:
    """Calls that one count holds back can take `shares` of it in the measure's time, each worth at most `worth`."""

    count: tuple[str, float]  # with the span in which the last of those calls sees all the others
    shares: Decimal
    worth: Decimal


def most_across_runs(reaches: Sequence[Reach], measure: Measure) -> Decimal:
    """For one value of the measure's `per`, in any one window."""
    counting = (reach.rules for reach in reaches if most_in_a_call(reach.rules, measure.amount))
    choices = {tuple(sorted(_allowances(rules, measure), key=_total_of_one)): None for rules in counting}
    return min(map(_total, islice(product(*choices), _MOST_CHOICES)), default=NO_LIMIT)


def most_in_a_run(reaches: Sequence[Reach], amount: Node | None) -> Decimal:
    """For the reaches of one tool in one agent, whose calls a run counts together."""
    if not reaches:
        return _ZERO
    every = [reach.rules for reach in reaches]
    budget = rulebook_of(reaches[0].root).spec.budget.max_tool_calls
    calls = min(_least([budget]), max(_least(each.most for each in rules.call_limits) for rules in every))
    total = max(_least(each.max_total for each in _constraints(rules, amount)) for rules in every)
    keys = [each.tree for rules in every for limit in _limits(rules) for each in limit.per]
    for_good = Measure(amount, [key for key in keys if _field_of(key, "principal")])  # a run has one principal
    largest = max(most_in_a_call(rules, amount) for rules in every)
    return min(_times(calls, largest), total, most_across_runs(reaches, for_good))


def most_in_a_call(rules: Rules, amount: Node | None) -> Decimal:
    """A negative amount counts as zero."""
    if amount is None:
        return _ONE
    bounds = [bound for each in _constraints(rules, amount) for bound in (each.max, each.max_total)]
    bounds += [limit.most for limit in _limits(rules) if Measure(amount).is_counted_by(limit)]
    for clause in rules.business.clauses if rules.business else ():
        bounds += [_bound_in(node, amount) for node in conjuncts(clause.that.tree)]
    return max(_least(bounds), _ZERO)


def _allowances(rules: Rules, measure: Measure) -> Iterator[_Allowance]:
    span = measure.seconds or math.inf
    for limit in _limits(rules):
        if not {each.normal_form for each in limit.per} <= {*map(normal_form, measure.per)}:
            continue  # other values of its `per` have other counts
        seen = min(limit.window.length, span)
        windows = _ONE if seen == span else NO_LIMIT if span == math.inf else Decimal(math.ceil(span / seen))
        count, shares = (limit.window.counter, seen), _times(limit.most, windows)
        if measure.is_counted_by(limit):
            yield _Allowance(count, shares, _ONE)
        elif limit.amount is None:
            yield _Allowance(count, shares, most_in_a_call(rules, measure.amount))


def _total(chosen: Sequence[_Allowance]) -> Decimal:
    """Those that share a count share its allowance."""
    groups = [[each for each in chosen if each.count == count] for count in {each.count for each in chosen}]
    totals = (_times(max(it.shares for it in group), max(it.worth for it in group)) for group in groups)
    return reduce(EXACT.add, totals, _ZERO)


def _total_of_one(allowance: _Allowance) -> Decimal:
    return _total([allowance])


def _constraints(rules: Rules, amount: Node | None) -> Sequence[Constraint]:
    """Those on the argument that is the amount. A rule on a list bounds each item, and not the whole."""
    name = _field_of(amount, "args")
    kinds = {option.get("type") for option in options(rules.spec.parameters.get("properties", {}).get(name))}
    return rules.tested.get(name or "", ()) if kinds <= {"integer", "number", "string", "null"} else ()


def _bound_in(node: Node, amount: Node) -> Decimal | None:
    match node:
        case Apply("_<=_" | "_<_" | "_==_", (value, Constant(int() | Decimal() as bound))) | Apply(
            "_>=_" | "_>_" | "_==_", (Constant(int() | Decimal() as bound), value)
        ) if normal_form(value) == normal_form(amount):
            return Decimal(bound)
    return None


def _field_of(node: Node | None, root: str) -> str | None:
    match node:
        case Select(Name(name), field) if name == root:
            return field
    return None


def _limits(rules: Rules) -> Sequence[Limit]:
    return rules.business.limits if rules.business else ()


def _form(node: Node | None) -> str | None:
    return None if node is None else normal_form(node)


def _least(bounds: Iterable[Decimal | int | None]) -> Decimal:
    return min((Decimal(each) for each in bounds if each is not None), default=NO_LIMIT)


def _times(first: Decimal, second: Decimal) -> Decimal:
    return EXACT.multiply(first, second) if first and second else _ZERO
