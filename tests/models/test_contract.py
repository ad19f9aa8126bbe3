"""What every wire format must do."""

import base64
import json
from pathlib import Path

import pytest
from pydantic import BaseModel

from governed import Agent, Runtime, events, tool
from governed.models import Image, Message, Request, Switch, ToolCall
from governed.models.http.request_bodies import Bodies
from governed.models.wires.draft import WHOLE, Draft
from tests.kit import entries, run
from tests.models.streams import FULL, KEY, PNG, PROVIDERS, SIGNATURE, USAGES, Said, model_at, provider, stream

pytestmark = pytest.mark.parametrize("api", PROVIDERS)


@pytest.fixture
def asked():
    return []


@pytest.fixture
def weather(asked):
    @tool
    async def weather(city: str = "here") -> str:
        """The weather in a city."""
        asked.append(city)
        return f"Sunny in {city}"

    return weather


def read(api, chunks):
    wire, deltas = model_at("http://127.0.0.1:1", api)._target.wire, []
    framing, draft = wire.framing(), Draft(lambda *delta: deltas.append(delta))
    for chunk in (*chunks, b""):
        for event in framing.feed(chunk):
            wire.read(event, draft)
    return draft.message("issuer", {}), draft.usage, draft.finish, deltas


def test_a_stream_reads_the_same_wherever_it_is_split(api):
    data = stream(api, FULL)
    whole = message, usage, finish, deltas = read(api, [data])
    assert (message.text, message.reasoning, usage, finish) == (FULL.text, FULL.reasoning, USAGES[api], WHOLE)
    assert tuple((call.id, call.name, call.arguments) for call in message.calls) == FULL.calls
    assert [channel for channel, _ in deltas] == ["reasoning", "reasoning", "text", "text"]
    for cut in range(1, len(data)):
        assert read(api, [data[:cut], data[cut:]]) == whole, cut
    assert read(api, [bytes([byte]) for byte in data]) == whole


async def test_a_tool_loop_streams_runs_its_calls_and_counts_usage(api, weather, asked):
    with provider(api, FULL, Said("Sunny twice.")) as server:
        agent = Agent("a", model=model_at(server.url, api), tools=[weather], instructions="Be brief.")
        async with Runtime() as runtime:
            seen = [event async for event in runtime.stream(agent, "Weather?")]
    result = seen[-1].result
    assert (result.output, result.usage, asked) == ("Sunny twice.", USAGES[api] + USAGES[api], ["Zürich", "東京"])
    assert "".join(each.text for each in seen if isinstance(each, events.TextDelta)) == FULL.text + "Sunny twice."
    assert "".join(each.text for each in seen if isinstance(each, events.ReasoningDelta)) == FULL.reasoning
    assert {(each.run_id, each.manifest) for each in seen} == {(result.run_id, agent.manifest().hash)}
    second = server.requests[1].body.decode()
    assert "Be brief." in second and second.index("Sunny in Zürich") < second.index("Sunny in 東京")
    assert KEY in str(server.requests[0].headers)


async def test_the_same_call_id_in_two_steps_or_none_runs_each_and_is_sent_back_unique(api, weather, asked):
    steps = [Said(calls=((id, "weather", '{"city": "Oslo"}'),)) for id in ("same", "same", "", "")]
    with provider(api, *steps, Said("Done")) as server:
        result = await run(Agent("a", model=model_at(server.url, api), tools=[weather]))
    assert (result.output, asked) == ("Done", ["Oslo"] * 4)
    assert len({entry["call"] for entry in entries("tool.decided")}) == 4
    ids = values_under(server.bodies()[-1], ("id", "call_id", "tool_call_id", "tool_use_id", "toolUseId"))
    assert all(ids) and len(set(ids)) == 4 and ids[::2] == ids[1::2]


def values_under(data, keys):
    if isinstance(data, dict):
        return [found for key in data for found in ([data[key]] if key in keys else values_under(data[key], keys))]
    return [found for item in data for found in values_under(item, keys)] if isinstance(data, list) else []


async def test_empty_arguments_run_a_tool_that_needs_none(api, weather, asked):
    with provider(api, Said(calls=(("c", "weather", ""),)), Said("Done")) as server:
        await run(Agent("a", model=model_at(server.url, api), tools=[weather]))
    assert asked == ["here"]


@pytest.mark.parametrize(
    "arguments", ['{"city": "a", "city": "b"}', '{"city": NaN}', '{"city": "\\ud800"}', f'{{"city": {2**64}}}']
)
async def test_faulty_arguments_reach_the_guard_unmended(api, weather, asked, arguments):
    with provider(api, Said(calls=(("c", "weather", arguments),)), Said("Done")) as server:
        result = await run(Agent("a", model=model_at(server.url, api), tools=[weather]))
    (decision,) = entries("tool.decided")
    assert (result.output, asked, decision["verdict"]) == ("Done", [], "deny")
    assert "valid JSON" in server.requests[1].body.decode()


@pytest.mark.parametrize(
    ("ending", "words"), [("cut", "cut off"), ("none", "ended before it was finished"), ("error", '"It broke"')]
)
async def test_a_reply_that_ends_badly_fails_and_runs_nothing(api, weather, asked, ending, words):
    with provider(api, Said("So far", FULL.calls, ending=ending)) as server:
        result = await run(Agent("a", model=model_at(server.url, api, retries=2), tools=[weather]))
    assert (result.status, asked, len(server.requests)) == ("failed", [], 1)
    assert words in result.reason
    assert ending != "cut" or result.usage == USAGES[api]


