"""Settings, keys, connections and the dialects of Chat Completions."""

import asyncio
import json
from dataclasses import replace

import pytest

from governed import Agent, BuildError, Runtime
from governed.models import Message, ProviderModel, Request, ToolCall, model_named
from governed.models.http.request_bodies import Bodies
from governed.models.messages import message_from_data, message_to_data
from tests.kit import entries, run, write
from tests.models.streams import FULL, KEY, Said, chat_chunk, event, model_at, provider, stream
from tests.real.programs import free_port

HELLO = [Message("user", "Hello")]


def load(model):
    write({"agent.yaml": f"version: 1\nname: a\nmodel: {model}\n"})
    return Agent.load("agent.yaml")


def body(model, messages=HELLO, **fields):
    return json.loads(Bodies(model._target).build(Request(messages, **fields)))


async def reply_to(data, api="chat"):
    with provider(api, data) as server:
        return await model_at(server.url, api).respond(Request(HELLO))


@pytest.mark.parametrize("written", ["{name: 'qwen3:8b'}", "qwen3:8b", "ollama:qwen3:8b"])
def test_a_model_with_no_provider_is_a_local_ollama(written):
    expected = {"provider": "ollama", "name": "qwen3:8b", "endpoint": "http://127.0.0.1:11434"}
    assert load(written).manifest().to_dict()["models"] == [expected] == model_named("qwen3:8b").endpoints()


def test_the_manifest_has_every_fallback_and_its_key_variable():
    models = load("[openai:gpt-5-mini, {provider: bedrock, name: m, region: eu-west-1}]").manifest().to_dict()["models"]
    assert {(each["endpoint"], each.get("api_key_env")) for each in models} == {
        ("https://api.openai.com/v1", "OPENAI_API_KEY"),
        ("https://bedrock-runtime.eu-west-1.amazonaws.com", None),
    }


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("provider: opneai", "Did you mean `openai`"),
        ("temprature: 1", "Did you mean `temperature`"),
        ("api: gemini", "has no API"),
        ("base_url: localhost:11434", "isn't an HTTP or HTTPS URL"),
        ("base_url: https://me:sk-secret@host.test", "can't hold a password"),
        ("api_key_env: sk-secret", "must name a variable"),
        ("reasoning: much", "isn't valid here"),
        ("max_tokens: 0", "from 1 up"),
        ("region: us-east-1", "no other provider has one"),
        ('headers: {X-A: "sk-secret\\nX-B: 1"}', "one line each"),
        ("parameters: {tools: [{type: web_search}]}", "can't set `tools`"),
    ],
)
def test_a_bad_setting_is_named_with_its_line_and_never_repeats_a_key(setting, words):
    with pytest.raises(BuildError, match=r"agent\.yaml:[45]: ") as raised:
        load(f"\n  name: m\n  {setting}")
    assert words in str(raised.value) and "sk-secret" not in str(raised.value)


def test_parameters_override_the_providers_defaults():
    shared = ProviderModel("ollama", "m", temperature=0, parameters={"options": {"num_ctx": 8192}, "think": None})
    assert body(shared)["options"] == {"temperature": 0, "num_ctx": 8192} and "think" not in body(shared)
    assert body(replace(shared, temperature=1))["options"]["temperature"] == 1


@pytest.mark.parametrize(
    ("name", "key", "off", "on"),
    [
        ("openai", "reasoning_effort", None, "low"),
        ("deepseek", "thinking", {"type": "disabled"}, {"type": "enabled"}),
        ("kimi", "thinking", {"type": "disabled"}, {"type": "enabled"}),
        ("openrouter", "reasoning", None, {"effort": "low"}),
        ("qwen", "thinking_budget", None, 2000),
        ("ollama", "think", False, "low"),
        ("anthropic", "thinking", None, {"type": "enabled", "budget_tokens": 2000, "display": "summarized"}),
        ("gemini", "generationConfig", None, {"thinkingConfig": {"includeThoughts": True, "thinkingBudget": 2000}}),
    ],
)
def test_reasoning_is_off_until_it_is_asked_for(name, key, off, on):
    assert body(ProviderModel(name, "m")).get(key) == off
    assert body(ProviderModel(name, "m", reasoning=2000))[key] == on


@pytest.mark.parametrize("name", ["openai", "anthropic", "bedrock", "openrouter", "mistral"])
def test_caching_is_asked_for_unless_it_is_off(name):
    model = ProviderModel(name, "anthropic.m", region="us-east-1" if name == "bedrock" else None)
    assert "cache" in str(body(model, instructions=["Be brief."]))
    assert "cache" not in str(body(replace(model, cache=False), instructions=["Be brief."]))


