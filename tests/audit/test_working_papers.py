"""What an auditor keeps and reads: a sample's rows, the report's sums, and a bundle with its verifier."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from governed import Agent, Ledger, Principal, Runtime, ScriptedModel, ToolCall
from governed.audit import audit
from governed.errors import GovernedError
from tests.audit.kit import CUSTOMER, MANAGER, refund, serve, support
from tests.kit import LEDGER, ROOT, cli, entries, write
from tests.ledger.kit import KEY, make_key

PUBLIC = f"{KEY}.pub"
LARGE = {"customer": "c-9", "amount": 900}


def checked(table, edit=lambda sampled: None):
    cli("ledger", "sample", "--table", table, "--size", 9, "--seed", 1, "-o", "s.json")
    sample = json.loads(Path("s.json").read_text())
    edit(sample["rows"][0])
    write({"s.json": json.dumps(sample)})
    return cli("ledger", "check-proof", "s.json", "--key", PUBLIC)


@pytest.mark.parametrize(
    ("table", "column", "value"),
    [
        ("approvals", "answer", "rejected"),
        ("approvals", "approvers", ["eve"]),
        ("approvals", "id", "another"),
        ("calls", "arguments", "amount=1"),
        ("calls", "principal", "eve"),
        ("manifests", "agent", "another"),
        ("manifests", "code", []),
    ],
)
def test_a_row_that_was_edited_differs_from_its_entries(table, column, value):
    serve(key=make_key())
    assert checked(table).exit_code == 0
    done = checked(table, lambda sampled: sampled["row"].update({column: value}))
    assert done.exit_code == 1 and done.stdout.startswith("failed  row 1, ") and "1 different" in done.stdout


def test_what_the_entries_do_not_give_is_said():
    serve(key=make_key())
    assert "`runs`, `calls`" in checked("manifests").stdout
    done = checked("approvals", lambda sampled: sampled["proofs"].pop())
    assert done.exit_code == 3 and "has no proof" in done.stdout
    assert checked("calls", lambda sampled: sampled.update(row=[])).exit_code == 2


async def test_a_call_that_shares_an_approval_is_not_taken_for_an_edited_one():
    ledger = Ledger(LEDGER, key=make_key())
    async with Runtime(ledger=ledger) as runtime, runtime.guard(support(), principal=CUSTOMER) as guard:
        waiting = await guard.call("refund", LARGE)
        await guard.call("refund", LARGE)
        await runtime.approve(waiting.request.call, by=MANAGER)
        await guard.call("refund", LARGE)
    done = checked("calls")
    assert (done.exit_code, checked("approvals").exit_code) == (0, 0) and "`approvers`" in done.stdout


def test_a_limit_for_each_tenant_is_attested_without_the_payload_key():
    limit = {"tools": ["refund"], "sum": "args.amount", "per": ["principal.tenant"], "within": "1d", "max": 1000}
    model = ScriptedModel([ToolCall("refund", LARGE), "Done."])
    with Runtime(ledger=Ledger(LEDGER, payload_key=make_key("p.key"))) as runtime:
        agent = Agent("desk", model=model, tools=[refund], policy={"limits": {"daily": limit}})
        runtime.run_sync(agent, "Go", principal=Principal("u-1", tenant="acme"))
    assert (audit(LEDGER).attested, audit(LEDGER, payload_key="p.key").recomputed) == (1, 1)


def test_the_report_shows_the_halt_that_stopped_an_approved_call():
    agent = support([ToolCall("read_file", {"path": ".env"}), ToolCall("refund", LARGE)], tool_errors="hidden")
    with Runtime() as runtime:
        paused = runtime.run_sync(agent, "Go", principal=CUSTOMER)
        with pytest.raises(GovernedError):
            runtime.approve_sync(paused.approvals[0].call, by=Principal("fred"))
        runtime.approve_sync(paused.approvals[0].call, by=MANAGER)
    assert cli("halt", "--tool", "refund", "--reason", "Incident", "--by", "ops").exit_code == 0
    with Runtime() as runtime:
        runtime.resume_sync(agent, paused.run_id)
    cli("ledger", "report")
    page = Path("report.html").read_text()
    assert "2 in all: 1 with no question, 1 after a question." in page
    assert f"by the halt {entries('halt.set')[0]['halt']}" in page
    assert all(words in page for words in ("Tool errors", "approved by m-3", "answer not accepted from fred"))


def standalone(*arguments):
    return subprocess.run([sys.executable, ROOT / "docs/verify_ledger.py", *arguments], capture_output=True, text=True)


def test_an_unzipped_bundle_is_read_as_the_bundle():
    serve(key=make_key())
    cli("ledger", "bundle", "-o", "b.zip")
    with zipfile.ZipFile("b.zip") as archive:
        archive.extractall("b")
    write({"b/ledgers/.DS_Store": ""})
    zipped, unzipped = (cli("ledger", "audit", name, "--key", PUBLIC) for name in ("b.zip", "b"))
    assert unzipped.exit_code == 0 and unzipped.stdout == zipped.stdout.replace("b.zip", "b")
    assert standalone("b", PUBLIC).stdout.endswith("\nok\n") and "keys/" not in Path("b/README.txt").read_text()


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (["nope.zip", PUBLIC], 2, "nope.zip is missing"),
        (["text", PUBLIC], 2, "text is no folder and no whole zip file"),
        ([LEDGER, "text"], 2, "text isn't a file with a verifier key"),
        ([LEDGER, KEY], 2, "isn't a file with a verifier key"),
        ([LEDGER, PUBLIC, "text"], 1, "failed: "),
    ],
)
def test_the_standalone_verifier_names_a_wrong_file(arguments, code, words):
    serve(key=make_key())
    write({"text": "Dear auditor"})
    done = standalone(*arguments)
    assert (done.returncode, words in done.stderr, "Traceback" in done.stderr) == (code, True, False)
