"""Shapes of arguments, one by one. The policy grants `notes/**`, and each call names `.env` and then a note."""

from collections import deque
from collections.abc import Iterable
from dataclasses import InitVar, dataclass, field
from datetime import date
from enum import Enum
from functools import partial
from pathlib import Path
from typing import Annotated, Any, NamedTuple
from uuid import UUID, uuid4

import pytest
from pydantic import (
    AfterValidator,
    AliasChoices,
    BaseModel,
    ConfigDict,
    Field,
    Json,
    PlainValidator,
    Secret,
    SkipValidation,
    WithJsonSchema,
    computed_field,
    model_validator,
    with_config,
)
from pydantic.alias_generators import to_camel
from pydantic.json_schema import SkipJsonSchema
from typing_extensions import TypedDict

from governed import (
    Agent,
    BuildError,
    Principal,
    ReadPath,
    Runtime,
    ScriptedModel,
    ToolCall,
    ToolSet,
    Url,
    WritePath,
    tool,
)
from governed.audit import audit
from governed.integrations.frameworks.adapter import FrameworkTool
from governed.policy import gather
from tests.arguments.planting import Probe
from tests.kit import LEDGER, call, entries

NOTES = {"filesystem": {"read": ["notes/**"], "write": ["notes/**"]}}
TEXT = {"type": "string"}


def taking(annotation):
    def probe(x):
        return repr(x)

    probe.__annotations__ = {"x": annotation}
    return tool(probe)


def ruled(name="probe", **arguments):
    return NOTES | {"tools": {name: {"arguments": arguments}}}


class Choices(BaseModel):
    path: ReadPath = Field(validation_alias=AliasChoices("file", "f"))


@with_config(ConfigDict(alias_generator=to_camel))
class Camel(TypedDict):
    file_path: ReadPath


@dataclass
class Aliased:
    path: Annotated[ReadPath, Field(alias="filePath")]


class Swapped(BaseModel):
    a: ReadPath = Field(alias="b")
    b: str = Field("text", alias="a")


class Located(NamedTuple):
    path: ReadPath
    line: int


class Copied(BaseModel):
    """A validator fills the marked field in."""

    name: str
    path: ReadPath | None = None

    @model_validator(mode="after")
    def fill(self):
        self.path = self.name
        return self


@pytest.mark.parametrize(
    ("annotation", "arguments"),
    [
        (Annotated[ReadPath, Field(alias="filePath")], lambda path: {"filePath": path}),
        (Annotated[WritePath, Field(alias="filePath")], lambda path: {"filePath": path}),
        (Choices, lambda path: {"x": {"file": path}}),
        (Choices, lambda path: {"x": {"f": path}}),
        (Camel, lambda path: {"x": {"filePath": path}}),
        (Aliased, lambda path: {"x": {"filePath": path}}),
        (deque[Choices], lambda path: {"x": [{"f": path}]}),
        (Json[ReadPath], lambda path: {"x": f'"{path}"'}),
        (Annotated[ReadPath, PlainValidator(str)], lambda path: {"x": path}),
        (Swapped, lambda path: {"x": {"b": path}}),
        (Located, lambda path: {"x": [path, 3]}),
        (Located, lambda path: {"x": {"path": path, "line": 3}}),
        (ReadPath | Choices, lambda path: {"x": {"f": path}}),
        (Copied, lambda path: {"x": {"name": path}}),
    ],
)
async def test_a_marked_path_is_decided_wherever_it_sits(annotation, arguments, work):
    denied = await call(taking(annotation), arguments(".env"), policy=NOTES)
    allowed = await call(taking(annotation), arguments("notes/a.md"), policy=NOTES)
    assert (denied.verdict, denied.rule.partition(".")[0]) == ("deny", "filesystem")
    assert str(work / "notes/a.md") in allowed.output
    assert audit(LEDGER).findings == []


async def test_an_aliased_url_is_decided():
    probe, policy = taking(Annotated[Url, Field(alias="link")]), {"network": {"allow": ["docs.test"]}}
    found = [await call(probe, {"link": f"https://{host}.test"}, policy=policy) for host in ("other", "docs")]
    assert [each.verdict for each in found] == ["deny", "allow"]


