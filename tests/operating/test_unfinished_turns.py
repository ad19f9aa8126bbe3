import asyncio

import pytest

from governed import Agent, Context, Runtime, ScriptedModel, Skill, ToolCall, limits, tool
from governed.errors import InputError
from governed.memory import Window
from governed.runtime.runtime import engine_of
from tests.kit import cli
from tests.operating.kit import ANA, OTHER_ANA, REFUND, outage


async def test_the_next_turn_knows_what_ran_before_the_model_failed(shop, state):
    async with Runtime(state=state) as runtime:
        failed = await runtime.run(shop.agent(REFUND, outage(), "Done."), "Refund me", thread="t", principal=ANA)
    async with Runtime(state=state) as runtime:
        assert failed.status == "failed" and await runtime.history("t", principal=ANA) == []
        await runtime.run(shop.agent("Hello."), "Hi", thread="t", principal=OTHER_ANA)
        assert shop.last_told() == "Hi"
        for number in (1, 2):
            assert (await runtime.run(shop.agent("Yes."), "Did it?", thread="t", principal=ANA)).turn == number
            assert shop.last_told().count("Refunded 5 to c-1.") == 1 and "ran: refund (ok)" in shop.last_told()


async def test_a_run_that_failed_on_its_model_is_resumed_with_no_call_repeated(shop, state):
    agent = shop.agent(REFUND, outage(), "Done.")
    async with Runtime(state=state) as runtime:
        failed = await runtime.run(agent, "Refund me", thread="t")
    async with Runtime(state=state) as runtime:
        assert (await runtime.resume(agent, failed.run_id)).output == "Done."
        await runtime.run(shop.agent("Yes."), "Did it?", thread="t")
    assert shop.paid == [5] and shop.last_told().count("Refunded") == 1 and "no answer" not in shop.last_told()
    assert cli("ledger", "audit").exit_code == 0


async def test_a_childs_model_is_asked_again_too(shop):
    child = shop.agent(REFUND, outage(), "Done.")

    async def delegate(ctx: Context, input: str) -> str:
        return (await ctx.run(child, input)).output

    agent = Agent("parent", skills=[Skill("delegate", function=delegate, children=[child])])
    async with Runtime() as runtime:
        failed = await runtime.run(agent, "Go")
        assert (failed.status, (await runtime.resume(agent, failed.run_id)).output) == ("failed", "Done.")
    assert shop.paid == [5] and cli("ledger", "audit").exit_code == 0


async def test_a_failed_runs_journal_goes_after_a_week(shop, state, monkeypatch):
    async with Runtime(state=state) as runtime:
        with monkeypatch.context() as long_ago:
            long_ago.setattr(limits, "KEPT_SECONDS", 0.2)
            old = await runtime.run(shop.agent(outage(), "Done."), "Go")
        await asyncio.sleep(0.2)
        new = await runtime.run(shop.agent(outage(), "Done."), "Go")
        assert await engine_of(runtime).store.journals() == [new.run_id]
        with pytest.raises(InputError, match="no journal"):
            await runtime.resume(shop.agent("Done."), old.run_id)


async def test_a_cancelled_turn_leaves_its_calls_and_its_labels(shop, state):
    started = asyncio.Event()

    @tool
    async def ship() -> str:
        started.set()
        await asyncio.Future()

    shop.tools.append(ship)
    policy = {
        "labels": {"paid": {"tools": ["refund"]}},
        "flows": [{"after": "paid", "tools": ["refund"], "then": "deny"}],
    }
    async with Runtime(state=state) as runtime:
        handle = runtime.spawn(shop.agent(REFUND, ToolCall("ship", {}), policy=policy), "Go", thread="t")
        await started.wait()
        handle.cancel()
        await runtime.run(shop.agent(REFUND, "No.", policy=policy), "Again", thread="t")
    assert "cancelled. These calls ran: refund (ok), ship (unknown)" in shop.last_told() and shop.paid == [5]
    assert [each.role for each in shop.requests[-1]][:7] == [
        "user",
        "assistant",
        "tool",
        "assistant",
        "tool",
        "assistant",
        "user",
    ]


async def test_a_turn_under_a_window_reads_only_the_last_turns_and_keeps_every_label(shop, state, monkeypatch):
    policy = {
        "labels": {"paid": {"tools": ["refund"]}},
        "flows": [{"after": "paid", "tools": ["refund"], "then": "deny"}],
    }
    async with Runtime(state=state) as runtime:
        await runtime.run(shop.agent(REFUND, "Done.", policy=policy), "Go", thread="t")
        agent = shop.agent("Yes.", memory=Window(5))
        for number in range(12):
            await runtime.run(agent, f"{number}", thread="t")
        store, read = engine_of(runtime).store, []
        turns = store.turns

        async def counted(*arguments):
            read.append(len(found := await turns(*arguments)))
            return found

        monkeypatch.setattr(store, "turns", counted)
        result = await runtime.run(shop.agent(REFUND, "No.", policy=policy, memory=Window(5)), "Now", thread="t")
    assert (read, result.turn, shop.paid) == ([5], 14, [5]) and shop.last_told().startswith("7\nYes.\n8")


async def test_a_suspended_run_is_told_so_and_goes_on_after_a_restart(shop, state):
    asked = asyncio.Event()

    async def slow_once(request):
        if not asked.is_set():
            asked.set()
            await asyncio.Future()

    class Slow(ScriptedModel):
        async def respond(self, request):
            if request.step:
                await slow_once(request)
            return await super().respond(request)

    agent = Agent("shop", model=Slow([REFUND, "Done."]), tools=shop.tools)
    runtime = Runtime(state=state)
    handle = runtime.spawn(agent, "Go")
    await asked.wait()
    await runtime.aclose(0, suspend=True)
    assert ((result := await handle).status, result.reason) == ("failed", "the runtime stopped")
    async with Runtime(state=state) as runtime:
        assert (await runtime.resume(agent, handle.run_id)).output == "Done."
    assert shop.paid == [5] and cli("ledger", "audit").exit_code == 0
