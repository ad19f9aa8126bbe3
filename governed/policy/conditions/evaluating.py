"""Turns a condition's tree into a function of an `Evaluation`, once, so that no call has to walk the tree."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from governed import limits
from governed.policy.conditions.operations import FUNCTIONS
from governed.policy.conditions.stops import SEALED, ConditionError, Sealed, SealedError, Uncheckable, misfit
from governed.policy.conditions.syntax import (
    Apply,
    Constant,
    Earlier,
    Has,
    Let,
    ListOf,
    LookUp,
    Lookup,
    Macro,
    MapOf,
    Name,
    Node,
    Select,
    Variable,
    nodes_in,
)

_AT_ANY_SIZE = frozenset(("size", "_[_]", "!_", "dyn"))  # these cost the same however large their operands are
_CHARACTERS_A_STEP = 64
_LARGE = frozenset((list, dict))


class Evaluation:
    """What the conditions of one decision share. A subclass says where looked-up values and earlier calls come from."""

    __slots__ = ("has_passed_sealed", "named", "roots", "steps", "variables")

    def __init__(self, roots: Mapping[str, Any]) -> None:
        self.roots = roots
        self.variables: dict[str, Any] = {}
        self.named: dict[object, Any] = {}  # each `let` that has been worked out
        self.steps = 0
        self.has_passed_sealed = False  # so it may be in a branch that the guard never took

    def look_up(self, lookup: Lookup, values: list[Any]) -> Any:
        raise NotImplementedError

    def earlier(self, tool: str) -> Any:
        raise NotImplementedError

    def spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > limits.CONDITION_STEPS:
            raise Uncheckable(f"its work {limits.over('CONDITION_STEPS')}")

    def spend_on(self, values: Iterable[Any]) -> None:
        """Before an operation that may read all of them."""
        pending = list(values)
        while pending:
            value = pending.pop()
            if type(value) is str:
                self.spend(len(value) // _CHARACTERS_A_STEP)
            elif type(value) in _LARGE:
                self.spend(len(value))
                pending += value.values() if type(value) is dict else value


Evaluator = Callable[[Evaluation], Any]


class EvaluatorMaker:
    """Conditions that are made by the same one share their `let`s."""

    def __init__(self) -> None:
        self._lets: dict[str, Evaluator] = {}

    def make(self, node: Node) -> Evaluator:
        match node:
            case Constant(value):
                return lambda _: value
            case Name(name):
                return lambda evaluation: evaluation.roots[name]
            case Variable(name):
                return lambda evaluation: evaluation.variables[name]
            case Earlier(tool):
                return lambda evaluation: evaluation.earlier(tool)
            case Let(name, value):
                if name not in self._lets:
                    self._lets[name] = _once(self.make(value))
                return self._lets[name]
            case Select(operand, field):
                return _select(self.make(operand), field)
            case Has(operand, field):
                return _has(self.make(operand), field)
            case ListOf(items):
                made = [*map(self.make, items)]
                return lambda evaluation: [each(evaluation) for each in made]
            case MapOf(keys, values):
                entries = [*zip(keys, map(self.make, values), strict=True)]
                return lambda evaluation: {key: each(evaluation) for key, each in entries}
            case LookUp(lookup, operands):
                made = [*map(self.make, operands)]
                return lambda evaluation: evaluation.look_up(lookup, [each(evaluation) for each in made])
            case Macro():
                return self._macro(node)
            case Apply():
                return self._apply(node)

    def _apply(self, node: Apply) -> Evaluator:
        operands = [*map(self.make, node.operands)]
        if node.function in ("_&&_", "_||_"):
            settling = node.function == "_||_"
            return lambda evaluation: _settled(settling, operands, evaluation)
        if node.function == "_?_:_":
            test, first, second = operands
            return lambda evaluation: first(evaluation) if _truth(test(evaluation)) else second(evaluation)
        function = FUNCTIONS[node.function]
        if node.function in ("timestamp", "duration") and isinstance(written := node.operands[0], Constant):
            value = function(written.value)
            return lambda _: value
        if node.function in _AT_ANY_SIZE:
            return lambda evaluation: function(*[each(evaluation) for each in operands])
        return _binary(function, *operands) if len(operands) == 2 else _metered(function, operands)

    def _macro(self, node: Macro) -> Evaluator:
        over, name = self.make(node.over), node.variable
        test, change = self.make(node.test), self.make(node.change)
        steps = sum(1 for part in (node.test, node.change) for _ in nodes_in(part))
        kind = node.kind

        def for_each(evaluation: Evaluation) -> Any:
            items, variables = _items_of(kind, over(evaluation)), evaluation.variables

            def turns() -> Iterable[Evaluator]:
                for variables[name] in items:
                    evaluation.spend(steps)
                    yield test

            outer = variables.get(name)
            try:
                if kind == "map":
                    return [change(evaluation) for each in turns() if _truth(each(evaluation))]
                if kind == "exists_one":
                    return sum(_truth(each(evaluation)) for each in turns()) == 1
                return _settled(kind == "exists", turns(), evaluation)
            finally:
                variables[name] = outer

        return for_each


def _once(work_out: Evaluator) -> Evaluator:
    def named(evaluation: Evaluation) -> Any:
        if work_out not in evaluation.named:
            evaluation.named[work_out] = work_out(evaluation)
        return evaluation.named[work_out]

    return named


def _select(operand: Evaluator, field: str) -> Evaluator:
    def select(evaluation: Evaluation) -> Any:
        holder = operand(evaluation)
        if type(holder) is dict:
            if field in holder:
                return holder[field]
            raise ConditionError(f"there is no `{field}`")
        if type(holder) is Sealed:
            return holder.known.get(field, SEALED)
        raise misfit(f".{field}", holder)

    return select


def _has(operand: Evaluator, field: str) -> Evaluator:
    def has(evaluation: Evaluation) -> bool:
        holder = operand(evaluation)
        if type(holder) is dict:
            return field in holder
        if type(holder) is Sealed and field in holder.known:
            return True
        raise misfit("has", holder)

    return has


def _binary(function: Callable[[Any, Any], Any], first: Evaluator, second: Evaluator) -> Evaluator:
    """Most operations are on two small values, which cost no step of their own."""

    def apply(evaluation: Evaluation) -> Any:
        left, right = first(evaluation), second(evaluation)
        if _is_large(left) or _is_large(right):
            evaluation.spend_on((left, right))
        return function(left, right)

    return apply


def _is_large(value: Any) -> bool:
    return len(value) >= _CHARACTERS_A_STEP if type(value) is str else type(value) in _LARGE


def _metered(function: Callable[..., Any], operands: list[Evaluator]) -> Evaluator:
    def apply(evaluation: Evaluation) -> Any:
        values = [each(evaluation) for each in operands]
        evaluation.spend_on(values)
        return function(*values)

    return apply


def _truth(value: object) -> bool:
    if type(value) is not bool:
        raise misfit("a test", value)
    return value


def _settled(settling: bool, tests: Iterable[Evaluator], evaluation: Evaluation) -> bool:
    """`settling` as soon as one test gives that, even if an earlier one met an error."""
    failure: ConditionError | None = None
    for test in tests:
        try:
            if _truth(test(evaluation)) is settling:
                return settling
        except SealedError as error:
            failure, evaluation.has_passed_sealed = error, True
        except ConditionError as error:
            failure = failure or error
    if failure:
        raise failure
    return not settling


def _items_of(macro: str, value: Any) -> list[Any]:
    """A map stands for its keys, sorted."""
    if type(value) is dict:
        return sorted(value, key=lambda key: (isinstance(key, str), key))
    if type(value) is not list:
        raise misfit(macro, value)
    return value
