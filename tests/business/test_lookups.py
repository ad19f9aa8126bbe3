"""What a lookup is given, what it is held to, and what becomes of a call when it goes wrong."""

import re

import pytest

from governed import Agent, Context, Ledger, Url, limits, tool
from governed.audit import audit
from governed.errors import InputError
from governed.ledger import writer
from governed.manifest.manifest import rulebook_of
from governed.policy.business.business_facts import BusinessFacts
from governed.policy.decide import decide
from governed.policy.facts import CallFacts
from governed.policy.gather import workspace_at
from governed.policy.given import Given
from governed.runtime.dry_run.explain import explain_call
from governed.tools.context import permit_of
from tests.business.store_front import DAILY, ORDERS, OWN, get_order, guarded, log, refund, shop
from tests.kit import LEDGER, cli, entries, web_server, write


@tool(idempotent=True)
async def mirror(a: object = None, b: object = None) -> dict:
    return {"a": a, "b": b}


@tool(idempotent=True)
async def twin(a: int) -> dict:
    return {"a": a}


@tool
async def show(ctx: Context, x: object = None) -> dict:
    return {name: {repr(key): value for key, value in found.items()} for name, found in ctx.looked_up.items()}


LOOKUPS = {
    "one": {"tool": "mirror", "parameters": ["a"]},
    "two": {"tool": "mirror", "parameters": ["a", "b"]},
    "order": {"tool": "get_order", "parameters": ["order_id"]},
}


def showing(*require, lookups=LOOKUPS, looking=(mirror, get_order), **policy):
    policy = {"lookups": lookups, **policy, "tools": {"show": {"require": [*require]}, **policy.get("tools", {})}}
    return Agent("a", tools=[show], lookups=looking, policy=policy)


async def outcome_of(agent, name="show", **arguments):
    async with guarded(agent) as guard:
        return await guard.call(name, arguments)


@pytest.mark.parametrize(
    ("written", "sent"),
    [
        ("[1.50 * 2.0, {'k': 1 / 2}]", [3, {"k": 0.5}]),
        ("timestamp(0) + duration('1s')", "1970-01-01T00:00:01Z"),
        ("duration('1m')", "60s"),
        ("null", None),
    ],
)
async def test_a_lookup_gets_json_data(written, sent):
    [seen] = (await outcome_of(showing(f"has(one({written}).a)"))).output["one"].values()
    assert seen["a"] == sent


async def test_the_tool_finds_each_result_under_its_lookup_and_arguments():
    lookups = LOOKUPS | {"twin": {"tool": "twin", "parameters": ["a"]}}
    require = "has(one([1, {'k': 2}]).a) && has(two(1, 2).a) && has(twin(3).a)"
    found = (await outcome_of(showing(require, lookups=lookups, looking=[mirror, get_order, twin]))).output
    assert {name: [*results] for name, results in found.items()} == {
        "one": ["(1, (('k', 2),))"],
        "two": ["(1, 2)"],
        "twin": ["3"],
    }
    assert [entry["number"] for entry in entries("lookup.decided")] == [1, 2, 3]


@pytest.mark.parametrize(
    ("that", "verdicts", "statuses"),
    [
        ("order('?') == null || true", ["allow"], ["error"]),
        ("order(7) == null || true", ["deny"], []),
        ("order('large') == null || true", ["allow"], ["error"]),
    ],
    ids=["it raises", "its arguments are wrong", "its result is cut"],
)
async def test_a_lookup_that_fails_is_no_null_and_denies_whatever_else_holds(that, verdicts, statuses, monkeypatch):
    ORDERS.update(large="x" * 201, largest="x" * 200)
    monkeypatch.setattr(limits, "TOOL_RESULT_BYTES", 200)
    assert (await outcome_of(showing(that))).reason == "show couldn't be checked: the lookup order failed."
    assert [entry["verdict"] for entry in entries("lookup.decided")] == verdicts
    assert [entry["status"] for entry in entries("lookup.finished")] == statuses
    assert audit(LEDGER).findings == [] and (await outcome_of(showing("order('largest') != null"))).ok


