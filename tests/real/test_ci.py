"""The workflows, the action and the hook, under actionlint, bash and pre-commit. GitHub is a loopback stand-in."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.kit import ROOT, cli, write
from tests.real.programs import conda
from tests.review.kit import commit, git, replace_in
from tests.review.repository import filled, github_stand_in

pytestmark = pytest.mark.real

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
COMPARISON = re.compile(r"(\S+) ([=!]=) '(\w*)'")


@pytest.fixture(scope="module")
def programs():
    return conda("ci-tools", "actionlint", "shellcheck", "pre-commit")


@pytest.fixture
def source(tmp_path, monkeypatch):
    """A repository of this project as it is on disk."""
    with monkeypatch.context() as patch:
        for name in git("-C", ROOT, "ls-files", "--cached", "--others", "--exclude-standard").splitlines():
            if (ROOT / name).is_file():
                (tmp_path / "source" / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(ROOT / name, tmp_path / "source" / name)
        patch.chdir(tmp_path / "source")
        git("init", "--quiet")
        commit()
    return tmp_path / "source"


@pytest.fixture
def project(work):
    """What `governed init` writes, as a runner has it."""
    cli("init")
    git("init", "--quiet")
    commit()
    git("update-ref", "refs/remotes/origin/main", "HEAD")


@pytest.fixture
def hub():
    with github_stand_in() as stand_in:
        yield stand_in


@pytest.fixture
def job(tmp_path, source, hub):
    """Runs steps as a runner does, with an empty Python of their own. Gives the last one that ran."""
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "python"], check=True)
    runner = os.environ | {"PATH": f"{tmp_path}/python/bin{os.pathsep}{os.environ['PATH']}"}
    runner["GITHUB_ACTION_PATH"] = str(source)

    def run(steps, shared=None, **inputs):
        values = hub.expressions() | {"vars.GOVERNED_SOURCE": str(source), "needs.current.result": "success"}
        for name, each in ACTION["inputs"].items():
            values[f"inputs.{name}"] = inputs.get(name, filled(each["default"], values))
        for step in (each for each in steps if "run" in each and is_met(each.get("if"), values)):
            variables = {name: filled(text, values) for name, text in {**(shared or {}), **step.get("env", {})}.items()}
            variables |= hub.job_variables(tmp_path)
            done = command("bash", "-eo", "pipefail", "-c", step["run"], env=runner | variables)
            if done.returncode:
                break
        return done

    return run


def is_met(condition, values):
    """For the action's conditions, each of which joins comparisons with either `&&` or `||`."""
    tests = [(values[name] == text) == (sign == "==") for name, sign, text in COMPARISON.findall(condition or "")]
    return any(tests) if "||" in (condition or "") else all(tests)


def command(*words, **options):
    return subprocess.run(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)


def widen(regenerate=True):
    replace_in("policy.yaml", '"notes/**"', '"notes/**", "customers/**"')
    if regenerate:
        cli("gate", "--write")


def test_actionlint_accepts_the_workflows_and_the_action(programs, project):
    def lint():
        return command(programs / "actionlint", "-shellcheck", programs / "shellcheck")

    # actionlint reads an action's steps only as part of a workflow.
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    steps = [*ACTION["runs"]["steps"], {"uses": "./", "with": {"manifest": "manifests", "trust": "trust.yaml"}}]
    workflow = {
        "on": {"workflow_call": {"inputs": inputs}},
        "jobs": {"a": {"runs-on": "ubuntu-latest", "steps": steps}},
    }
    write({".github/workflows/action.yml": yaml.safe_dump(workflow)})
    shutil.copy(ROOT / "action.yml", ".")
    shutil.copytree(ROOT / ".github/workflows", ".github/workflows", dirs_exist_ok=True)
    assert (done := lint()).returncode == 0, done.stdout
    replace_in(".github/workflows/action.yml", "trust: trust.yaml", "trusts: trust.yaml")
    assert 'input "trusts" is not defined' in lint().stdout


