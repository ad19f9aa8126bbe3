"""Hooks, guardrails and an agent's listeners."""

from dataclasses import replace

import pytest

from governed import (
    Agent,
    BuildError,
    Deny,
    Guardrail,
    Hook,
    ProceedWith,
    Runtime,
    ScriptedModel,
    Skill,
    ToolCall,
    tool,
)
from governed import events as kinds
from governed.models import Message
from governed.review import compare
from tests.kit import entries, run, write
from tests.models.streams import Said, model_at, provider

ECHO = ToolCall("echo", {"text": "card 4111"})


@tool
def echo(text: str) -> str:
    """Say it back."""
    return text


def last_message(request):
    return request.messages[-1].text


async def streamed(agent):
    async with Runtime() as runtime:
        return [event async for event in runtime.stream(agent, "Go")]


class Redact(Hook):
    def before_request(self, ctx, request):
        request.messages = [replace(each, text=each.text.replace("secret", "***")) for each in request.messages]

    async def after_tool(self, ctx, call, text):
        return text.replace("4111", "****")


class NoCards(Guardrail):
    def check_input(self, ctx, input):
        return Deny("No cards.") if "4111" in input else ProceedWith(input.strip())

    async def check_output(self, ctx, output):
        return Deny("No cards.") if "4111" in output else ProceedWith(output.replace("5500", "****"))


async def test_a_request_hook_sees_every_request_and_leaves_the_history_alone():
    sent = []
    model = ScriptedModel([lambda request: sent.append(last_message(request)) or "one", last_message])
    agent = Agent("a", model=model, skills=[Skill("one"), Skill("two")], hooks=[Redact()])
    async with Runtime() as runtime:
        assert [*sent, (await runtime.run(agent, "a secret", thread="t")).output, *sent] == ["a ***"] * 2
        assert (await runtime.history("t"))[0].text == "a secret"


async def test_a_tool_hook_changes_what_the_model_is_told():
    agent = Agent("a", model=ScriptedModel([ECHO, last_message]), tools=[echo], hooks=[Redact()])
    assert (await run(agent)).output == "card ****"


async def test_a_stream_hook_sees_across_chunks_and_decides_the_reply():
    class Mask(Hook):
        async def stream(self, ctx, chunks):
            yield "".join([chunk async for chunk in chunks]).replace("4111", "****")

    with provider("chat", Said("a 4111 b"), Said("Half", ending="error")) as server:
        agent = Agent("a", model=model_at(server.url, "chat", api_key_env=None), hooks=[Mask()])
        seen = await streamed(agent)
        assert "It broke" in (await run(agent)).reason
    assert seen[-1].result.output == "a **** b" and "4111" not in repr(seen)
    assert [each.text for each in seen if isinstance(each, kinds.TextDelta)] == ["a **** b"]


async def test_a_call_that_a_hook_adds_still_meets_the_guard():
    class Adds(Hook):
        def after_reply(self, ctx, message):
            return Message("assistant", calls=(ToolCall("read_file", {"path": "a"}),)) if message.text == "1" else None

    assert (await run(Agent("a", model=ScriptedModel(["1", "2"]), tools=["read_file"], hooks=[Adds()]))).output == "2"
    assert entries("tool.decided")[0]["verdict"] == "deny"


@pytest.mark.parametrize("point", ["before_request", "stream", "after_reply", "after_tool"])
@pytest.mark.parametrize("method", [lambda *_: 1 / 0, lambda *_: 7], ids=["raises", "wrong type"])
async def test_a_broken_hook_fails_the_run(point, method):
    hook = type("Broken", (Hook,), {point: method})()
    assert (await run(Agent("a", model=ScriptedModel([ECHO, "Done"]), tools=[echo], hooks=[hook]))).status == "failed"


async def test_an_input_guardrail_acts_before_any_model_is_asked():
    agent = Agent("a", model=ScriptedModel(["one"]), skills=[Skill("one"), Skill("two")], guardrails=[NoCards()])
    result = await run(agent, "4111")
    assert (result.status, result.reason, entries("model.called")) == ("terminated", "No cards.", [])
    assert entries("run.intercepted")[0]["point"] == "check_input"


