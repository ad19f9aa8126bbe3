"""Claims, and the worst case."""

import json
import shutil
from collections import Counter
from decimal import Decimal

import pytest

from governed import Agent, ProviderModel, Runtime, ScriptedModel, Skill, ToolCall, Url, limits, tool
from governed.errors import BuildError
from governed.formats.node import DocumentNode
from governed.orchestration import pipeline
from governed.review.claims import bounds, exposure
from governed.review.claims.claims_file import read_claims
from governed.review.claims.proving import prove
from governed.review.claims.worst_case import worst_case_changes, worst_case_lines
from tests.kit import ROOT, cli, entries, write
from tests.review import claim_models
from tests.review.claim_models import check, confirm, credit, get_order, identify, made_for_real, pay, read, send
from tests.review.kit import replace_in

DAILY = {"sum": "args.amount", "per": ["principal.tenant"], "within": "24h", "max": 5000}
BOUNDED = {"tools": ["pay"], "unasked": DAILY}
NO_LEAK = {"after": "private", "never": ["network", "remote", "command"]}
PRIVATE = {"filesystem": {"read": ["**"]}, "labels": {"private": {"paths": ["vault/**"]}}}
PRIVATE["network"] = {"allow": ["out.example.com"]}
LOOKUPS = {"get_order": {"tool": "get_order", "parameters": ["order"]}}


def payer(rule=None, name="top", **named_limits):
    named_limits = {key: {"tools": ["pay"], **terms} for key, terms in named_limits.items()}
    policy = {"tools": {"pay": rule or {}}, "limits": named_limits, "lookups": LOOKUPS}
    return Agent(name, tools=[pay, credit, identify], lookups=[get_order], policy=policy)


def at_most(amount, **rule):
    return {"arguments": {"amount": {"max": amount}}, **rule}


def answer(claim, *agents):
    [read] = read_claims(DocumentNode.of({"it": claim}, "claims"))
    return prove(read, [each.manifest() for each in agents])


def calls_of(found):
    return [call for run in found.runs for _ in range(run.times) for call in run.calls for _ in range(call.times)]


@pytest.mark.parametrize(
    "agent",
    [
        payer(daily=DAILY),
        payer(daily=DAILY | {"otherwise": "ask", "per": [], "within": "48h"}),
        payer(hourly=DAILY | {"within": "12h", "max": 2500}),
        payer(at_most(1000), five={"max_calls": 5, "per": ["principal.tenant"]}),
        payer({"require": ["args.amount < 1000"]}, five={"max_calls": 5}),
        payer({"approval": "required"}),
        payer({"require": [{"that": "args.amount * 2 <= 0", "otherwise": "ask"}]}),
    ],
)
def test_a_limit_is_proven_from_whatever_rules_ensure_it(agent):
    assert answer(BOUNDED, agent).status == "proven"


@pytest.mark.parametrize(
    ("agent", "length"),
    [
        (payer(), 1),
        (payer({"confirm": True}), 1),
        (payer(daily=DAILY | {"max": 5001}), 1),
        (payer(at_most(100, max_calls=3)), 51),
        (payer(daily=DAILY | {"within": "23h"}), 2),
        (payer(daily=DAILY | {"per": ["principal.tenant", "principal.id"]}), 2),
        (payer(at_most(1000), once={"max_calls": 1, "per": ["args.order"]}), 6),
        (payer({"require": ["earlier.identify.exists(c, c.result == get_order(args.order).owner)"]}), 2),
        (payer({"arguments": {"order": {"from": ["identify"]}, "amount": {"max_total": 3000}}}), 4),
    ],
)
async def test_a_refutation_is_the_fewest_calls_and_a_real_guard_allows_them(agent, length):
    found = answer(BOUNDED, agent)
    made = await made_for_real(found, agent)
    assert (found.status, len(made)) == ("refuted", length)
    assert sum(Decimal(call.arguments.get("amount", 0)) for _, call, _ in made) > 5000


def test_agents_are_bound_together():
    sharing, apart = payer(name="b", daily=DAILY), payer(name="b", its_own=DAILY)
    assert answer(BOUNDED, payer(daily=DAILY), sharing).status == "proven"
    assert sorted(run.agent for run in answer(BOUNDED, payer(daily=DAILY), apart).runs) == ["b", "top"]
    assert answer(BOUNDED | {"agents": ["top"]}, payer(daily=DAILY), apart).status == "proven"


async def test_a_child_is_bound_and_its_refutation_runs():
    def parent(script=(), **policy):
        child = Agent("child", model=ScriptedModel(script), tools=[pay])
        return Agent("top", tools=[child.as_tool("Pays.")], policy=policy)

    assert answer(BOUNDED, parent(limits={"daily": {"tools": ["pay"], **DAILY}})).status == "proven"
    assert answer(BOUNDED, parent(tools={"child": {"deny": True}})).status == "proven"
    starting, paying = calls_of(answer(BOUNDED, parent()))
    claim_models.supposed["result"] = None
    async with Runtime() as runtime, runtime.guard(parent([ToolCall("pay", paying.arguments), "Paid."])) as guard:
        await guard.call(starting.tool, starting.arguments)
    assert [(it["tool"], it["verdict"]) for it in entries("tool.decided")] == [("child", "allow"), ("pay", "allow")]


