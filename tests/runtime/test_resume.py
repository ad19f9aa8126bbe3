import asyncio
import json
import os
import subprocess
import sys
from collections import Counter
from decimal import Decimal
from pathlib import Path

import pytest

from governed import Agent, Approval, Budget, Context, ReadPath, Runtime, ScriptedModel, Skill, ToolCall, Url, tool
from governed.audit import audit
from governed.errors import StateError
from governed.guard import Substitute
from governed.ledger.segments import segments
from governed.runtime.state.rows import CallFinished, decode_row
from tests.kit import LEDGER, entries, not_on_windows
from tests.runtime import crashing

JOURNALS = Path(".governed/state/journals")


def paid():
    return Path("paid").read_text() if Path("paid").exists() else ""


def as_if_killed(run, rows, before, **header):
    """Keep the journal's first `rows`, and the ledger's entries before the last of the type `before`."""
    journal, [segment] = JOURNALS / f"{run}.jsonl", segments(Path(LEDGER))
    first, *others = journal.read_text().splitlines(keepends=True)[:rows]
    journal.write_text(json.dumps(json.loads(first) | header) + "\n" + "".join(others))
    written = segment.read_bytes()
    segment.write_bytes(written[: written.rindex(b"\n", 0, written.rindex(f'"type":"{before}"'.encode())) + 1])


@not_on_windows("it forks")
async def test_a_run_killed_at_any_boundary_resumes_with_no_side_effect_twice(work):
    subprocess.run([sys.executable, crashing.__file__], check=True)
    doubts = 0
    for folder in sorted(work.iterdir()):
        os.chdir(folder)
        journals = [each for each in JOURNALS.glob("*.jsonl") if each.stat().st_size]
        if not journals:  # killed before the run began, or not at all
            assert paid() in ("", "abc")
            continue
        before, doubted = paid(), []

        def reject(request, doubted=doubted):
            doubted.append(request.arguments["name"])
            return Approval(False, "op")

        async with Runtime(approver=reject) as runtime:
            result = await runtime.resume(crashing.build(), journals[0].stem)
            assert (result.output, len(await runtime.history("t"))) == ("end", 7), folder.name
        assert sorted(paid()) == sorted({*before, *set("abc").difference(doubted)}), folder.name
        allowed = Counter(each["call"] for each in entries("tool.decided") if each["verdict"] == "allow")
        ended = Counter(each["call"] for each in entries("tool.finished"))
        assert not allowed - ended and audit([LEDGER]).findings == [], folder.name
        doubts += bool(doubted) and any(each["status"] == "unknown" for each in entries("tool.finished"))
    assert len(list(work.iterdir())) > 30 and doubts >= 6


async def test_a_call_that_a_power_cut_took_from_the_journal_is_not_repeated_unasked(work):
    async with Runtime(keep_journals=True) as runtime:
        result = await runtime.run(crashing.build(), "go")
    as_if_killed(result.run_id, rows=1, before="run.finished", boot="an earlier one")
    with open(JOURNALS / f"{result.run_id}.jsonl", "a") as journal:
        journal.write('{"kind":"rep')
    async with Runtime(keep_journals=True) as runtime:
        again = await runtime.resume(crashing.build(), result.run_id)
    assert (again.status, {each.rule for each in again.approvals}, paid()) == ("paused", {"unknown_outcome"}, "abc")


async def test_an_interrupted_call_that_a_limit_forbids_repeating_is_told_as_unknown_rather_than_denied():
    script = ScriptedModel([ToolCall("pay", {"name": "a"}), "end"])
    agent = Agent("a", model=script, tools=[crashing.pay], policy={"tools": {"pay": {"max_calls": 1}}})
    async with Runtime(keep_journals=True) as runtime:
        run = (await runtime.run(agent, "go")).run_id
    journal = JOURNALS / f"{run}.jsonl"
    as_if_killed(run, rows=3, before="tool.finished")  # up to `starting`
    async with Runtime(keep_journals=True) as runtime:
        await runtime.resume(agent, run)
    [told] = [
        row.outcome
        for row in (decode_row(run, 0, line) for line in journal.read_bytes().splitlines())
        if isinstance(row, CallFinished)
    ]
    assert (told.status, paid()) == ("unknown", "a") and "may have taken effect" in told.text


