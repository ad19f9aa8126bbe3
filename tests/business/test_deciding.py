"""The order in which business rules are decided, what a call holds meanwhile, and what it is told."""

import asyncio
import os
from pathlib import Path

import pytest

from governed import (
    Agent,
    Budget,
    Context,
    Principal,
    ReadPath,
    Runtime,
    ScriptedModel,
    ToolCall,
    ToolError,
    limits,
    tool,
)
from governed.audit import audit
from governed.guard.business.business_state import RememberedCall, start_of
from governed.guard.business.earlier_calls import EarlierCalls
from governed.guard.standalone import scope_of
from governed.policy.given import Given
from governed.runtime.dry_run.explain import explain_call
from governed.runtime.state.sqlite.counters import SqliteCounters
from governed.sandbox.machine import NotStarted
from tests.business.store_front import (
    ANA,
    DAILY,
    ONCE,
    guarded,
    identify,
    log,
    refund,
    refunding,
    shop,
    verdicts,
)
from tests.integrations.kit import until
from tests.kit import LEDGER, entries, needs_links


def explained(policy, used=None, **arguments):
    agent = Agent("a", tools=[refund, identify], policy=policy)
    return explain_call(agent, "refund", arguments, principal=ANA, given=Given(limits=used or {}))


@pytest.mark.parametrize(
    ("limit", "reason"),
    [
        ({"max_calls": 1}, "The limit it allows at most 1 call."),
        ({"max_calls": 0, "within": "48h"}, "The limit it allows at most 0 calls in 48h."),
        ({"max_calls": 2, "within": "72h"}, "The limit it allows at most 2 calls in 3d."),
        ({"max_calls": 2, "within": "73h"}, "The limit it allows at most 2 calls in 73h."),
        (
            DAILY | {"otherwise": "ask"},
            "Without approval, the limit it allows at most 100 of args.amount in 24h for each principal.tenant.",
        ),
    ],
)
def test_a_limit_says_its_terms(limit, reason):
    assert explained({"limits": {"it": {"tools": ["refund"]} | limit}}, {"it": 100}).reason == reason


def test_a_limit_of_nothing_allows_nothing():
    assert explained({"limits": {"it": {"tools": ["refund"], "max_calls": 0}}}).verdict == "deny"


def test_a_clause_that_asks_says_so():
    policy = {"tools": {"refund": {"require": [{"that": "args.amount > 5", "otherwise": "ask"}]}}}
    assert explained(policy).reason == "Without approval, refund requires that args.amount > 5."


def test_the_model_is_told_which_clause_stopped_and_the_developer_why():
    stopped, failed = (explained({"tools": {"refund": {"require": [it]}}}) for it in ("principal.age > 17", "false"))
    assert stopped.reason == "refund couldn't be checked: `principal.age > 17` can't be worked out for this call."
    assert stopped.advice.endswith("It stopped because there is no `age`.") and "because" not in failed.advice


@pytest.mark.parametrize("key", ["now", "principal", "null"])
def test_a_key_is_text_or_a_number(key):
    assert "couldn't be checked" in explained({"limits": {"it": ONCE | {"per": [f"dyn({key})"]}}}).reason


def test_the_broadest_rule_speaks_first():
    rules = {name: {"require": ["false"]} for name in ("refund", "refund*", "r*")}
    assert [explained({"tools": dict([*rules.items()][:count])}).rule for count in (2, 3)] == [
        "tools.refund*.require[0]",
        "tools.r*.require[0]",
    ]
    none = {"max_calls": 0}
    both = {"a": none | {"tools": ["ref*"]}, "b": none | {"tools": ["identify", "r*"]}}
    assert explained({"limits": both}).rule == "limits.b"


def test_one_rule_with_a_condition_among_others_is_enough():
    assert explained({"tools": {"identify": {"max_calls": 1}, "refund": {"require": ["false"]}}}).verdict == "deny"


def test_a_window_starts_so_many_seconds_ago_or_before_all_time():
    assert (start_of(5_000_000, 2), start_of(5_000_000, None) < 0) == (3_000_000, True)


async def test_calls_of_one_reply_keep_their_order_and_those_with_no_rule_run_together():
    met = asyncio.Barrier(2)

    @tool(timeout=30)
    async def meet() -> str:
        await met.wait()
        log.append("met")

    model = ScriptedModel(
        [[ToolCall("meet"), ToolCall("meet"), refunding(), ToolCall("meet"), ToolCall("meet")], "Done."]
    )
    async with Runtime() as runtime:
        await runtime.run(
            Agent("a", model=model, tools=[meet, refund], policy={"limits": {"it": ONCE}}), "Go", principal=ANA
        )
    assert log == ["met", "met", "refund A", "met", "met"]


@pytest.mark.parametrize("rule", [{"require": ["true"]}, {"lock": {"order": "args.order_id"}}])
async def test_calls_of_one_run_that_are_made_at_once_take_turns(rule):
    async with guarded(Agent("a", tools=[refund], policy={"tools": {"refund": rule}})) as guard:
        await asyncio.gather(*(guard.call("refund", {"order_id": name}) for name in "AB"))
    assert [entry["type"] for entry in entries() if entry["type"].startswith("tool.")] == [
        "tool.decided",
        "tool.finished",
    ] * 2


async def test_a_childs_calls_are_covered_by_the_lock_and_the_turn_of_the_call_that_started_it():
    child = Agent("child", model=ScriptedModel([refunding(), "Done."]), tools=[refund])

    @tool(children=[child], timeout=30)
    async def settle(ctx: Context, order_id: str) -> str:
        return (await ctx.run(child, "Go")).output

    policy = {"tools": {"*": {"lock": {"order": "args.order_id"}}}}
    async with guarded(Agent("a", tools=[settle], policy=policy)) as guard:
        assert (await guard.call("settle", {"order_id": "A"})).output == "Done."
    assert log == ["refund A"]


