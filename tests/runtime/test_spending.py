"""Budgets and quotas, where the table in tests/entrances can't show them."""

import asyncio

import pytest

from governed import Agent, Budget, Principal, Runtime, ScriptedModel, ToolCall, tool
from governed.audit import audit
from governed.errors import RefusedError
from governed.runtime import Quota
from tests.kit import LEDGER, entries


@tool
async def wait(seconds: float = 0) -> str:
    await asyncio.sleep(seconds)
    return "done"


async def test_guards_that_are_open_side_by_side_share_their_principals_quota():
    agent, ann = Agent("a", tools=[wait]), Principal("ann")
    async with (
        Runtime(quota=Quota(max_tool_calls=2)) as runtime,
        runtime.guard(agent, principal=ann) as first,
        runtime.guard(agent, principal=ann) as second,
        runtime.guard(agent, principal=Principal("bob")) as bobs,
    ):
        outcomes = [await guard.call("wait") for guard in (first, second, first, second, bobs)]
    assert [each.status for each in outcomes] == ["ok", "ok", "not_run", "not_run", "ok"]
    assert outcomes[2].rule == "budget.quota.max_tool_calls" and audit([LEDGER]).findings == []


async def test_a_guard_counts_as_a_run():
    agent = Agent("a", tools=[wait])
    async with Runtime(quota=Quota(max_runs=1)) as runtime, runtime.guard(agent):
        with pytest.raises(RefusedError, match="max_runs is 1"):
            async with runtime.guard(agent):
                pass
    assert len(entries("run.started")) == 1


async def test_a_guard_stops_a_call_that_outlasts_max_seconds_and_denies_the_next():
    agent = Agent("a", tools=[wait], budget=Budget(max_seconds=0.5))
    async with Runtime() as runtime, runtime.guard(agent) as guard:
        stopped, late = await guard.call("wait", {"seconds": 60}), await guard.call("wait")
    assert (stopped.status, late.verdict, late.rule) == ("unknown", "deny", "budget.max_seconds")
    assert audit([LEDGER]).findings == []


async def test_a_replay_costs_no_quota():
    agent = Agent("a", model=ScriptedModel([ToolCall("wait"), "end"]), tools=[wait])
    async with Runtime(quota=Quota(max_tool_calls=1), keep_journals=True) as runtime:
        result = await runtime.run(agent, "go")
        assert (await runtime.replay(agent, result.run_id)).differences == []
