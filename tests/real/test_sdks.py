"""The makers' SDKs as the reference: their types check our requests, and their clients read the bytes that we read."""

import base64
import json
import re
import sys
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, Literal, NotRequired, Required, Union, get_args, get_origin

import pytest
from pydantic import BaseModel
from typing_extensions import get_type_hints, is_typeddict

from governed import Agent, tool
from governed.agent.definition import compiled
from governed.models import Image, Message, ProviderModel, Request, ToolCall, Usage
from governed.models.http.request_bodies import Bodies
from governed.models.messages import Signed
from tests.models.streams import FULL, KEY, PNG, PROVIDERS, SIGNATURE, model_at, provider

pytestmark = pytest.mark.real
HELLO = [{"role": "user", "content": "Hello"}]


class City(BaseModel):
    name: str
    near: list[str] | None = None


@tool
def weather(city: str, around: City | None = None) -> str:
    """The weather in a city."""
    return "Sunny"


@pytest.fixture(autouse=True)
def no_other_address(monkeypatch):
    monkeypatch.setenv("TEST_API_KEY", KEY)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("no_proxy", "127.0.0.1")


async def our_reply(api):
    with provider(api, FULL) as server:
        return await model_at(server.url, api).respond(Request([Message("user", "Hello")]))


async def bodies(api, **settings):
    """Requests with every feature in them, and with none."""
    model = ProviderModel(**PROVIDERS[api] | settings)
    said = (await our_reply(api)).message
    if said._signed and not settings:
        said = replace(said, _signed=Signed(model._target.issuer, said._signed.blocks))
    broken = ToolCall("no.such", '{"a":')
    messages = [
        Message("user", "Hello", images=(Image(PNG),)),
        said,
        *(Message("tool", text, answers=call) for call, text in zip(said.calls, ("Sunny", ""), strict=True)),
        Message("assistant", calls=(broken,)),
        Message("tool", "Denied", answers=broken, is_error=True),
        Message("assistant", ""),
        Message("user", "Again"),
    ]
    full = Request(messages, ["Be brief."], [weather._schema], compiled(Agent("a", output=City)).output.schema)
    variants = [replace(model, reasoning=each, max_tokens=9000, constrained=True) for each in ("low", 2000)]
    if api != "messages":  # Anthropic's SDK no longer has a temperature
        variants.append(replace(model, temperature=0.5))
    built = [Bodies(each._target).build(full) for each in variants] + [Bodies(model._target).build(Request(messages))]
    return [json.loads(body) for body in built]


def conforms(value, hint):
    """Against a TypedDict, with no unknown key. pydantic would ignore those, and check an `Iterable` lazily."""
    origin, inner = get_origin(hint), get_args(hint)
    if origin in (Required, NotRequired, Annotated):
        return conforms(value, inner[0])
    if origin in (Union, UnionType):
        return any(conforms(value, each) for each in inner)
    if origin is Literal:
        return value in inner
    if is_typeddict(hint):
        hints = get_type_hints(hint, vars(sys.modules[hint.__module__]), include_extras=True)
        required = {key for key, each in hints.items() if get_origin(each) is Required}
        has_keys = isinstance(value, dict) and required <= value.keys() <= hints.keys()
        return has_keys and all(conforms(value[key], hints[key]) for key in value)
    if origin and issubclass(origin, Mapping):
        return isinstance(value, dict)
    if origin and (issubclass(origin, Iterable) or "Sequence" in origin.__name__):
        return isinstance(value, list) and all(conforms(item, inner[0]) for item in value)
    return hint in (Any, object) or type(value) is hint or (hint, type(value)) in ((float, int), (None, type(None)))


def require_conforming(requests, hint):
    for body in requests:
        assert conforms(body, hint), body
        history = "input" if "input" in body else "messages"
        assert not conforms(body | {history: [body[history][0] | {"unknown": 1}]}, hint)


async def test_chat_requests_have_openais_types():
    from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming

    require_conforming(await bodies("chat", provider="openai"), CompletionCreateParamsStreaming)


async def test_responses_requests_have_openais_types():
    from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

    require_conforming(await bodies("responses"), ResponseCreateParamsStreaming)


