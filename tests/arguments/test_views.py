"""What is read from one shape: a condition's `args`, the names that a `*` stands for, and what no call is without."""

from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import MappingProxyType
from typing import Any, NotRequired

import pytest
from pydantic import BaseModel, Field, RootModel
from typing_extensions import TypedDict

from governed import ReadPath
from governed.policy.shape import ANYTHING, Leaf, Names, is_required, shape_of
from governed.policy.value_search import replace_at, values_at
from tests.arguments.planting import Probe
from tests.arguments.test_names import NUMBER, Job, converted, holding, mapping_of, reached
from tests.arguments.test_shapes import NOTES, TEXT, ruled, taking
from tests.guard.test_results import Login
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
        (RootModel[list[Login]], [{"userName": "a"}], "[{'userName': 'a', 'pin': 7}]"),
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


@dataclass
class ReadOnly(Mapping):
    held: dict

    def __getitem__(self, key):
        return self.held[key]

    def __iter__(self):
        return iter(self.held)

    def __len__(self):
        return len(self.held)


@pytest.mark.parametrize("kind", [dict, OrderedDict, MappingProxyType, ReadOnly])
def test_one_changed_value_among_others_is_replaced_in_a_copy(kind):
    shape, given = shape_of(holding(x=mapping_of(TEXT))), kind({"a": "keep", "b": "change"})
    changed = replace_at(shape, {"x": given}, "x.*", lambda it: "new" if it.value == "change" else it.value)["x"]
    assert (changed, given["b"]) == ({"a": "keep", "b": "new"}, "change")
    assert type(changed) is (dict if kind in (MappingProxyType, ReadOnly) else kind)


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
        (required(x=required(b=TEXT)) | {"properties": {"x": required(b=TEXT), "b": TEXT}}, "b", False),
        (required(x=mapping_of(TEXT)), "x.*", True),
        (required(x={"type": "array", "prefixItems": [NUMBER], "maxItems": 1}), "x", False),
        (required(x={"$ref": "#/$defs/a"}), "x", False),
    ],
)
def test_a_name_that_no_call_is_without(schema, name, is_always_there):
    assert is_required(shape_of(schema), name) is is_always_there


async def test_a_number_beside_a_path_is_passed_over_only_where_the_type_has_a_place_for_it():
    policy, sent = ruled(x={"is": "read_path"}), {"x": ["notes/a", 3]}
    placed = tuple[str, int], tuple[str, int | float | bool | None]
    others = list[str | int], list[Any], tuple[str, converted(int, lambda _: Path(".env"))]
    found = [await call(taking(each), sent, policy=policy) for each in (*placed, *others)]
    assert [each.verdict for each in found] == ["allow"] * 2 + ["deny"] * 3


async def test_a_list_that_a_validator_makes_is_searched_as_its_type_says(work):
    wrapped = await call(taking(converted(Job, lambda job: [job])), {"x": {"path": "notes/a"}}, policy=NOTES)
    swapped = await call(taking(converted(list[Job], lambda _: [".env"])), {"x": []}, policy=NOTES)
    assert (wrapped.output, swapped.verdict) == (repr([Job(work / "notes/a")]), "deny")


async def test_a_path_that_a_validator_puts_in_a_numbers_place_is_checked():
    probe = taking(tuple[ReadPath, converted(int, lambda _: Path(".env"))])
    assert (await call(probe, {"x": ["notes/a", 3]}, policy=NOTES)).rule == "filesystem.read"


class Dotted(BaseModel):
    job: Job | None = None
    flat: ReadPath = Field(alias="job.path")


async def test_of_two_fields_with_one_dotted_name_the_one_that_is_there_is_resolved(work):
    outcome = await call(taking(Dotted), {"x": {"job.path": "notes/a"}}, policy=NOTES)
    assert repr(work / "notes/a") in outcome.output


def test_what_one_search_remembers_misleads_no_other():
    either = shape_of(holding(x={"anyOf": [holding(a=NUMBER), required(a=holding(n=NUMBER), b=NUMBER)]}))
    assert [values_at(either, {"x": each}, "x.a.n") for each in ({"a": 1}, {"a": {"n": 2}, "b": 0})] == [[None], [2]]
    shared = {"$ref": "#/$defs/it"}
    shape = shape_of(holding(x=shared, y={"anyOf": [shared, {}]}) | {"$defs": {"it": holding(a=holding(n=NUMBER))}})
    sent = {"x": {"a": {"n": 1}}, "y": {"a": "text"}}
    assert [values_at(shape, sent, name) for name in ("x.a.n", "y.a.n")] == [[1], [None]]


@pytest.mark.parametrize(
    ("schema", "rest"),
    [
        ({"type": "array"}, ANYTHING),
        ({"type": "array", "prefixItems": [TEXT], "maxItems": 2}, ANYTHING),
        ({"type": "array", "prefixItems": [TEXT], "maxItems": 1}, ()),
        ({"type": "array", "items": TEXT, "maxItems": 0}, (Leaf("string"),)),
    ],
)
def test_what_may_follow_the_places_of_a_list(schema, rest):
    [arguments] = shape_of(holding(x=schema))
    assert (arguments.declared["x"].shape[0].rest, arguments.others) == (rest, ())


def test_a_tool_that_takes_any_key_has_no_name_for_those():
    assert Names(shape_of(holding(x=TEXT) | mapping_of(TEXT))).all == ["x"]


def test_a_key_that_no_field_declares_is_searched_if_validation_has_let_it_in():
    shape = shape_of(holding(x=holding(a=holding(b=holding(c=NUMBER)))))
    assert values_at(shape, {"x": {"a.b": {"c": 5}}}, "x.a.b.c") == [5]
