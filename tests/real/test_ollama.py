"""A real model behind a real server, in each of the four formats that Ollama speaks."""

import json
from typing import Literal

import pytest
from pydantic import BaseModel

from governed import Agent, Hook, ProviderModel, Runtime, events, tool
from governed.models import Message
from tests.kit import LEDGER, entries, governed, run, write
from tests.real.ollama_server import ollama

pytestmark = pytest.mark.real
each_api = pytest.mark.parametrize("api", ["ollama", "chat", "responses", "messages"])
QUESTION = "What is the weather in Paris?"


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with ollama(tmp_path_factory.mktemp("ollama")) as url:
        yield url


def smol(url, api, name="smol", max_tokens=200):
    return ProviderModel("ollama", name, base_url=url, api=api, temperature=0, max_tokens=max_tokens)


@each_api
async def test_a_tool_call_runs_and_its_result_goes_back(url, api):
    asked = []

    @tool
    def get_weather(city: str) -> str:
        """Get the weather in a city"""
        asked.append(city)
        return "sunny"

    result = await run(Agent("a", model=smol(url, api), tools=[get_weather]), QUESTION)
    assert (result.status, result.reason, asked) == ("completed", "", ["Paris"])
    assert [entry["endpoint"] for entry in entries("model.called") if entry["usage"]["output_tokens"]] == [url] * 2


@each_api
async def test_text_arrives_as_a_stream(url, api):
    async with Runtime() as runtime:
        seen = [
            each async for each in runtime.stream(Agent("a", model=smol(url, api)), "What is the capital of France?")
        ]
    pieces, result = [each.text for each in seen if isinstance(each, events.TextDelta)], seen[-1].result
    assert len(pieces) > 2 and "".join(pieces) == result.output and "Paris" in result.output
    assert result.usage.input_tokens > 5 and result.usage.output_tokens > 2


class Capital(BaseModel):
    capital: Literal["Paris", "Rome"]


class WorkedExamples(Hook):
    def before_request(self, ctx, request):
        for country, city in (("Norway", "Oslo"), ("Italy", "Rome")):
            asked = Message("user", f"What is the capital of {country}?")
            request.messages[:0] = [asked, Message("assistant", json.dumps({"capital": city}))]
        return request


@each_api
async def test_typed_output_arrives_with_partial_objects(url, api):
    # Ollama's Messages API ignores the schema, and so small a model can't follow one in its prompt.
    agent = Agent("a", model=smol(url, api), output=Capital, hooks=[WorkedExamples()] if api == "messages" else [])
    async with Runtime() as runtime:
        seen = [each async for each in runtime.stream(agent, "What is the capital of France?")]
    result = seen[-1].result
    assert result.output == Capital(capital="Paris"), result.reason
    assert [each.data for each in seen if isinstance(each, events.PartialOutput)][-1] == result.output.model_dump()


@each_api
async def test_an_unknown_model_says_how_to_get_it(url, api):
    assert (await run(Agent("a", model=smol(url, api, "absent")))).error.advice == "Get it with `ollama pull absent`."


@each_api
async def test_a_reply_that_is_cut_off_fails(url, api):
    assert "cut off" in (await run(Agent("a", model=smol(url, api, max_tokens=2)), "Tell me a story")).reason


async def test_a_full_context_says_so(url):
    model = ProviderModel("ollama", "smol", base_url=url, context=512)
    assert "The context is full" in (await run(Agent("a", model=model), "word " * 3000)).error.advice


def test_the_models_own_call_is_allowed_under_one_policy_and_denied_under_another(url, work):
    agent = """
        version: 1
        name: weather
        model: {provider: openai, name: smol, base_url: "URL/v1", temperature: 0, max_tokens: 200}
        tools: ["weather:get_weather"]
        policy: {version: 1, tools: {get_weather: {arguments: {city: {one_of: [Paris]}}}}}
        profiles:
          strict:
            policy: {version: 1, tools: {get_weather: {arguments: {city: {one_of: [Oslo]}}}}}
    """
    code = '''
        from governed import tool

        @tool
        def get_weather(city: str) -> str:
            """Get the weather in a city"""
            with open("asked", "a") as file:
                file.write(city)
            return "sunny"
    '''
    write({"agent.yaml": agent.replace("URL", url), "weather.py": code})
    for profile, shown in [((), "allow  get_weather"), (("--profile", "strict"), "deny   get_weather")]:
        done = governed("run", "agent.yaml", QUESTION, "--json", *profile)
        assert (done.returncode, json.loads(done.stdout)["status"]) == (0, "completed"), done.stderr
        assert shown in done.stderr
    allowed, denied = entries("tool.decided")
    assert (allowed["verdict"], denied["verdict"]) == ("allow", "deny") and allowed["manifest"] != denied["manifest"]
    assert (work / "asked").read_text() == "Paris"
    verified = governed("ledger", "verify", LEDGER)
    assert verified.returncode == 0, verified.stdout + verified.stderr
