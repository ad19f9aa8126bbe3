"""What a call asks of people, and which answers are worth giving."""

import itertools
import time
from dataclasses import replace

import pytest
from pydantic import Field

from governed import Agent, Approval, Deny, Principal, ProceedWith, Runtime, ScriptedModel, ToolCall, tool
from governed.audit import audit
from governed.errors import InputError
from governed.formats.notes import SigningKey
from governed.guard.approvals import NoSuchCall, OwnRequest, check_answer, person_at_hand, person_for
from governed.runtime.state import open_store
from tests.kit import LEDGER, call, entries
from tests.runtime.test_resume import JOURNALS, as_if_killed

ANA = Principal("ana", tenant="acme")
ASKS = {"tools": {"pay": {"approval": "required"}}}


@tool
async def pay(amount: int = 1, memo: list[str | int] = (), payee: str = "", details: list | None = None) -> str:
    return "paid"


@tool
async def look() -> str:
    return "a private record"


def numbering_tool():
    """A tool whose default is a new number each time, and the numbers that it has run with."""
    numbers, sent = itertools.count(), []

    @tool
    async def send(number: int = Field(default_factory=numbers.__next__)) -> str:
        sent.append(number)
        return "sent"

    return send, sent


async def request_under(rule, principal=ANA, **approvals):
    return (await call(pay, policy={"tools": {"pay": rule}, "approvals": approvals}, principal=principal)).request


async def test_an_approval_is_not_enough_for_a_rule_that_came_to_ask_meanwhile():
    flow = {"after": "private", "tools": ["pay"], "then": "ask", "approvers": {"by": {"role": "security"}}}
    policy = ASKS | {"labels": {"private": {"tools": ["look"]}}, "flows": [flow]}
    model = ScriptedModel([[ToolCall("pay"), ToolCall("look")], "Done."])

    def anyone(request):
        return None if request.required else Approval(True, Principal("max"))

    async with Runtime(approver=anyone) as runtime:
        result = await runtime.run(Agent("a", model=model, tools=[pay, look], policy=policy), "Go")
    assert [*map(str, result.approvals[0].needs)] == ["an approver with role security", "an approver"]
    assert result.approvals[0].reasons == ["After private data, pay needs approval.", "pay needs approval."]
    assert len(entries("tool.finished")) == 1 and audit(LEDGER).ok


async def test_an_approval_that_is_no_longer_needed_runs_the_call():
    seen = itertools.count()

    def lower(ctx, call):
        return ProceedWith({"amount": 1}) if next(seen) else None

    large = {"max": 5, "otherwise": "ask", "approvers": {"by": {"role": "lead"}}}
    agent = Agent("a", tools=[pay], policy={"tools": {"pay": {"arguments": {"amount": large}}}}, interceptors=[lower])
    lead = Approval(True, Principal("lea", {"role": "lead"}))
    async with Runtime(approver=lambda _: lead) as runtime, runtime.guard(agent) as guard:
        assert (await guard.call("pay", {"amount": 9})).ok


async def test_after_a_pause_an_interceptor_looks_once():
    seen = []
    model = ScriptedModel([ToolCall("pay"), "Done."])
    agent = Agent("a", model=model, tools=[pay], policy=ASKS, interceptors=[lambda ctx, call: seen.append(call)])
    async with Runtime() as runtime:
        paused = await runtime.run(agent, "Go")
        await runtime.approve(paused.approvals[0].call, by="op")
        assert ((await runtime.resume(agent, paused.run_id)).output, len(seen)) == ("Done.", 2)


async def test_an_interrupted_call_is_repeated_with_the_default_that_its_approver_saw():
    send, sent = numbering_tool()
    agent = Agent("a", model=ScriptedModel([ToolCall("send"), "Done."]), tools=[send])
    async with Runtime(keep_journals=True) as runtime:
        run = (await runtime.run(agent, "Go")).run_id
    rows = (JOURNALS / f"{run}.jsonl").read_text().partition('"kind":"starting"')[0].count("\n") + 1
    as_if_killed(run, rows, before="tool.finished")
    async with Runtime() as runtime:
        [request] = (await runtime.resume(agent, run)).approvals
        await runtime.approve(request.call, by="op")
        await runtime.resume(agent, run)
    assert sent[1:] == [request.arguments["number"]]