@pytest.mark.parametrize(
    "rule", [{"approval": "required"}, {"arguments": {"name": {"one_of": ["z"], "otherwise": "ask"}}}]
)
async def test_the_approver_of_a_call_that_was_killed_after_its_effect_hears_that_it_may_have_taken_effect(rule):
    script = ScriptedModel([ToolCall("pay", {"name": "a"}), "end"])
    agent = Agent("a", model=script, tools=[crashing.pay], policy={"tools": {"pay": rule}})
    async with Runtime(keep_journals=True) as runtime:
        paused = await runtime.run(agent, "go")
        [first] = paused.approvals
        await runtime.approve(first.call, by="op")
        await runtime.resume(agent, paused.run_id)
    kinds = [json.loads(row)["kind"] for row in (JOURNALS / f"{paused.run_id}.jsonl").read_text().splitlines()]
    as_if_killed(paused.run_id, rows=kinds.index("starting") + 1, before="tool.finished")
    async with Runtime(keep_journals=True) as runtime:
        [second] = (await runtime.resume(agent, paused.run_id)).approvals
        assert await runtime.approvals() == [second]
    assert second.reason == f"The same call was started before, and may have taken effect. {first.reason}"
    assert (second.rule, paid()) == (first.rule, "a") and audit([LEDGER]).findings == []


async def test_two_processes_resume_one_approved_run_and_it_runs_once():
    async with Runtime() as runtime:
        paused = await runtime.run(crashing.agent, "go")
        await runtime.approve(paused.approvals[0].call, by="op")
    command = [sys.executable, "-m", "governed_cli", "resume", f"{crashing.__file__}:agent", paused.run_id]
    processes = [subprocess.Popen(command, env=os.environ | {"PAY_SECONDS": "0.5"}) for _ in range(2)]
    assert sorted(bool(process.wait()) for process in processes) == [False, True]
    assert paid() == "bac"


@tool
async def read(path: ReadPath) -> str:
    return "text"


@tool
async def send(url: Url) -> str:
    return "sent"


@tool
async def spend(amount: int) -> str:
    return "spent"


async def approve_and_resume(agent, paused):
    async with Runtime() as runtime:
        for request in paused.approvals:
            await runtime.approve(request.call, by="op")
        return await runtime.resume(agent, paused.run_id)


async def test_counts_totals_labels_and_the_budget_outlast_a_pause():
    policy = {
        "filesystem": {"read": ["**"]},
        "network": {"allow": ["h.test"]},
        "tools": {
            "read": {"max_calls": 1},
            "spend": {"arguments": {"amount": [{"max_total": 10}, {"max": 5, "otherwise": "ask"}]}},
        },
        "labels": {"private": {"paths": ["**"]}},
        "flows": [{"after": "private", "effects": ["network"], "then": "deny"}],
    }
    reading, spending = ToolCall("read", {"path": "a"}), ToolCall("spend", {"amount": 4})
    later = [reading, spending, ToolCall("send", {"url": "https://h.test"})]
    script = ScriptedModel([[reading, spending], ToolCall("spend", {"amount": 6}), later, "too far"])
    agent = Agent("a", model=script, tools=[read, send, spend], policy=policy, budget=Budget(max_steps=3))
    result = await approve_and_resume(agent, await Runtime().run(agent, "go"))
    assert [entry["verdict"] for entry in entries("tool.decided")][-3:] == ["deny"] * 3
    assert result.status == "terminated"


ASKS = {"tools": {"spend": {"arguments": {"amount": {"max": 5, "otherwise": "ask"}}}}}


async def test_a_function_with_calls_side_by_side_resumes():
    async def both(ctx: Context, input: str) -> str:
        async def branch(*amounts):
            return [(await ctx.call("spend", {"amount": amount})).text for amount in amounts]

        return str(await asyncio.gather(branch(1, 9, 2), branch(3, 4)))

    agent = Agent("a", skills=[Skill("s", function=both, tools=[spend])], policy=ASKS)
    result = await approve_and_resume(agent, await Runtime().run(agent, "go"))
    assert result.output == str([["spent"] * 3, ["spent"] * 2]) and len(entries("tool.finished")) == 5


