"""Each model is asked in the form that its maker documents for it."""

import gzip
import json
from dataclasses import replace

import pytest
from pydantic import create_model

from governed import Agent, tool
from governed.agent.definition import compiled
from governed.errors import ModelError
from governed.models import Message, ProviderModel, Request, ToolCall
from governed.models.http.request_bodies import Bodies
from governed.models.model import ToolSchema
from tests.kit import run
from tests.models.streams import FULL, SIGNATURE, Said, chat_chunk, event, model_at, provider, stream

HELLO = [Message("user", "Hello")]
EVENTS = {"Content-Type": "text/event-stream"}
ON_BEDROCK = {"region": "us-east-1"}


def body(provider, name, request=None, **settings):
    return json.loads(Bodies(ProviderModel(provider, name, **settings)._target).build(request or Request(HELLO)))


@pytest.mark.parametrize(
    ("name", "settings", "path"),
    [
        ("gpt-6-luna", {}, "responses"),
        ("gpt-5.6-sol", {}, "responses"),
        ("gpt-7", {}, "responses"),
        ("gpt-5.2-pro", {}, "responses"),
        ("gpt-5.4-mini", {"reasoning": "low"}, "responses"),
        ("gpt-5.4-mini", {}, "completions"),
        ("gpt-5-mini", {}, "completions"),
        ("gpt-4.1", {}, "completions"),
        ("gpt-6-luna", {"parameters": {"reasoning_effort": "none"}}, "completions"),
        ("gpt-6-luna", {"api": "chat"}, "completions"),
        ("gpt-6-luna", {"base_url": "http://127.0.0.1:1/v1"}, "completions"),
    ],
)
def test_a_model_that_refuses_tools_on_chat_gets_responses_and_others_stay(name, settings, path):
    assert ProviderModel("openai", name, **settings)._target.url.endswith(path)


@pytest.mark.parametrize(
    ("provider", "name", "reasoning", "is_sent"),
    [
        ("openai", "gpt-4.1", None, True),
        ("openai", "gpt-5.4", None, True),
        ("openai", "gpt-5.4", "low", False),
        ("openai", "gpt-6-luna", None, False),
        ("anthropic", "claude-haiku-4-5", None, True),
        ("anthropic", "claude-haiku-4-5", "low", False),
        ("anthropic", "claude-opus-4-8", None, False),
    ],
)
def test_a_temperature_is_sent_only_where_it_is_taken(provider, name, reasoning, is_sent):
    assert ("temperature" in body(provider, name, temperature=0.2, reasoning=reasoning)) == is_sent


@pytest.mark.parametrize(
    ("name", "reasoning", "thinking", "effort", "most"),
    [
        ("claude-haiku-4-5-20251001", "medium", {"type": "enabled", "budget_tokens": 8192}, None, 64_000),
        ("claude-haiku-4-5", 100, {"type": "enabled", "budget_tokens": 1024}, None, 64_000),
        ("claude-sonnet-4-6", 2000, {"type": "enabled", "budget_tokens": 2000}, None, 128_000),
        ("claude-sonnet-4-6", "low", {"type": "adaptive"}, "low", 128_000),
        ("claude-opus-4-7", 30_000, {"type": "adaptive"}, "high", 128_000),
        ("claude-sonnet-5-6", 2000, {"type": "adaptive"}, "low", 128_000),
        ("claude-sonnet-4-20250514", "low", {"type": "enabled", "budget_tokens": 1024}, None, 9216),
    ],
)
def test_claude_reasons_in_its_own_form_on_each_cloud(name, reasoning, thinking, effort, most):
    for own in (body("anthropic", name, reasoning=reasoning), body("vertex", name, reasoning=reasoning, project="p")):
        assert (own["thinking"], own["max_tokens"]) == (thinking | {"display": "summarized"}, most)
        assert own.get("output_config", {}).get("effort") == effort
    hosted = body("bedrock", f"us.anthropic.{name}-v1:0", reasoning=reasoning, **ON_BEDROCK)
    fields = hosted["additionalModelRequestFields"]
    assert (fields["thinking"], fields.get("output_config", {}).get("effort")) == (thinking, effort)
    assert hosted["inferenceConfig"]["maxTokens"] == most


