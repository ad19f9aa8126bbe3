"""A run that goes from ledger a to b and back. The folder's store stands in for a shared one; tests/real has that."""

import shutil

import pytest

from governed import Agent, Runtime, ScriptedModel, ToolCall
from governed.audit import audit
from governed.runtime.state.sqlite.store import SqliteStore
from tests.audit.kit import first, refund
from tests.kit import entries
from tests.ledger.kit import rechain

RULES = {"max_calls": 9, "arguments": {"amount": [{"max_total": 5000}, {"max": 100, "otherwise": "ask"}]}}
CALLS = [ToolCall("refund", {"customer": "c-9", "amount": amount}) for amount in (1, 901, 902, 3)]
AGENT = Agent("a", model=ScriptedModel([*CALLS, "Done."]), tools=[refund], policy={"tools": {"refund": RULES}})


@pytest.fixture
async def ledgers(monkeypatch):
    monkeypatch.setattr(SqliteStore, "shared", True)
    async with Runtime(ledger="a") as a, Runtime(ledger="b") as b:
        result = await a.run(AGENT, "Go")
        for runtime in (b, a):
            await runtime.approve(result.approvals[0].call, by="op")
            result = await runtime.resume(AGENT, result.run_id)
    assert result.output == "Done."
    return entries(folder="a"), entries(folder="b")


def audited(a, b):
    rechain(a, "a")
    rechain(b, "b")
    return audit(["a", "b"])


@pytest.mark.parametrize("year", ["1999", "2999"])
def test_attempts_are_joined_whatever_the_clocks_say(ledgers, year):
    a, b = ledgers
    result = audited(a, [entry | {"time": year + entry["time"][4:]} for entry in b])
    assert (result.ok, result.runs, result.approvals) == (True, 1, 2)


def one_more_call(b):
    """What b might record once it has been cut off, and a has the run."""
    decided = first(b, verdict="allow") | {"call": "late", "time": "2999", "stage": 4, "rule": "skills.default.tools"}
    decided["facts"] = {"values": {"amount": [{"number": 5}]}, "calls": 2, "totals": {"amount": 902}}
    return decided, first(b, type="tool.finished") | {"call": "late", "time": "2999"}


@pytest.mark.parametrize("time", ["1999", "2999"])
def test_a_call_that_was_allowed_and_never_started_does_not_count(ledgers, time):
    a, b = ledgers
    assert audited(a, [*b, one_more_call(b)[0] | {"time": time}]).ok


def go_on_from_the_first(a, b):
    first(a, type="run.resumed")["follows"] = first(b, type="run.resumed")["follows"]


FORGERIES = {
    "ran after its run had been taken over": lambda a, b: b.extend(one_more_call(b)),
    "goes on from attempt 1": go_on_from_the_first,
    "aren't what the earlier entries add up to": lambda a, b: first(b, verdict="ask")["facts"].pop("calls"),
    "no decision that allowed it": lambda a, b: b.insert(
        first(b, type="run.resumed")["seq"] + 1, first(a, type="tool.finished") | {"status": "unknown"}
    ),
    "has fewer here": lambda a, b: b.__delitem__(slice(3, None)),
    "is malformed": lambda a, b: first(b, type="run.resumed").update(follows=["x"]),
}


@pytest.mark.parametrize("words", FORGERIES)
def test_a_forged_takeover_is_a_finding(ledgers, words):
    FORGERIES[words](*ledgers)
    assert words in audited(*ledgers).findings[0].message


def test_two_replicas_cannot_both_have_made_one_attempt(ledgers):
    shutil.copytree("b", "c")
    rechain([ledgers[1][0] | {"origin": "other/1"}, *ledgers[1][1:]], "c")
    assert "the same attempt" in audit(["a", "b", "c"]).findings[0].message
