import subprocess
import sys
from pathlib import Path

import pytest

from governed import Agent, Runtime, ScriptedModel, ToolCall
from governed.audit import audit
from governed.formats.notes import Note, SigningKey
from tests.audit.kit import CUSTOMER, MANAGER, POLICY, first, refund, review, serve, support
from tests.kit import LEDGER, ROOT, cli, entries, governed, web_server
from tests.ledger.kit import make_key, rechain
from tests.runtime.crashing import build

LARGE = ToolCall("refund", {"customer": "c-9", "amount": 900})
NARROWER = POLICY["filesystem"] | {"read": ["notes/**", "customers/**"]}


def test_a_true_ledger_passes_and_each_decision_is_marked():
    serve()
    result = audit(LEDGER)
    # The three decisions on refunds test a memo, which the ledger seals.
    assert (result.status, result.runs, result.recomputed, result.attested, result.approvals) == ("ok", 1, 5, 3, 1)


def test_a_verdict_forged_and_chained_again_is_caught_with_no_key():
    serve()
    found = entries()
    denied = first(found, verdict="deny")
    denied.update(verdict="allow", rule="filesystem.read notes/**", reason="It is granted.")
    found.insert(denied["seq"] + 1, first(found, type="tool.finished") | {"call": denied["call"]})
    rechain(found)
    assert cli("ledger", "verify").exit_code == 0
    done = cli("ledger", "audit")
    assert done.exit_code == 1
    assert (
        f"000000000000.jsonl:{denied['seq'] + 1} (seq {denied['seq']}): read_file is recorded as allow" in done.stdout
    )
    assert "the manifest gives deny (filesystem.deny .env)" in done.stdout


def used_twice(found):
    use = first(found, reason="Approved.")
    outcome = first(found, type="tool.finished", call=use["call"])
    found[outcome["seq"] + 1 : outcome["seq"] + 1] = [use, outcome]


def let_out(found):
    """The fetch is allowed, as it would be had the run no label."""
    fetch = first(found, tool="fetch")
    del fetch["facts"]["labels"]
    fetch.update(verdict="allow", rule="network.allow status.example.com")


def approve_less(found):
    first(found, verdict="ask")["facts"]["values"]["amount"] = [{"number": 101}]


def repeat(found, **fields):
    entry = first(found, **fields)
    found.insert(entry["seq"] + 1, entry | ({"facts": entry["facts"] | {"calls": 1}} if "facts" in entry else {}))


def stray_child(found, parent):
    start = first(found, type="run.started")
    named = parent and {"run": parent.format(start["run"]), "manifest": start["manifest"], "skill": "default"}
    found.insert(start["seq"] + 1, start | {"run": f"{start['run']}.child.1", "parent": named})


FORGERIES = {
    "decided again before its outcome": lambda found: repeat(found, verdict="allow"),
    "started twice": lambda found: repeat(found, type="run.started"),
    "names no parent": lambda found: stray_child(found, None),
    "never started": lambda found: stray_child(found, "{}.other.1"),
    "isn't a child that its parent's manifest declares": lambda found: stray_child(found, "{}"),
    "was redirected, and no decision": lambda found: first(found, verdict="deny").update(hop=1),
    "other arguments than those that were approved": approve_less,
    "and no decision that allowed it": lambda found: found.remove(first(found, tool="write_file")),
    "has no outcome, though its run has ended": lambda found: found.remove(first(found, type="tool.finished")),
    "missing or used up": used_twice,
    "relies on an approval": lambda found: found.remove(first(found, type="approval.decided")),
    "approved their own request": lambda found: first(found, approver="m-3").update(approver="u-17"),
    "needs an authenticated": lambda found: first(found, approver="m-3").update(authenticated_by="unauthenticated"),
    "no open question": lambda found: first(found, approver="m-3").update(arguments_digest="0" * 64),
    "the manifest gives deny (flows": let_out,
    "and others are recorded": lambda found: first(found, labels=["private"]).pop("labels"),
    "aren't what the earlier entries add up to": lambda found: first(found, verdict="ask")["facts"].pop("calls"),
    "only a denial is possible": lambda found: first(found, verdict="deny").update(verdict="allow", stage=2),
    "always has a path": lambda found: first(found, verdict="allow").update(facts={}, rule="skills.default.tools"),
    "started in none of these ledgers": lambda found: found.remove(first(found, type="run.started")),
}


@pytest.mark.parametrize("words", FORGERIES)
def test_a_forged_history_is_a_finding(words):
    serve()
    FORGERIES[words](found := entries())
    rechain(found)
    assert words in audit(LEDGER).findings[0].message


def test_an_entry_cannot_borrow_another_runs_manifest():
    serve()
    serve(Agent("other", model=ScriptedModel(["ok"])))
    found = entries()
    first(found, verdict="deny")["manifest"] = found[-1]["manifest"]
    rechain(found)
    assert "names another manifest" in audit(LEDGER).findings[0].message


def test_a_call_under_way_is_incomplete_rather_than_a_finding():
    serve()
    rechain(entries()[: first(entries(), verdict="allow")["seq"] + 1])
    done = cli("ledger", "audit")
    assert done.exit_code == 3 and "it runs still, or crashed" in done.stdout