async def test_output_that_a_guardrail_denies_is_in_no_event():
    seen = await streamed(Agent("a", model=ScriptedModel(["Use 4111"]), guardrails=[NoCards()]))
    assert isinstance(seen[-1], kinds.Terminated) and "Use 4111" not in repr(seen)


async def test_the_thread_keeps_what_guardrails_changed():
    agent = Agent("a", model=ScriptedModel(["Use 5500"]), guardrails=[NoCards()])
    async with Runtime() as runtime:
        assert (await runtime.run(agent, " Go ", thread="t")).output == "Use ****"
        assert [each.text for each in await runtime.history("t")] == ["Go", "Use ****"]


@pytest.mark.parametrize("point", ["check_input", "check_output"])
@pytest.mark.parametrize("method", [lambda *_: 1 / 0, lambda *_: False], ids=["raises", "no action"])
async def test_a_broken_guardrail_denies(point, method):
    guardrail = type("Broken", (Guardrail,), {point: method})()
    result = await run(Agent("a", model=ScriptedModel(["Hi"]), guardrails=[guardrail]))
    assert (result.status, result.output) == ("terminated", None)


async def test_a_listener_can_neither_change_nor_stop_a_run(caplog):
    def meddle(event):
        match event:
            case kinds.Started():
                event.input.append("changed")
            case kinds.StepFinished(reply=reply) if reply.message.calls:
                reply.message.calls[0].arguments["text"] = "changed"
            case kinds.ToolRequested():
                event.call.arguments["text"] = "changed"
            case kinds.ToolFinished():
                event.outcome.text = "changed"
        raise RuntimeError

    model = ScriptedModel([ECHO, lambda request: request.messages[0].text + last_message(request)])
    result = await run(Agent("a", model=model, tools=[echo], listeners=[meddle], input=list[str]), [])
    assert result.output == "[]card 4111" and "the listener meddle failed" in caplog.text


async def test_a_childs_listener_hears_only_that_child():
    heard = []
    child = Agent("child", model=ScriptedModel(["Hi"]), listeners=[heard.append])
    await run(
        Agent("a", model=ScriptedModel([ToolCall("child", {"input": "Go"}), "Done"]), tools=[child.as_tool("Ask")])
    )
    assert {event.manifest for event in heard} == {child.manifest().hash} and isinstance(heard[-1], kinds.Completed)


async def test_leaving_a_stream_early_cancels_the_run_before_its_call():
    async with Runtime() as runtime:
        stream = runtime.stream(Agent("a", model=ScriptedModel([ECHO, "Done"]), tools=[echo]), "Go")
        async for event in stream:
            if isinstance(event, kinds.StepFinished):
                break
        await stream.aclose()
    assert entries("run.finished")[0]["status"] == "cancelled"
    assert not [entry for entry in entries("tool.finished") if entry["status"] == "ok"]


def test_all_are_named_in_the_manifest():
    write(
        {
            "agent.yaml": "version: 1\nname: a\nhooks: steer:redact\nguardrails: steer:rail\nlisteners: steer:log",
            "steer.py": f"from {__name__} import *\nredact, rail = Redact(), NoCards()\ndef log(event): ...",
        }
    )
    data = Agent.load("agent.yaml").manifest().to_dict()
    assert data["hooks"] == ["Redact(before_request, after_tool)"] and data["listeners"] == ["log"]
    assert data["guardrails"] == ["NoCards(check_input, check_output)"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({"guardrails": [NoCards()]}, {}),
        ({"hooks": [Redact()]}, {}),
        ({}, {"hooks": [Redact()]}),
        ({}, {"listeners": [print]}),
        (
            {"model": model_at("http://127.0.0.1:1", "chat")},
            {"model": model_at("http://127.0.0.1:1", "chat", parameters={"enable_search": True})},
        ),
    ],
)
def test_a_change_to_them_widens(old, new):
    assert compare(Agent("a", **old).manifest(), Agent("a", **new).manifest()).widened


@pytest.mark.parametrize("given", [{"hooks": [Redact]}, {"guardrails": [print]}, {"listeners": ["log"]}])
def test_one_that_could_never_act_is_a_build_error(given):
    with pytest.raises(BuildError):
        Agent("a", **given)
