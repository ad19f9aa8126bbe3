"""What the guard charges to a budget or a quota, and when."""

import asyncio

import pytest

from governed import Agent, Approval, Budget, Principal, Runtime, ScriptedModel, ToolCall, tool
from governed.guard.meter import Exhausted, Meter, Spending
from governed.manifest.spec import BudgetSpec
from governed.models.messages import Usage
from governed.runtime import Quota
from governed.runtime.quotas import Accounts, PrincipalAccount
from tests.kit import entries

ASKS_PAST_FIVE = {"tools": {"pay": {"arguments": {"amount": {"max": 5, "otherwise": "ask"}}}}}


@tool
async def pay(amount: int) -> str:
    return "paid"


async def test_a_call_that_waits_costs_no_quota_and_a_spent_quota_asks_nobody():
    agent = Agent("a", tools=[pay], policy=ASKS_PAST_FIVE)
    async with (
        Runtime(quota=Quota(max_tool_calls=2)) as runtime,
        runtime.guard(agent, principal=Principal("ann")) as guard,
    ):
        found = [(await guard.call("pay", {"amount": amount})).verdict for amount in (9, 1, 1, 9, 1)]
    assert found == ["ask", "allow", "allow", "deny", "deny"]


@pytest.mark.parametrize(("approved", "differences"), [(True, [("allow", "deny")]), (False, [])])
async def test_a_replay_counts_a_call_that_asked_only_if_it_was_approved(approved, differences):
    def build(**options):
        model = ScriptedModel([ToolCall("pay", {"amount": 9}), ToolCall("pay", {"amount": 1}), "ok"])
        return Agent("a", model=model, tools=[pay], policy=ASKS_PAST_FIVE, **options)

    async with Runtime(keep_journals=True, approver=lambda _: Approval(approved, "op")) as runtime:
        result = await runtime.run(build(), "go")
        replay = await runtime.replay(build(budget=Budget(max_tool_calls=1)), result.run_id)
    assert [(each.before, each.after) for each in replay.differences] == differences


async def test_one_calls_failure_does_not_abandon_the_others():
    @tool
    async def slow() -> str:
        await asyncio.sleep(0.05)
        return "done"

    model = ScriptedModel([[ToolCall("pay", {"amount": 9}), ToolCall("slow")]])
    async with Runtime(approver=lambda _: 1 / 0) as runtime:
        await runtime.run(Agent("a", model=model, tools=[pay, slow], policy=ASKS_PAST_FIVE), "go")
    assert [entry["status"] for entry in entries("tool.finished")] == ["ok"]


async def test_whoever_rejects_a_repeat_is_not_taken_to_say_that_nothing_happened():
    @tool(timeout=0.001)
    async def slow():
        await asyncio.sleep(5)

    async with (
        Runtime(approver=lambda _: Approval(False, "op")) as runtime,
        runtime.guard(Agent("a", tools=[slow])) as guard,
    ):
        await guard.call("slow")
        assert "An earlier attempt may or may not have taken effect" in (await guard.call("slow")).text


def meter(parent=None, **budget):
    return Meter(BudgetSpec(**budget), Spending(), parent, None)


async def test_a_child_spends_the_budgets_of_all_the_runs_above_it():
    root = meter(max_steps=3, max_tool_calls=2, max_tokens=10)
    child = meter(meter(root))
    assert (child.limits_tokens, meter().limits_tokens) == (True, False)
    for _ in range(2):
        assert (child.reserve_call(), child.take_step()) == (None, None)
        child.spend_call()
        child.add_usage(Usage(input_tokens=5))
    assert (child.reserve_call().rule, child.take_step().rule) == ("budget.max_tool_calls", "budget.max_tokens")
    assert (root.spent.steps, root.spent.tool_calls, root.spent.usage.total_tokens) == (2, 2, 10)


async def test_the_earliest_deadline_above_a_run_is_the_one_that_stops_it():
    root = Meter(BudgetSpec(max_seconds=7), Spending(seconds=8), None, None)
    assert meter(root, max_seconds=60).take_step().reason.endswith("max_seconds is 7.")
    assert meter(max_seconds=60).take_step() is None


async def test_the_last_step_of_a_budget_is_taken_and_the_next_is_not():
    steps = meter(max_steps=1)
    assert (steps.take_step(), steps.take_step().rule) == (None, "budget.max_steps")


async def test_tokens_are_charged_to_the_quota_and_a_spent_one_stops_the_next_step():
    class Tokens:
        left = 5

        def has_limit(self, limit):
            return self.left is not None

        def exhausted(self, limit):
            return Exhausted(limit, "") if self.left <= 0 else None

        def charge(self, limit, amount):
            self.left -= amount

    account = Tokens()
    charged = Meter(BudgetSpec(), Spending(), None, account)
    assert (charged.limits_tokens, charged.take_step()) == (True, None)
    charged.add_usage(Usage(input_tokens=5))
    assert charged.take_step().rule == "max_tokens"
    account.left = None
    assert not Meter(BudgetSpec(), Spending(), None, account).limits_tokens


async def test_a_meter_asks_the_quota_about_a_call_that_waits_and_charges_it_for_one_that_runs():
    charged = Meter(BudgetSpec(), Spending(), None, PrincipalAccount(Accounts(Quota(max_tool_calls=1)), "ann"))
    found = charged.check_call(), charged.reserve_call(), charged.check_call(), charged.reserve_call()
    assert [each is None for each in found] == [True, True, False, False]


async def test_the_guard_charges_the_quota_only_for_a_call_that_it_allows(monkeypatch):
    charges = []
    monkeypatch.setattr(Meter, "reserve_call", lambda meter: charges.append(meter))
    async with Runtime() as runtime, runtime.guard(Agent("a", tools=[pay], policy=ASKS_PAST_FIVE)) as guard:
        for amount, count in ((9, 0), (1, 1)):
            await guard.call("pay", {"amount": amount})
            assert len(charges) == count
