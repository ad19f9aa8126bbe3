import json
import subprocess
import sys
from pathlib import Path

import pytest

from governed import Agent
from governed.review.gate.trust import Trust
from governed_cli.agents import load_agent
from governed_cli.finding_agents import take_inventory
from tests.kit import ROOT, cli, entries

SCRIPTS = sorted(ROOT.glob("examples/*.py"))
AGENTS = {script.stem: f"{script}:agent" for script in SCRIPTS}
AGENTS |= {file.parent.name: str(file) for file in ROOT.glob("examples/*/agent.yaml")}


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
def test_an_example_runs_to_its_end(script):
    done = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert entries("run.finished")[-1]["status"] == "completed"


@pytest.mark.parametrize("name", sorted(AGENTS))
def test_an_example_compiles_to_its_committed_manifest(name):
    assert load_agent(AGENTS[name]).manifest().to_json() == (ROOT / "manifests" / f"{name}.json").read_text()


@pytest.mark.parametrize(("customer", "verdict"), [("c-9", "allow"), ("c-1", "deny")])
def test_the_support_example_refunds_only_the_customer_who_asks(customer, verdict):
    principal = json.dumps({"id": "u-17", "customer_id": customer})
    done = cli("run", AGENTS["support"], "Refund?", "--workspace", ROOT / "examples/support", "--principal", principal)
    assert done.exit_code == 0
    assert [entry["verdict"] for entry in entries("tool.decided")] == ["allow", "allow", verdict]


@pytest.mark.parametrize("policy", sorted(ROOT.glob("policies/*.yaml")), ids=lambda policy: policy.stem)
def test_a_starter_policy_fits_any_agent_and_keeps_it_from_secrets(policy):
    Path("agent.yaml").write_text(json.dumps({"version": 1, "name": "a", "policy": str(policy), "tools": "read_file"}))
    assert Agent.load("agent.yaml").name == "a"
    assert cli("policy", "explain", "agent.yaml", "read_file", '{"path": "src/.env"}').exit_code == 1


def test_the_gate_finds_every_example(monkeypatch):
    monkeypatch.chdir(ROOT)
    if not Path(".git").exists():
        pytest.skip("this is no checkout")
    inventory = take_inventory(Trust.load("trust.yaml").exclude)
    assert sorted(Path(agent.manifest).stem for agent in inventory.agents) == sorted(AGENTS)
    assert (inventory.other_manifests, inventory.private_keys) == ([], [])
