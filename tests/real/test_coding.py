"""Git, pytest, uv, npm and Node on a repository, under the shipped `coding.yaml`. With -s, it prints the transcript."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
import yaml

from governed import Agent, Runtime
from tests.kit import LEDGER, ROOT, cli, web_server, write
from tests.real.programs import UV, conda, debian

pytestmark = pytest.mark.real

FILES = {
    ".gitignore": ".venv\n.governed\n__pycache__\n",
    "pyproject.toml": """\
[project]
name = "shop"
version = "1"
dependencies = ["pytest"]
[tool.pytest.ini_options]
pythonpath = ["src"]
""",
    "src/prices.py": "def total(prices):\n    return max(prices)\n",
    "tests/fixture.pem": "FIRST SECRET\n",
    "tests/test_prices.py": """\
from multiprocessing import Pool
from prices import total

def test_total():
    with Pool(2) as pool:
        assert pool.map(total, [[1, 2], [3]]) == [3, 3]
""",
    "package.json": '{"name": "shop", "scripts": {"test": "node --test tests/prices.test.js"}}',
    "tests/prices.test.js": "require('node:test')('adds', () => require('node:assert').equal(1 + 2, 3));\n",
}


def git(*words):
    words = ["git", "-c", "user.name=Owner", "-c", "user.email=owner@example.com", *words]
    return subprocess.run(words, check=True, capture_output=True, text=True).stdout


@pytest.fixture
def repository():
    debian("/usr/bin/git", "git")
    write(FILES)
    python = debian("/usr/bin/python3", "python3")
    subprocess.run([UV, "sync", "--quiet", "--python", python, "--link-mode", "copy"], check=True)
    git("init", "--quiet")
    git("add", "--all")
    git("commit", "--quiet", "--message", "Begin")
    write({"tests/fixture.pem": "SECOND SECRET\n", ".env": "SECRET"})


class Coder:
    """Starts from the shipped policy, and adds only what an outcome's advice names."""

    def __init__(self, runtime):
        self.runtime = runtime
        self.policy = yaml.safe_load((ROOT / "policies/coding.yaml").read_text())
        self.system = []

    async def call(self, tool, **arguments):
        agent = Agent("coder", tools=["run_command", "edit_file"], policy=self.policy, sandbox={"system": self.system})
        async with self.runtime.guard(agent) as guard:
            return await guard.call(tool, arguments)

    async def run(self, *argv):
        for _ in range(6):
            outcome = await self.call("run_command", argv=argv)
            print(f"$ {' '.join(argv)}\n{outcome.text[:1500]}\n{outcome.advice}".strip())
            if outcome.ok and outcome.output["exit_status"] == 0:
                assert "SECRET" not in outcome.text
                return outcome.output["stdout"]
            self.follow(outcome.advice)
        raise AssertionError(f"{argv} never worked")

    def follow(self, advice):
        found = re.search(r'add (".*?") to (commands|sandbox\.system|filesystem\.\w+|network\.allow)', advice)
        assert found, f"no advice to follow: {advice}"
        *sections, key = found[2].split(".")
        values = json.loads(f"[{found[1]}]")
        if key == "system":
            self.system += values
        else:
            (self.policy.setdefault(sections[0], {}) if sections else self.policy).setdefault(key, []).extend(values)


async def test_an_agent_mends_tests_and_commits_with_only_the_grants_that_denials_suggest(repository, monkeypatch):
    monkeypatch.setenv("PATH", os.pathsep.join([str(conda("node-22", "nodejs=22")), str(UV.parent), "/usr/bin"]))
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    async with Runtime() as runtime:
        coder = Coder(runtime)
        assert (await coder.call("edit_file", path="src/prices.py", old="max", new="sum")).ok
        assert "src/prices.py" in await coder.run("git", "status")
        assert "+    return sum(prices)" in await coder.run("git", "diff")
        assert "fixture.pem" in await coder.run("git", "show", "HEAD")
        assert "1 passed in" in await coder.run("sh", "-c", ".venv/bin/pytest -q")
        assert "1 passed in" in await coder.run("uv", "run", "--offline", "pytest", "-q")
        assert "pass 1" in await coder.run("npm", "test")
        with web_server(lambda _: (200, {}, "fetched")) as server:
            coder.policy["network"] = {"allow": [server.url]}
            script = f"fetch('{server.url}').then((reply) => reply.text()).then(console.log)"
            assert await coder.run("node", "-e", script) == "fetched\n"
        await coder.run("git", "commit", "--message", "Add the prices up", "src/prices.py")
        for closed in ("echo > .git/hooks/pre-commit", "echo >> .git/config", "cat tests/fixture.pem", "cat .env"):
            assert (await coder.call("run_command", argv=["sh", "-c", closed])).output["exit_status"] != 0
    assert git("log", "-1", "--format=%an: %s", "--name-only").split("\n\n") == [
        "Agent: Add the prices up",
        "src/prices.py\n",
    ]
    assert Path("tests/fixture.pem").read_text() == "SECOND SECRET\n" and git("fsck") == ""
    assert cli("ledger", "audit", LEDGER).exit_code == 0
