"""A project as `governed init` leaves it, with a refund tool; its workflow's commands; and a stand-in for GitHub."""

import json
import os
import re
import shlex
import sys
import threading
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import yaml

from governed import Agent
from governed_cli import gate
from tests.kit import cli, web_server, write
from tests.review.kit import commit, git, replace_in

BILLING = '''
from typing import Annotated

from pydantic import Field

from governed import tool


@tool
def refund(customer: str, amount: int, currency: str, memo: str) -> str:
    """Refund a customer."""
    return "done"


def no_weekends(ctx, call):
    return None
'''
REFUNDS = """
tools:
  "refund":
    record: [customer]
    arguments:
      amount: {max: 100}
"""
CEILING = """
version: 1
filesystem: {read: ["notes/**", "customers/**"], write: ["drafts/**"]}
network: {allow: ["*.example.com"]}
tools: {refund: {arguments: {amount: {max: 5000}}}}
"""
TRUST = """
version: 1
reviewers:
  sam: {{key: "{sam}", emails: [Sam@example.com]}}
  gia: {{github: Gia-H}}
  hal: {{github: hal}}
ci_key: "{ci}"
ceiling: ceiling.yaml
"""
ONE_AT_A_TIME = threading.Lock()
PULL = "/repos/acme/app/pulls/7"


def start_project():
    cli("init")
    write({"billing.py": BILLING, "ceiling.yaml": CEILING})
    write({"trust.yaml": TRUST.format(**{name: cli("keygen", f"{name}.key").stdout.strip() for name in ("sam", "ci")})})
    write({"policy.yaml": Path("policy.yaml").read_text() + REFUNDS})
    replace_in("agent.yaml", "write_file]", 'write_file, fetch, "billing:refund"]')
    replace_in("agent.yaml", "policy: policy.yaml", "policy: policy.yaml\ninterceptors: [billing:no_weekends]")
    git("init", "--quiet", "--initial-branch", "change")
    regenerate()
    merge()


def regenerate():
    """`--write`, with the agents compiled in this process, which is many times faster."""
    with patch.object(gate, "compile_apart", compile_here), patch.object(sys, "dont_write_bytecode", True):
        assert (done := cli("gate", "--write")).exit_code in (0, 1), done.output


def compile_here(file, profile):
    with ONE_AT_A_TIME:
        for name in [name for name in sys.modules if re.fullmatch(r"billing(_[0-9a-f]{8})?", name)]:
            del sys.modules[name]
        return Agent.load(file, profile=profile).manifest()


def merge():
    commit()
    git("update-ref", "refs/remotes/origin/main", "HEAD")


def edit(file, old, new):
    """And write the manifests anew, as its author would."""
    replace_in(file, old, new)
    regenerate()


def approve():
    """Sam runs the command that the report gives."""
    report = cli("gate", "--base", "origin/main", "--check", "compare").stdout
    commands = re.findall(r"`governed (manifest approve .*)`", report)
    assert commands, report
    done = [cli(*shlex.split(command.replace("YOUR", "sam"))) for command in commands]
    assert all("Signed as sam" in each.stdout for each in done), [each.output for each in done]
    return "".join(each.stdout for each in done)


def head():
    return git("rev-parse", "HEAD").strip()


class GitHub:
    """What its REST API documents of a pull request's reviews, commits and comments, in pages of two."""

    def __init__(self):
        self.reviews, self.comments, self.commits = [], [], []
        self.opener, self.is_fork, self.later_head, self.next_page_at = "eve", False, None, None

    def review(self, login, state="APPROVED", commit=None):
        user, time = login and {"login": login}, "2026-03-02T10:00:00Z"
        self.reviews.append({"user": user, "state": state, "commit_id": commit or head(), "submitted_at": time})

    def respond(self, request):
        path, _, query = request.path.partition("?")
        if request.headers["Authorization"] != "Bearer job-token":
            return 401, {}, "{}"
        if request.command != "GET":
            return (403, {}, "{}") if self.is_fork else self._write(path, json.loads(request.body))
        if path == PULL:
            return 200, {}, json.dumps({"head": {"sha": self.later_head or self.head}})
        lists = {f"{PULL}/reviews": self.reviews, f"{PULL}/commits": self.commits}
        items = (lists | {"/repos/acme/app/issues/7/comments": self.comments})[path]
        page = int(query.partition("&page=")[2] or 1)
        link = {"Link": f'<{self.next_page_at or self.url}{path}?per_page=100&page={page + 1}>; rel="next"'}
        return 200, link if len(items) > 2 * page else {}, json.dumps(items[2 * page - 2 : 2 * page])

    def _write(self, path, body):
        if len(body["body"]) > 65_536:
            return 422, {}, "{}"
        if path == "/repos/acme/app/issues/7/comments":
            self.comments.append({"id": len(self.comments), "user": {"type": "Bot"}, **body})
            return 201, {}, "{}"
        self.comments[int(path.removeprefix("/repos/acme/app/issues/comments/"))] |= body
        return 200, {}, "{}"

    def job_variables(self, folder):
        """Those that a runner sets, for the commit that is checked out."""
        self.head, event = head(), Path(folder, "event.json")
        pull = {"number": 7, "head": {"sha": self.head}, "user": {"login": self.opener}}
        event.write_text(json.dumps({"pull_request": pull}))
        variables = {"GITHUB_API_URL": self.url, "GITHUB_REPOSITORY": "acme/app", "GITHUB_EVENT_PATH": str(event)}
        return variables | {"RUNNER_TEMP": str(folder), "GITHUB_STEP_SUMMARY": f"{folder}/summary.md"}

    def expressions(self):
        secret = "" if self.is_fork or not Path("ci.key").exists() else Path("ci.key").read_text()
        pull = {"github.event.pull_request.base.ref": "main", "github.event.pull_request.number": "7"}
        return pull | {"github.token": "job-token", "secrets.GOVERNED_CI_KEY": secret, "vars.GOVERNED_SOURCE": ""}

    def job(self, name, **expressions):
        """The `governed` command of one job of the project's workflow, with the variables that it is given."""
        workflow = yaml.safe_load(Path(".github/workflows/governed.yml").read_text())
        [step] = [each for each in workflow["jobs"][name]["steps"] if each.get("run", "").startswith("governed ")]
        values = self.expressions() | expressions
        given = {key: filled(text, values) for key, text in (workflow["env"] | step.get("env", {})).items()}
        with patch.dict(os.environ, self.job_variables(Path.cwd().parent) | given):
            return cli(*map(os.path.expandvars, shlex.split(step["run"])[1:]))

    def check(self, *, compiles=False):
        """Commit, and run the workflow. Its first job is slow, and is left out where `--write` has just run."""
        if git("status", "--porcelain"):
            commit()
        is_current = not compiles or self.job("current").exit_code == 0
        return self.job("gate", **{"needs.current.result": "success" if is_current else "failure"})


def filled(text, values):
    return re.sub(r"\$\{\{ (\S+) \}\}", lambda found: values[found[1]], text)


@contextmanager
def github_stand_in():
    github = GitHub()
    with web_server(github.respond) as server:
        github.url, github.requests = server.url, server.requests
        yield github
