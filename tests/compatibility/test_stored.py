"""What version 1 of each format stored still opens, whole. The key among the samples guards nothing but them."""

import json
import shutil
from hashlib import sha256
from pathlib import Path

import pytest

from governed import Agent, Ledger, Manifest, Principal, Runtime
from governed.audit import audit
from governed.formats.notes import SigningKey
from governed.ledger import verify
from governed.runtime.postgres.migrations import STEPS
from tests.kit import cli

KEY, PUBLIC = "sample.secret", "sample.secret.pub"


@pytest.fixture(autouse=True)
def samples(work):
    shutil.copytree(Path(__file__).with_name("v1"), work, dirs_exist_ok=True)


@pytest.mark.parametrize("prefix", ["", "mcp-"])
def test_an_agent_with_its_policy_or_lock_compiles_to_the_same_hash(prefix):
    assert Agent.load(f"{prefix}agent.yaml").manifest() == Manifest.load(f"{prefix}manifest.json")


def test_a_review_still_passes_the_gate_under_its_trust_file():
    Path("none").mkdir()
    Path("new").mkdir()
    shutil.copy("manifest.json", "new")
    done = cli("manifest", "diff", "none", "new", "--trust", "trust.yaml")
    assert (done.exit_code, "with the approval of security" in done.stdout) == (0, True)


def test_a_pruned_ledger_and_its_archive_verify_and_audit():
    assert verify("ledger", keys=PUBLIC, checkpoint="kept.checkpoint").ok
    found = audit(["archive", "ledger"], keys=PUBLIC, trust="trust.yaml")
    assert (found.status, found.runs, found.recomputed, found.approvals) == ("ok", 2, 7, 1)


def test_a_proof_and_payloads_open():
    assert cli("ledger", "check-proof", "proof.json", "--key", PUBLIC).exit_code == 0
    assert "Refunds take a week." in cli("ledger", "export", "ledger", "--payload-key", KEY).stdout


async def test_a_paused_run_resumes_in_its_thread_and_its_ledger_goes_on(work):
    [journal] = Path("state/journals").iterdir()
    journal.write_text(
        journal.read_text().replace('"workspace":"/srv/app"', f'"workspace":"{work.as_posix()}"')
    )  # it must exist
    async with Runtime(ledger=Ledger("ledger", key=KEY), state="state") as runtime:
        [request] = await runtime.approvals()
        await runtime.answer(request.call, request.signed(True, SigningKey.load(KEY)))
        result = await runtime.resume(Agent.load("agent.yaml"), request.run)
        history = await runtime.history("t", principal=Principal("u-17"))

    assert (result.output, result.turn) == ("Refunded.", 2)
    assert [message.text for message in history].count("Refunded 900.") == 2
    assert audit(["archive", "ledger"], keys=PUBLIC).ok


def test_the_first_migration_of_postgresql_is_as_it_was_released():
    assert sha256(json.dumps(STEPS[0].split()).encode()).hexdigest()[:16] == "c425c2ee7ce40336"


def test_an_agent_with_version_2_of_the_lock_compiles_to_the_same_hash():
    folder = Path(__file__).with_name("v2")
    assert Agent.load(folder / "mcp-agent.yaml").manifest() == Manifest.load(folder / "mcp-manifest.json")