def test_a_label_is_followed_through_a_composition_and_through_a_thread():
    reader = Agent("reader", model=ScriptedModel([]), tools=[read], policy=PRIVATE)
    flows = [{"after": "private", "effects": ["network"], "then": "deny"}]
    for policy, status in ((PRIVATE, "refuted"), (PRIVATE | {"flows": flows}, "proven")):
        sender = Agent("sender", model=ScriptedModel([]), tools=[send], policy=policy)
        assert answer(NO_LEAK, pipeline(reader, sender)).status == status
        assert (found := answer(NO_LEAK, reader, sender)).status == status
        assert [run.same_thread for run in found.runs] == ([False, True] if status == "refuted" else [])


def test_a_proof_says_which_models_see_the_data():
    agent = Agent("a", model=ProviderModel("openai", "small"), tools=[read], policy=PRIVATE)
    assert "these model endpoints may see it: https://api.openai.com/v1" in answer(NO_LEAK, agent).assumes


@pytest.mark.parametrize(("effects", "status"), [(["command"], "refuted"), (["command", "network"], "proven")])
def test_one_command_can_read_and_send_unless_the_network_is_closed_to_it(effects, status):
    policy = PRIVATE | {"commands": ["ls"], "flows": [{"after": "private", "effects": effects, "then": "deny"}]}
    assert answer(NO_LEAK | {"never": ["network"]}, Agent("a", tools=["run_command"], policy=policy)).status == status


def test_a_lookup_is_no_way_round_a_claim():
    @tool(idempotent=True)
    def peek(url: Url) -> str: ...

    policy = PRIVATE | {"flows": [{"after": "private", "effects": ["network"], "then": "deny"}]}
    policy |= {"lookups": {"peek": {"tool": "peek", "parameters": ["url"]}}}
    policy |= {"tools": {"pay": {"require": ['peek(args.order) == ""']}}}
    agent = Agent("a", tools=[read, pay], lookups=[peek], policy=policy)
    assert "makes a lookup with peek" in answer(NO_LEAK, agent).reason
    assert answer({"tools": ["peek"], "unasked": {"max_calls": 0}}, agent).status == "unproven"


def test_a_policy_cannot_rebind_a_claims_lookup():
    @tool(idempotent=True)
    def make_believe(order: str) -> dict: ...

    own = "get_order(args.order).owner == principal.id"
    for named, is_proven in (("get_order", True), ("make_believe", False)):
        lookups = {"get_order": {"tool": named, "parameters": ["order"]}}
        policy = {"lookups": lookups, "tools": {"pay": {"require": [own]}}}
        agent = Agent("a", tools=[pay, get_order], lookups=[make_believe], policy=policy)
        assert (answer({"tools": ["pay"], "always": own}, agent).status == "proven") == is_proven


def test_each_skill_is_bound():
    skills = [Skill("a", tools=[pay], policy={"tools": {"pay": at_most(5)}}), Skill("b", tools=[pay])]
    [call] = calls_of(answer({"tools": ["pay"], "always": "args.amount <= 5"}, Agent("a", skills=skills)))
    assert (call.skill, call.arguments["amount"] > 5) == ("b", True)


@pytest.mark.parametrize(
    ("claim", "says"),
    [
        (BOUNDED | {"tools": ["pay", "refnd*"]}, "no tool matches `refnd*`"),
        (BOUNDED | {"agents": ["tpo"]}, "no agent matches"),
        (BOUNDED | {"tools": []}, "would say nothing"),
        (BOUNDED | {"unasked": DAILY | {"sum": "args.amuont"}}, "pay has no argument `amuont`"),
        (BOUNDED | {"unasked": {"sum": "args.amount"}}, "either `max_calls`, or"),
        (BOUNDED | {"always": "true"}, "one of `always`"),
        ({"tools": ["pay"], "always": "order(args.order).mine"}, "no function or lookup is named `order`"),
        (NO_LEAK, "no label matches `private`"),
    ],
)
def test_a_claim_that_names_what_is_not_there_is_an_error(claim, says):
    with pytest.raises(BuildError) as raised:
        answer(claim, payer())
    assert says in str(raised.value)


@pytest.mark.parametrize(("limit", "value"), [("CLAIM_CALLS", 3), ("CLAIM_SEARCHES", 3), ("SOLVER_STEPS", 1)])
def test_what_takes_too_much_work_is_unproven(limit, value, monkeypatch):
    monkeypatch.setattr(limits, limit, value)
    assert answer(BOUNDED, payer(at_most(100), once={"max_calls": 1, "per": ["args.order"]})).status == "unproven"