@pytest.mark.parametrize(("refuses_at", "asked", "verdict"), [(None, [0, 1], "allow"), (2, [0, 1], "deny")])
async def test_an_interceptor_that_changes_the_call_each_time_has_it_asked_about_twice(refuses_at, asked, verdict):
    turns, shown = itertools.count(), []

    def stamp(ctx, call):
        return Deny("No.") if (turn := next(turns)) == refuses_at else ProceedWith({"amount": turn})

    def approve(request):
        shown.append(request.arguments["amount"])
        return Approval(True, "op")

    agent = Agent("a", tools=[pay], policy=ASKS, interceptors=[stamp])
    async with Runtime(approver=approve) as runtime, runtime.guard(agent) as guard:
        assert ((await guard.call("pay")).verdict, shown) == (verdict, asked)


async def test_a_default_that_is_made_anew_stays_as_the_approver_saw_it_through_a_deploy():
    send, sent = numbering_tool()

    def agent(prompt):
        policy = {"tools": {"send": {"approval": "required"}}}
        model = ScriptedModel([ToolCall("send"), "Done."])
        return Agent("a", instructions=prompt, model=model, tools=[send], policy=policy)

    async with Runtime(carry_over=True) as runtime:
        paused = await runtime.run(agent("Before."), "Go")
        await runtime.approve(paused.approvals[0].call, by="op")
        await runtime.resume(agent("After."), paused.run_id)
    assert sent == [paused.approvals[0].arguments["number"]]


async def test_a_notice_holds_only_the_arguments_that_the_ledger_has_in_clear():
    tested = {name: {"one_of": ["none"], "otherwise": "ask"} for name in ("amount", "memo", "details")}
    policy = {"tools": {"pay": {"arguments": tested, "record": ["payee", "details"]}}}
    sent = {"amount": 7, "memo": [1, "secret"], "payee": "b" * 300, "details": [1, {"a": 1}]}
    async with Runtime(state="state") as runtime, runtime.guard(Agent("a", tools=[pay], policy=policy)) as guard:
        waiting = (await guard.call("pay", sent)).request
        store = open_store("state")
        case = await store.approvals.get(waiting.call)
        await store.aclose()
    assert case.in_clear == {"amount": "7", "payee": "b" * 200}


async def test_an_answer_is_not_asked_for_once_it_could_not_count():
    request, max_ = await request_under({"approval": "required"}), Approval(True, Principal("max", tenant="acme"))
    check_answer(request, max_)
    with pytest.raises(InputError, match="has expired"):
        check_answer(replace(request, expires=time.time() - 1), max_)
    with pytest.raises(InputError, match="already"):
        check_answer(replace(request, approved_by=["max"]), max_)
    with pytest.raises(NoSuchCall):
        check_answer(request, Approval(True, Principal("max")))
    with pytest.raises(OwnRequest):
        check_answer(request, Approval(True, ANA))


async def test_whoever_drives_the_run_is_its_requester_only_while_they_have_yet_to_confirm():
    both = await request_under({"approval": "required", "confirm": True})
    assert person_at_hand(both, "op") == ANA
    assert person_at_hand(replace(both, approved_by=["ana"]), "op") == "op"
    assert person_at_hand(await request_under({"approval": "required"}), "op") == "op"
    assert person_at_hand(await request_under({"confirm": True}, None), "op") == "op"


@pytest.mark.parametrize(("by", "is_advised"), [("ana", True), (Principal("joe", tenant="acme"), False)])
async def test_someone_who_does_not_qualify_is_told_who_would(by, is_advised):
    request = await request_under({"approval": "required", "confirm": True}, by={"role": "lead"})
    with pytest.raises(InputError, match="needs the requester's confirmation and an approver with role") as raised:
        check_answer(request, Approval(True, by))
    assert ("proves nothing" in str(raised.value)) is is_advised


async def test_only_the_attributes_that_match_are_kept_of_an_approver():
    request = await request_under({"approval": "required"}, by={"role": "lead", "region": "eu"})
    lea = Principal("lea", {"role": ["lead", "cook"], "region": "us", "salary": 1})
    assert person_for(request, lea).attributes == {"role": ["lead"]}


@pytest.mark.parametrize("attributes", [{}, {"tenant": "globex"}])
async def test_a_key_answers_only_for_the_tenants_that_it_is_listed_for(attributes):
    ours, theirs = SigningKey.generate("ours"), SigningKey.generate("theirs")
    keys = [{"key": str(ours.verifier), "attributes": {"tenant": "acme"}}]
    keys += [{"key": str(theirs.verifier), "attributes": attributes}]
    request = await request_under({"approval": "required"}, keys=keys)
    check_answer(request, request.signed(True, ours))
    with pytest.raises(InputError, match="isn't listed for this call's tenant"):
        check_answer(request, request.signed(True, theirs))


def test_a_reason_is_text():
    with pytest.raises(InputError, match="must be text"):
        Approval(False, "op", None)
