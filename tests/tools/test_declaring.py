import typing
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import pytest
from pydantic import AnyUrl, BaseModel, Field

import governed
from governed import Agent, BuildError, ReadPath, ScriptedModel, Tool, ToolCall, ToolSet, WritePath, tool
from governed.tools.declaring import executor_of
from tests.kit import call


class Copy(BaseModel):
    kind: Literal["copy"]
    source: ReadPath = Field(alias="from")
    targets: list[WritePath]


class Wait(BaseModel):
    kind: Literal["wait"]
    seconds: int


@tool
def perform(steps: list[Annotated[Copy | Wait, Field(discriminator="kind")]], dry: bool = False) -> str:
    """Carry out some steps.

    Args:
        steps: What to do,
            in order.
    """
    return str(steps[0].source)


def test_a_schema_comes_from_annotations_and_the_docstring():
    schema = executor_of(perform).schema
    assert schema.description == "Carry out some steps."
    assert schema.parameters["required"] == ["steps"]
    steps = schema.parameters["properties"]["steps"]
    assert steps["description"] == "What to do, in order."
    assert [option["properties"]["kind"]["const"] for option in steps["items"]["oneOf"]] == ["copy", "wait"]
    assert "x-governed" not in str(schema.parameters)


async def test_paths_are_checked_and_resolved_inside_lists_unions_and_aliases(work):
    async def copy(source, *targets, **extra):
        step = {"kind": "copy", "from": source, "targets": targets, **extra}
        return await call(perform, {"steps": [step]}, policy={"filesystem": {"read": ["in/**"], "write": ["out/**"]}})

    assert (await copy("in/a", "out/a")).output == str(work / "in/a")
    assert (await copy("secret", "out/a")).rule == "filesystem.read"
    assert (await copy("in/a", "out/a", "in/b")).rule == "filesystem.write"
    assert (await copy("in/a", source_="x")).rule == "arguments"


async def test_a_default_path_is_checked_too():
    @tool
    def read(path: ReadPath = Path("secret")) -> str: ...

    assert (await call(read)).rule == "filesystem.read"


class Holder(BaseModel):
    file: Path


def plain_path(path: Path): ...
def nested_path(holders: list[Holder]): ...
def plain_url(url: AnyUrl): ...
def half_marked(path: ReadPath | str): ...
def path_keys(files: dict[ReadPath, str]): ...
def untyped(name): ...
def variadic(**names: str): ...


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (plain_path, "`path` is a Path with no marker"),
        (nested_path, "`holders.file` is a Path with no marker"),
        (plain_url, "a URL with no marker"),
        (half_marked, "plain text in another"),
        (path_keys, "the keys of `files`"),
        (untyped, "has no annotation"),
        (variadic, "can't be passed by name"),
    ],
)
def test_a_signature_that_the_guard_could_not_hold_is_a_build_error(function, message):
    with pytest.raises(BuildError, match=message):
        tool(function)


class Counter:
    def __init__(self, total):
        self.total = total

    @tool
    def add(self, amount: int) -> int:
        self.total += amount
        return self.total

    @tool(risk="low")
    async def show(self) -> dict[str, int]:
        return {"total": self.total}


class Shout(Tool):
    """Say it louder."""

    name = "shout"

    async def run(self, text: str) -> str:
        return text.upper()


async def test_methods_and_classes_are_tools():
    counter = Counter(10)
    assert (await call(counter.add, {"amount": 5})).output == counter.add(0) == 15
    assert (await call(counter.show)).text == '{"total":15}'
    assert (await call(Shout(), {"text": "hi"})).output == "HI"
    assert executor_of(Shout()).schema.description == "Say it louder."


def test_tool_sets_combine_select_and_refuse_twins():
    both = ToolSet(Counter(0)).prefixed("a") + ToolSet(Counter(0), "read_file").only("add", "read_file")
    assert [each.name for each in both] == ["a_add", "a_show", "add", "read_file"]
    with pytest.raises(BuildError, match="two different tools are named add"):
        ToolSet(Counter(0), Counter(1))
    with pytest.raises(BuildError, match="Decorate it with @tool"):
        ToolSet(plain_path)


@pytest.mark.parametrize(
    ("deps", "expected"), [("admin", "['shout'] HI"), ("guest", "[] Denied: shout isn't available")]
)
async def test_a_tool_chosen_at_run_time_is_neither_offered_nor_allowed_to_others(deps, expected):
    script = [ToolCall("shout", {"text": "hi"}), lambda r: f"{[each.name for each in r.tools]} {r.messages[-1].text}"]
    agent = Agent("a", model=ScriptedModel(script), tools=ToolSet(Shout()).when(lambda ctx, _: ctx.deps == "admin"))
    assert (await governed.run(agent, "go", deps=deps)).output.startswith(expected)


async def look_up(database: dict, key: str, *, token: str) -> str:
    """Look a key up."""
    return f"{database[key]} {token}"


async def test_a_partial_is_a_tool_whose_bound_arguments_the_model_cannot_see_or_replace():
    bound = tool(partial(look_up, {"a": "found"}, token="mine"))
    assert (bound.name, bound._schema.description) == ("look_up", "Look a key up.")
    assert "mine" not in str(bound._schema.parameters)
    assert (await call(bound, {"key": "a"})).output == "found mine"
    assert (await call(bound, {"key": "a", "token": "theirs"})).rule == "arguments"


class Place(typing.TypedDict, total=False):
    path: typing.Required[ReadPath]
    note: str


class Outline(typing.TypedDict):
    parts: list["Outline"]


async def test_the_standard_typed_dict_works_at_any_depth():
    @tool
    def visit(places: dict[str, list[Place]] | None, outline: Outline) -> str:
        return places["a"][0]["path"].name

    for path, status in (("notes/a", "ok"), (".env", "not_run")):
        sent = {"places": {"a": [{"path": path}]}, "outline": {"parts": [{"parts": []}]}}
        assert (await call(visit, sent, policy={"filesystem": {"read": ["notes/**"]}})).status == status
