"""Rows for what a simulated month lacks: old ledgers, one's own loop, children, quorums, limits and damage."""

import json
import zipfile
from pathlib import Path

import pytest

from governed import Agent, Ledger, Principal, Runtime, ScriptedModel, ToolCall
from governed.audit import audit
from governed.errors import GovernedError
from tests.audit.kit import CUSTOMER, MANAGER, POLICY, refund, serve, support
from tests.audit.month import clock
from tests.kit import LEDGER, ROOT, cli, entries
from tests.ledger.kit import KEY, make_key, rechain

LARGE = {"customer": "c-9", "amount": 900}


def table(name, *given):
    return [json.loads(line) for line in cli("ledger", "export", *given, "--table", name).stdout.splitlines()]


def columns(rows, *names):
    return [tuple(row[name] for name in names) for row in rows]


def test_a_ledger_of_the_first_release_gives_its_tables():
    old = [ROOT / "tests/compatibility/v1" / name for name in ("archive", "ledger")]
    decided = [entry for folder in old for entry in entries("tool.decided", folder)]
    assert sorted(row["id"] for row in table("calls", *old)) == sorted({entry["call"] for entry in decided})
    assert columns(table("approvals", *old), "requester", "answer", "end") == [
        ("u-17", "approved", "ran"),
        ("u-17", "unanswered", "waiting"),
    ]


async def test_a_call_that_ones_own_loop_repeats_while_it_waits_is_one_approval():
    async with Runtime() as runtime, runtime.guard(support(), principal=CUSTOMER) as guard:
        waiting = await guard.call("refund", LARGE)
        await guard.call("refund", LARGE)
        await runtime.approve(waiting.request.call, by=MANAGER)
        assert (await guard.call("refund", LARGE)).status == "ok"
    (approval,) = table("approvals")
    assert (approval["approvers"], approval["end"]) == (["m-3"], "ran")
    assert columns(table("calls"), "approval", "outcome") == [
        (approval["id"], end) for end in ("not_run", "not_run", "ok")
    ]


async def test_one_answer_of_two_is_no_approval_and_a_refused_one_is_shown():
    rule = {"approval": "required", "approvers": {"by": {"role": "manager"}, "count": 2}}
    agent = support([ToolCall("refund", LARGE)], tools={"refund": rule})
    async with Runtime() as runtime:
        (request,) = (await runtime.run(agent, "Go", principal=CUSTOMER)).approvals
        await runtime.approve(request.call, by=MANAGER)
        with pytest.raises(GovernedError):
            await runtime.approve(request.call, by=Principal("intern"))
    (row,) = table("approvals")
    assert (row["answer"], row["end"], row["approvers"]) == ("unanswered", "waiting", ["m-3"])
    assert columns(row["answers"], "by", "decision") == [("m-3", "approve"), ("intern", "invalid")]
    assert columns(table("calls"), "verdict", "outcome") == [("ask", "waiting")]


async def test_a_childs_pause_repeats_neither_its_call_nor_its_parents():
    child = support([ToolCall("refund", LARGE)])
    model = ScriptedModel([ToolCall("support", {"input": "Refund"}), "Done."])
    parent = Agent("front", model=model, tools=[child.as_tool(description="Helps")], policy=POLICY)
    async with Runtime() as runtime:
        paused = await runtime.run(parent, "Go", principal=CUSTOMER)
        await runtime.approve(paused.approvals[0].call, by=MANAGER)
        assert (await runtime.resume(parent, paused.run_id)).status == "completed"
    assert columns(table("calls"), "agent", "principal", "tool", "verdict", "outcome") == [
        ("front", "u-17", "support", "allow", "ok"),
        ("support", "u-17", "refund", "ask", "ok"),
    ]
    assert columns(table("manifests"), "agent", "parent", "runs") == [
        ("front", "", 1),
        ("support", parent.manifest().hash, 1),
    ]