@pytest.mark.parametrize("api", ["messages", "gemini", "converse"])
def test_parallel_results_share_one_message_and_come_first_in_order(api):
    calls = (ToolCall("t", {}, "a"), ToolCall("t", {}, "b"))
    results = [Message("tool", f"result {call.id}", answers=call) for call in calls]
    sent = body(model_at("http://127.0.0.1:1", api), [*HELLO, Message("assistant", calls=calls), *results, *HELLO])
    *_, last = history = sent.get("messages") or sent["contents"]
    parts = [str(part) for part in last.get("content") or last["parts"]]
    assert len(history) == 3 and "result a" in parts[0] and "result b" in parts[1] and "Hello" in parts[2]


def test_mistral_gets_call_ids_of_nine_letters_and_digits():
    call = ToolCall("t", {}, "toolu_from-elsewhere")
    messages = [*HELLO, Message("assistant", calls=(call,)), Message("tool", "", answers=call)]
    _, asked, answered = body(ProviderModel("mistral", "m"), messages)["messages"]
    assert asked["tool_calls"][0]["id"] == (id := answered["tool_call_id"]) and len(id) == 9 and id.isalnum()


async def test_call_deltas_with_no_index_are_joined_by_id_or_else_to_the_last_call():
    parts = [("a", "t", '{"n"'), ("b", "t", '{"n"'), ("a", None, ": 1}"), (None, None, ": 2}")]
    deltas = [{"tool_calls": [{"id": id, "function": {"name": name, "arguments": text}}]} for id, name, text in parts]
    reply = await reply_to(b"".join(map(chat_chunk, deltas)) + chat_chunk({}, "tool_calls"))
    assert [call.arguments for call in reply.message.calls] == ['{"n": 1}', '{"n": 2}']


async def test_calls_that_share_an_index_and_give_arguments_as_objects_stay_apart():
    calls = [{"index": 0, "id": id, "function": {"name": "t", "arguments": {"n": id}}} for id in "ab"]
    reply = await reply_to(chat_chunk({"tool_calls": calls}, "tool_calls"))
    assert [call.arguments for call in reply.message.calls] == ['{"n": "a"}', '{"n": "b"}']


@pytest.mark.parametrize("line_end", [b"\r\n", b"\r"])
async def test_any_line_end_and_a_byte_order_mark_read_like_the_clean_stream(line_end):
    data = b"\xef\xbb\xbf" + (chat_chunk({"content": "Hi"}) + chat_chunk({}, "stop")).replace(b"\n", line_end)
    assert (await reply_to(data)).message.text == "Hi"


async def test_a_server_that_does_not_stream_is_read_too():
    whole = json.dumps({"choices": [{"message": {"content": "Hi"}, "finish_reason": "stop"}]}, indent=1)
    assert (await reply_to((200, {"Content-Type": "application/json"}, whole))).message.text == "Hi"


async def test_citations_are_kept_with_the_message():
    urls = ["https://a.test/1", "https://a.test/2"]
    reply = await reply_to(chat_chunk({"content": "So [1]"}, citations=urls) + chat_chunk({}, "stop", citations=urls))
    assert message_from_data(message_to_data(reply.message)).citations == tuple(urls)


@pytest.mark.parametrize(
    ("api", "data", "words"),
    [
        ("chat", chat_chunk({"content": "Half"}, "content_filter"), "content_filter"),
        ("chat", chat_chunk({}, "stop", usage={"prompt_tokens": -5}), "isn't a reply"),
        ("gemini", event({"promptFeedback": {"blockReason": "SAFETY"}}), "SAFETY"),
        ("converse", stream("converse", FULL).replace(b"weather", b"whether"), "isn't a reply"),
        (
            "responses",
            event({"type": "response.completed", "response": {"max_output_tokens": 2, "usage": {"output_tokens": 2}}}),
            "cut off",
        ),
    ],
    ids=["filtered", "negative usage", "blocked", "bad checksum", "completed at the limit"],
)
async def test_a_withheld_or_damaged_reply_is_a_failure(api, data, words):
    with provider(api, data) as server:
        assert words in (await run(Agent("a", model=model_at(server.url, api)))).reason


async def test_a_reply_past_the_limit_is_refused_by_its_name(monkeypatch):
    monkeypatch.setattr("governed.limits.MODEL_REPLY_BYTES", 1000)
    with provider("chat", Said("x" * 2000)) as server:
        assert "MODEL_REPLY_BYTES" in (await run(Agent("a", model=model_at(server.url, "chat")))).reason