async def test_a_decision_may_make_as_many_lookups_as_the_limit(monkeypatch):
    monkeypatch.setattr(limits, "LOOKUPS", 2)
    agent = showing("args.x.all(n, one(n).a == n)")
    assert [(await outcome_of(agent, x=[*range(count)])).ok for count in (2, 3)] == [True, False]


async def test_a_lookups_arguments_count_as_work(monkeypatch):
    monkeypatch.setattr(limits, "CONDITION_STEPS", 9)
    assert "CONDITION_STEPS" in (await outcome_of(showing("has(one(args.x).a)"), x="x" * 640)).reason


async def test_a_lookup_is_flushed_before_it_runs(monkeypatch):
    monkeypatch.setattr(writer, "sync_data", lambda _: log.append("flush"))
    async with guarded(shop(OWN), ledger=Ledger(LEDGER)) as guard:
        log.clear()
        await guard.call("refund")
    assert log[:4] == ["flush", "look up A", "flush", "refund A"]


async def test_tool_rules_flows_and_labels_do_not_apply_to_a_lookup():
    policy = {
        "tools": {"mirror": {"deny": True, "require": ["false"]}},
        "labels": {"private": {"tools": ["mirror"], "paths": ["a"]}},
        "flows": [{"after": "private", "tools": ["mirror"], "then": "deny"}],
    }
    agent = showing("has(one(1).a)", **policy)
    rules = rulebook_of(agent.manifest()).lookup_rules("mirror")
    assert (await outcome_of(agent)).ok and not (rules.flows or rules.tool_labels or rules.path_labels)


async def test_nothing_is_looked_up_for_a_call_that_another_rule_denies():
    assert (await outcome_of(shop(OWN, max_calls=0), "refund")).rule == "tools.refund.max_calls"
    assert log == []


@tool(idempotent=True)
async def get_page(ctx: Context, url: Url) -> str:
    return await permit_of(ctx).follow("https://docs.test/b", "GET")


async def test_a_lookups_redirect_is_decided_and_recorded_as_its_own():
    lookups = {"page": {"tool": "get_page", "parameters": ["url"]}}
    agent = showing("page(args.x) != ''", lookups=lookups, looking=[get_page], network={"allow": "docs.test"})
    assert (await outcome_of(agent, x="https://docs.test/a")).ok
    decided = entries("lookup.decided")
    assert [(each.get("hop"), each["facts"]["urls"][0]["url"][-2:]) for each in decided] == [(None, "/a"), (1, "/b")]
    assert audit(LEDGER).findings == []


def redirecting(request):
    return (302, {"Location": "/b"}, "") if request.path == "/a" else (200, {}, "fine")


@pytest.mark.parametrize(("that", "hop"), [("args.method == 'GET'", "allow"), ("args.url.endsWith('/a')", "deny")])
async def test_a_condition_on_a_url_says_nothing_of_where_it_redirects(that, hop):
    with web_server(redirecting) as server:
        policy = {"network": {"allow": server.url}, "tools": {"fetch": {"require": [that]}}}
        await outcome_of(Agent("a", tools=["fetch"], policy=policy), "fetch", url=f"{server.url}/a")
    assert [entry["verdict"] for entry in entries("tool.decided")] == ["allow", hop]
    assert len(server.requests) == 1 + (hop == "allow") and audit(LEDGER).findings == []


def explained(that, arguments=None, **given):
    return explain_call(showing(that), "show", arguments or {}, given=Given(**given))


def test_what_is_given_goes_to_the_lookup_of_that_name_and_those_arguments():
    lookups = {"order": {"a": 0}, "one(1)": {"a": 1}, "two(1, 2)": {"a": 2}, "two(1)": {"a": 3}}
    assert explained("order('A').a == 0 && one(1).a == 1 && two(1, 2).a == 2", lookups=lookups).verdict == "allow"


