"""What a call's outcome holds, what the ledger keeps of it, and what it does to later calls."""

import asyncio
import json
from collections import deque
from dataclasses import replace
from decimal import Decimal
from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel, Field, RootModel, SecretStr

from governed import (
    Agent,
    Approval,
    Budget,
    BuildError,
    Deny,
    Interceptor,
    Ledger,
    Principal,
    Proceed,
    ReadPath,
    Runtime,
    ScriptedModel,
    Substitute,
    ToolCall,
    limits,
    tool,
)
from governed.audit import audit
from governed.errors import InputError, ToolError
from governed.formats.notes import SigningKey
from tests.arguments.test_shapes import taking
from tests.kit import LEDGER, call, cli, entries, not_on_windows, run, web_server, write
from tests.ledger.kit import make_key

ASKS = {"tools": {"*": {"approval": "required"}}}


@tool
async def echo(text: str = "") -> str:
    return text


def returning(value, **options):
    async def give():
        if isinstance(value, BaseException):
            raise value
        return value

    return tool(give, **options)


async def outcomes(agent, *calls, **options):
    async with Runtime(**options) as runtime, runtime.guard(agent) as guard:
        return [await guard.call(*each) for each in calls]


@pytest.mark.parametrize(
    ("value", "text", "output"),
    [("é\ud800", "é?", "é?"), ({"a": 1}, '{"a":1}', {"a": 1}), (["é"], '["é"]', ["é"])],
)
async def test_a_result_is_valid_text_for_the_model_and_itself_for_the_caller(value, text, output):
    outcome = await call(returning(value))
    assert (outcome.text, outcome.output, outcome.advice) == (text, output, "")