@pytest.mark.parametrize(
    ("provider", "name", "reasoning", "sent"),
    [
        ("kimi", "kimi-k2.6", None, {"thinking": {"type": "disabled"}}),
        ("kimi", "kimi-k2.7-code", None, {}),
        ("kimi", "kimi-k3", None, {"reasoning_effort": "low"}),
        ("qwen", "qwen-plus", None, {"enable_thinking": False}),
        ("qwen", "qwen3.8-max", None, {}),
        ("mistral", "mistral-medium-latest", "low", {"reasoning_effort": "high"}),
        ("mistral", "magistral-medium-latest", "low", {}),
    ],
)
def test_reasoning_is_switched_only_as_the_model_allows(provider, name, reasoning, sent):
    found = body(provider, name, reasoning=reasoning)
    assert {key: found[key] for key in found.keys() & {"thinking", "reasoning_effort", "enable_thinking"}} == sent


def test_an_older_gemini_gets_a_budget_for_an_effort():
    configs = [body("gemini", name, reasoning="low") for name in ("gemini-2.5-flash", "gemini-3.8-flash")]
    older, newer = (each["generationConfig"]["thinkingConfig"] for each in configs)
    assert (older["thinkingBudget"], newer["thinkingLevel"]) == (1024, "LOW")


def test_perplexity_serves_other_makers_models_through_responses():
    assert ProviderModel("perplexity", "openai/gpt-6-luna")._target.url == "https://api.perplexity.ai/v1/responses"
    assert ProviderModel("perplexity", "sonar")._target.url == "https://api.perplexity.ai/chat/completions"


def test_nova_gets_no_cache_point_after_a_tools_result():
    call = ToolCall("weather", {}, "c1")
    answered = Request([*HELLO, Message("assistant", calls=(call,)), Message("tool", "Sunny", answers=call)])
    ends = [body("bedrock", "us.amazon.nova-pro-v1:0", each, **ON_BEDROCK) for each in (None, answered)]
    assert [[*each["messages"][-1]["content"][-1]] for each in ends] == [["cachePoint"], ["toolResult"]]


def test_no_empty_assistant_message_is_sent():
    assert body("mistral", "m", Request([*HELLO, Message("assistant"), *HELLO]))["messages"][1]["content"]


@pytest.mark.parametrize(("unions", "is_constrained"), [(16, True), (17, False)])
def test_a_schema_with_too_many_unions_for_claude_is_given_in_words(unions, is_constrained):
    output = create_model("Many", **{f"f{number}": (int | None, ...) for number in range(unions)})
    request = Request(HELLO, output_schema=compiled(Agent("a", output=output)).output.schema)
    sent = body("anthropic", "claude-sonnet-5-6", request)
    assert ("output_config" in sent, "system" in sent) == (is_constrained, not is_constrained)


def test_alternatives_at_the_root_of_a_tools_schema_become_one_object():
    by_id = {"properties": {"kind": {"const": "id"}, "id": {"type": "integer"}}, "required": ["kind", "id"]}
    by_name = {"properties": {"kind": {"const": "name"}, "name": {"type": "string"}}, "required": ["kind", "name"]}
    schema = {"oneOf": [by_id, {"$ref": "#/$defs/name"}], "$defs": {"name": by_name}}
    sent = body("anthropic", "m", Request(HELLO, tools=[ToolSchema("find", "", schema)]))["tools"][0]["input_schema"]
    assert (sent["type"], [*sent["properties"]], sent["required"]) == ("object", ["kind", "id", "name"], ["kind"])
    assert sent["properties"]["kind"] == {"anyOf": [{"const": "id"}, {"const": "name"}]}
    assert "oneOf" not in sent and "oneOf" in sent["description"]


def test_ollama_is_given_a_context_that_the_conversation_fits():
    assert "options" not in body("ollama", "m")
    assert body("ollama", "m", Request([Message("user", "word " * 6000)]))["options"] == {"num_ctx": 32_768}
    assert body("ollama", "m", context=2048)["options"] == {"num_ctx": 2048}