def test_the_workflow_that_init_writes_stops_a_widening_until_it_is_reviewed(project, job, hub):
    workflow = yaml.safe_load(Path(".github/workflows/governed.yml").read_text())
    current, gate = (workflow["jobs"][name]["steps"] for name in ("current", "gate"))
    check = [step for step in gate if step.get("name") != "Install Governed"]
    claims = "claims: {few_writes: {tools: write_file, unasked: {max_calls: 9}}}"
    replace_in("trust.yaml", "reviewers:", f"{claims}\nreviewers: {{hal: {{github: hal}}}}")
    replace_in("policy.yaml", "network:", "limits: {writes: {tools: write_file, max_calls: 9}}\nnetwork:")
    cli("gate", "--write")
    commit()
    git("update-ref", "refs/remotes/origin/main", "HEAD")
    assert (done := job([*current, *check], workflow["env"])).returncode == 0, done.stdout
    assert "claim few_writes: proven" in done.stdout
    widen()
    assert job(check, workflow["env"]).returncode == 1
    hub.review("hal")
    assert job(check, workflow["env"]).returncode == 0 and len(hub.comments) == 1


def test_the_action_stops_a_widening_and_reports_it(project, job, hub, tmp_path):
    install, *steps = ACTION["runs"]["steps"]
    write({"governed_cli.py": "", "pip.py": ""})  # a pull request's, which would end with 0
    assert (done := job([install, *steps], check="current")).returncode == 0, done.stdout
    assert [job(steps, current=result).returncode for result in ("success", "failure")] == [0, 1]
    cli("run", "agent.yaml", "Go", "--ledger", "../last month")
    replace_in("policy.yaml", '".env", ', "")
    replace_in("policy.yaml", '"notes/**"', '"**"')
    assert job(steps, check="all").returncode == 1
    cli("gate", "--write")
    assert job(steps, ledger="../last month\n", sarif="all.sarif").returncode == 1 and Path("all.sarif").exists()
    assert "1 would get another verdict" in hub.comments[0]["body"]
    git("checkout", "--", ".")

    # With `agent` or `manifest`, it gates that one alone.
    assert (done := job(steps, agent="agent.yaml", trust="trust.yaml")).returncode == 0, done.stdout
    assert job(steps, manifest="manifest.json", base="origin/absent").returncode == 2
    assert job(steps, agent="agent.yaml", profile="live").returncode == 1
    widen()
    assert job(steps, manifest="manifest.json").returncode == 1
    assert 'read\\_file(path="customers/a")' in (tmp_path / "summary.md").read_text()
    assert job(steps, agent="agent.yaml", sarif="the findings.sarif").returncode == 1
    [result] = json.loads(Path("the findings.sarif").read_text())["runs"][0]["results"]
    assert result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] == "policy.yaml"


def test_the_hook_stops_a_stale_manifest(programs, project, source, tmp_path):
    def hook():
        own_cache = os.environ | {"PRE_COMMIT_HOME": str(tmp_path / "hooks")}
        return command(programs / "pre-commit", "run", "--all-files", env=own_cache)

    hooks = [{"id": "governed-verify"}, {"id": "governed-gate"}]
    used = {"repo": str(source), "rev": git("-C", source, "rev-parse", "HEAD").strip()}
    write({".pre-commit-config.yaml": yaml.safe_dump({"repos": [used | {"hooks": hooks}]})})
    assert (done := hook()).returncode == 0, done.stdout
    widen(regenerate=False)
    assert (done := hook()).returncode == 1 and "stale and widened" in done.stdout
    assert "manifest.live.json: it is stale" in done.stdout


def test_make_gate_stops_a_widening_of_our_own_manifests(source, monkeypatch):
    monkeypatch.chdir(source)
    make = ("make", "gate", "BASE=HEAD", f"BIN={Path(sys.executable).parent}", "--old-file", ".venv/has-solver")
    assert (done := command(*make)).returncode == 0, done.stdout
    replace_in("policies/support.yaml", "max_calls: 3", "max_calls: 4")
    cli("manifest", "generate", "examples/support/agent.yaml", "-o", "manifests/support.json")
    assert (done := command(*make)).returncode != 0 and "tools.refund*.max_calls" in done.stdout