async def test_messages_requests_have_anthropics_types():
    from anthropic.types.message_create_params import MessageCreateParamsStreaming

    require_conforming(await bodies("messages"), MessageCreateParamsStreaming)
    for name in ("claude-haiku-4-5", "claude-sonnet-5-6"):
        require_conforming(await bodies("messages", name=name), MessageCreateParamsStreaming)


async def test_mistral_requests_have_its_types():
    from mistralai.client.models import ChatCompletionStreamRequest

    for body in await bodies("chat", provider="mistral"):
        assert ChatCompletionStreamRequest.model_validate(body).model_dump(by_alias=True).keys() >= body.keys()


async def test_gemini_requests_have_googles_types():
    from google.genai import types

    for body in await bodies("gemini"):
        kinds = {"contents": types.Content, "tools": types.Tool, "systemInstruction": types.Content}
        kinds["generationConfig"] = types.GenerationConfig
        for key, value in body.items():
            for part in value if isinstance(value, list) else [value]:
                assert kinds[key].model_validate_json(json.dumps(part), extra="forbid")


def bedrock(url):
    from botocore.session import Session

    return Session().create_client(
        "bedrock-runtime", "us-east-1", endpoint_url=url, aws_access_key_id="AKID", aws_secret_access_key=KEY
    )


async def test_converse_requests_have_botocores_shapes():
    from botocore.validate import validate_parameters

    shape = bedrock("http://127.0.0.1:1").meta.service_model.operation_model("ConverseStream").input_shape
    for body in await bodies("converse"):
        validate_parameters(body | {"modelId": "m"}, shape)
        assert "toolConfig" in body


def read_chat(url):
    from openai import OpenAI

    with OpenAI(base_url=url, api_key=KEY).chat.completions.stream(model="m", messages=HELLO) as stream:
        reply = stream.get_final_completion()
    message, used = reply.choices[0].message, reply.usage
    calls = [(call.id, call.function.name, json.loads(call.function.arguments)) for call in message.tool_calls]
    details = used.prompt_tokens_details.cached_tokens, used.completion_tokens_details.reasoning_tokens
    return (
        message.content,
        message.reasoning_content,
        calls,
        Usage(used.prompt_tokens, used.completion_tokens, *details),
    )


def read_responses(url):
    from openai import OpenAI

    *_, last = OpenAI(base_url=url, api_key=KEY).responses.create(model="m", input="Hello", stream=True)
    (thought, _, *calls), used = last.response.output, last.response.usage
    calls = [(call.call_id, call.name, json.loads(call.arguments)) for call in calls]
    details = used.input_tokens_details.cached_tokens, used.output_tokens_details.reasoning_tokens
    usage = Usage(used.input_tokens, used.output_tokens, *details)
    return last.response.output_text, thought.summary[0].text, calls, usage


def read_messages(url):
    from anthropic import Anthropic

    with Anthropic(base_url=url, api_key=KEY).messages.stream(model="m", messages=HELLO, max_tokens=9) as stream:
        reply = stream.get_final_message()
    (thought, _, text, *calls), used = reply.content, reply.usage
    assert thought.signature == SIGNATURE
    read = used.input_tokens + used.cache_creation_input_tokens + used.cache_read_input_tokens
    usage = Usage(read, used.output_tokens, used.cache_read_input_tokens, used.output_tokens_details.thinking_tokens)
    return text.text, thought.thinking, [(call.id, call.name, call.input) for call in calls], usage


def read_gemini(url):
    from google.genai import Client

    with Client(api_key=KEY, vertexai=False, http_options={"base_url": url}) as client:
        chunks = list(client.models.generate_content_stream(model="m", contents="Hello"))
    parts, used = [part for chunk in chunks for part in chunk.parts], chunks[-1].usage_metadata
    assert base64.b64decode(SIGNATURE) in [part.thought_signature for part in parts]
    text, thought = ("".join(part.text or "" for part in parts if part.thought is kind) for kind in (None, True))
    calls = [(call.id, call.name, call.args) for part in parts if (call := part.function_call)]
    output = used.candidates_token_count + used.thoughts_token_count
    usage = Usage(used.prompt_token_count, output, used.cached_content_token_count, used.thoughts_token_count)
    return text, thought, calls, usage