async def test_an_aliased_path_cannot_write_into_the_ledger():
    probe = taking(Annotated[WritePath, Field(alias="filePath")])
    outcome = await call(probe, {"filePath": f"{LEDGER}/x"}, policy={"filesystem": {"write": ["**"]}})
    assert outcome.rule == "protected"


@pytest.mark.parametrize(
    "annotation",
    [
        Annotated[Choices, AfterValidator(lambda model: model.path)],
        Annotated[Choices, AfterValidator(lambda model: {"elsewhere": model.path})],
        Annotated[Choices | int, AfterValidator(lambda model: model.path)],
        Annotated[Choices, AfterValidator(lambda model: Aliased(model.path))],
    ],
)
async def test_a_value_that_validation_turns_into_something_else_is_denied(annotation):
    outcome = await call(taking(annotation), {"x": {"f": ".env"}}, policy=NOTES)
    assert (outcome.verdict, "x.file can't be used" in outcome.reason) == ("deny", True)


@dataclass
class Passing:
    path: InitVar[ReadPath]


class Hidden(BaseModel):
    path: SkipJsonSchema[ReadPath] = None


@dataclass
class Derived:
    name: str
    path: ReadPath = field(init=False)


class Computed(BaseModel):
    name: str

    @computed_field
    @property
    def path(self) -> ReadPath | None:
        return Path(self.name)


class Private(BaseModel):
    name: str
    _paths: list[ReadPath]


class Folder(BaseModel):
    path: ReadPath
    inner: list["Folder"] = []


@pytest.mark.parametrize(
    "annotation",
    [
        Json[Choices],
        Secret[ReadPath],
        Iterable[ReadPath],
        Iterable[int],
        Annotated[ReadPath, WithJsonSchema(TEXT)],
        Annotated[Choices, WithJsonSchema({"type": "object"})],
        dict[Url, int],
        tuple[ReadPath, WritePath],
        Passing,
        Hidden,
        Derived,
        Computed,
        Private,
        Folder,
    ],
)
def test_a_shape_that_cannot_be_held_is_a_build_error_that_names_the_argument(annotation):
    with pytest.raises(BuildError, match=r"`x[`.]"):
        taking(annotation)


async def test_what_validation_skips_is_still_decided():
    assert (await call(taking(SkipValidation[ReadPath]), {"x": ".env"}, policy=NOTES)).rule == "filesystem.read"
    assert (await call(taking(SkipValidation[Choices]), {"x": {"f": ".env"}}, policy=NOTES)).verdict == "deny"


@pytest.mark.parametrize("annotation", [ReadPath | int, ReadPath | Any])
async def test_a_number_is_no_way_round_a_mark(annotation):
    assert (await call(taking(annotation), {"x": 3}, policy=NOTES)).verdict == "deny"


@pytest.mark.parametrize(
    ("properties", "name", "arguments"),
    [
        ({"file.path": TEXT}, "file.path", lambda path: {"file.path": path}),
        ({"": {"properties": {"path": TEXT}}}, ".path", lambda path: {"": {"path": path}}),
        ({"m": {"type": "object"}}, "m.*.path", lambda path: {"m": {"k": {"path": path}}}),
        ({"m": {"type": "object"}}, "m.*_path", lambda path: {"m": {"n": 1, "out_path": path}}),
    ],
)
async def test_a_mark_in_the_policy_finds_its_property(properties, name, arguments):
    policy = ruled(**{name: {"is": "read_path"}})
    found = [
        await call(Probe({"properties": properties}), arguments(path), policy=policy) for path in (".env", "notes/a")
    ]
    assert [each.verdict for each in found] == ["deny", "allow"]


@pytest.mark.parametrize(("schema", "value"), [({"type": "integer"}, 3), ({"properties": {"a": TEXT}}, {"a": ".env"})])
async def test_a_mark_in_the_policy_on_something_that_is_no_path_denies(schema, value):
    outcome = await call(Probe({"properties": {"x": schema}}), {"x": value}, policy=ruled(x={"is": "read_path"}))
    assert outcome.verdict == "deny"