@pytest.mark.parametrize("body", [b"<html>Sign in</html>", b"data: [1]\n\n[1]\n", b"", b"\xff" * 99])
async def test_a_reply_in_another_format_is_one_line(api, body):
    with provider(api, body) as server:
        result = await run(Agent("a", model=model_at(server.url, api)))
    assert result.status == "failed" and server.url in result.reason and "base_url" in result.error.advice


async def test_signed_reasoning_survives_a_pause_and_goes_to_no_other_model(api, weather):
    mark = json.dumps(FULL.reasoning, ensure_ascii=False) if api in ("chat", "ollama") else SIGNATURE
    again = Said(calls=(("c", "unknown", "{}"),))
    with provider(api, Said("", FULL.calls[:1], FULL.reasoning), again) as first, provider(api, Said("Done")) as other:
        models = {"first": model_at(first.url, api), "other": model_at(other.url, api)}
        model = Switch(models, lambda request: "first" if request.step < 2 else "other")
        policy = {"version": 1, "tools": {"weather": {"approval": "required"}}}
        agent = Agent("a", model=model, tools=[weather], policy=policy)
        paused = await run(agent)
        async with Runtime() as runtime:
            await runtime.approve(paused.approvals[0].call, by="ann")
            assert (await runtime.resume(agent, paused.run_id)).output == "Done"
    assert mark in first.requests[1].body.decode()
    assert mark not in other.requests[0].body.decode() and "Sunny in Zürich" in other.requests[0].body.decode()
    assert [entry["endpoint"] for entry in entries("model.called")] == [first.url, first.url, other.url]


async def test_an_illegal_tool_name_has_an_alias_on_the_wire_only(api):
    @tool(name="3d.print")
    def printer() -> str:
        """Print."""
        return "Printed"

    with provider(api, Said(calls=(("c", "d_print_793a3679", "{}"),)), Said("Done")) as server:
        await run(Agent("a", model=model_at(server.url, api), tools=[printer]))
    assert [(entry["tool"], entry["verdict"]) for entry in entries("tool.decided")] == [("3d.print", "allow")]
    assert all(b"d_print_793a3679" in each.body and b"3d.print" not in each.body for each in server.requests)


class City(BaseModel):
    city_name: str


@pytest.mark.parametrize("constrained", [True, False])
async def test_typed_output_is_constrained_or_else_asked_for(api, constrained):
    with provider(api, Said('{"city_name": "Oslo"}')) as server:
        result = await run(Agent("a", model=model_at(server.url, api, constrained=constrained), output=City))
    keys = ("response_format", "format", "responseJsonSchema", "textFormat")
    assert result.output == City(city_name="Oslo") and b"city_name" in server.requests[0].body
    assert ("city_name" in str(values_under(server.bodies()[0], keys))) == constrained


async def test_an_image_is_sent_beside_the_text(api):
    with provider(api, Said("A square")) as server:
        await run(Agent("a", model=model_at(server.url, api), input=list[str | Image]), ["What is it?", Image(PNG)])
    body = server.requests[0].body
    assert body.count(base64.b64encode(PNG)) == 1 and b'"What is it?\\n[image 1]"' in body


@pytest.mark.parametrize(
    ("status", "said", "advice"),
    [
        (401, f"Incorrect API key: {KEY}", "Check the key in TEST_API_KEY."),
        (404, "No model at /?token=query-secret", "`"),
        (400, "prompt is too long: 300000 tokens", "The context is full."),
        (307, "header-secret", "Redirects aren't followed."),
    ],
)
async def test_a_refusal_is_one_line_with_its_fix_and_no_secret(api, status, said, advice):
    body = json.dumps({"error": {"message": f"{said}\n\x1b[2J"}})
    with provider(api, (status, {"Location": "/elsewhere"}, body)) as server:
        model = model_at(f"{server.url}?token=query-secret", api, headers={"X-Team": "header-secret"}, retries=2)
        agent = Agent("a", model=model)
        result = await run(agent)
    assert f"HTTP {status}" in result.reason and result.reason.isprintable() and advice in result.error.advice
    assert len(server.requests) == 1 and "token=query-secret" in server.requests[0].path
    stored = "".join(file.read_text(errors="replace") for file in Path(".governed").rglob("*") if file.is_file())
    assert "-secret" not in f"{result!r} {model!r} {agent.manifest().to_json()} {stored} {result.error.__cause__}"


def test_each_message_is_serialised_once_and_a_changed_history_anew(api, monkeypatch):
    model, fitted = model_at("http://127.0.0.1:1", api), []
    bodies, messages = Bodies(model._target), [Message("user", "Go")]
    fit = bodies._history._fitted
    monkeypatch.setattr(bodies._history, "_fitted", lambda message: fitted.append(message) or fit(message))
    for step in range(20):
        call = ToolCall("weather", {"city": str(step)})
        messages += [Message("assistant", calls=(call,)), Message("tool", "Sunny", answers=call)]
        assert bodies.build(Request(messages)) == Bodies(model._target).build(Request(messages))
    assert fitted == messages
    messages[0] = Message("user", "Changed")
    assert b"Changed" in bodies.build(Request(messages))
