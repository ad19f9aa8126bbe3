import asyncio
import json

import pytest

from governed import Agent, Context, Ledger, Runtime, ScriptedModel, ToolCall, tool
from governed.errors import LedgerError, StateError
from governed.runtime import Slack
from tests.kit import cli, entries, web_server, write
from tests.operating.kit import ANA, BOB, OTHER_ANA, REFUND, verdict

LOOK = ToolCall("get_customer", {"customer": "c-1"})


async def command(*words):
    return await asyncio.to_thread(cli, *words)


async def test_a_halt_stops_the_next_call_on_two_replicas_within_a_second(shop, state):
    agent = shop.agent()
    async with Runtime(state=state, ledger="a") as first, Runtime(state=state, ledger="b") as second:
        assert [await verdict(each, agent) for each in (first, second)] == ["allow", "allow"]
        done = await command("halt", "--tool", "ref*", "--reason", "Too many", "--by", "mia", "--state", state)
        await asyncio.sleep(1)
        assert [await verdict(each, agent) for each in (first, second)] == ["deny", "deny"]
        assert await verdict(first, agent, LOOK) == "allow"
        assert (
            "mia halted the calls of tool ref*: Too many" in (await command("halt", "--list", "--state", state)).stdout
        )
        assert (await command("unhalt", done.stdout.split()[-1], "--state", state)).exit_code == 0
        await asyncio.sleep(0.5)
        assert await verdict(second, agent) == "allow"
    assert [each["type"] for each in entries()][1:] == ["halt.set", "halt.lifted"] and len(shop.paid) == 3
    assert cli("ledger", "audit", "a", "b", ".governed/ledger").exit_code == 0


async def test_a_call_must_fit_all_that_a_halt_names(shop, state):
    agent, other = shop.agent(), shop.agent(name="other")
    async with Runtime(state=state) as runtime:

        async def stopped(**matches):
            halt = await runtime.halt(reason="Test", **matches)
            cases = {"ana": (agent, ANA), "bob": (agent, BOB), "far": (agent, OTHER_ANA), "other": (other, ANA)}
            verdicts = {name: await verdict(runtime, each, principal=who) for name, (each, who) in cases.items()}
            await runtime.unhalt(halt.id)
            return {name for name in cases if verdicts[name] == "deny"}

        assert await stopped() == {"ana", "bob", "far", "other"}
        assert await stopped(tenant="acme", principal="ana") == {"ana", "other"}
        assert await stopped(agent="shop", tenant="other") == {"far"}
        assert await stopped(manifest=other.manifest().hash[7:19]) == {"other"}


async def test_an_approved_call_is_halted_too_and_a_halt_outlives_a_restart(shop, state):
    agent = shop.agent(REFUND, "Done.", policy={"tools": {"refund": {"approval": "required"}}})
    async with Runtime(state=state) as runtime:
        paused = await runtime.run(agent, "Go")
        await runtime.approve(paused.approvals[0].call, by="mia")
        await runtime.halt(reason="A private reason")
    async with Runtime(state=state) as runtime:
        await runtime.resume(agent, paused.run_id)
    assert shop.paid == [] and "An operator has halted" in shop.last_told() and "private" not in shop.last_told()
    assert cli("ledger", "audit").exit_code == 0


async def test_a_halt_that_comes_during_a_lookup_stops_the_call(shop):
    @tool(idempotent=True)
    async def slow() -> bool:
        await runtime.halt(reason="Now")
        return True

    policy = {"lookups": {"slow": {"tool": "slow"}}, "tools": {"refund": {"require": ["slow()"]}}}
    async with Runtime() as runtime:
        assert await verdict(runtime, Agent("a", tools=[*shop.tools, slow], policy=policy)) == "deny"


async def test_halting_an_agent_halts_its_children(shop):
    child = shop.agent(REFUND, "Done.")
    script = ScriptedModel([ToolCall("ask", {}), "Done."])

    @tool(children=[child])
    async def ask(ctx: Context) -> str:
        await runtime.halt(reason="Test", agent="parent")
        return (await ctx.run(child, "Go")).output

    async with Runtime() as runtime:
        assert (await runtime.run(Agent("parent", model=script, tools=[ask]), "Go")).status == "completed"
    assert shop.paid == [] and "halted" in shop.last_told()


async def test_a_halt_holds_though_it_cannot_be_recorded(shop):
    write({"broken": ""})
    async with Runtime(ledger=Ledger("broken")) as runtime:
        with pytest.raises(LedgerError, match="holds, but isn't recorded"):
            await runtime.halt(reason="Test")
    async with Runtime() as runtime:
        assert await verdict(runtime, shop.agent()) == "deny"


async def test_a_halt_is_announced_once():
    with web_server(lambda _: (200, {}, "")) as receiver:
        for _ in range(2):
            async with Runtime(notify=Slack(receiver.url)) as runtime:
                await runtime.halts() or await runtime.halt(reason="Too many", by="mia")
    assert ["mia halted every call" in json.loads(each.body)["text"] for each in receiver.requests] == [True]


async def test_no_tool_runs_once_the_state_is_gone(shop, work):
    agent = shop.agent(REFUND, "Done.")
    async with Runtime() as runtime:
        await runtime.run(agent, "Go", thread="t")
        (work / ".governed/state/state.db").unlink()
        with pytest.raises(StateError, match="was removed or replaced while it was in use"):
            await runtime.run(agent, "Go", thread="t")
        await asyncio.sleep(0.5)
        assert "was removed" in (await runtime.run(agent, "Go")).reason
    assert shop.paid == [5]


@pytest.mark.parametrize(
    ("words", "error"),
    [
        (["halt", "--reason", "x"], "no .governed folder"),
        (["halt", "--state", "."], "needs a reason"),
        (["halt", "--reason", "x", "--state", "typo"], "isn't a state folder"),
        (["halt", "--reason", "x", "--state", ".", "--manifest", "m.json"], "isn't a manifest's hash"),
        (["unhalt", "nothing", "--state", "."], "no halt has the id"),
    ],
)
def test_a_mistake_never_looks_like_a_halt(words, error):
    done = cli(*words)
    assert done.exit_code == 2 and error in done.stderr


def test_a_halt_of_a_name_that_never_ran_holds_and_says_so(shop):
    with Runtime() as runtime:
        manifest = runtime.run_sync(shop.agent("Done."), "Go").manifest
    for words in (["--tool", "ref*"], ["--agent", "shop"], ["--manifest", manifest[7:15]]):
        assert cli("halt", *words, "--reason", "x").exit_code == 0
    for option, slip, meant in (("--tool", "refnd", "refund"), ("--agent", "Shop", "shop")):
        done = cli("halt", option, slip, "--reason", "x")
        assert done.exit_code == 3 and f"Did you mean `{meant}`?" in done.stderr and "Halted" in done.stdout
    assert "a new ledger" in cli("halt", "--reason", "x", "--ledger", "mine").stderr
