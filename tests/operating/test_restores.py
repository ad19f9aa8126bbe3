import asyncio
import shutil
import subprocess

import pytest

from governed import Runtime, ToolCall, tool
from governed.audit import audit
from governed.errors import InputError, RefusedError
from tests.kit import LEDGER, cli
from tests.operating.kit import ANA, REFUND, verdict

APPROVED_ONCE = {"tools": {"refund": {"approval": "required", "max_calls": 1}}}
TWICE = {"limits": {"twice": {"tools": ["refund"], "max_calls": 2}}}


@pytest.fixture
def back_up(state, request):
    """By the manual's recipe. Gives the function that restores."""

    def back_up():
        if not state.startswith("postgres"):
            shutil.copytree(state, "backup")
            return lambda: (shutil.rmtree(state), shutil.copytree("backup", state))
        programs = request.getfixturevalue("postgres").bin
        subprocess.run([programs / "pg_dump", "--schema=governed", "-Fc", "-f", "backup", state], check=True)
        return lambda: subprocess.run([programs / "pg_restore", "--clean", "-d", state, "backup"], check=True)

    return back_up


@pytest.mark.parametrize("ledger", ["a", "b"], ids=["the same ledger", "another ledger"])
async def test_a_run_that_went_further_is_not_resumed(shop, state, back_up, ledger):
    agent = shop.agent(REFUND, "Done.", policy=APPROVED_ONCE)
    async with Runtime(state=state, ledger="a") as runtime:
        paused = await runtime.run(agent, "Go")
        await runtime.approve(paused.approvals[0].call, by="mia")
    restore = back_up()
    async with Runtime(state=state, ledger=ledger) as runtime:
        await runtime.resume(agent, paused.run_id)
    restore()
    async with Runtime(state=state, ledger=ledger) as runtime:
        with pytest.raises(RefusedError, match="went further than the state knows"):
            await runtime.resume(agent, paused.run_id)
    assert shop.paid == [5]


async def test_a_backup_from_the_middle_of_a_run_is_noticed(shop, state, back_up):
    restores = []

    @tool
    def nightly() -> None:
        restores.append(back_up())

    shop.tools.append(nightly)
    policy = {"tools": {"get_customer": {"approval": "required"}}}
    calls = ToolCall("nightly", {}), REFUND, ToolCall("get_customer", {"customer": "c"})
    agent = shop.agent(*calls, "Done.", policy=policy)
    async with Runtime(state=state) as runtime:
        paused = await runtime.run(agent, "Go")
    restores[0]()
    async with Runtime(state=state) as runtime:
        with pytest.raises(RefusedError, match="went further"):
            await runtime.resume(agent, paused.run_id)


async def test_no_count_goes_down(shop, state, back_up):
    agent = shop.agent(policy=TWICE)

    async def once():
        async with Runtime(state=state) as runtime:
            return await verdict(runtime, agent)

    assert await once() == "allow"
    restore = back_up()
    assert await once() == "allow"
    restore()
    assert await once() == "deny" and cli("ledger", "audit").exit_code == 0


async def test_catching_up_tells_every_replica_what_the_others_did(shop, state, back_up):
    agent, counted = shop.agent(REFUND, "Done.", policy=APPROVED_ONCE), shop.agent(policy=TWICE, name="counted")
    async with Runtime(state=state, ledger="a") as runtime:
        paused = await runtime.run(agent, "Go")
        await runtime.approve(paused.approvals[0].call, by="mia")
        await runtime.run(shop.agent("Hello."), "Private", thread="t", principal=ANA)
    restore = back_up()
    async with Runtime(state=state, ledger="b") as runtime:
        await runtime.resume(agent, paused.run_id)
        assert [await verdict(runtime, counted) for _ in range(2)] == ["allow", "allow"]
        await runtime.halt(reason="Test", tool="get_customer")
        await runtime.erase(principal="ana", tenant="acme")
    restore()
    done = await asyncio.to_thread(cli, "ledger", "catch-up", "a", "b", "--state", state)
    assert "Counted again: 2 calls. Barred from resuming: 1 run." in done.stdout, done.output
    async with Runtime(state=state, ledger="a") as runtime:
        with pytest.raises(RefusedError, match="went further"):
            await runtime.resume(agent, paused.run_id)
        assert await verdict(runtime, counted) == "deny" and len(await runtime.halts()) == 1
        assert await runtime.history("t", principal=ANA) == []


async def test_nobody_is_asked_again_about_a_call_that_ran_before_a_restore(shop, state, back_up):
    agent = shop.agent(REFUND, "Done.", policy=APPROVED_ONCE)
    async with Runtime(state=state) as runtime:
        paused = await runtime.run(agent, "Go", principal=ANA)
    restore, call = back_up(), paused.approvals[0].call
    async with Runtime(state=state) as runtime:
        await runtime.approve(call, by="mia")
        await runtime.resume(agent, paused.run_id)
    restore()
    await asyncio.to_thread(cli, "ledger", "catch-up", "--state", state)
    async with Runtime(state=state) as runtime:
        assert await runtime.approvals() == []
        with pytest.raises(InputError, match="withdrawn"):
            await runtime.approve(call, by="mia")
    assert shop.paid == [5] and audit([LEDGER]).findings == []
