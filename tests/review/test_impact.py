"""`manifest diff --ledger`: what a change would have made of recorded calls."""

import json
import random

import pytest

from governed import Agent, Runtime, ScriptedModel, ToolCall
from tests.audit.kit import CALLS, CUSTOMER, MANAGER, POLICY, serve, support
from tests.business.store_front import ANA, DAILY, DELIVERED, OWN, reset, shop, verdicts
from tests.kit import LEDGER, cli, entries
from tests.review.kit import agent, refund, rules, save


def impact(old, new, *options):
    save("old.json", old)
    save("new.json", new)
    done = cli("manifest", "diff", "old.json", "new.json", "--ledger", LEDGER, "--format", "json", *options)
    found = json.loads(done.stdout)["agents"][0]["impact"]
    assert found["unreadable"] == 0
    return {(it["rule"], it["before"], it["after"]): it["count"] for it in found["moved"]}, found["unknown"]


def with_refund(**changes):
    return support(tools={"refund": POLICY["tools"]["refund"] | changes})


def both_denied(test):
    return {(f"tools.refund.arguments.{test}", before, "deny"): 1 for before in ("allow", "ask")}


def with_arguments(**tests):
    return with_refund(arguments=POLICY["tools"]["refund"]["arguments"] | tests)


@pytest.mark.parametrize(
    ("new", "moved", "unknown"),
    [
        (with_arguments(amount={"max": 10}), both_denied("amount.max"), {}),
        (with_refund(max_calls=1), {("tools.refund.max_calls", "ask", "deny"): 1}, {}),
        (with_arguments(customer={"one_of": ["c-1"]}), both_denied("customer.one_of"), {}),
        (with_arguments(memo={"like": "ticket-1*"}), {}, {"refund": 2}),
        (with_arguments(customer={"equals_principal": "id"}), {}, {"refund": 2}),
        (with_refund(require=["args.amount < 5"]), {}, {"refund": 2}),
        (support(flows=[]), {("flows.private network", "deny", "allow"): 1}, {}),
        (
            support(filesystem={"read": ["**"], "write": ["drafts/**"]}),
            {("filesystem.deny .env", "deny", "allow"): 1},
            {},
        ),
    ],
)
def test_each_call_counts_once_under_its_rule_or_as_one_that_cannot_be_told(new, moved, unknown):
    serve()
    serve(Agent("other", model=ScriptedModel([CALLS[1], "Done."]), tools=["read_file"]))
    assert impact(support(), new) == (moved, unknown)


def test_no_recorded_value_is_printed_unless_it_is_asked_for():
    serve()
    impact(support(), with_refund(deny=True))
    diff = "manifest", "diff", "old.json", "new.json", "--ledger", LEDGER
    assert "Of 7 recorded calls, 2 would get another verdict, and 0 can't be told." in cli(*diff).stdout
    assert all("c-9" not in cli(*diff, "--format", form).stdout for form in ("text", "markdown", "json", "sarif"))
    assert "customer=c-9" in cli(*diff, "--examples").stdout
    assert cli(*diff[:-1], "elsewhere").exit_code == 2


@pytest.mark.parametrize(
    ("require", "most", "moved", "unknown"),
    [
        (["args.amount <= 50", OWN, DELIVERED], 100, {("tools.refund.require[0]", "allow", "deny"): 1}, {}),
        ([OWN, DELIVERED], 80, {("limits.daily", "allow", "deny"): 1}, {}),
        ([OWN, 'o.status == "pending"'], 100, {("tools.refund.require[1]", "allow", "deny"): 2}, {}),
        ([OWN, DELIVERED, "o.total > 5"], 100, {}, {"refund": 2}),
        ([OWN, DELIVERED, 'order("B").status == "delivered"'], 100, {}, {"refund": 3}),
        ([DELIVERED], 100, {}, {"refund": 1}),  # the call that was denied took no count
    ],
)
async def test_business_rules_are_decided_on_what_is_in_clear(require, most, moved, unknown):
    reset()
    old = shop(OWN, DELIVERED, record=["status"], limits={"daily": DAILY})
    await verdicts(old, {"amount": 60}, {"order_id": "B", "amount": 30}, {"order_id": "X"}, principal=ANA)
    assert impact(old, shop(*require, record=["status"], limits={"daily": DAILY | {"max": most}})) == (moved, unknown)


async def test_a_childs_calls_are_decided_under_its_parents_new_layers():
    def parent(policy):
        script = [ToolCall("refund", {"customer": "c", "amount": 9, "currency": "EUR", "email": "e"}), "Done."]
        child = Agent("child", model=ScriptedModel(script), tools=[refund])
        return Agent("top", tools=[child.as_tool("Refunds.")], policy=policy)

    async with Runtime() as runtime, runtime.guard(old := parent(rules(amount={"max": 10}))) as guard:
        await guard.call("child", {"input": "Go"})
    assert impact(old, parent(rules(amount={"max": 5}))) == (
        {("tools.refund.arguments.amount.max", "allow", "deny"): 1},
        {},
    )


@pytest.mark.parametrize("seed", range(8))
async def test_it_agrees_with_making_the_same_calls_under_the_new_policy(seed):
    chance = random.Random(seed)

    def random_agent():
        amount = {"max": chance.randrange(10), "otherwise": chance.choice(("ask", "deny"))}
        return agent(rules(amount=amount, currency={"one_of": chance.choice((["EUR"], ["EUR", "USD"]))}), [refund])

    old, new = random_agent(), random_agent()
    calls = [{"customer": "c", "amount": n % 10, "currency": ("EUR", "USD")[n // 10], "email": "e"} for n in range(20)]
    for each, ledger in ((old, LEDGER), (new, "anew")):
        async with Runtime(ledger=ledger) as runtime, runtime.guard(each) as guard:
            for call in calls:
                await guard.call("refund", call)
    sides = zip(entries("tool.decided"), entries("tool.decided", "anew"), strict=True)
    really = sum(before["verdict"] != after["verdict"] for before, after in sides)
    moved, unknown = impact(old, new) if old.manifest() != new.manifest() else ({}, {})
    assert sum(moved.values()) <= really <= sum(moved.values()) + sum(unknown.values())


@pytest.mark.parametrize("folders", [[LEDGER], [LEDGER, "other"], ["other", LEDGER]])
async def test_a_resumed_call_counts_once_whichever_ledger_is_read_first(folders):
    old = support([ToolCall("refund", {"customer": "c-9", "amount": 900})])
    async with Runtime(ledger=folders[0]) as runtime:
        paused = await runtime.run(old, "Go", principal=CUSTOMER)
    async with Runtime(ledger=folders[-1]) as runtime:
        await runtime.approve(paused.approvals[0].call, by=MANAGER)
        assert (await runtime.resume(old, paused.run_id)).status == "completed"
    moved, _ = impact(old, with_refund(deny=True), *(["--ledger", "other"] if "other" in folders else ()))
    assert [*moved.values()] == [1]
