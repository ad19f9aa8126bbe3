"""Ordinary mistakes on the command line, and the commands that we tell people to type next."""

import os
import shlex
import stat
from pathlib import Path

import pytest

from governed.formats.durable_files import replace_file
from governed.manifest import Manifest
from tests.kit import LEDGER, cli, entries, write

GENERATE = ("manifest", "generate", "agent.yaml")
WRITERS = [GENERATE, ("ledger", "export"), ("ledger", "report"), ("ledger", "prove", LEDGER, 0)]
ASKS = """
    version: 1
    name: my agent
    model: {provider: scripted, script: [{tool: write_file, arguments: {path: out, content: x}}, Done]}
    tools: [write_file]
    profiles:
      prod: {policy: {filesystem: {write: [out]}, tools: {write_file: {approval: required}}, approvals: TERMS}}
    """


@pytest.fixture(autouse=True)
def project(work):
    cli("init")
    cli("run", "agent.yaml", "hi")


@pytest.mark.parametrize("file", ["agent.yaml", "policy.yaml", "notes/../policy.yaml"])
def test_a_manifest_is_not_written_over_its_agent(file):
    before = Path(file).read_bytes()
    done = cli(*GENERATE, "-o", file)
    assert (done.exit_code, Path(file).read_bytes()) == (2, before) and "is part of the agent" in done.stderr


@pytest.mark.parametrize("command", WRITERS)
def test_no_output_is_written_over_a_private_key(command):
    key = Path(".governed/signing.key")
    before = key.read_bytes()
    assert (cli(*command, "-o", key).exit_code, key.read_bytes()) == (2, before)


@pytest.mark.parametrize("command", WRITERS)
def test_an_output_may_be_a_dash_or_in_a_new_folder_and_not_a_folder(command):
    assert cli(*command, "-o", "-").stdout and not Path("-").exists()
    assert cli(*command, "-o", "new é/file").exit_code == 0 and Path("new é/file").stat().st_size
    assert cli(*command, "-o", "notes").stderr == "error: notes: Is a directory\n"


def test_a_link_or_a_pipe_is_written_through_and_not_replaced():
    os.symlink("target.json", "link.json")
    cli(*GENERATE, "-o", "link.json")
    assert Path("link.json").is_symlink() and Manifest.load("target.json").name == "assistant"

    os.mkfifo("pipe")
    with open(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        cli(*GENERATE, "-o", "pipe")
        assert stat.S_ISFIFO(os.stat("pipe").st_mode) and reader.read() == Path("target.json").read_bytes()


def test_a_file_that_can_not_be_replaced_is_named_in_the_error():
    with pytest.raises(IsADirectoryError) as raised:
        replace_file(Path("notes"), b"")
    assert raised.value.filename == "notes"


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        ("policy lint policy.yaml", "this is a policy, not an agent file"),
        ("run manifest.json hi", "this is a manifest, not an agent file"),
        ("run app.py hi", "as in app.py:agent"),
        ("run agent.yaml hi --key .governed/signing.key.pub", "without `.pub`"),
        ("approvals list --state stat", "stat isn't a state folder"),
        ("approvals approve x --by ann --state stat", "stat isn't a state folder"),
    ],
)
def test_the_wrong_file_or_folder_is_called_that(arguments, told):
    done = cli(*arguments.split())
    assert done.exit_code == 2 and told in done.stderr


def test_listing_approvals_in_the_wrong_folder_says_where_it_looked(monkeypatch):
    assert cli("approvals", "list").stderr == "No call waits for approval.\n"
    monkeypatch.chdir("notes")
    assert "this folder has no .governed/state" in cli("approvals", "list").stderr


def test_init_quotes_the_folder_to_change_to():
    assert "  cd 'mon agént'\n" in cli("init", "mon agént").stdout


@pytest.mark.parametrize("terms", ["{}", '{by: {role: boss}, keys: [{key: "KEY", attributes: {role: boss}}]}'])
def test_the_commands_that_a_paused_run_prints_finish_it_under_the_same_options(terms):
    approver = cli("keygen", "FILE").stdout.strip()
    cli("keygen", "pay.key")
    write({"my agent.yaml": ASKS.replace("TERMS", terms.replace("KEY", approver))})
    options = ["--profile", "prod", "--state", "my state", "--payload-key", "pay.key", "--keep-journal"]
    paused = cli("run", "my agent.yaml", "go", *options)

    approve, resume = (shlex.split(line)[1:] for line in paused.stderr.splitlines()[-2:])
    assert resume[3:] == options
    assert (cli(*approve).exit_code, cli(*resume).stdout) == (0, "Done\n")
    assert entries("approval.decided")[0]["authenticated_by"] == ("unauthenticated" if terms == "{}" else "key")


def test_a_paused_run_offers_no_command_that_can_not_approve_it():
    write({"asks.yaml": ASKS.replace("TERMS", "{by: {role: boss}}")})
    told = cli("run", "asks.yaml", "go", "--profile", "prod").stderr
    assert "runtime.approve" in told and "approvals approve" not in told


@pytest.mark.parametrize(
    "command",
    [
        ("run", "agent.yaml", "Go", "--manifest"),
        ("run", "agent.yaml", "Go", "--ledger"),
        ("run", "agent.yaml", "Go", "--state"),
        ("manifest", "verify", "agent.yaml", "--manifest", "manifest.json", "--profile"),
    ],
)
def test_an_option_left_empty_by_an_unset_variable_is_refused_and_not_ignored(command):
    write({"agent.yaml": "{version: 1, name: a, model: {provider: scripted, script: [Done]}}"})
    cli("manifest", "generate", "agent.yaml", "-o", "manifest.json")
    assert cli(*command[:-1]).exit_code == 0
    refused = cli(*command, "")
    assert (refused.exit_code, f"{command[-1]} is empty" in refused.stderr) == (2, True)
