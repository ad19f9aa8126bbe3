"""The tree of a condition. `at` is a place in its text, in characters from 0."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from decimal import Decimal

from msgspec import Struct

from governed.formats.canonical import exact

ROOTS = ("args", "principal", "now", "labels", "earlier")  # the names that every condition may use


class ConditionSlip(Exception):
    """A text that can't be a condition."""

    def __init__(self, message: str, at: int | None, advice: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.at = at
        self.advice = advice

    def pointed_out(self, text: str) -> str:
        """The line that is at fault with a mark under the place, and then the advice."""
        if self.at is None:
            return self.advice
        start = max(text.rfind("\n", 0, self.at) + 1, self.at - 60)
        line = text[start:].partition("\n")[0][:120].replace("\t", " ")
        return f"  {line}\n  {' ' * (self.at - start)}^\n{self.advice}".rstrip()


class Constant(Struct, frozen=True):
    value: str | int | Decimal | bool | None


class Name(Struct, frozen=True):
    """Once names are resolved, it is one of `ROOTS`."""

    name: str
    at: int


class Select(Struct, frozen=True):
    """`operand.field`, or `operand["field"]`."""

    operand: Node
    field: str
    at: int


class Has(Struct, frozen=True):
    operand: Node
    field: str
    at: int


class Apply(Struct, frozen=True):
    """An operator or a function, under CEL's name for it, such as `_<=_`. A method's target is its first operand."""

    function: str
    operands: tuple[Node, ...]
    at: int


class ListOf(Struct, frozen=True):
    items: tuple[Node, ...]


class MapOf(Struct, frozen=True):
    keys: tuple[str | int, ...]  # sorted
    values: tuple[Node, ...]


class Macro(Struct, frozen=True):
    """`all`, `exists` or `exists_one` of `test`; or `map`, which gives `change` of each item that passes `test`."""

    kind: str
    over: Node
    variable: str
    test: Node
    change: Node
    at: int


# The rest take the place of names, as those are resolved.


class Variable(Struct, frozen=True):
    """That of a macro."""

    name: str


class Let(Struct, frozen=True):
    name: str
    value: Node
    text: str


class Lookup(Struct, frozen=True):
    name: str
    tool: str
    parameters: tuple[str, ...]


class LookUp(Struct, frozen=True):
    lookup: Lookup
    operands: tuple[Node, ...]


class Earlier(Struct, frozen=True):
    tool: str
    at: int


Node = Constant | Name | Select | Has | Apply | ListOf | MapOf | Macro | Variable | Let | LookUp | Earlier


def parts_of(node: Node) -> tuple[Node, ...]:
    match node:
        case Select(operand) | Has(operand) | Let(_, operand):
            return (operand,)
        case Apply(_, operands) | LookUp(_, operands) | ListOf(operands) | MapOf(_, operands):
            return operands
        case Macro(_, over, _, test, change):
            return over, test, change
    return ()


def nodes_in(node: Node) -> Iterator[Node]:
    """The node and all beneath it, through each `let`."""
    pending = [node]
    while pending:
        yield (found := pending.pop())
        pending += parts_of(found)


def conjuncts(node: Node) -> Iterator[Node]:
    """The parts that must all be true for the whole to be."""
    if isinstance(node, Let) or (isinstance(node, Apply) and node.function == "_&&_"):
        for part in parts_of(node):
            yield from conjuncts(part)
    else:
        yield node


def normal_form(node: Node, variables: Mapping[str, int] = {}, depth: int = 0) -> str:
    """The same for two trees that differ only in spacing, or in the names of variables, `let`s and lookups.

    A limit's count is stored under a digest of this, so it may never change.
    """

    def listed(*nodes: Node) -> str:
        return " ".join(normal_form(each, variables, depth) for each in nodes)

    match node:
        case Constant(value):
            return str(exact(value)) if isinstance(value, Decimal) else json.dumps(value)
        case Name(name):
            return name
        case Variable(name):
            return f"#{variables[name]}"
        case Let(_, value):
            return normal_form(value, {}, depth)
        case Select(operand, field):
            return f"(. {listed(operand)} {json.dumps(field)})"
        case Has(operand, field):
            return f"(has {listed(operand)} {json.dumps(field)})"
        case Apply(function, operands):
            return f"({function} {listed(*operands)})"
        case ListOf(items):
            return f"[{listed(*items)}]"
        case MapOf(keys, values):
            return f"{{{json.dumps(keys)} {listed(*values)}}}"
        case LookUp(lookup, operands):
            return f"(lookup {json.dumps([lookup.tool, *lookup.parameters])} {listed(*operands)})"
        case Earlier(tool):
            return f"(earlier {json.dumps(tool)})"
        case Macro(kind, over, variable, test, change):
            inside = {**variables, variable: depth}
            body = " ".join(normal_form(each, inside, depth + 1) for each in (test, change))
            return f"({kind} {listed(over)} {body})"