@pytest.mark.parametrize(("name", "is_bound"), [("claude-sonnet-5-6", True), ("claude-sonnet-4-6", False)])
async def test_bound_reasoning_goes_back_only_after_what_it_followed(name, is_bound):
    earlier = [Message("user", "First"), Message("assistant", "Yes"), *HELLO]
    with provider("messages", FULL, *[Said("Fine")] * 4) as server:
        model = model_at(server.url, "messages", name=name)
        first = Request(earlier, ["Be brief."])
        said = (await model.respond(first)).message
        later = [said, *(Message("tool", "Sunny", answers=call) for call in said.calls)]
        same = replace(first, messages=earlier + later)
        await model.respond(same)
        await model.respond(replace(same, instructions=["Be kind."]))
        await model.respond(replace(same, tools=[ToolSchema("new", "", {"type": "object"})]))
        await model.respond(replace(same, messages=HELLO + later))
    assert [SIGNATURE.encode() in each.body for each in server.requests[1:]] == [True, *[not is_bound] * 3]


async def test_responses_gets_each_phase_back_and_commentary_is_no_answer():
    def said(text, phase):
        item = {"type": "message", "phase": phase, "content": [{"type": "output_text", "text": text}]}
        delta = event({"type": "response.output_text.delta", "delta": text})
        return delta + event({"type": "response.output_item.done", "item": item})

    reply = said("Let me see.", "commentary") + said("4", "final_answer")
    with provider("responses", reply + event({"type": "response.completed", "response": {}}), Said("Fine")) as server:
        model = model_at(server.url, "responses")
        message = (await model.respond(Request(HELLO))).message
        await model.respond(Request([*HELLO, message, *HELLO]))
    assert message.text == "4"
    sent = [(each["content"], each["phase"]) for each in server.bodies()[1]["input"][1:-1]]
    assert sent == [("Let me see.", "commentary"), ("4", "final_answer")]


@tool
def ping() -> str:
    return "pong"


async def test_a_signature_comes_back_through_geminis_compatible_address():
    extra = {"google": {"thought_signature": SIGNATURE}}
    call = {"id": "c1", "function": {"name": "ping", "arguments": "{}"}, "extra_content": extra}
    with provider("chat", chat_chunk({"tool_calls": [call]}, "stop"), Said("Done")) as server:
        await run(Agent("a", model=model_at(server.url, "chat", provider="openai"), tools=[ping]))
    assert server.bodies()[1]["messages"][1]["tool_calls"][0]["extra_content"] == extra


GOOGLES_WAIT = json.dumps({"error": {"message": "Slow down", "details": [{"retryDelay": "7s"}]}})


@pytest.mark.parametrize(
    ("api", "failure", "least"),
    [
        ("gemini", (429, {}, GOOGLES_WAIT), 7),
        ("gemini", event({"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]}), 0),
        ("chat", (429, {"retry-after-ms": "3000", "retry-after": "50"}, "Slow down"), 3),
        ("chat", (400, {"x-should-retry": "true"}, "Again"), 0),
        ("ollama", Said(""), 0),
    ],
)
async def test_it_asks_again_after_as_long_as_the_provider_says(api, failure, least, waits):
    with provider(api, failure, Said("Fine")) as server:
        assert (await model_at(server.url, api, retries=1).respond(Request(HELLO))).message.text == "Fine"
    assert least < waits[0] <= least + 0.5


async def test_an_empty_reply_fails_and_says_so():
    with provider("ollama", Said("")) as server:
        result = await run(Agent("a", model=model_at(server.url, "ollama")))
    assert result.status == "failed" and "was empty" in result.reason


async def test_a_model_may_have_nothing_to_add_to_a_tools_result():
    with provider("messages", Said(calls=[("c1", "ping", "{}")]), Said("")) as server:
        assert (await run(Agent("a", model=model_at(server.url, "messages"), tools=[ping]))).status == "completed"


async def test_a_compressed_reply_is_read_and_so_is_a_compressed_error():
    packed = {"Content-Encoding": "gzip"}
    replies = (200, EVENTS | packed, gzip.compress(stream("chat", Said("Fine")))), (403, packed, gzip.compress(b"No"))
    with provider("chat", *replies) as server:
        model = model_at(server.url, "chat")
        assert (await model.respond(Request(HELLO))).message.text == "Fine"
        with pytest.raises(ModelError, match=r"HTTP 403: .No.") as raised:
            await model.respond(Request(HELLO))
    assert "may not use this model or region" in raised.value.advice