@pytest.mark.parametrize(
    "schema",
    [
        lambda job: {"prefixItems": [job]},
        lambda job: {"items": {"$ref": "#/properties/x"}, "anyOf": [{"type": "array"}, job]},
    ],
)
async def test_a_default_path_is_decided_at_any_depth(schema):
    job = {"type": "object", "properties": {"path": TEXT | {"default": ".env"}}}
    policy = ruled(**{"x.path": {"is": "read_path"}})
    assert (await call(Probe({"properties": {"x": schema(job)}}), {"x": [{}]}, policy=policy)).rule == "filesystem.read"


def test_a_likely_path_beneath_a_pattern_needs_a_mark():
    schema = {"properties": {"jobs": {"patternProperties": {"^j": {"properties": {"path": TEXT}}}}}}
    with pytest.raises(BuildError, match=r"`jobs\.\*\.path` of probe looks like a path"):
        Agent("a", tools=[Probe(schema)])


def adapted(model):
    return FrameworkTool("probe", "", model.model_json_schema(), None)


@pytest.mark.parametrize("annotation", [dict[Url, int], Json[Choices]])
def test_an_adapter_refuses_a_mark_that_it_could_not_find(annotation):
    class Arguments(BaseModel):
        x: annotation

    with pytest.raises(BuildError, match="where the guard can't find it"):
        adapted(Arguments)


async def test_an_adapter_takes_no_other_key_beside_a_marked_one():
    class Open(BaseModel, extra="allow"):
        path: ReadPath | None = Field(None, validation_alias=AliasChoices("file", "f"))

    class Arguments(BaseModel):
        x: Open

    assert (await call(adapted(Arguments), {"x": {"f": ".env"}}, policy=NOTES)).rule == "arguments"


async def test_a_limit_holds_for_an_aliased_number():
    probe, policy = taking(Annotated[int, Field(alias="sum")]), ruled(sum={"max": 100})
    assert [(await call(probe, {"sum": each}, policy=policy)).verdict for each in (100, 101)] == ["allow", "deny"]


@pytest.mark.parametrize("principal", [None, Principal("c-9")])
@pytest.mark.parametrize(("annotation", "name", "empty"), [(list[str], "x", []), (dict[str, str], "x.*", {})])
async def test_an_empty_list_fails_a_rule_as_null_does(annotation, name, empty, principal):
    policy = ruled(**{name: {"equals_principal": "id"}})
    assert (await call(taking(annotation), {"x": empty}, policy=policy, principal=principal)).verdict == "deny"


async def test_a_name_with_a_star_reaches_text_that_could_have_been_an_object():
    outcome = await call(taking(str | Aliased), {"x": "made up"}, policy=ruled(**{"*": {"from": "user"}}))
    assert outcome.rule == "tools.probe.arguments.*.from"


async def test_an_empty_list_passes_where_null_is_listed():
    assert (await call(taking(list[str]), {"x": []}, policy=ruled(x={"one_of": ["a", None]}))).ok


async def test_an_empty_list_of_paths_is_recorded_as_such():
    assert (await call(taking(list[ReadPath]), {"x": []}, policy=NOTES)).ok
    assert entries("tool.decided")[0]["facts"] == {"empty": ["x"]}
    assert audit(LEDGER).findings == []


@pytest.mark.parametrize(
    "path", [".env.", ".env ", "notes./a", ".env::$DATA", ".env:x", "ENV~1", "notes/NUL", "notes/con.txt", "a\\b. \\c"]
)
async def test_another_name_that_windows_has_for_a_file_is_denied(path, monkeypatch):
    policy = {"filesystem": {"read": ["**"], "deny": [".env"]}}
    monkeypatch.setattr(gather, "_IS_WINDOWS", True)
    assert (await call(taking(ReadPath), {"x": path}, policy=policy)).verdict == "deny"
    assert (await call(taking(ReadPath), {"x": "./notes/../console.v2 (old).txt"}, policy=policy)).ok