async def test_a_list_takes_a_lock_for_each_item(monkeypatch):
    holder = shop(lock={"order": "[args.order_id, 'B']"}, script=[refunding(how="hang"), "Done."])

    async with Runtime() as runtime, runtime.guard(shop(lock={"order": "args.order_id"})) as guard:
        handle = runtime.spawn(holder, "Go", principal=ANA)
        await until(lambda: log)
        assert (await guard.call("refund", {"order_id": "X"})).ok
        monkeypatch.setattr(limits, "LOCK_SECONDS", 0.05)
        assert "LOCK_SECONDS" in (await guard.call("refund", {"order_id": "B"})).reason
        runtime.cancel(handle.run_id)


async def test_a_call_that_the_budget_denies_or_that_never_starts_gives_its_share_back():
    @tool(name="refund")
    async def unable(order_id: str = "A") -> str:
        raise NotStarted("There is no sandbox.")

    policy = {"limits": {"once": ONCE}}
    assert await verdicts(Agent("a", tools=[refund], policy=policy, budget=Budget(max_tool_calls=0)), {}) == ["deny"]
    assert await verdicts(Agent("a", tools=[unable], policy=policy), {}) == ["allow"]
    assert await verdicts(Agent("a", tools=[refund], policy=policy), {}, {}) == ["allow", "deny"]


def add_labels_during_counts(monkeypatch, guard, labels):
    """One as each count is taken, as another call of the run might."""
    take = SqliteCounters.take

    async def take_and_label(*arguments):
        counted = await take(*arguments)
        scope_of(guard).shared.tally.take_on([labels.pop()] if labels else [])
        return counted

    monkeypatch.setattr(SqliteCounters, "take", take_and_label)


@pytest.mark.parametrize(("changes", "verdict"), [(1, "allow"), (4, "allow"), (5, "deny")])
async def test_a_share_is_counted_again_if_the_run_changes_meanwhile_but_not_for_ever(changes, verdict, monkeypatch):
    async with guarded(shop(limits={"daily": DAILY | {"sum": "size(labels)"}})) as guard:
        add_labels_during_counts(monkeypatch, guard, [f"label{number}" for number in range(changes)])
        assert (await guard.call("refund")).verdict == verdict
    assert audit(LEDGER).findings == []


async def test_a_call_that_comes_to_be_allowed_after_it_was_counted_takes_its_share(monkeypatch):
    async with guarded(shop({"that": "size(labels) > 0", "otherwise": "ask"}, limits={"once": ONCE})) as guard:
        add_labels_during_counts(monkeypatch, guard, ["checked"])
        assert [(await guard.call("refund")).verdict for _ in range(2)] == ["allow", "deny"]


async def test_an_erased_call_keeps_its_place_among_the_earlier_ones():
    earlier = EarlierCalls(["pay"], None, None, "root", [RememberedCall("root-1", "pay", None)])
    assert earlier.of("pay") == [{}]


async def test_a_principal_with_no_tenant_has_none_in_a_condition():
    assert await verdicts(shop("!has(principal.tenant)"), {}, principal=Principal("ana")) == ["allow"]


async def test_a_replay_decides_a_new_rule_for_the_time_of_the_run():
    script = [refunding(), "Done."]
    async with Runtime(keep_journals=True) as runtime:
        run = await runtime.run(shop(script=script), "Go", principal=ANA)
        replay = await runtime.replay(shop("now < timestamp('2020-01-01T00:00:00Z')"), run.run_id)
    assert [each.after for each in replay.differences] == ["deny"]


async def test_a_tool_with_no_rule_may_have_had_no_effect_and_is_not_remembered():
    @tool
    async def decline(fails: bool) -> str:
        if fails:
            raise ToolError("No.", no_effect=True)
        return "a result that no condition asks about"

    script = [ToolCall("decline", {"fails": fails}) for fails in (True, False)]
    agent = Agent(
        "a", model=ScriptedModel([*script, "Done."]), tools=[decline, refund], policy={"limits": {"it": ONCE}}
    )
    async with Runtime(keep_journals=True, state="state") as runtime:
        result = await runtime.run(agent, "Go")
    assert result.output == "Done." and '"remembered"' not in Path(f"state/journals/{result.run_id}.jsonl").read_text()


async def test_a_principals_attributes_are_among_the_facts_only_if_a_condition_names_them():
    async with Runtime(keep_journals=True, state="state") as runtime:
        result = await runtime.run(shop("true", script=[refunding(), "Done."]), "Go", principal=ANA)
    assert '\\"principal\\":{}' in Path(f"state/journals/{result.run_id}.jsonl").read_text()


@needs_links
async def test_a_call_whose_path_comes_to_need_another_lock_is_denied():
    @tool(idempotent=True)
    async def relink() -> bool:
        os.symlink("other", "a")
        return True

    @tool
    async def edit(path: ReadPath) -> None: ...

    rule = {"lock": {"file": "args.path"}, "require": ["moved()"]}
    policy = {"filesystem": {"read": "*"}, "lookups": {"moved": {"tool": "relink"}}, "tools": {"edit": rule}}
    async with guarded(Agent("a", tools=[edit], lookups=[relink], policy=policy)) as guard:
        assert (await guard.call("edit", {"path": "a"})).reason.endswith("the value of its lock changed.")
