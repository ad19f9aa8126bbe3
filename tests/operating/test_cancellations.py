"""A run is cancelled at each of its awaits in turn. It leaves nothing open, and the next run doesn't notice."""

import asyncio
import types
from itertools import count

from governed import Agent, Runtime, ScriptedModel, ToolCall
from governed.audit import audit
from governed.runtime.runtime import engine_of
from tests.integrations.mcp.kit import locked
from tests.kit import LEDGER, entries, web_server
from tests.operating.kit import ANA, REFUND


@types.coroutine
def cancelled_at(number, coroutine, reached):
    """Drives the coroutine, and cancels its task as it waits for the time with this number."""
    step, given = coroutine.send, None
    for waits in count():
        try:
            awaited = step(given)
        except StopIteration as ended:
            return ended.value
        if waits == number:
            reached.add(number)
            asyncio.current_task().cancel()
        try:
            step, given = coroutine.send, (yield awaited)
        except asyncio.CancelledError as error:
            step, given = coroutine.throw, error


async def cancel_at_each_await(agent, state=None, **options):
    """Returns how many runs were cancelled."""
    loop, reached = asyncio.get_running_loop(), set()
    async with Runtime(state=state) as runtime:
        for number in count():

            def first_task(loop, coroutine, number=number, **options):
                async def driven():
                    return await cancelled_at(number, coroutine, reached)

                loop.set_task_factory(None)
                return asyncio.Task(driven(), loop=loop, **options)

            loop.set_task_factory(first_task)
            await asyncio.wait_for(runtime.spawn(agent, "go", **options), 20)
            after = await asyncio.wait_for(runtime.run(agent, "go", **options), 20)
            assert (after.status, after.output) == ("completed", "ok"), number
            if number not in reached:
                break
        assert await engine_of(runtime).store.journals() == []
    assert len(entries("run.started")) == len(entries("run.finished")) and audit([LEDGER]).findings == []
    return sum(entry["status"] == "cancelled" for entry in entries("run.finished"))


def calling(call):
    return ScriptedModel([call, lambda request: "ok" if not request.messages[-1].is_error else "failed"])


async def test_with_a_thread_a_lock_a_lookup_and_a_limit(shop, state):
    policy = {
        "lookups": {"customer": {"tool": "get_customer", "parameters": ["customer"]}},
        "tools": {"refund": {"lock": {"customer": "args.customer"}, "require": ["!customer(args.customer).vip"]}},
        "limits": {"refunds": {"tools": ["refund"], "max_calls": 10_000}},
    }
    agent = Agent("a", model=calling(REFUND), tools=shop.tools, policy=policy)
    assert await cancel_at_each_await(agent, state, thread="t", principal=ANA) >= 4


async def test_with_fetch():
    with web_server(lambda _: (200, {}, "Hello")) as server:
        call = ToolCall("fetch", {"url": server.url})
        agent = Agent("a", model=calling(call), tools=["fetch"], policy={"network": {"allow": [server.url]}})
        assert await cancel_at_each_await(agent) >= 3


async def test_with_an_mcp_server():
    script = [{"tool": "u_echo", "arguments": {"text": "Hello"}}, "ok"]
    assert await cancel_at_each_await(await locked(model={"provider": "scripted", "script": script})) >= 3
    assert {entry["status"] for entry in entries("tool.finished")} <= {"ok", "unknown", "not_run"}