def test_a_call_that_a_crash_cut_off_is_not_said_to_have_run():
    serve(support([ToolCall("refund", {"customer": "c-9", "amount": 5})]))
    rechain(entries()[: entries("tool.decided")[0]["seq"] + 1])
    assert columns(table("calls"), "verdict", "outcome", "ended") == [("allow", "unfinished", "")]


def test_a_formula_stays_text_in_a_table():
    serve(principal=Principal("=1+1"))
    text = cli("ledger", "export", "--table", "approvals", "--format", "csv").stdout
    assert ",'=1+1," in text and ",=1+1" not in text


def test_a_sample_of_an_unsigned_ledger_says_that_it_proves_nothing():
    serve()
    done = cli("ledger", "sample", "--table", "calls", "--tool", "refund", "--size", 9, "--seed", 1)
    assert done.exit_code == 3 and "Drew 2 of 2 calls" in done.stderr and "have no proof" in done.stderr


def test_findings_of_another_period_are_counted_and_not_shown():
    with clock() as set_time:
        for day in (1, 5):
            set_time(f"2026-03-0{day}T09:00")
            serve()
    found = entries()
    next(entry for entry in found if entry.get("rule") == "filesystem.deny .env")["rule"] = "filesystem.read"
    rechain(found)
    later = audit(LEDGER, since="2026-03-02")
    assert later.ok and later.notes[-1].endswith("aren't shown: 1.") and not audit(LEDGER, until="2026-03-02").ok


def test_a_bundle_reaches_back_as_far_as_its_limits_count():
    limit = {"tools": ["refund"], "per": ["args.customer"], "within": "7d", "max_calls": 5}
    with clock() as set_time, Runtime(ledger=Ledger(LEDGER, key=make_key())) as runtime:
        for day, customer in ((1, "c-9"), (5, "c-1"), (10, "c-9"), (12, "c-1"), (15, "c-9"), (20, "c-9")):
            set_time(f"2026-03-{day:02}T09:00")
            model = ScriptedModel([ToolCall("refund", {"customer": customer, "amount": 5}), "Done."])
            runtime.run_sync(Agent("desk", model=model, tools=[refund], policy={"limits": {"weekly": limit}}), "Go")
    assert cli("ledger", "bundle", "--since", "2026-03-14", "--until", "2026-03-16", "-o", "b.zip").exit_code == 0
    shown = [
        json.loads(line) for line in cli("ledger", "show", "b.zip", "--tool", "refund", "--json").stdout.splitlines()
    ]
    assert sorted({entry["time"][8:10] for entry in shown}) == ["10", "12", "15"]
    assert len(table("calls", "b.zip")) == 1


@pytest.mark.parametrize("period", [["--until", "2001-01-01"], ["--since", "2999-01-01"]])
def test_a_bundle_of_a_period_with_no_entry_shows_that_there_is_none(period):
    serve(key=make_key())
    assert cli("ledger", "bundle", *period, "-o", "b.zip").exit_code == 0
    assert cli("ledger", "verify", "b.zip", "--key", f"{KEY}.pub").exit_code == 0 and table("calls", "b.zip") == []


@pytest.mark.parametrize(
    ("index", "words"),
    [
        ("[]", "damaged"),
        ('{"version": 2}', "newer release"),
        ('{"version": 1, "since": "May"}', "damaged"),
        (None, "no bundle.json"),
    ],
)
def test_a_bundle_whose_index_cannot_be_read_is_refused(index, words):
    with zipfile.ZipFile("b.zip", "w") as archive:
        archive.writestr("README.txt" if index is None else "bundle.json", index or "")
    done = cli("ledger", "audit", "b.zip")
    assert (done.exit_code, words in done.stderr, "governed-bundle-" in done.stderr) == (2, True, False)


@pytest.mark.parametrize(("folder", "words"), [(LEDGER, "has no checkpoint"), ("nowhere", "no such folder")])
def test_what_cannot_be_bundled_leaves_no_file(folder, words):
    serve()
    done = cli("ledger", "bundle", folder, "-o", "b.zip")
    assert (done.exit_code, words in done.stderr, Path("b.zip").exists()) == (2, True, False)