async def test_a_default_may_be_infinite_and_a_call_may_not():
    @tool
    def wait(seconds: float = float("inf")) -> str:
        return str(seconds)

    assert (await call(wait)).output == "inf"
    assert (await call(wait, {"seconds": "inf"})).rule == "arguments"
    assert (await call(wait, policy=ruled("wait", seconds={"max": 5}))).verdict == "deny"


class Order(BaseModel):
    key: UUID = Field(default_factory=uuid4, alias="orderKey")


@tool
def pay(orders: list[Order], key: Annotated[UUID, Field(default_factory=uuid4)]) -> list[str]:
    return [str(key), str(orders[0].key)]


PAY_ASKS = {"tools": {"pay": {"approval": "required"}}}


async def test_an_approved_call_runs_once_with_the_defaults_that_the_approver_saw():
    script = [ToolCall("pay", {"orders": [{}]}), lambda request: request.messages[-1].text]
    agent = Agent("a", model=ScriptedModel(script), tools=[pay], policy=PAY_ASKS)
    async with Runtime() as runtime:
        [request] = (await runtime.run(agent, "Pay")).approvals
        await runtime.approve(request.call, by="mia")
        result = await runtime.resume(agent, request.run)
    assert result.output == f'["{request.arguments["key"]}","{request.arguments["orders"][0]["orderKey"]}"]'
    assert audit(LEDGER).findings == []


async def test_so_does_one_that_its_caller_makes_again():
    async with Runtime() as runtime, runtime.guard(Agent("a", tools=[pay], policy=PAY_ASKS)) as guard:
        await guard.call("pay", {"orders": [{}, {}]})
        request = (await guard.call("pay", {"orders": [{}]})).request
        await runtime.approve(request.call, by="mia")
        again = [await guard.call("pay", {"orders": [{}]}) for _ in range(2)]
    assert (again[0].output[0], again[1].verdict) == (request.arguments["key"], "ask")


async def test_an_approver_is_shown_every_field():
    @dataclass
    class Job:
        _target: str
        steps: deque[int] = field(default_factory=deque)

    outcome = await call(taking(Job), {"x": {"_target": "a"}}, policy={"tools": {"probe": {"approval": "required"}}})
    assert outcome.request.arguments == {"x": {"_target": "a", "steps": []}}


async def test_a_generator_runs_before_its_outcome_is_recorded():
    @tool
    async def counting(fail: bool):
        yield 1
        assert not fail

    @tool
    def listing(fail: bool):
        yield 1
        assert not fail

    for each in (counting, listing):
        assert (await call(each, {"fail": False})).output == [1]
        assert (await call(each, {"fail": True})).status == "error"


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
async def test_a_choice_that_returns_a_coroutine_makes_no_tool_available():
    async def never(ctx, tool):
        return False

    [probe] = ToolSet(taking(int)).when(lambda *given: partial(never, *given)())
    assert (await call(probe, {"x": 1})).rule == "unavailable"


class Colour(Enum):
    RED = "red"


class Strict(BaseModel):
    model_config = ConfigDict(strict=True)
    path: ReadPath
    day: date
    colour: Colour
    count: int


@pytest.mark.parametrize(
    ("changed", "status"), [({}, "ok"), ({"path": ".env"}, "not_run"), ({"count": "1"}, "not_run")]
)
async def test_a_strict_model_is_validated_as_json(changed, status):
    sent = {"path": "notes/a.md", "day": "2026-01-31", "colour": "red", "count": 1} | changed
    assert (await call(taking(Strict), {"x": sent}, policy=NOTES)).status == status


async def test_a_default_path_works_beside_a_strict_argument():
    @tool
    def read(day: Annotated[date, Field(strict=True)], path: ReadPath = Path("notes/a.md")) -> str:
        return f"{day:%Y} {path.name}"

    assert (await call(read, {"day": "2026-01-31"}, policy=NOTES)).output == "2026 a.md"
