"""Usage for each step and run, and the budget on tokens."""

import pytest

from governed import Agent, Budget, Runtime, ScriptedModel, ToolCall, events, tool
from governed.models.messages import usage_to_data
from governed.runtime import Quota
from tests.kit import entries, run
from tests.models.streams import USAGE, Said, chat_chunk, model_at, provider

PING = Said(calls=(("id", "ping", "{}"),))


@tool
async def ping() -> str:
    return "pong"


def parent_of(child, budget):
    script = [ToolCall("child", {"input": "Go"}), "Done"]
    return Agent("parent", model=ScriptedModel(script), tools=[child.as_tool("Help")], budget=budget)


async def test_each_step_has_its_usage_and_a_run_has_its_childrens_too():
    with provider("chat", PING, Said("Done")) as server:
        agent = parent_of(Agent("child", model=model_at(server.url, "chat"), tools=[ping]), Budget())
        async with Runtime() as runtime:
            seen = [event async for event in runtime.stream(agent, "Go")]
    result = seen[-1].result
    steps = [each for each in seen if isinstance(each, events.StepFinished) and each.run_id != result.run_id]
    assert [step.reply.usage for step in steps] == [USAGE, USAGE] and result.usage == USAGE + USAGE
    assert entries("run.finished")[-1]["usage"] == usage_to_data(result.usage)


@pytest.mark.parametrize("spender", ["itself", "its child"])
async def test_no_request_is_made_once_the_tokens_are_spent(spender):
    budget = Budget(max_tokens=USAGE.total_tokens + 1)
    with provider("chat", PING, PING, PING) as server:
        own = budget if spender == "itself" else None
        agent = Agent("child", model=model_at(server.url, "chat"), tools=[ping], budget=own)
        result = await run(agent if own else parent_of(agent, budget))
    assert (result.status, len(server.requests)) == ("terminated", 2) and "max_tokens is 121" in result.reason


@pytest.mark.parametrize(("most", "status"), [(None, "completed"), (1000, "failed")])
async def test_a_server_that_counts_no_tokens_cannot_escape_the_budget(most, status):
    with provider("chat", chat_chunk({"content": "Hi"}, "stop")) as server:
        await run(parent_of(Agent("child", model=model_at(server.url, "chat")), Budget(max_tokens=most)))
    assert entries("run.finished")[0]["status"] == status


async def test_a_reply_with_no_usage_names_the_budget_that_it_would_escape():
    with provider("chat", chat_chunk({"content": "Hi"}, "stop")) as server:
        result = await run(Agent("a", model=model_at(server.url, "chat"), budget=Budget(max_tokens=1000)))
    assert "reported no usage" in result.reason and "max_steps" in result.error.advice


async def test_a_server_that_counts_no_tokens_cannot_escape_a_quota():
    with provider("chat", chat_chunk({"content": "Hi"}, "stop")) as server:
        async with Runtime(quota=Quota(max_tokens=1000)) as runtime:
            result = await runtime.run(Agent("a", model=model_at(server.url, "chat")), "Go")
    assert result.status == "failed" and "reported no usage" in result.reason
