import pytest
from pydantic import BaseModel, Field

from governed import Agent, Runtime, ScriptedModel, ToolCall, events, tool
from governed.agent.definition import compiled
from governed.errors import InputError
from governed.models import Image
from governed.models.schemas import strict_form
from tests.kit import entries, run
from tests.models.streams import PNG, Said, model_at, provider


class City(BaseModel):
    name: str = Field(max_length=9)
    people: int = 0


class Claim(BaseModel):
    note: str
    photo: Image


@tool
def visit(name: str) -> str:
    """Visit a city."""
    return name


@pytest.mark.parametrize(
    "text",
    [
        '```json\n{"name": "Oslo"}\n```',
        'Sure [see {this}]! It\'s {"name": "Oslo"}. Anything else [1]?',
        '<think>{"name": "Rome"} or not {</think>{"name": "Oslo"}',
        'Not {"name": "Rome"} but {"name": "Oslo"}',
    ],
)
async def test_fenced_or_chatty_json_is_read(text):
    assert (await run(Agent("a", model=ScriptedModel([text]), output=City))).output == City(name="Oslo")


async def test_the_model_is_shown_its_error():
    def corrected(request):
        assert "people: Input should be a valid integer" in request.messages[-1].text
        return '{"name": "Oslo", "people": 7}'

    model = ScriptedModel(['Here: {"name": "Oslo", "people": "many"}', corrected])
    assert (await run(Agent("a", model=model, output=City))).output == City(name="Oslo", people=7)


@pytest.mark.parametrize("text", ["No.", '{"near": {"name": "Oslo"}, "name": "Ber', "[" * 100_000], ids=range(3))
async def test_retries_are_bounded_and_no_part_of_a_broken_answer_counts(text):
    result = await run(Agent("a", model=ScriptedModel([text] * 9), output=City))
    assert "isn't a valid City" in result.reason and len(entries("model.called")) == 3


async def test_leniency_never_applies_to_tool_arguments():
    model = ScriptedModel([ToolCall("visit", '```json\n{"name": "Oslo"}\n```'), '{"name": "Oslo"}'])
    await run(Agent("a", model=model, output=City, tools=[visit]))
    assert entries("tool.decided")[0]["verdict"] == "deny"


async def test_a_correction_is_not_what_the_user_typed():
    policy = {"version": 1, "tools": {"visit": {"arguments": {"name": {"from": "user"}}}}}
    model = ScriptedModel([ToolCall("visit", {"name": "JSON"}), "No.", '{"name": "Oslo"}'])
    agent = Agent("a", model=model, output=City, tools=[visit], policy=policy)
    assert [(await run(agent, thread="t")).status for _ in range(2)] == ["completed"] * 2
    assert [entry["verdict"] for entry in entries("tool.decided")] == ["deny", "deny"]


async def test_partial_objects_arrive_while_streaming():
    with provider("chat", Said('```json\n{"name": "Copenhagn", "people": 7}\n```')) as server:
        agent = Agent("a", model=model_at(server.url, "chat", api_key_env=None), output=City)
        async with Runtime() as runtime:
            seen = [each.data async for each in runtime.stream(agent, "Go") if isinstance(each, events.PartialOutput)]
    assert seen == [{"name": "Copen"}, {"name": "Copenhagn", "people": 7}]


def test_the_strict_form_requires_all_and_moves_limits_to_the_description():
    strict = strict_form(compiled(Agent("a", output=City)).output.schema)
    assert strict["required"] == ["name", "people"] and strict["additionalProperties"] is False
    assert strict["properties"]["name"] == {"type": "string", "description": '{"maxLength": 9}'}
    assert [strict_form(compiled(Agent("a", output=kind)).output.schema) for kind in (list[City], dict[str, int])] == [
        None
    ] * 2


async def test_an_image_survives_a_pause_and_stays_in_the_thread():
    def look(request):
        assert request.messages[0].images == (Image(PNG),)
        return request.messages[0].text

    policy = {"version": 1, "tools": {"visit": {"approval": "required"}}}
    model = ScriptedModel([ToolCall("visit", {"name": "Oslo"}), look])
    agent = Agent("a", model=model, input=Claim, tools=[visit], policy=policy)
    paused = await run(agent, Claim(note="Dent", photo=Image(PNG)), thread="t")
    async with Runtime() as runtime:
        await runtime.approve(paused.approvals[0].call, by="ann")
        assert (await runtime.resume(agent, paused.run_id)).output == '{"note":"Dent","photo":"[image 1]"}'
    async with Runtime() as runtime:
        assert (await runtime.history("t"))[0].images == (Image(PNG),)


async def test_what_is_no_image_is_refused(work):
    (work / "a.png").write_text("text")
    with pytest.raises(InputError, match=r"a\.png: the image isn't a PNG"):
        Image.load("a.png")
    with pytest.raises(InputError, match="photo"):
        await run(Agent("a", model=ScriptedModel(["Hi"]), input=Claim), {"note": "", "photo": {"image": "dGV4dA=="}})