async def test_a_key_is_read_when_it_is_used(monkeypatch):
    monkeypatch.delenv("TEST_API_KEY")
    with provider("chat", Said("Hi")) as server:
        agent = Agent("a", model=model_at(server.url, "chat", provider="openrouter"))
        assert (await run(agent)).error.advice == "Set TEST_API_KEY to your key." and not server.requests
        monkeypatch.setenv("TEST_API_KEY", "later\n")
        assert (await run(agent)).output == "Hi"
    headers = server.requests[0].headers
    assert (headers["Authorization"], headers["X-Title"]) == ("Bearer later", "Governed")


async def test_a_providers_usual_key_goes_to_no_other_address(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with provider("chat", Said("Hi")) as server:
        assert (await run(load(f"{{provider: openai, name: m, base_url: '{server.url}/v1/'}}"))).output == "Hi"
    assert server.requests[0].path == "/v1/chat/completions" and KEY not in str(server.requests[0].headers)


async def test_a_refused_connection_says_how_to_start_the_server():
    result = await run(Agent("a", model=model_named("m", base_url=f"http://127.0.0.1:{free_port()}", retries=0)))
    assert result.reason.startswith("can't connect to m at http://127.0.0.1:") and "ollama serve" in result.error.advice


async def test_a_silent_server_times_out_and_a_cancelled_request_is_recorded():
    held, arrived = [], asyncio.Event()
    async with await asyncio.start_server(
        lambda _, writer: (held.append(writer), arrived.set()), "127.0.0.1"
    ) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        async with Runtime() as runtime:
            handle = runtime.spawn(Agent("a", model=model_at(url, "chat")), "Go")
            await arrived.wait()
            handle.cancel()
        assert "was silent for 0.2 s" in (await run(Agent("a", model=model_at(url, "chat", timeout=0.2)))).reason
        for writer in held:
            writer.close()
    assert [entry["error"] for entry in entries("model.called")] == ["CancelledError", "ProviderError"]


async def test_only_a_proxy_that_the_agent_names_is_used(monkeypatch):
    with provider("chat", Said("Direct")) as server, provider("chat", Said("Proxied")) as proxy:
        for name in ("HTTP_PROXY", "http_proxy", "ALL_PROXY"):
            monkeypatch.setenv(name, proxy.url)
        model = model_at(server.url, "chat")
        assert (await run(Agent("a", model=model))).output == "Direct"
        assert (await run(Agent("a", model=model, proxy=proxy.url))).output == "Proxied"
    assert proxy.requests[0].path == f"{server.url}/chat/completions"


async def test_bedrock_requests_are_signed_as_botocore_signs_them(monkeypatch):
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "AKIDEXAMPLE")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", KEY)
    with provider("converse", Said("Hi")) as server:
        assert (await run(Agent("a", model=model_at(server.url, "converse", api_key_env=None)))).output == "Hi"
    (got,) = server.requests
    names = got.headers["Authorization"].split("SignedHeaders=")[1].split(",")[0].split(";")
    again = AWSRequest("POST", server.url + got.path, {name: got.headers[name] for name in names}, got.body)
    again.context["timestamp"] = got.headers["X-Amz-Date"]
    auth = SigV4Auth(Credentials("AKIDEXAMPLE", KEY), "bedrock", "us-east-1")
    signature = auth.signature(auth.string_to_sign(again, auth.canonical_request(again)), again)
    assert got.path == "/model/us.anthropic.m%3A0/converse-stream" and got.headers["Authorization"].endswith(signature)


@pytest.mark.parametrize(
    ("name", "variable"),
    [
        ("deepseek", "DEEPSEEK_API_KEY"),
        ("kimi", "MOONSHOT_API_KEY"),
        ("mistral", "MISTRAL_API_KEY"),
        ("openrouter", "OPENROUTER_API_KEY"),
        ("perplexity", "PERPLEXITY_API_KEY"),
        ("qwen", "DASHSCOPE_API_KEY"),
    ],
)
async def test_a_preset_names_its_key_and_speaks_chat_completions(name, variable):
    assert load(f"{name}:m").manifest().to_dict()["models"][0]["api_key_env"] == variable
    with provider("chat", Said("Hi")) as server:
        result = await run(Agent("a", model=model_at(server.url, "chat", provider=name, reasoning="low")))
    assert (result.output, server.requests[0].path) == ("Hi", "/chat/completions")
    assert b"$" not in server.requests[0].body  # no template is left unfilled