@pytest.mark.parametrize("letter", ["a", "é"])
async def test_a_result_is_cut_only_past_the_limit(letter, monkeypatch):
    monkeypatch.setattr(limits, "TOOL_RESULT_BYTES", 100)
    longest = letter * (100 // len(letter.encode()))
    assert (await call(returning(longest))).text == longest
    assert (await call(returning(longest + "a"))).text.startswith(longest + "\n[cut")
    assert "[cut" in (await call(returning([longest]))).output


async def test_arguments_may_be_as_large_as_the_limit_in_either_form(monkeypatch):
    monkeypatch.setattr(limits, "TOOL_ARGUMENT_BYTES", len('{"text":"a"}'))
    sent = ['{"text":"a"}', {"text": "a"}, " ", '{"text": "a"}', {"text": "ab"}]
    assert [(await call(echo, each)).verdict for each in sent] == ["allow"] * 3 + ["deny"] * 2


@pytest.mark.parametrize(("error", "text"), [(ToolError("No."), "Error: No."), (SystemExit(3), "Error: SystemExit: 3")])
async def test_a_tool_that_fails_is_an_error_and_no_late_result(error, text):
    outcome = await call(returning(error))
    assert (outcome.status, outcome.text, entries("tool.late")) == ("error", text, [])


@pytest.mark.parametrize(("after", "late"), [("raise", []), ("return", ["ok"]), ("fail", ["error"])])
async def test_a_tool_that_ends_after_its_timeout_stays_unknown_and_its_end_is_recorded(after, late):
    @tool(timeout=0.001)
    async def slow():
        try:
            await asyncio.sleep(1)
        except asyncio.CancelledError:
            if after == "raise":
                raise
            assert after == "return"

    assert (await call(slow)).status == "unknown"
    assert [entry["status"] for entry in entries("tool.late")] == late


class Login(BaseModel):
    user: str = Field(alias="userName")
    pin: int = Field(7, exclude=True)


@pytest.mark.parametrize(
    ("annotation", "sent", "shown"),
    [
        (Login, {"userName": "a"}, {"userName": "a", "pin": 7}),
        (RootModel[list[int]], [1], [1]),
        (set[int], [8, 1, 3], [1, 3, 8]),
        (deque[SecretStr], ["a"], ["a"]),
        (Decimal, "1.50", "1.50"),
    ],
)
async def test_an_approver_sees_each_value_whole_and_in_one_order(annotation, sent, shown):
    assert (await call(taking(annotation), {"x": sent}, policy=ASKS)).request.arguments == {"x": shown}


async def test_a_validator_that_breaks_denies_and_its_words_stay_out_of_the_ledger():
    outcome = await call(taking(Annotated[str, AfterValidator({}.__getitem__)]), {"x": "hunter2"})
    assert (outcome.rule, "hunter2" in outcome.reason, "hunter2" in str(entries())) == ("arguments", True, False)


def deny(ctx, call):
    return Deny("No.")


@pytest.mark.parametrize(
    ("options", "arguments", "stages"),
    [
        ({}, {}, [4]),
        ({"policy": ASKS}, {}, [4, 6]),
        ({}, {"text": 1}, [2]),
        ({"interceptors": [deny]}, {}, [3]),
        ({"interceptors": [lambda ctx, call: Proceed]}, {}, [4]),
    ],
)
async def test_each_decision_is_recorded_with_its_stage(options, arguments, stages):
    [outcome] = await outcomes(
        Agent("a", tools=[echo], **options), ("echo", arguments), approver=lambda _: Approval(True, "op")
    )
    decided = entries("tool.decided")
    assert [entry["stage"] for entry in decided] == stages
    assert (outcome.seq, outcome.call_id[-2:]) == (decided[-1]["seq"], "-1")
    assert ("arguments_digest" in decided[0]) is (stages[0] == 4)
    assert not decided[0].keys() & {"labels", "payload_digest"}
    assert len(entries("tool.finished")) == outcome.ok


async def test_the_first_substitute_stands_and_is_not_the_tools_word():
    answers = [lambda ctx, call, word=word: None if call.arguments else Substitute(word) for word in ("ann", "bob")]
    policy = {"tools": {"echo": {"arguments": {"text": {"from": "give"}}}}}
    agent = Agent("a", tools=[returning("ann"), echo], policy=policy, interceptors=answers)
    given, echoed = await outcomes(agent, ("give",), ("echo", {"text": "ann"}))
    assert (given.output, echoed.verdict) == ("ann", "deny")


@pytest.mark.parametrize(("name", "result"), [("give", ToolError("ann")), ("user", "ann")])
async def test_an_error_is_no_source_and_a_tool_is_never_the_user(name, result):
    policy = {"tools": {"echo": {"arguments": {"text": {"from": name}}}}}
    agent = Agent("a", tools=[returning(result, name=name), echo], policy=policy)
    assert (await outcomes(agent, (name,), ("echo", {"text": "ann"})))[1].verdict == "deny"


@pytest.mark.parametrize(("member", "words"), [(Interceptor, "is a class"), (Interceptor(), "has no"), (3, "has no")])
def test_an_interceptor_that_would_never_be_asked_is_a_build_error(member, words):
    with pytest.raises(BuildError, match=words):
        Agent("a", tools=[echo], interceptors=[member])


async def test_a_path_that_cannot_be_checked_is_denied(monkeypatch):
    monkeypatch.setattr("governed.policy.gather.resolve", lambda *_: 1 / 0)
    assert (await call(taking(ReadPath), {"x": "a"}, policy={"filesystem": {"read": "**"}})).rule == "error"


async def test_a_spent_budget_denies_before_anyone_is_asked_and_hides_no_other_denial():
    policy = {"tools": {"echo": {"arguments": {"text": [{"like": "a*"}, {"one_of": ["a"], "otherwise": "ask"}]}}}}
    agent = Agent("a", tools=[echo], policy=policy, budget=Budget(max_tool_calls=1))
    found = await outcomes(agent, *(("echo", {"text": text}) for text in ("ab", "b", "a", "ab", "a", "b")))
    like, one_of, budget = "tools.echo.arguments.text.like", "tools.echo.arguments.text.one_of", "budget.max_tool_calls"
    assert [each.rule for each in found] == [one_of, like, "skills.default.tools", budget, budget, like]


@not_on_windows("no name holds a line break")
async def test_a_label_that_a_search_meets_is_recorded_and_holds_for_later_calls():
    write({"notes/customers/a": "x", "notes/bad\n": "x"})
    policy = {
        "filesystem": {"read": "notes/**"},
        "labels": {"private": {"paths": ["customers"]}},
        "flows": [{"after": "private", "tools": ["echo"], "then": "deny"}],
    }
    agent = Agent("a", tools=["search_files", echo], policy=policy)
    _, found, last = await outcomes(agent, ("echo",), ("search_files", {"path": "notes", "text": "x"}), ("echo",))
    assert (last.verdict, "bad" in found.text) == ("deny", False)
    assert [entry.get("labels") for entry in entries("tool.finished")] == [None, ["private"]]


@pytest.mark.parametrize(
    ("location", "rules", "hops"),
    [
        ("/b", {"arguments": {"method": {"one_of": ["GET"]}}}, [("allow", 1), ("allow", 2)]),
        ("/b", {"arguments": {"url": {"like": "*"}}}, [("deny", 1)]),
        ("/b", {"approval": "required"}, [("ask", 1)]),
        ("ftp://127.0.0.1/", {}, [("deny", 1)]),
    ],
)
async def test_a_redirect_gets_nothing_from_the_first_url(location, rules, hops):
    def respond(request):
        return (
            (200, {}, "")
            if request.path == "/c"
            else (302, {"Location": "/c" if request.path == "/b" else location}, "")
        )

    with web_server(respond) as server:
        agent = Agent("a", tools=["fetch"], policy={"network": {"allow": server.url}, "tools": {"fetch": rules}})
        await outcomes(agent, ("fetch", {"url": server.url}), approver=lambda _: Approval(True, "op"))
    assert [(entry["verdict"], entry["hop"]) for entry in entries("tool.decided") if entry["stage"] == 7] == hops
    assert len(server.requests) == 1 + sum(verdict == "allow" for verdict, _ in hops)


async def test_payloads_hold_arguments_as_the_executor_got_them_or_else_as_they_were_sent():
    agent = Agent(
        "a", tools=[echo], interceptors=[lambda ctx, call: Substitute("") if call.arguments["text"] else None]
    )
    calls = [("echo", each) for each in ({}, "{oops", {"text": 1, (): 2}, {"text": "b"})]
    key = make_key("payload.key")
    await outcomes(agent, *calls, ledger=Ledger(LEDGER, payload_key=key))
    shown = map(json.loads, cli("ledger", "show", "--json", "--payload-key", key).stdout.splitlines())
    kept = [entry["payload"] for entry in shown if "payload" in entry]
    assert [each["arguments"] for each in kept if "arguments" in each] == [
        '{"text":""}',
        "{oops",
        '{"text": 1}',
        '{"text":"b"}',
    ]
    assert ["payload_digest" in entry for entry in entries("tool.finished")] == [True, False]


async def test_an_allowed_call_that_never_starts_is_recorded_as_not_run():
    async def stall(ctx, call):
        if call.arguments["text"]:
            stalled.set()
            await asyncio.sleep(9)

    stalled = asyncio.Event()
    model = ScriptedModel([[ToolCall("echo"), ToolCall("echo", {"text": "a"})]])
    task = asyncio.create_task(run(Agent("a", model=model, tools=[echo], interceptors=[stall])))
    await stalled.wait()
    task.cancel()
    await asyncio.wait([task])
    assert [entry["status"] for entry in entries("tool.finished")] == ["not_run"]


KEY = SigningKey.generate("max")


@pytest.mark.parametrize(
    ("answer", "recorded"),
    [
        (lambda request: Approval(False, "ann"), ("reject", "unauthenticated", False)),
        (lambda request: Approval(False, Principal("joe")), ("reject", "principal", False)),
        (lambda request: request.signed(False, KEY), ("reject", "key", True)),
        (lambda request: request.signed(True, KEY), ("approve", "key", True)),
        (lambda request: replace(request.signed(False, KEY), approved=True), ("invalid", "unauthenticated", False)),
        (lambda request: replace(request.signed(True, KEY), by="joe"), ("invalid", "unauthenticated", False)),
    ],
)
async def test_anyone_may_reject_and_a_signature_holds_only_for_what_was_signed(answer, recorded):
    keys = [{"key": str(KEY.verifier), "attributes": {"role": "manager"}}]
    agent = Agent("a", tools=[echo], policy=ASKS | {"approvals": {"by": {"role": "manager"}, "keys": keys}})
    async with Runtime(approver=answer) as runtime, runtime.guard(agent, principal=Principal("ann")) as guard:
        outcome = await guard.call("echo")
    [entry] = entries("approval.decided")
    assert (entry["decision"], entry["authenticated_by"], "note" in entry) == recorded
    assert (outcome.ok, audit(LEDGER).ok) == (recorded[0] == "approve", True)


def test_an_approvers_name_must_be_fit_for_the_ledger():
    with pytest.raises(InputError, match="printable"):
        Approval(True, "a\nb")


@pytest.mark.parametrize(("timeout", "max_seconds"), [(0.05, 60), (60, 0.05)])
async def test_a_call_ends_at_its_timeout_or_at_the_runs_whichever_comes_first(timeout, max_seconds):
    @tool(timeout=timeout)
    async def slow():
        await asyncio.sleep(5)

    [outcome] = await outcomes(Agent("a", tools=[slow], budget=Budget(max_seconds=max_seconds)), ("slow",))
    assert outcome.status == "unknown" or outcome.rule == "budget.max_seconds"


async def test_a_redirect_to_a_host_that_a_wildcard_grants_must_be_public(monkeypatch):
    async def resolve(host, port):
        return ["127.0.0.1"]

    monkeypatch.setattr("governed.tools.web.resolve_host", resolve)
    with web_server(lambda _: (302, {"Location": f"http://a.localhost:{server.server_port}/"}, "")) as server:
        policy = {"network": {"allow": [server.url, f"http://*.localhost:{server.server_port}"]}}
        outcome = await call("fetch", {"url": server.url}, policy=policy)
    assert ("isn't public" in outcome.text, len(server.requests)) == (True, 1)