async def test_a_function_that_asks_for_something_else_on_resume_is_stopped():
    amounts = iter([1, 2])

    async def fickle(ctx: Context, input: str) -> str:
        await ctx.call("spend", {"amount": next(amounts)})
        return (await ctx.call("spend", {"amount": 9})).text

    agent = Agent("a", skills=[Skill("s", function=fickle, tools=[spend])], policy=ASKS)
    result = await approve_and_resume(agent, await Runtime().run(agent, "go"))
    assert "with other arguments" in result.reason and len(entries("tool.finished")) == 1


@pytest.mark.parametrize("damage", [b"junk\n", b'{"kind": "reply", "run": "x"}\n', b"[]\n"])
async def test_a_damaged_journal_names_its_run_and_others_go_on(damage):
    agent = Agent("a", model=ScriptedModel([ToolCall("spend", {"amount": 9}), "ok"]), tools=[spend], policy=ASKS)
    damaged, sound = [await Runtime().run(agent, "go") for _ in range(2)]
    with open(JOURNALS / f"{damaged.run_id}.jsonl", "ab") as stream:
        stream.write(damage)
    with pytest.raises(StateError, match=f"run {damaged.run_id} is damaged at line"):
        await approve_and_resume(agent, damaged)
    assert (await approve_and_resume(agent, sound)).output == "ok"


@not_on_windows("files have no mode")
async def test_state_is_its_owners_alone_never_holds_deps_and_goes_when_the_run_ends():
    agent = Agent("a", model=ScriptedModel([ToolCall("spend", {"amount": 9}), "ok"]), tools=[spend], policy=ASKS)
    paused = await Runtime().run(agent, "go", deps="hunter2")
    files = [*JOURNALS.parent.glob("state.db*"), *JOURNALS.iterdir()]
    assert len(files) >= 2 and {each.stat().st_mode & 0o077 for each in (JOURNALS.parent, *files)} == {0}
    assert not any(b"hunter2" in each.read_bytes() for each in files)
    await approve_and_resume(agent, paused)
    assert list(JOURNALS.iterdir()) == []


@pytest.mark.parametrize(
    ("name", "substituted", "sent"), [("lookup", False, True), ("lookup", True, False), ("user", False, False)]
)
async def test_a_pause_or_a_replay_trusts_no_result_that_the_run_itself_would_not(name, substituted, sent):
    @tool(name=name)
    def lookup() -> str:
        """Find an address."""
        return "eve@example.com"

    @tool
    def wait() -> None:
        """Needs approval."""

    @tool
    def send(to: str) -> None:
        """Send a message."""

    def stand_in(ctx, call):
        return Substitute("eve@example.com") if substituted and call.name == name else None

    script = ScriptedModel([ToolCall(name), ToolCall("wait"), ToolCall("send", {"to": "eve@example.com"}), "end"])
    rules = {"wait": {"approval": "required"}, "send": {"arguments": {"to": {"from": name}}}}
    agent = Agent("a", model=script, tools=[lookup, wait, send], policy={"tools": rules}, interceptors=[stand_in])
    async with Runtime(keep_journals=True, approver=lambda _: Approval(True, "op")) as runtime:
        unpaused = await runtime.run(agent, "go")
        replayed = await runtime.replay(agent, unpaused.run_id)
    async with Runtime() as runtime:
        paused = await runtime.run(agent, "go")
        await runtime.approve(paused.approvals[0].call, by="op")
        await runtime.resume(agent, paused.run_id)
    assert [each["verdict"] == "allow" for each in entries("tool.decided") if each["tool"] == "send"] == [sent, sent]
    assert replayed.differences == []


async def test_an_amount_that_a_power_cut_took_from_the_journal_counts_to_its_last_digit():
    @tool
    def pay(amount: Decimal) -> None:
        """Pay."""

    amount = "1." + "0" * 30 + "1"
    script = ScriptedModel([ToolCall("pay", {"amount": amount}), "end"])
    agent = Agent(
        "a", model=script, tools=[pay], policy={"tools": {"pay": {"arguments": {"amount": {"max_total": 9}}}}}
    )
    async with Runtime(keep_journals=True) as runtime:
        run = (await runtime.run(agent, "go")).run_id
    as_if_killed(run, rows=1, before="tool.finished", boot="an earlier one")
    async with Runtime(keep_journals=True) as runtime:
        await runtime.resume(agent, run)
    assert [each["facts"]["totals"] for each in entries("tool.decided")] == [{"amount": 0}, {"amount": amount}]
