"""Binds the names in a condition: to a macro's variable, a `let`, a lookup, or what every condition sees."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from msgspec.structs import replace

from governed import limits
from governed.errors import suggest
from governed.policy.conditions import parsing
from governed.policy.conditions.evaluating import Evaluator, EvaluatorMaker
from governed.policy.conditions.operations import FUNCTIONS, LOGIC, regex
from governed.policy.conditions.stops import ConditionError
from governed.policy.conditions.syntax import (
    ROOTS,
    Apply,
    ConditionSlip,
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
    normal_form,
)
from governed.policy.conditions.times import CALENDAR, zone_named

_NAMED_FUNCTIONS = [name for name in FUNCTIONS if name[0].isalpha()]
_MACROS = ("all", "exists", "exists_one", "map", "filter", "has")
_OF_CEL = "true false null in as break const continue else for function if import let loop package namespace return var"
_OF_CEL += " void while bool bytes list uint type null_type getMilliseconds"
TAKEN_NAMES = frozenset((*ROOTS, *_NAMED_FUNCTIONS, *_MACROS, *_OF_CEL.split()))  # no `let` or lookup may have one
_DEEPEST_LET = 12


@dataclass(frozen=True)
class Condition:
    """Or any other expression of a policy, such as a limit's amount."""

    text: str
    tree: Node
    evaluate: Evaluator

    @cached_property
    def normal_form(self) -> str:
        return normal_form(self.tree)

    @cached_property
    def nodes(self) -> list[Node]:
        return list(nodes_in(self.tree))

    def __str__(self) -> str:
        return " ".join(line.strip() for line in self.text.splitlines())


class Vocabulary:
    """The names that one rule's conditions may use, besides `ROOTS`. Each method raises `ConditionSlip`."""

    def __init__(self, lookups: Mapping[str, Lookup], lets: Mapping[str, str]) -> None:
        self._lookups = lookups
        self._lets = lets
        self._resolved: dict[str, Let] = {}
        self._entered: list[str] = []
        self._maker = EvaluatorMaker()

    def condition(self, text: str) -> Condition:
        tree = self._tree(text)
        return Condition(text, tree, self._maker.make(tree))

    def type_of(self, text: str, arguments: Mapping[str, str] = {}) -> str:
        """Has the CEL library check it. `arguments` are those whose types are known."""
        variables = [(name, "DYN") for name in self._lets] + [(f"args.{name}", it) for name, it in arguments.items()]
        lookups = [(name, len(lookup.parameters)) for name, lookup in self._lookups.items()]
        return parsing.check_types(text, tuple(variables), tuple(lookups))

    def _tree(self, text: str) -> Node:
        tree = self._resolve(parsing.parse(text), frozenset())
        if next(islice(nodes_in(tree), limits.CONDITION_NODES, None), None):
            raise ConditionSlip(f"with each `let` written out, its size {limits.over('CONDITION_NODES')}", None)
        return tree

    def _resolve(self, node: Node, variables: frozenset[str]) -> Node:
        def each_of(nodes: tuple[Node, ...]) -> tuple[Node, ...]:
            return tuple(self._resolve(each, variables) for each in nodes)

        match node:
            case Select(Name("earlier"), tool, at):
                return Earlier(tool, at)
            case Name(name):
                return Variable(name) if name in variables else self._name(node, variables)
            case Select(operand) | Has(operand):
                return replace(node, operand=self._resolve(operand, variables))
            case ListOf(items):
                return ListOf(each_of(items))
            case MapOf(keys, values):
                return MapOf(keys, each_of(values))
            case Apply(function, operands) if function in self._lookups:
                return self._look_up(node, each_of(operands))
            case Apply(_, operands):
                self._check_function(node)
                return replace(node, operands=each_of(operands))
            case Macro(kind, over, variable, test, change, at):
                if variable in ROOTS:
                    raise ConditionSlip(f"`{variable}` can't name an item", at)
                test, change = (self._resolve(each, variables | {variable}) for each in (test, change))
                return Macro(kind, self._resolve(over, variables), variable, test, change, at)
        return node

    def _name(self, node: Name, variables: frozenset[str]) -> Node:
        name = node.name
        if name == "earlier":
            raise ConditionSlip(
                "`earlier` needs a tool's name", node.at, "Write, for example, `size(earlier.pay) > 0`."
            )
        if name in ROOTS:
            return node
        if name in self._lets:
            return self._let(node)
        if name in self._lookups:
            written = f"{name}({', '.join(self._lookups[name].parameters)})"
            raise ConditionSlip(
                f"`{name}` is a lookup", node.at, f"Call it, as in `{written}`. An argument is `args.{name}`."
            )
        known = [*ROOTS, *self._lets, *variables]
        advice = suggest(name, [*known, "true", "false", "null"])
        raise ConditionSlip(
            f"nothing is named `{name}`", node.at, f"{advice} An argument is `args.{name}`, and text stands in quotes."
        )

    def _let(self, node: Name) -> Let:
        name = node.name
        if name in self._entered or len(self._entered) > _DEEPEST_LET:
            raise ConditionSlip(f"`{name}` is defined by way of itself, or of more than {_DEEPEST_LET} others", node.at)
        if name not in self._resolved:
            self._entered.append(name)
            try:
                self._resolved[name] = Let(name, self._tree(self._lets[name]), self._lets[name])
            except ConditionSlip as slip:
                raise ConditionSlip(f"in `{name}`, {slip.message}", node.at, slip.advice) from None
            finally:
                self._entered.pop()
        return self._resolved[name]

    def _look_up(self, node: Apply, operands: tuple[Node, ...]) -> LookUp:
        lookup = self._lookups[node.function]
        if len(operands) != len(lookup.parameters):
            wanted = ", ".join(lookup.parameters) or "no argument"
            raise ConditionSlip(f"the lookup `{lookup.name}` takes {wanted}, and is given {len(operands)}", node.at)
        return LookUp(lookup, operands)

    def _check_function(self, node: Apply) -> None:
        """What is written out is tried now, so that a slip in it doesn't wait for the first call."""
        name = node.function
        if name in _MACROS:
            raise ConditionSlip(f"`{name}` isn't used that way", node.at, "Write, for example, `list.all(i, i > 0)`.")
        if name not in FUNCTIONS and name not in LOGIC:
            advice = suggest(name, [*self._lookups, *_NAMED_FUNCTIONS, *_MACROS])
            raise ConditionSlip(f"no function or lookup is named `{name}`", node.at, advice)
        try:
            match node.operands:
                case (Constant(value),) if name in ("timestamp", "duration"):
                    FUNCTIONS[name](value)
                case (_, Constant(str() as pattern)) if name == "matches":
                    regex(pattern)
                case (_, Constant(str() as zone)) if name in CALENDAR:
                    zone_named(zone)
        except ConditionError as error:
            raise ConditionSlip(str(error), node.at) from None