async def test_a_run_is_joined_across_hosts_whose_clocks_differ():
    agent = support([ToolCall("refund", {"customer": "c-9", "amount": 5}), LARGE, LARGE])
    async with Runtime(ledger="a") as runtime:
        paused = await runtime.run(agent, "go", principal=CUSTOMER)
    async with Runtime(ledger="b") as runtime:
        await runtime.approve(paused.approvals[0].call, by=MANAGER)
        await runtime.resume(agent, paused.run_id)
    assert entries("tool.decided", "b")[-1]["rule"] == "tools.refund.max_calls"
    rechain([entry | {"time": "2001" + entry["time"][4:]} for entry in entries(folder="b")], "b")
    assert audit(["b", "a"]).ok and audit(["a", "b"]).approvals == 1
    assert "add the ledger where it began" in audit("b").findings[0].message


async def test_a_signed_approval_is_checked_and_counts_once():
    key = SigningKey.load(make_key("max"))
    approvals = {"by": {"role": "manager"}, "keys": [{"key": str(key.verifier), "attributes": {"role": "manager"}}]}
    async with Runtime(approver=lambda request: request.signed(True, key)) as runtime:
        await runtime.run(support([LARGE, LARGE], approvals=approvals), "go")
    assert audit(LEDGER).ok and audit(LEDGER).approvals == 2
    found, (one, two) = entries(), entries("approval.decided")
    text = Note.parse(two["note"]).text
    for words, note in {
        "used twice": one["note"],
        "doesn't hold": two["note"].replace("-2\n", "-3\n"),
        "no key that the manifest lists": Note(text).signed(SigningKey.generate("max")),
        "for another call": Note(text.replace("approve\n", "reject\n")).signed(key),
    }.items():
        found[two["seq"]]["note"] = str(note)
        rechain(found)
        assert words in audit(LEDGER).findings[0].message


def test_children_redirects_and_malformed_calls_pass():
    with web_server(lambda request: (302, {"Location": {"/a": "/b", "/b": "/c"}[request.path]}, "")) as server:
        calls = [ToolCall("fetch", {"url": f"{server.url}/a"}), ToolCall("nope"), ToolCall("refund", {"amount": "x"})]
        policy = {"network": {"allow": [f"{server.url}/**"]}}
        child = Agent("child", model=ScriptedModel([*calls, "ok"]), tools=["fetch", refund], policy=policy)
        policy = {"network": {"allow": [f"{server.url}/a", f"{server.url}/b"]}}
        script = [ToolCall("child", {"input": "go"}), "ok"]
        serve(Agent("parent", model=ScriptedModel(script), tools=[child.as_tool("Helps.")], policy=policy))
    assert [entry["verdict"] for entry in entries() if "hop" in entry] == ["allow", "deny"]
    assert audit(LEDGER).ok
    found = entries()
    first(found, hop=2).update(verdict="allow", rule=f"network.allow {server.url}/**")  # true of the child alone
    rechain(found)
    assert [finding.check for finding in audit(LEDGER).findings] == ["verdict"]


async def test_a_crash_at_any_point_leaves_no_finding_before_or_after_resuming(monkeypatch, work):
    subprocess.run([sys.executable, "-m", "tests.runtime.crashing"], env={"PYTHONPATH": str(ROOT)}, check=True)
    journals = sorted(work.glob("*/.governed/state/journals/*.jsonl"))
    assert len(journals) > 20
    for journal in (each for each in journals if each.stat().st_size):
        monkeypatch.chdir(journal.parents[3])
        assert audit(LEDGER).findings == []
        async with Runtime() as runtime:
            await runtime.resume(build(), journal.stem)
        assert audit(LEDGER).ok


def test_auditing_loads_no_agent_code():
    serve()
    done = governed("ledger", "audit", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert done.returncode == 0 and "governed.policy.decide" in done.stderr
    assert [name for name in ("agent", "runtime", "models", "tools") if f" governed.{name}" in done.stderr] == []


def objection(**options):
    return "".join(finding.message for finding in audit(LEDGER, trust="trust.yaml", **options).findings)


def test_a_manifest_passes_if_it_was_reviewed_or_is_no_wider_than_one_that_was():
    review(support())
    serve(support(filesystem=NARROWER))
    assert objection() == ""
    next(Path("reviews").glob("*.manifest")).unlink()
    assert "1 of them weren't given" in objection()
    assert objection(reviewed=["reviewed.json"]) == ""
    serve(folder="other")
    assert cli("ledger", "audit", "other", "--trust", "trust.yaml").exit_code == 0


def test_a_manifest_that_is_wider_than_every_reviewed_one_is_a_finding():
    review(support(filesystem=NARROWER))
    serve(support(filesystem=NARROWER))
    serve()
    done = cli("ledger", "audit", "--trust", "trust.yaml")
    assert done.exit_code == 1
    assert f"{support().manifest().hash}, which is wider than every reviewed manifest" in done.stdout


def test_only_enough_trusted_reviewers_count():
    serve()
    for reviewer in ("stranger", "ann"):
        review(support(), reviewer, threshold=2, trusted=("ann", "bob"))
        assert "signed no manifest of that agent" in objection()
    review(support(), "bob", threshold=2, trusted=("ann", "bob"))
    assert objection() == ""
