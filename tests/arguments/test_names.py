"""Which values a dotted name reaches, and what the executor gets once they are checked."""

from collections import OrderedDict, deque
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from types import MappingProxyType
from typing import Annotated, Any

import pytest
from pydantic import AfterValidator, BaseModel, HttpUrl, RootModel
from typing_extensions import TypedDict

from governed import Agent, BuildError, ReadPath, Url, tool
from governed.runtime.dry_run.explain import explain_call
from tests.arguments.planting import Probe
from tests.arguments.test_shapes import NOTES, TEXT, Located, ruled, taking
from tests.kit import call, entries

NUMBER = {"type": "integer"}


def holding(**properties):
    return {"type": "object", "properties": properties}


def mapping_of(values):
    return {"type": "object", "additionalProperties": values}


async def reached(probe, name, value):
    """The values that a rule on the name would test."""
    outcome = await call(probe, {"x": value}, policy={"tools": {"probe": {"record": [name]}}})
    assert outcome.ok, outcome.text
    found = entries("tool.decided")[-1]["facts"]["values"]
    return {key: [each.get("number", each.get("value", "sealed")) for each in found[key]] for key in found}


@pytest.mark.parametrize(
    ("schema", "name", "value", "values"),
    [
        (holding(a=NUMBER, ab=NUMBER), "x.ab", {"a": 1, "ab": 2}, [2]),
        (holding(a=holding(b=NUMBER), a_b=NUMBER), "x.a_b", {"a": {"b": 1}, "a_b": 2}, [2]),
        ({"items": holding(a=NUMBER, b=NUMBER)}, "x.a", [{"a": 1}, {"b": 2}, {}], [1, None, None]),
        ({"items": {"anyOf": [holding(a=NUMBER), {"type": "null"}]}}, "x.a", [None, {"a": 1}], [None, 1]),
        ({"items": {"anyOf": [holding(a=NUMBER), TEXT, NUMBER]}}, "x.a", ["t", 3, {"a": 1}], [None, None, 1]),
        ({"items": {"type": "array", "items": NUMBER}}, "x", [[], [1, 2]], [None, 1, 2]),
        (holding(a=NUMBER) | {"additionalProperties": NUMBER}, "x.k", {"a": 1, "k": 2, "l": 3}, [2]),
        (holding(a=holding(n=NUMBER)) | mapping_of(holding(n=NUMBER)), "x.k*.n", {"k1": {"n": 2}, "l": {"n": 3}}, [2]),
        ({"type": "object"}, "x.a.b", {"a": [{"b": 1}, "t", 2]}, [1, None, None]),
        ({"type": "object"}, "x.a", {"a": {"b": 1}}, ["sealed"]),
    ],
)
async def test_a_name_reaches_its_own_values_and_counts_each_gap_as_null(schema, name, value, values):
    assert await reached(Probe({"properties": {"x": schema}}), name, value) == {name: values}


@pytest.mark.parametrize(
    ("schema", "pattern", "value", "values"),
    [
        (holding(a=NUMBER) | mapping_of(NUMBER), "x.*", {"a": 1, "k": 2}, {"x.a": [1], "x.*": [2]}),
        (holding(a=NUMBER, b=holding(c=NUMBER)), "x.*", {"a": 1, "b": {"c": 2}}, {"x.a": [1], "x.b.c": [2]}),
        (holding(ka=NUMBER) | mapping_of(NUMBER), "x.k*", {"ka": 1, "kb": 2, "l": 3}, {"x.ka": [1], "x.k*": [2]}),
        (mapping_of(holding(n=NUMBER)), "x.*", {"k": {"n": 1}}, {"x.*.n": [1]}),
    ],
)
async def test_a_star_stands_for_each_leaf_and_for_the_keys_that_no_field_declares(schema, pattern, value, values):
    assert await reached(Probe({"properties": {"x": schema}}), pattern, value) == values


@pytest.mark.parametrize("name", ["other", "x.b", "x.a.b", "y.a"])
def test_a_name_that_no_call_could_hold_is_a_build_error(name):
    @tool
    def probe(x: Amount, y: tuple[int, int]):
        pass

    with pytest.raises(BuildError, match="no argument"):
        Agent("a", tools=[probe], policy=ruled(**{name: {"max": 1}}))


class Amount(BaseModel):
    a: int


class Branch(BaseModel):
    amount: int
    branches: list["Branch"] = []
    twigs: list["Twig"] = []


class Twig(BaseModel):
    amount: int
    twigs: list["Twig"] = []


def nested(key, *amounts):
    return {"amount": amounts[0], key: [nested(key, *amounts[1:])] if amounts[1:] else []}


@pytest.mark.parametrize("depth", range(5))
def test_a_rule_on_every_amount_holds_at_each_depth_of_a_type_that_contains_itself(depth):
    agent = Agent("a", tools=[taking(Branch)], policy=ruled(**{"*amount": {"one_of": [1, None]}}))
    for key in ("branches", "twigs"):
        found = [explain_call(agent, "probe", {"x": nested(key, *[1] * depth, last)}).verdict for last in (1, 2)]
        assert found == ["allow", "deny"]


async def test_a_name_inside_a_repeated_type_stays_in_that_type():
    tree = nested("branches", 1, 2, 3, 4)
    tree["branches"][0]["twigs"] = [nested("twigs", 5, 6, 7)]
    found = await reached(taking(Branch), "x.branches.amount", tree)
    assert [each for each in found["x.branches.amount"] if each] == [2, 3, 4]


