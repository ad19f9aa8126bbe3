import asyncio
import gc
import random
import tracemalloc
from pathlib import Path

import pytest

import governed
from governed import Agent, Ledger, Principal, ReadPath, Runtime, ScriptedModel, ToolCall, Url, tool
from governed.audit import audit
from governed.errors import StateError
from tests.kit import entries, not_on_windows


def said(request):
    return " ".join(message.text for message in request.messages if message.role == "user")


ECHO = Agent("echo", model=ScriptedModel([said]))


@tool
async def nap() -> str:
    await asyncio.sleep(0.001)
    return "rested"


@tool
async def read(path: ReadPath) -> str:
    return "text"


@tool
async def send(url: Url, to: str = "") -> str:
    return "sent"


async def test_a_thread_outlasts_its_runtime_and_is_shared_between_agents():
    async with Runtime() as runtime:
        assert (await runtime.run(ECHO, "one", thread="t")).turn == 1
    async with Runtime() as runtime:
        result = await runtime.run(Agent("other", model=ScriptedModel([said])), "two", thread="t")
    assert (result.output, result.thread, result.turn) == ("one two", "t", 2)


async def test_a_thread_is_private_to_its_principal():
    for principal in (Principal("ann"), Principal("bob"), None):
        assert (await governed.run(ECHO, "mine", thread="t", principal=principal)).output == "mine"


async def test_a_turn_that_fails_before_any_call_adds_nothing():
    await governed.run(Agent("a", model=ScriptedModel([]), tools=[nap]), "lost", thread="t")
    assert (await governed.run(ECHO, "kept", thread="t")).output == "kept"


async def test_labels_and_what_the_user_typed_stay_with_the_thread():
    policy = {
        "filesystem": {"read": ["**"]},
        "network": {"allow": ["h.test"]},
        "tools": {"send": {"arguments": {"to": {"from": "user"}}}},
        "labels": {"private": {"paths": ["**"]}},
        "flows": [{"after": "private", "effects": ["network"], "then": "deny"}],
    }
    calls = {"read": {"path": "a"}, "send": {"url": "https://h.test", "to": "ann"}}
    model = ScriptedModel([lambda r: ToolCall(name := r.messages[-1].text, calls.get(name, {})), "ok"])
    agent = Agent("a", model=model, tools=[read, send], policy=policy)
    await governed.run(ECHO, "I am ann", thread="t")
    for text, thread in [("send", "t"), ("send", "other"), ("read", "t"), ("send", "t")]:
        await governed.run(agent, text, thread=thread)
    rules = [entry["rule"] for entry in entries("tool.decided") if entry["verdict"] == "deny"]
    assert rules == ["tools.send.arguments.to.from", "flows.private network"]


async def test_two_runtimes_take_turns_on_one_thread():
    agent = Agent("a", model=ScriptedModel([ToolCall("nap"), said]), tools=[nap])
    async with Runtime() as one, Runtime() as other:
        results = await asyncio.gather(*(runtime.run(agent, "x", thread="t") for runtime in (one, other) * 2))
    assert sorted(len(result.output.split()) for result in results) == [1, 2, 3, 4]


async def test_a_damaged_database_is_an_error_and_runs_without_a_thread_go_on():
    await Runtime().run(ECHO, "x")
    Path(".governed/state/state.db").write_bytes(b"junk" * 500)
    async with Runtime() as runtime:
        with pytest.raises(StateError, match=r"state\.db can't be used"):
            await runtime.run(ECHO, "x", thread="t")
        assert (await runtime.run(ECHO, "x")).output == "x"


@not_on_windows("it is too slow under Wine")
async def test_a_thousand_runs_on_a_hundred_threads_with_a_tenth_cancelled():
    agent, dice = Agent("a", model=ScriptedModel([ToolCall("nap"), "ok"]), tools=[nap]), random.Random(6)

    async def crowd(runtime, name, size):
        handles = [runtime.spawn(agent, str(n), thread=f"{name}{n % 100}") for n in range(size)]
        for index in sorted(dice.sample(range(size), size // 10)):
            await asyncio.sleep(dice.random() / 100)
            handles[index].cancel()
        results = [await handle for handle in handles]
        for thread in range(min(size, 100)):
            history = await runtime.history(f"{name}{thread}")
            completed = [str(n) for n in range(thread, size, 100) if results[n].status == "completed"]
            assert [message.text for message in history] == [
                text for n in completed for text in (n, "", "rested", "ok")
            ]
        return {result.status for result in results}

    async with Runtime(ledger=Ledger("audit", sync="os")) as runtime:
        await crowd(runtime, "warm", 10)
        gc.collect()
        tracemalloc.start()
        assert await crowd(runtime, "t", 1000) == {"completed", "cancelled"}
        await asyncio.sleep(0)
        gc.collect()
        kept = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
    assert kept < 500_000
    assert len(entries("run.started", "audit")) == len(entries("run.finished", "audit"))
    assert audit(["audit"]).findings == []
    assert [*Path(".governed/state").glob("*/*")] == []
