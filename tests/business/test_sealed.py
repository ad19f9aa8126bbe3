"""What the ledger keeps in clear of a decision's facts, and when the audit takes the guard's word for the rest."""

import json

import pytest

from governed import Agent, Runtime, ScriptedModel, ToolCall, tool
from governed.audit import audit
from governed.policy.business.disclosure import facts_from_text
from tests.business.store_front import ANA
from tests.kit import LEDGER, entries
from tests.ledger.kit import rechain

RECORD = {"status": "open", "total": 5, "lines": [{"sku": "a", "price": 2}, 7], "payer": {"id": "p", "vip": True}}


@tool(idempotent=True)
async def get_record(key: object) -> dict:
    return RECORD | {"key": key}


@tool(idempotent=True)
async def get_other(key: object) -> dict:
    return RECORD


@tool
async def pay(amount: int = 3, payee: str = "bob", other: int = 9, card: dict | None = None) -> str:
    return "paid"


async def decided(*require, record=(), limit=None, arguments_recorded=(), **rule):
    """The entry of one call."""
    lookups = {"it": {"tool": "get_record", "parameters": ["key"], "record": [*record]}}
    lookups["second"] = {"tool": "get_other", "parameters": ["key"]}
    limits = {"cap": {"tools": ["pay"], "max": 100} | limit} if limit else {}
    policy = {
        "lookups": lookups,
        "tools": {"pay": {"require": [*require], "record": [*arguments_recorded], **rule}},
        "limits": limits,
    }
    agent = Agent("a", tools=[pay], lookups=[get_record, get_other], policy=policy)
    async with Runtime() as runtime, runtime.guard(agent, principal=ANA) as guard:
        await guard.call("pay", {"card": {"kind": "visa", "pin": 1}})
    return entries("tool.decided")[-1]


def attested():
    result = audit(LEDGER)
    assert result.findings == []
    return bool(result.attested)


@pytest.mark.parametrize(
    ("record", "clear", "known", "sealed"),
    [
        ([], None, "true", "it(1).total == 5"),
        (["total"], {"total": 5}, "it(1).total == 5", "it(1).status == 'open'"),
        (["payer.vip"], {"payer": {"vip": True}}, "it(1).payer.vip", "has(it(1).payer.id)"),
        (["lines.price"], {"lines": [{"price": 2}, {}]}, "it(1).lines[0].price == 2", "it(1).lines[1] == 7"),
        (["total.cents"], {"total": {}}, "true", "it(1).total == 5"),
        (["payer.*", "total"], {"payer": RECORD["payer"], "total": 5}, "size(it(1).payer) == 2", "it(1).key == 1"),
        (["total.*", "lines.*"], {"total": 5, "lines": RECORD["lines"]}, "it(1).total == 5", "it(1).key == 1"),
        (["payer", "payer.id"], {"payer": RECORD["payer"]}, "it(1).payer.vip", "it(1).key == 1"),
    ],
)
async def test_only_what_a_lookup_records_is_in_clear_and_decided_again(record, clear, known, sealed):
    await decided(known, record=record)
    assert not attested()
    [lookup] = (await decided(sealed, record=record))["facts"]["business"]["lookups"]
    assert json.loads(lookup.get("clear", "null")) == clear and attested()


async def test_one_lookups_record_says_nothing_of_anothers():
    entry = await decided("it(1).total == second(1).total", record=["total"])
    assert ["clear" in each for each in entry["facts"]["business"]["lookups"]] == [True, False]


async def test_of_two_results_of_one_lookup_the_audit_cannot_tell_which_is_which():
    await decided("it(1).key == 1 && it(2).key == 2", record=["key"])
    assert attested()


async def test_an_argument_is_in_clear_if_a_condition_names_it_and_it_holds_no_text():
    entry = await decided("args.amount < 5 && !has(principal.other) && [principal].all(p, p.other == 1 || true)")
    assert entry["facts"]["business"]["arguments"] == '{"amount":3}'
    entry = await decided("args.payee != '' && (principal.other == 1 || true)")
    assert entry["facts"]["business"]["arguments"] == "{}"


async def test_a_lookup_with_a_sealed_argument_is_decided_again_from_what_it_records():
    await decided("it(args.payee).total == 5", record=["total"])
    assert not attested()


@pytest.mark.parametrize(
    "rules",
    [
        {"lock": {"payee": "args.payee"}},
        {"lock": {"payee": "principal.missing"}},
        {"require": ["principal.missing == 1"]},
        {"require": ["args.payee == 'bob' || it(1).total == 1"]},
        {"require": ["args.card.pin == 1"], "arguments_recorded": ["card.kind"]},
        {"limit": {"sum": "size(args.payee)"}},
        {"limit": {"sum": "principal.missing"}},
    ],
    ids=str,
)
async def test_a_decision_that_rests_on_a_sealed_value_is_attested_and_no_finding(rules):
    await decided(*rules.get("require", ()), **{key: value for key, value in rules.items() if key != "require"})
    assert attested()


@pytest.mark.parametrize(
    ("rules", "left_out"),
    [({"require": ["args.payee == 'bob'"]}, "clauses"), ({"limit": {"sum": "size(args.payee)"}}, "counts")],
)
async def test_a_sealed_value_for_which_the_guard_gave_no_word_allows_nothing(rules, left_out):
    await decided(*rules.get("require", ()), limit=rules.get("limit"))
    found = entries()
    del next(entry for entry in found if entry["type"] == "tool.decided")["facts"]["business"][left_out]
    rechain(found)
    assert "the manifest gives deny" in str(audit(LEDGER).findings)


async def test_so_is_one_that_never_came_to_read_its_thread():
    policy = {"tools": {"pay": {"require": ["args.payee == 'bob' || size(earlier.pay) == 1"]}}}
    agent = Agent("a", model=ScriptedModel([ToolCall("pay"), "Done."]), tools=[pay], policy=policy)
    async with Runtime() as runtime:
        await runtime.run(agent, "Go", thread="t")
    assert attested()


async def test_a_value_in_clear_where_the_guard_leaves_none_counts_as_sealed():
    await decided("args.card.kind != ''", arguments_recorded=["card.kind.name"])
    found = entries()
    next(each for each in found if each["type"] == "tool.decided")["facts"]["business"]["arguments"] = (
        '{"card":{"kind":5}}'
    )
    rechain(found)
    assert attested()


def test_facts_of_a_newer_release_are_refused():
    with pytest.raises(ValueError, match="newer release"):
        facts_from_text('{"version": 2}')