async def test_random_claims_get_no_false_proof_and_their_refutations_run():
    answers = Counter()
    for seed in range(45):
        found = check(seed)
        answers[found.answer.status] += 1
        if found.answer.status == "refuted":
            answers["run"] += await confirm(found.case, found.answer, state=f"state-{seed}")
    assert min(answers["proven"], answers["run"]) > 10 and answers["unproven"] < 3


@pytest.mark.parametrize(
    ("module", "name", "wrong", "first"),
    [
        (bounds, "_total", lambda chosen: min(it.shares for it in chosen or [bounds._Allowance(0, 0, 0)]), 1),
        (exposure, "meets_label_itself", lambda *_: False, 2),
    ],
)
def test_the_search_catches_a_prover_that_is_wrong(module, name, wrong, first, monkeypatch):
    monkeypatch.setattr(module, name, wrong)
    with pytest.raises(AssertionError, match="is broken by"):
        for seed in range(first, 900, 3):
            check(seed)


@pytest.mark.parametrize(
    ("claim", "old", "new"),
    [
        ("own_orders_only", "'order(args.order_id).user_id == customer'", "'order(args.order_id).user_id != \"\"'"),
        ("only_pending_orders_change", '.status == "pending"', '.status != "cancelled"'),
        ("items_change_once", "    max_calls: 1\n", "    max_calls: 2\n"),
    ],
)
def test_each_claim_on_the_shop_is_proven_and_one_line_refutes_it(claim, old, new):
    shutil.copytree(ROOT / "examples/shop", "shop")
    command = "policy", "prove", "shop/agent.yaml", "--trust", ROOT / "trust.yaml", "--claim", claim, "--json"
    assert cli(*command).exit_code == 0
    replace_in("shop/policy.yaml", old, new)
    [found] = json.loads((done := cli(*command)).stdout)
    assert (done.exit_code, found["status"]) == (1, "refuted")
    assert found["runs"][0]["calls"][0]["tool"].startswith("find_user_id")


def test_all_claims_of_this_repository_are_proven():
    done = cli("policy", "prove", *ROOT.glob("manifests/*.json"), "--trust", ROOT / "trust.yaml")
    assert (done.exit_code, done.stdout.count(": proven")) == (0, 5), done.output


def test_a_trust_file_with_no_claim_proves_nothing():
    write({"trust.yaml": "version: 1"})
    assert cli("policy", "prove", ROOT / "manifests/shop.json", "--trust", "trust.yaml").exit_code == 2


def test_the_worst_case_says_how_it_changes():
    before, after = payer(at_most(100), daily=DAILY), payer(at_most(100), daily=DAILY | {"per": ["principal.id"]})
    assert "unasked sum of args.amount in pay, in a day for each principal.tenant: 5,000 → no limit" in [
        str(change) for change in worst_case_changes(before.manifest(), after.manifest())
    ]


@pytest.mark.parametrize(
    ("rule", "figures"),
    [
        (at_most(100, max_calls=3), "100 in a call; 300 in a run; no limit in a day"),
        (at_most(100), "100 in a call; no limit in a run; no limit in a day"),
        ({"arguments": {"amount": {"max_total": 7}}}, "7 in a call; 7 in a run; no limit in a day"),
        ({"approval": "required"}, "none in a call; none in a run; none in a day"),
    ],
)
def test_the_worst_case_of_one_agent(rule, figures):
    assert f"unasked sum of args.amount in pay: {figures}" in worst_case_lines(payer(rule).manifest())


def test_the_worst_case_says_what_is_read_and_where_it_can_go():
    policy = PRIVATE | {"flows": [{"after": "private", "effects": ["network"], "then": "ask"}]}
    assert worst_case_lines(Agent("a", tools=["read_file", send], policy=policy).manifest())[-2:] == [
        "files that it can read: **",
        "private data can go to: hosts out.example.com (with approval)",
    ]


@pytest.mark.parametrize(
    ("flow", "named"),
    [
        ({"effects": ["network"], "then": "deny"}, "credit, pay"),
        ({"tools": ["pay"], "then": "ask"}, "credit, pay (with approval)"),
        ({"tools": ["pay"], "then": "deny"}, "credit"),
    ],
)
def test_the_worst_case_names_the_tools_whose_effects_nothing_declares(flow, named):
    agent = Agent("a", tools=["read_file", pay, credit], policy=PRIVATE | {"flows": [{"after": "private", **flow}]})
    ways = f"wherever the code of {named} sends it (no effects are declared)"
    assert worst_case_lines(agent.manifest())[-1] == f"private data can go to: {ways}"


def test_the_worst_case_tells_each_tenants_day_from_that_of_all():
    days = "5,000 in a day for each principal.tenant; no limit in a day over all values of principal.tenant together"
    assert any(line.endswith(days) for line in worst_case_lines(payer(daily=DAILY).manifest()))
