"""Limits, locks and earlier calls. tests/real/test_postgres.py runs the same class against PostgreSQL."""

import asyncio
import json
from itertools import pairwise
from pathlib import Path

import pytest

from governed import Principal, Runtime, ToolCall, limits
from governed.audit import audit
from governed.runtime.state import open_store
from tests.business import racing
from tests.business.store_front import (
    ANA,
    DAILY,
    DELIVERED,
    IDENTIFIED,
    LEAD,
    ONCE,
    ORDERS,
    guarded,
    log,
    policy_of,
    refunding,
    shop,
    verdicts,
)
from tests.integrations.kit import until
from tests.kit import LEDGER, cli, entries, write

LOCK = {"order": "args.order_id"}
IDENTIFY = ToolCall("identify", {"email": "ana@example.com"})
LARGE = {"that": "args.amount <= 10", "otherwise": "ask", "say": "A lead decides above 10."}


def decided():
    return [entry["verdict"] for entry in entries("tool.decided") if entry["tool"] == "refund"]


async def has_refunded():
    return "refund A" in log


class TestBusinessState:
    @pytest.fixture
    def state(self):
        return "state"

    async def test_a_limit_outlasts_a_restart_and_a_deploy_and_keeps_tenants_apart(self, state):
        assert await verdicts(shop(limits={"once": ONCE}), {}, {}, state=state) == ["allow", "deny"]
        deployed = shop(DELIVERED + " || true", limits={"once": ONCE})
        assert await verdicts(deployed, {}, {"order_id": "B"}, state=state) == ["deny", "allow"]
        assert await verdicts(deployed, {}, state=state, principal=Principal("ana", tenant="other")) == ["allow"]
        assert await verdicts(deployed, {}, state=state, principal=Principal("no tenant")) == ["deny"]
        assert audit(LEDGER).findings == []

    async def test_a_sum_is_exact_and_a_negative_amount_counts_as_zero(self, state):
        amounts = [{"amount": each} for each in (0.1, -5, 0.2, 0.0001, 0)]
        found = await verdicts(shop(limits={"daily": DAILY | {"max": 0.3}}), *amounts, state=state)
        assert found == ["allow", "allow", "allow", "deny", "allow"]

    async def test_a_window_slides(self, state):
        async with guarded(shop(limits={"brief": ONCE | {"within": "2s"}}), state=state) as guard:
            found = [(await guard.call("refund")).ok for _ in range(2)]
            await asyncio.sleep(2)
            assert [*found, (await guard.call("refund")).ok] == [True, False, True]

    async def test_only_a_call_with_no_effect_gives_its_share_back(self, state):
        found = await verdicts(shop(limits={"once": ONCE}), {"how": "decline"}, {"how": "fail"}, {}, state=state)
        assert found == ["allow", "allow", "deny"] and audit(LEDGER).findings == []

    async def test_a_cancelled_call_keeps_its_share_and_frees_its_lock(self, state):
        agent = shop(lock=LOCK, limits={"once": ONCE}, script=[refunding(how="hang"), "Done."])
        async with Runtime(state=state) as runtime:
            handle = runtime.spawn(agent, "Go", principal=ANA)
            await until(has_refunded)
            runtime.cancel(handle.run_id)
            assert (await handle).status == "cancelled"
        async with guarded(agent, state=state) as guard:
            assert (await guard.call("refund")).rule == "limits.once"

    async def test_an_operator_sees_what_is_left_and_releases_a_share(self, state):
        policy = policy_of(limits={"daily": DAILY}) | {"lookups": {}, "tools": {}}
        tools = ["tests.business.store_front:refund"]
        write({"agent.yaml": json.dumps({"version": 1, "name": "shop", "tools": tools, "policy": policy})})
        agent = shop(limits={"daily": DAILY})
        assert await verdicts(agent, {"amount": 70, "how": "fail"}, {"amount": 40}, state=state) == ["allow", "deny"]
        call = entries("tool.decided")[0]["call"]
        shown = await asyncio.to_thread(cli, "limits", "show", "agent.yaml", "daily", "--per", "acme", "--state", state)
        assert "acme: 70 used, 30 left, by 1 call" in shown.stdout and call in shown.stdout
        release = ["limits", "release", call, "--by", "lea", "--reason", "The bank has no trace.", "--state", state]
        assert [(await asyncio.to_thread(cli, *release)).exit_code for _ in range(2)] == [0, 2]
        assert await verdicts(agent, {"amount": 100}, state=state) == ["allow"]
        assert entries("limit.released")[0]["by"] == "lea" and audit(LEDGER).findings == []

    async def test_erasing_a_person_does_not_reset_a_limit(self, state):
        agent = shop(limits={"once": ONCE | {"per": ["principal.id"]}})
        await verdicts(agent, {}, state=state)
        erase = ["ledger", "erase", LEDGER, "--principal", "ana", "--tenant", "acme", "--state", state]
        assert (await asyncio.to_thread(cli, *erase)).exit_code == 0
        assert await verdicts(agent, {}, state=state) == ["deny"]

    async def test_two_calls_of_one_reply_do_not_pass_on_one_check(self, state):
        async with Runtime(state=state) as runtime:
            await runtime.run(shop(DELIVERED, script=[[refunding(), refunding()], "Done."]), "Go", principal=ANA)
        assert log == ["look up A", "refund A", "look up A"] and decided() == ["allow", "deny"]

    @pytest.mark.parametrize(("lock", "is_once"), [(LOCK, True), ({}, False)])
    async def test_runs_at_once_pass_on_one_check_unless_they_share_a_lock(self, state, lock, is_once):
        agent = shop(DELIVERED, lock=lock, script=[refunding(), "Done."])
        async with Runtime(state=state) as runtime:
            await asyncio.gather(*(runtime.run(agent, "Go", principal=ANA) for _ in range(3)))
        assert (log.count("refund A") == 1) == is_once

    async def test_a_call_that_waits_too_long_for_its_lock_is_denied(self, state, monkeypatch):
        monkeypatch.setattr(limits, "LOCK_SECONDS", 0.3)
        agent = shop(lock=LOCK, script=[refunding(how="hang"), "Done."])
        async with Runtime(state=state) as runtime, runtime.guard(agent, principal=ANA) as guard:
            handle = runtime.spawn(agent, "Go", principal=ANA)
            await until(has_refunded)
            assert "LOCK_SECONDS" in (await guard.call("refund")).reason
            assert (await guard.call("refund", {"order_id": "B"})).ok
            runtime.cancel(handle.run_id)

    @pytest.mark.parametrize("is_refunded_meanwhile", [False, True])
    async def test_a_paused_call_holds_nothing_and_is_checked_again(self, state, is_refunded_meanwhile):
        script = [IDENTIFY, refunding(amount=50), "Done."]
        agent = shop(IDENTIFIED, DELIVERED, LARGE, lock=LOCK, limits={"daily": DAILY}, script=script)
        async with Runtime(state=state) as runtime:
            paused = await runtime.run(agent, "Go", principal=ANA)
        others = shop(lock=LOCK, limits={"daily": DAILY})
        assert await verdicts(others, {"amount": 100, "how": "decline"}, state=state) == ["allow"]
        if is_refunded_meanwhile:
            ORDERS["A"]["status"] = "refunded"
        async with Runtime(state=state) as runtime:
            [request] = await runtime.approvals()
            await runtime.approve(request.call, by=LEAD)
            await runtime.resume(agent, paused.run_id)
        assert request.reason == "A lead decides above 10."
        assert ("refund A" in log) != is_refunded_meanwhile and audit(LEDGER).findings == []

    async def test_an_earlier_call_counts_in_its_thread_alone_though_its_turn_failed(self, state):
        def breaks(request):
            raise RuntimeError("The model is down.")

        async def turn(script, thread, principal=ANA):
            async with Runtime(state=state) as runtime:
                return await runtime.run(shop(IDENTIFIED, script=script), "Go", thread=thread, principal=principal)

        await turn([ToolCall("identify", {"email": "nobody"}), refunding(), "Done."], "t")
        assert (await turn([IDENTIFY, breaks], "t")).status == "failed"
        namesake = Principal("ana", ANA.attributes, "other")
        for thread, principal in (("u", ANA), ("t", namesake), ("t", ANA)):
            await turn([refunding(), "Done."], thread, principal)
        assert decided() == ["deny", "deny", "deny", "allow"] and audit(LEDGER).findings == []

    async def test_a_replay_decides_on_the_recorded_facts_and_looks_nothing_up(self, state):
        script = [refunding(amount=60), refunding(order_id="B", amount=30), "Done."]
        async with Runtime(state=state, keep_journals=True) as runtime:
            run = await runtime.run(shop(DELIVERED, limits={"daily": DAILY}, script=script), "Go", principal=ANA)
            log.clear()
            same = await runtime.replay(shop(DELIVERED, limits={"daily": DAILY}), run.run_id)
            lower = await runtime.replay(shop(DELIVERED, limits={"daily": DAILY | {"max": 80}}), run.run_id)
        assert (same.differences, [each.after for each in lower.differences], log) == ([], ["deny"], [])

    async def test_four_processes_race_for_a_limit_of_100_and_some_are_killed(self, state):
        killed = await asyncio.to_thread(racing.race, "limit", state)
        store = open_store(state)
        charges = await store.counters.charges("", -1)
        await store.aclose()
        started = sum(step == "in" for step, _ in racing.steps())
        assert len(charges) == racing.MOST and racing.MOST - len(killed) <= started <= racing.MOST
        assert audit(sorted(it.parent for it in Path("ledgers").glob("*/*.jsonl"))).findings == []

    async def test_four_processes_race_for_one_lock_and_some_are_killed(self, state):
        killed = await asyncio.to_thread(racing.race, "lock", state)
        steps = racing.steps()
        for index, ((step, holder), following) in enumerate(pairwise(steps)):
            if step == "in" and following != ["out", holder]:
                assert holder in killed and all(later != holder for _, later in steps[index + 1 :])
        assert len(steps) >= 2 * racing.MOST


async def test_a_store_that_is_down_denies():
    async with guarded(shop(limits={"once": ONCE}), state="state") as guard:
        Path("state/state.db").mkdir(parents=True)
        outcome = await guard.call("refund")
    assert (outcome.verdict, log) == ("deny", []) and "couldn't be checked" in outcome.reason
