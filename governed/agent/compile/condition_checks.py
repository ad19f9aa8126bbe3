"""Holds each condition to the tools that it bears on: their arguments' names and types, and the tools and labels."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from governed.agent.compile.result_shapes import result_shape
from governed.errors import suggest
from governed.formats.node import Place
from governed.policy.arguments import name_matches
from governed.policy.business.business_file import slips_at
from governed.policy.business.business_rules import written_parts
from governed.policy.conditions.syntax import (
    Apply,
    ConditionSlip,
    Constant,
    Earlier,
    Has,
    Let,
    LookUp,
    Macro,
    Name,
    Node,
    Select,
    Variable,
    parts_of,
)
from governed.policy.layer import Layer
from governed.policy.shape import ANYTHING, Field, Fields, Items, Leaf, Recursion, Shape, Slot, shape_of

Specs = Sequence[tuple[str, Mapping[str, Any]]]
Functions = Mapping[str, Callable[..., Any] | None]  # behind the tools, by name
_COMPARISONS = ("_==_", "_!=_", "_<_", "_<=_", "_>_", "_>=_")
_KINDS = {"string": "text", "integer": "a number", "number": "a number", "boolean": "true or false"}
_PRINCIPAL: Shape = (Fields(None, {}, ANYTHING),)
_TYPES = {"string": "STRING", "integer": "INT", "number": "INT", "boolean": "BOOL"}


def check_conditions(layer: Layer, tools: Specs, labels: Collection[str], functions: Functions) -> None:
    """Under several tools, an argument need be only one's. The others' calls are denied if a condition reads it."""
    for each in written_parts(layer):
        place = layer.place(each.part.rule) or Place(layer.name)
        for name in each.tools:
            if "*" not in name and name not in dict(tools):
                raise place.error(f"no tool is named `{name}`", suggest(name, dict(tools)))
        arguments = _shape_of_all(each.tools, tools)
        for condition in each.part.conditions if arguments else ():
            with slips_at(place, each.part.rule, condition.text):
                _NameCheck(arguments, tools, labels, functions).shape(condition.tree, {})
                each.vocabulary.type_of(condition.text, _known_types(arguments))


def _shape_of_all(patterns: Sequence[str], tools: Specs) -> Shape:
    matching = (spec for name, spec in tools if any(name_matches(pattern, name) for pattern in patterns))
    return tuple(option for spec in matching for option in shape_of(spec["parameters"]))


def _known_types(arguments: Shape) -> dict[str, str]:
    """Of the arguments that are always one kind of plain value."""
    types: dict[str, set[str | None]] = {}
    for field in (it for option in arguments if isinstance(option, Fields) for it in option.declared.values()):
        for option in field.shape:
            is_plain = isinstance(option, Leaf) and field.is_required
            types.setdefault(field.name, set()).add(_TYPES.get(getattr(option, "type", "")) if is_plain else None)
    return {name: str(*kinds) for name, kinds in types.items() if len(kinds) == 1 and None not in kinds}


class _NameCheck:
    def __init__(self, arguments: Shape, tools: Specs, labels: Collection[str], functions: Functions) -> None:
        self._functions = functions
        self._arguments = arguments
        self._tools = tools
        self._labels = labels

    def shape(self, node: Node, variables: Mapping[str, Shape]) -> Shape:
        """What the node may be, as far as the tools' schemas say. Raises `ConditionSlip`."""
        match node:
            case Name("args"):
                return self._arguments
            case Name("principal"):
                return _PRINCIPAL
            case Select(Name("principal"), "id"):
                return (Leaf("string"),)
            case Select(Name("principal"), "attributes", at):
                raise ConditionSlip("a principal's attributes stand right under it", at, "Write `principal.NAME`.")
            case Constant(value) if value is not None:
                return (Leaf("string" if type(value) is str else "boolean" if type(value) is bool else "number"),)
            case Variable(name):
                return variables[name]
            case Earlier():
                return self._earlier(node)
            case Let(name, value):
                try:
                    return self.shape(value, {})
                except ConditionSlip as slip:
                    raise ConditionSlip(f"in `{name}`, {slip.message}", None, slip.advice) from None
            case Select(operand, field, at) | Has(operand, field, at):
                return _field_of(self.shape(operand, variables), field, at)
            case Macro(kind, over, variable, test, change):
                inside = {**variables, variable: _item_of(self.shape(over, variables))}
                self.shape(test, inside)
                changed = self.shape(change, inside)
                return (Items((), changed),) if kind == "map" else ANYTHING
            case Apply("@in", (Constant(str() as label), Name("labels")), at) if label not in self._labels:
                raise ConditionSlip(f"no label is named `{label}`", at, suggest(label, self._labels))
        shapes = [self.shape(part, variables) for part in parts_of(node)]
        match node:
            case LookUp(lookup):
                return result_shape(self._functions.get(lookup.tool))
            case Apply("_[_]"):
                return _item_of(shapes[0])
            case Apply(function, _, at) if function in _COMPARISONS:
                _check_comparable(function.strip("_"), *shapes, at=at)
        return ANYTHING

    def _earlier(self, node: Earlier) -> Shape:
        if node.tool not in dict(self._tools):
            raise ConditionSlip(f"no tool is named `{node.tool}`", node.at, suggest(node.tool, dict(self._tools)))
        parts = {
            "args": _shape_of_all([node.tool], self._tools),
            "result": result_shape(self._functions.get(node.tool)),
        }
        call = Fields(None, {name: Field(name, Slot(name), shape, True) for name, shape in parts.items()}, ())
        return (Items((), (call,)),)


def _check_comparable(sign: str, *sides: Shape, at: int) -> None:
    """Values of different kinds are never equal, so `!=` would let every call through."""
    left, right = map(_kinds_of, sides)
    if left and right and left.isdisjoint(right):
        named = " and ".join(" or ".join(sorted(side)) for side in (left, right))
        raise ConditionSlip(f"`{sign}` compares {named}", at, "Values of different kinds are never equal.")


def _kinds_of(shape: Shape) -> set[str]:
    """Besides null. Empty if it may be anything."""
    if _is_open(shape):
        return set()
    kinds = {_KINDS.get(each.type or "", "") for each in shape if isinstance(each, Leaf)} - {""}
    return kinds | {"a list" if isinstance(each, Items) else "a record" for each in shape if not isinstance(each, Leaf)}


def _is_open(shape: Shape) -> bool:
    return any(isinstance(each, Recursion) or (isinstance(each, Leaf) and each.type is None) for each in shape)


def _field_of(shape: Shape, name: str, at: int) -> Shape:
    records = [option for option in shape if isinstance(option, Fields)]
    fields = [field for record in records for field in record.declared.values()]
    found = [option for field in fields if field.name == name for option in field.shape or ANYTHING]
    found += [option for record in records for option in record.others]
    if _is_open(shape):
        return ANYTHING
    if not found:
        advice = suggest(name, {field.name for field in fields}) if records else "What stands before it has no fields."
        raise ConditionSlip(f"there is no argument or field `{name}`", at, advice)
    return tuple(found)


def _item_of(shape: Shape) -> Shape:
    lists = [option for option in shape if isinstance(option, Items)]
    if _is_open(shape) or any(isinstance(option, Fields) for option in shape):
        return ANYTHING
    return tuple(option for each in lists for inner in (*each.first, each.rest) for option in inner) or ANYTHING