def read_converse(url):
    events = list(bedrock(url).converse_stream(modelId="m", messages=[])["stream"])
    deltas = [event["contentBlockDelta"] for event in events if "contentBlockDelta" in event]
    calls = []
    for start in (event["contentBlockStart"] for event in events if "contentBlockStart" in event):
        own = [each["delta"] for each in deltas if each["contentBlockIndex"] == start["contentBlockIndex"]]
        call, arguments = start["start"]["toolUse"], "".join(each["toolUse"]["input"] for each in own)
        calls.append((call["toolUseId"], call["name"], json.loads(arguments)))
    text = "".join(each["delta"].get("text", "") for each in deltas)
    thought = "".join(each["delta"].get("reasoningContent", {}).get("text", "") for each in deltas)
    used = events[-1]["metadata"]["usage"]
    read = used["inputTokens"] + used["cacheWriteInputTokens"] + used["cacheReadInputTokens"]
    return text, thought, calls, Usage(read, used["outputTokens"], used["cacheReadInputTokens"])


@pytest.mark.parametrize("read", [read_chat, read_responses, read_messages, read_gemini, read_converse])
async def test_their_client_reads_the_same_reply_from_the_same_bytes(read):
    api = read.__name__.removeprefix("read_")
    reply = await our_reply(api)
    calls = [(call.id, call.name, json.loads(call.arguments)) for call in reply.message.calls]
    with provider(api, FULL) as server:
        assert read(server.url) == (reply.message.text, reply.message.reasoning, calls, reply.usage)


def asked_by_azure(url):
    from openai import OpenAI

    list(OpenAI(base_url=f"{url}/openai/v1", api_key=KEY).responses.create(model="m", input="Hello", stream=True))


def asked_by_claude_on_vertex(url):
    from anthropic import AnthropicVertex

    client = AnthropicVertex(region="eu", project_id="p", access_token=KEY, base_url=f"{url}/v1")
    list(client.messages.create(model="claude-sonnet-5-6", messages=HELLO, max_tokens=9, stream=True))


def asked_by_gemini_on_vertex(url):
    from google.genai import Client
    from google.oauth2.credentials import Credentials

    options = {"base_url": url, "api_version": "v1"}
    with Client(
        vertexai=True, project="p", location="eu", credentials=Credentials(KEY), http_options=options
    ) as client:
        list(client.models.generate_content_stream(model="gemini-3.8-flash", contents="Hello"))


@pytest.mark.parametrize(
    ("ask", "api", "name", "settings"),
    [
        (asked_by_azure, "responses", "m", {"provider": "azure"}),
        (asked_by_claude_on_vertex, "messages", "claude-sonnet-5-6", {"project": "p", "region": "eu"}),
        (asked_by_gemini_on_vertex, "gemini", "gemini-3.8-flash", {"project": "p", "region": "eu"}),
    ],
)
async def test_a_cloud_is_asked_as_its_sdk_asks_it(ask, api, name, settings):
    with provider(api, FULL, FULL) as server:
        ask(server.url)
        model = ProviderModel(**{"provider": "vertex"} | settings, name=name, base_url=server.url, token=lambda: KEY)
        await model.respond(Request([Message("user", "Hello")]))
    (theirs, ours), (their_body, our_body) = server.requests, server.bodies()
    assert (ours.path, ours.headers["authorization"]) == (theirs.path, theirs.headers["authorization"])
    assert our_body.get("model") == their_body.get("model")
    assert ("anthropic_version" in our_body) == ("anthropic_version" in their_body)


def test_the_starter_and_the_manual_name_only_models_that_the_sdks_list():
    from anthropic.types import Model
    from openai.types import ChatModel
    from pydantic_ai.models import known_model_names

    root = Path(__file__).parents[2]
    files = [
        root / "README.md",
        *root.glob("docs/**/*.md"),
        *root.glob("cli/**/*.yaml"),
        *root.glob("examples/**/*.yaml"),
    ]
    named = {
        name for file in files for name in re.findall(r"\b(?:gpt|claude|gemini)-[\w.-]*\d[\w.-]*\w", file.read_text())
    }
    listed = {*get_args(ChatModel), *get_args(get_args(Model)[0])}
    listed |= {name.partition(":")[2] for name in known_model_names() if name.startswith("google")}
    assert named and named <= listed
