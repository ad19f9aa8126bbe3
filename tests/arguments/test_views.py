"""What is read from one shape: a condition's `args`, the names that a `*` stands for, and what no call is without."""

from collections import OrderedDict
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, NotRequired

import pytest
from pydantic import BaseModel, Field, RootModel
from typing_extensions import TypedDict

from governed.policy.shape import Names, is_required, shape_of
from governed.policy.value_search import replace_at, values_at
from tests.arguments.planting import Probe
from tests.arguments.test_names import NUMBER, holding, mapping_of, reached
from tests.arguments.test_shapes import TEXT, ruled, taking
from tests.kit import call


class Line(BaseModel):
    unit_price: int = Field(alias="unitPrice")


class Gift(BaseModel):
    card_number: int = Field(alias="cardNumber")


class Basket(TypedDict):
    first_line: NotRequired[Line]
    note: NotRequired[str]


@dataclass
class Renamed:
    unit_price: int = field(default=Field(alias="unitPrice"))


LINE = {"unitPrice": 5}


@pytest.mark.parametrize(
    ("annotation", "sent", "seen"),
    [
        (Renamed, LINE, "{'unitPrice': 5}"),
        (list[Renamed] | None, [LINE], "[{'unitPrice': 5}]"),
        (RootModel[list[Renamed]], [LINE], "[{'unitPrice': 5}]"),
        (dict[str, Renamed], {"a": LINE}, "{'a': {'unitPrice': 5}}"),
        (Gift | Renamed, LINE, "{'unitPrice': 5}"),
        (Basket, {"first_line": LINE}, "{'first_line': {'unitPrice': 5}}"),
        (set[int], [8, 1], "[1, 8]"),
        (list[int], [8, 1], "[8, 1]"),
    ],
)
async def test_a_condition_sees_arguments_under_the_names_that_the_model_uses(annotation, sent, seen):
    policy = {"tools": {"probe": {"require": [f"dyn(args.x) == {seen}"]}}}
    assert (await call(taking(annotation), {"x": sent}, policy=policy)).ok


@pytest.mark.parametrize("kind", [dict, OrderedDict, MappingProxyType])
def test_one_changed_value_among_others_is_replaced_in_a_copy(kind):
    shape, given = shape_of(holding(x=mapping_of(TEXT))), kind({"a": "keep", "b": "change"})
    changed = replace_at(shape, {"x": given}, "x.*", lambda it: "new" if it.value == "change" else it.value)["x"]
    assert (changed, given["b"]) == ({"a": "keep", "b": "new"}, "change")
    assert type(changed) is (dict if kind is MappingProxyType else kind)


def test_a_schema_that_is_only_itself_has_no_end_and_is_read_all_the_same():
    schema = holding(x={"$ref": "#/$defs/a"}) | {"$defs": {"a": {"anyOf": [{"$ref": "#/$defs/a"}, NUMBER]}}}
    assert values_at(shape_of(schema), {"x": 3}, "x") == [3]


@pytest.mark.parametrize(
    ("schema", "name", "value", "values"),
    [
        ({"anyOf": [holding(a=NUMBER), holding(b=NUMBER)]}, "x.a", {"a": 1}, [1]),
        ({"anyOf": [holding(a=NUMBER), mapping_of(NUMBER)]}, "x.*", {"a": 1}, [1]),
        ({"anyOf": [holding(a=holding(n=NUMBER)), {}]}, "x.a.n", {"a": "text"}, [None]),
        ({"anyOf": [{"items": holding(n=NUMBER), "type": "array"}, {}]}, "x.n", ["text"], [None]),
        (holding(a=True), "x.a", {"a": 1}, [1]),
        ({"type": ["object", "integer"], "properties": {"a": NUMBER}}, "x", 4, [4]),
    ],
)
async def test_a_name_reaches_its_value_in_whichever_alternative_holds_it(schema, name, value, values):
    assert (await reached(Probe({"properties": {"x": schema}}), name, value))[name] == values


@pytest.mark.parametrize(
    ("schema", "pattern", "names"),
    [
        (holding(x={"type": ["object", "integer"], "properties": {"a": NUMBER}}), "x*", ["x", "x.a"]),
        (holding(x={"type": ["object", "null"], "properties": {"a": NUMBER}}), "x*", ["x.a"]),
        (holding(x={"type": "array"}, y=holding(a=NUMBER)), "*", ["x", "y.a"]),
        (holding(x=mapping_of(holding(n=NUMBER)), y=mapping_of(NUMBER)), "x.k*", ["x.k*"]),
        (holding(x=holding(a=NUMBER), y=mapping_of(NUMBER)), "x.k*", []),
        (holding(x={"type": "object"}), "x.*", ["x.*"]),
    ],
)
def test_what_a_star_stands_for(schema, pattern, names):
    assert sorted(Names(shape_of(schema)).meant_by(pattern)) == names


def required(**properties):
    return holding(**properties) | {"required": [*properties]}


@pytest.mark.parametrize(
    ("schema", "name", "is_always_there"),
    [
        (required(x=TEXT), "x", True),
        (required(x=TEXT), "x.a", False),
        (required(x=TEXT) | {"properties": {"x": TEXT, "xy": TEXT}}, "xy", False),
        (required(x=mapping_of(TEXT)), "x.*", True),
        (required(x={"type": "array", "prefixItems": [NUMBER], "maxItems": 1}), "x", False),
        (required(x={"$ref": "#/$defs/a"}), "x", False),
    ],
)
def test_a_name_that_no_call_is_without(schema, name, is_always_there):
    assert is_required(shape_of(schema), name) is is_always_there


async def test_a_number_beside_a_path_is_passed_over_only_where_the_type_has_a_place_for_it():
    policy, sent = ruled(x={"is": "read_path"}), {"x": ["notes/a", 3]}
    found = [await call(taking(each), sent, policy=policy) for each in (tuple[str, int], list[str | int], list[Any])]
    assert [each.verdict for each in found] == ["allow", "deny", "deny"]