class Key(Enum):
    A = "a"


async def test_a_key_that_validation_makes_an_enum_keeps_its_name():
    assert await reached(taking(dict[Key, int]), "x.a", {"a": 1}) == {"x.a": [1]}


@dataclass
class Job:
    path: ReadPath
    count: int = 1


class Note(TypedDict):
    path: ReadPath


class Count(TypedDict):
    count: int
    path: int


def converted(annotation, function):
    return Annotated[annotation, AfterValidator(function)]


@pytest.mark.parametrize(
    ("annotation", "sent", "received"),
    [
        (ReadPath, "notes/a", lambda path: path),
        (converted(ReadPath, str), "notes/a", str),
        (converted(deque[ReadPath], lambda items: deque(items, 2)), ["notes/a"], lambda path: deque([path], 2)),
        (frozenset[ReadPath], ["notes/a"], lambda path: frozenset([path])),
        (tuple[ReadPath, int], ["notes/a", 3], lambda path: (path, 3)),
        (tuple[ReadPath, Amount], ["notes/a", {"a": 3}], lambda path: (path, Amount(a=3))),
        (Located, ["notes/a", 3], lambda path: Located(path, 3)),
        (list[ReadPath | None], [None, "notes/a"], lambda path: [None, path]),
        (RootModel[ReadPath], "notes/a", lambda path: RootModel[ReadPath](path)),
        (Job, {"path": "notes/a"}, Job),
        (converted(Note, OrderedDict), {"path": "notes/a"}, lambda path: OrderedDict(path=path)),
        (ReadPath | Amount, {"a": 3}, lambda _: Amount(a=3)),
        (Note | Count, {"path": "notes/a"}, lambda path: {"path": path}),
    ],
)
async def test_the_executor_gets_its_own_types_with_each_path_resolved(annotation, sent, received, work):
    assert (await call(taking(annotation), {"x": sent}, policy=NOTES)).output == repr(received(work / "notes/a"))


async def test_a_default_is_not_changed_by_the_calls_that_use_it(work):
    job, note = Job(Path("notes/a")), {"path": Path("notes/a")}
    for annotation, shared in ((converted(Job, lambda _: job), job), (converted(Note, lambda _: note), note)):
        assert str(work) in (await call(taking(annotation), {"x": {"path": "a"}}, policy=NOTES)).output
        assert str(work) not in repr(shared)


@pytest.mark.parametrize(("annotation", "kind"), [(Url, str), (converted(Url, HttpUrl), HttpUrl)])
async def test_a_url_keeps_its_type(annotation, kind):
    outcome = await call(taking(annotation), {"x": "https://H.test/a"}, policy={"network": {"allow": "h.test"}})
    assert outcome.output == repr(kind("https://h.test/a"))


@pytest.mark.parametrize(
    ("annotation", "function"),
    [
        (Job, lambda job: 3),
        (Job | None, lambda job: 3),
        (Job | None, lambda job: b".env"),
        (Job | Any, lambda job: b".env"),
        (Job | int, lambda job: Amount(a=1)),
        (Job | int, lambda job: {"path": ".env"}),
        (Job | int, lambda job: MappingProxyType({"path": ".env"})),
        (Job | int, lambda job: Other(".env")),
        (Job | int, lambda job: Path(".env")),
        (Note, lambda note: {"other": ".env"}),
        (Job, lambda job: delattr(job, "path") or job),
    ],
)
async def test_a_value_that_no_alternative_explains_is_denied(annotation, function):
    outcome = await call(taking(converted(annotation, function)), {"x": {"path": "notes/a"}}, policy=NOTES)
    assert (outcome.verdict, outcome.rule) == ("deny", "arguments")


@dataclass
class Other:
    path: str


@pytest.mark.parametrize(
    ("places", "value", "verdict"),
    [
        ([TEXT, NUMBER], ["notes/a", 3], "allow"),
        ([TEXT, holding(a=TEXT)], ["notes/a", {"a": ".env"}], "deny"),
        ([TEXT, {"type": ["integer", "string"]}], ["notes/a", 3], "deny"),
        ([TEXT, {}], ["notes/a", 3], "deny"),
        ([TEXT, {"anyOf": [NUMBER, {}]}], ["notes/a", ".env"], "deny"),
        ([{"type": "null"}], [None], "allow"),
    ],
)
async def test_only_a_declared_number_may_stand_beside_a_path_that_the_policy_marks(places, value, verdict):
    probe = Probe({"properties": {"x": {"type": "array", "prefixItems": places}}})
    assert (await call(probe, {"x": value}, policy=ruled(x={"is": "read_path"}))).verdict == verdict


class Optional(BaseModel):
    path: list[ReadPath] = []


@pytest.mark.parametrize(
    ("annotation", "sent", "empty"),
    [
        (list[ReadPath], [], ["x"]),
        (list[ReadPath], ["notes/a"], None),
        (list[Url], [], ["x"]),
        (list[Job], [], ["x.path"]),
        (dict[str, ReadPath], {}, ["x.*"]),
        (tuple[int, list[ReadPath]], [1, []], ["x"]),
        (ReadPath | None, None, None),
        (list[ReadPath | None], [], None),
        (Job | Amount, {"a": 1}, None),
        (Optional, {}, None),
    ],
)
async def test_a_required_path_or_url_that_is_absent_is_recorded_as_empty(annotation, sent, empty):
    assert (await call(taking(annotation), {"x": sent}, policy=NOTES)).ok
    assert entries("tool.decided")[0]["facts"].get("empty") == empty
