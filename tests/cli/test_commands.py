import json
from pathlib import Path

import pytest

from governed_cli.top_command import COMMANDS
from tests.kit import cli, entries, governed, write

AGENT = """
    version: 1
    name: a
    model: {provider: scripted, script: [{tool: read_file, arguments: {path: "\\e[2J"}}, "\\e]0;title\\a done"]}
    policy: {filesystem: {read: [notes/**], write: [out]}, tools: {write_file: {approval: required}}}
    tools: [read_file, write_file]
    profiles: {short: {budget: {max_steps: 1}}}
    """


@pytest.fixture(autouse=True)
def agent_file(work):
    write({"agent.yaml": AGENT})


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help(command):
    assert cli(command, "--help").stdout.startswith("Usage: ")


def test_run_prints_the_result_to_stdout_and_progress_to_stderr_and_both_are_inert():
    done = cli("run", "agent.yaml", "-", input="go")
    assert (done.exit_code, done.stdout) == (0, "\\x1b]0;title\\x07 done\n")
    assert done.stderr.startswith("deny   read_file") and "\x1b" not in done.stderr


def test_run_as_json():
    data = json.loads(cli("run", "agent.yaml", "go", "--json", "--ledger", "audit").stdout)
    assert (data["status"], data["output"][-4:], data["usage"]["input_tokens"]) == ("completed", "done", 0)
    assert data["run_id"] == entries("run.started", "audit")[0]["run"]


def test_a_stopped_run_and_an_unpinned_manifest_exit_1():
    assert cli("run", "agent.yaml", "go", "--profile", "short").exit_code == 1
    cli("manifest", "generate", "agent.yaml", "--profile", "short", "-o", "short.json")
    done = cli("run", "agent.yaml", "go", "--manifest", "short.json")
    assert done.exit_code == 1 and "isn't a pinned one" in done.stderr


@pytest.mark.parametrize(
    "arguments",
    [
        ("run", "missing.yaml", "go"),
        ("run", "missing:agent", "go"),
        ("run", "json:dumps", "go"),
        ("run", "agent.yaml", "go", "--principal", "ann"),
        ("run", "agent.yaml", "go", "--workspace", "missing"),
        ("resume", "agent.yaml", "../../etc"),
        ("policy", "explain", "agent.yaml", "read_file", "{path}"),
        ("policy", "explain", "agent.yaml", "read_file", "{}", "--label", "x"),
    ],
)
def test_bad_input_exits_2_with_no_traceback(arguments):
    done = cli(*arguments)
    assert (done.exit_code, done.stdout) == (2, "") and done.stderr.startswith("error: ")


def test_debug_shows_the_traceback():
    assert "Traceback" in governed("run", "missing.yaml", "go", "--debug").stderr


@pytest.mark.parametrize(
    ("tool", "arguments", "code", "rule"),
    [
        ("read_file", {"path": "notes/a"}, 0, "filesystem.read notes/**"),
        ("read_file", {"path": "b"}, 1, "filesystem.read"),
        ("read_file", {}, 1, "arguments"),
        ("write_file", {"path": "out", "content": ""}, 3, "tools.write_file.approval"),
        ("rm", {}, 1, "unknown_tool"),
    ],
)
def test_explain_decides_and_runs_nothing(tool, arguments, code, rule, work):
    done = cli("policy", "explain", "agent.yaml", tool, json.dumps(arguments), "--json")
    assert (done.exit_code, json.loads(done.stdout)["rule"]) == (code, rule)
    assert [each.name for each in work.iterdir()] == ["agent.yaml"]


def test_init_leaves_a_project_that_runs_verifies_and_passes_its_gate(monkeypatch):
    assert cli("init").exit_code == 2 and not Path("policy.yaml").exists()
    assert cli("init", "new").exit_code == 0
    monkeypatch.chdir("new")
    assert cli("run", "agent.yaml", "hi", "--manifest", "manifest.json").exit_code == 0
    assert [entry["verdict"] for entry in entries("tool.decided")] == ["allow", "deny"]
    assert cli("ledger", "verify", ".governed/ledger", "--key", ".governed/signing.key.pub").exit_code == 0
    assert cli("manifest", "verify", "agent.yaml", "--manifest", "manifest.json").exit_code == 0
