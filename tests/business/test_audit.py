"""The audit decides business rules again, and holds their facts to the entries that they came from."""

import pytest

from governed import Ledger, Runtime, ToolCall
from governed.audit import audit
from tests.business.store_front import ANA, DAILY, DELIVERED, IDENTIFIED, OWN, refunding, shop, verdicts
from tests.kit import LEDGER, cli, entries
from tests.ledger.kit import rechain

IDENTIFY = ToolCall("identify", {"email": "ana@example.com"})
CALLS = [
    IDENTIFY,
    IDENTIFY,
    refunding(amount=60),
    refunding(order_id="B", amount=30),
    refunding(),
    refunding(order_id="X"),
]


async def serve(ledger=LEDGER):
    """Two refunds are allowed. One is denied for its status, and one for its customer."""
    agent = shop(IDENTIFIED, OWN, DELIVERED, record=["status"], limits={"daily": DAILY}, script=[*CALLS, "Done."])
    async with Runtime(ledger=ledger) as runtime:
        await runtime.run(agent, "Go", principal=ANA)


def lower_the_count(refunds):
    refunds[1]["facts"]["business"]["counts"][0]["used"] = 0


def lower_the_amount(refunds):
    refunds[0]["facts"]["business"]["counts"][0]["amount"] = 1


def drop_the_count(refunds):
    del refunds[1]["facts"]["business"]["counts"]


def change_a_looked_up_value(refunds):
    refunds[2]["facts"]["business"]["lookups"][0]["clear"] = '{"status":"pending"}'


def borrow_another_calls_lookup(refunds):
    refunds[1]["facts"]["business"]["lookups"] = refunds[0]["facts"]["business"]["lookups"]


def invent_an_earlier_call(refunds):
    refunds[0]["facts"]["business"]["earlier"]["identify"].append(refunds[3]["call"])


def hide_an_earlier_call(refunds):
    refunds[0]["facts"]["business"]["earlier"]["identify"].pop()


def turn_the_clock_back(refunds):
    refunds[2]["facts"]["business"]["now"] -= 86_400 * 10**6


def turn_a_clause(refunds):
    refunds[2]["facts"]["business"]["clauses"][2]["holds"] = True


FORGERIES = [
    (lower_the_count, "the calls before it add up to 60"),
    (lower_the_amount, "without taking its share"),
    (drop_the_count, "the manifest gives deny"),
    (change_a_looked_up_value, "its lookup's entries don't have"),
    (borrow_another_calls_lookup, "its lookup's entries don't have"),
    (invent_an_earlier_call, "didn't end ok"),
    (hide_an_earlier_call, "without the earlier call"),
    (turn_the_clock_back, "another time"),
    (turn_a_clause, "another result"),
]


@pytest.mark.parametrize(("forge", "says"), FORGERIES)
async def test_a_forged_fact_that_other_entries_contradict_is_a_finding(forge, says):
    await serve()
    assert audit(LEDGER).findings == []
    found = entries()
    forge([entry for entry in found if entry["type"] == "tool.decided" and entry["tool"] == "refund"])
    rechain(found)
    assert says in " ".join(map(str, audit(LEDGER).findings))


async def test_with_the_payload_key_no_clause_rests_on_the_guards_word():
    cli("keygen", "payload.key")
    await serve(Ledger(LEDGER, payload_key="payload.key"))
    sealed, opened = audit(LEDGER), audit(LEDGER, payload_key="payload.key")
    assert (sealed.attested, opened.attested, opened.findings) == (4, 0, [])


async def test_limits_add_up_across_ledgers():
    for name in ("one", "two"):
        await verdicts(shop(limits={"daily": DAILY}), {"amount": 40}, ledger=name)
    assert audit(["one", "two"]).findings == []
    found = entries(folder="two")
    next(entry for entry in found if entry["type"] == "tool.decided")["facts"]["business"]["counts"][0]["used"] = 0
    rechain(found, "two")
    assert audit("two").findings == [] and "add up to 40" in str(audit(["one", "two"]).findings)