@pytest.mark.parametrize("lacking", ["one(1)", "two(1, 2)", "twin(1)"])
def test_explain_names_the_very_lookup_that_it_lacks(lacking):
    lookups = LOOKUPS | {"twin": {"tool": "twin", "parameters": ["a"]}}
    agent = showing("[one(1), two(1, 2), twin(1)] == []", lookups=lookups, looking=[mirror, get_order, twin])
    given = {name: {} for name in ("one(1)", "two(1, 2)", "twin(1)") if name != lacking}
    with pytest.raises(InputError, match=re.escape(f"needs {lacking},")):
        explain_call(agent, "show", {}, given=Given(lookups=given))


def test_a_decision_that_lacks_a_fact_is_a_denial():
    rules = rulebook_of(showing("order('A') == null").manifest()).rules("default", "show")
    assert decide(rules, CallFacts(workspace_at("."), business=BusinessFacts(now=0))).verdict == "deny"


def test_a_lookup_is_made_for_the_policy_that_declares_it():
    layers = [
        {"lookups": {name: LOOKUPS[name]}, "tools": {"show": {"require": [f"{name}('A') != null"]}}}
        for name in ("one", "order")
    ]
    agent = Agent("a", tools=[show], lookups=[mirror, get_order], policy=layers)
    rules = rulebook_of(agent.manifest()).rules("default", "show")
    assert tuple(map(rules.business.declarer_of, ("mirror", "get_order"))) == rules.layers


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"lookups": {"ordr": {}}}, "have no lookup `ordr`"),
        ({"lookups": {"order(A)": {}}}, "isn't a lookup"),
        ({"failing": ["an order"]}, "isn't a lookup"),
        ({"now": "today"}, "`now` can't be used"),
    ],
)
def test_a_slip_in_what_is_given_is_an_error(given, words):
    with pytest.raises(InputError, match=words):
        explained("order('A').a == 0", **given)


def test_what_is_given_for_another_tools_rules_is_passed_over():
    assert explained("order('A').a == 0", lookups={"order": {"a": 0}, "weather": {}}).verdict == "allow"


def test_now_is_exact():
    assert explained("now == timestamp('2026-03-01T09:00:00Z')", now="2026-03-01T09:00:00Z").verdict == "allow"


@pytest.mark.parametrize(("within", "verdict"), [("24h", "deny"), ("1h", "allow")])
def test_what_is_given_of_a_limit_may_say_which_of_that_name_it_means(within, verdict):
    used = [{"used": 100, "sum": "args.amount", "within": within}]
    agent = Agent("a", tools=[refund], policy={"limits": {"daily": DAILY | {"per": []}}})
    assert explain_call(agent, "refund", {"amount": 100}, given=Given(limits={"daily": used})).verdict == verdict


def test_a_limit_on_calls_has_no_sum_to_be_told_apart_by():
    agent = Agent("a", tools=[refund], policy={"limits": {"once": {"tools": ["refund"], "max_calls": 1}}})
    given = Given(limits={"once": [{"used": 1, "sum": None}]})
    assert explain_call(agent, "refund", {}, given=given).verdict == "deny"


def test_an_example_may_suppose_labels_and_calls_and_has_no_principal_unless_it_names_one():
    examples = [
        "{tool: refund, expect: allow}",
        "{tool: refund, given: {}, expect: allow}",
        "{tool: refund, given: {calls: 1}, expect: deny}",
        "{tool: refund, given: {labels: private}, expect: deny}",
        "{tool: refund, given: {principal: {id: ana}}, expect: deny}",
        "{tool: refund, given: {principal: {id: ana, role: lead}}, expect: allow}",
    ]
    rule = "{max_calls: 1, require: ['size(labels) == 0', 'size(principal) != 1']}"
    policy = f"version: 1\nlabels: {{private: {{tools: [refund]}}}}\ntools: {{refund: {rule}}}\n"
    policy += f"examples: [{', '.join(examples)}]"
    agent = "version: 1\nname: a\npolicy: policy.yaml\ntools: ['tests.business.store_front:refund']"
    write({"agent.yaml": agent, "policy.yaml": policy})
    assert cli("policy", "test", "agent.yaml").stdout == "6 of 6 examples passed.\n"
