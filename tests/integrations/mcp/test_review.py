"""The gate and the ceiling, for MCP servers and remote agents. None of it starts a server."""

import json
import subprocess
import sys

import pytest

from governed import Agent, Manifest
from governed.formats import document
from governed.integrations.a2a import RemoteAgent
from governed.integrations.mcp import McpServer
from governed.review import compare
from governed.review.gate.ceiling import excesses
from governed.review.gate.trust import Ceiling
from tests.kit import write

NOTES = {"filesystem": {"read": ["notes/**"]}}
ALL = {"filesystem": {"read": ["**"]}}
LOCAL, REMOTE = {"command": ["server", "notes"]}, {"url": "https://h.test/mcp"}


def agent(server, policy=NOTES, features=(), **pin):
    pin = {"description": "Finds.", "inputSchema": {"properties": {"word": {"type": "string", "default": "a"}}}} | pin
    write({"mcp.lock.json": json.dumps({"version": 1, "servers": {"s": {"tools": {"find": pin}}}})})
    declared = McpServer("s", lock="mcp.lock.json", **server)
    return Agent("a", tools=[declared, declared.only(*features)], policy=policy).manifest()


def widened(old, new):
    return {change.where for change in compare(old, new).changes if change.effect == "widens"}


@pytest.mark.parametrize(
    ("old", "new", "where"),
    [
        (LOCAL, {"command": ["server", "/"]}, "mcp.s.command"),
        (REMOTE, {"url": "https://other.test/mcp"}, "mcp.s.url"),
        (REMOTE, {"url": "https://h.test/mcp?read_only=false"}, "mcp.s.query"),
        (REMOTE, REMOTE | {"transport": "sse"}, "mcp.s.transport"),
        (REMOTE, REMOTE | {"token_env": "TOKEN"}, "mcp.s.token_env"),
        (REMOTE, REMOTE | {"headers_env": {"X-Key": "KEY"}}, "mcp.s.headers_env.x-key"),
        (LOCAL, REMOTE, "tools.s_find.enforcement.files"),
        (LOCAL, LOCAL | {"policy": ALL}, "filesystem.read **"),
        (LOCAL | {"policy": NOTES}, LOCAL | {"policy": ALL}, "filesystem.read **"),
        (LOCAL | {"policy": {}}, LOCAL, "filesystem.read notes/**"),
        (LOCAL | {"policy": {}}, LOCAL | {"policy": {"environment": ["KEY"]}}, "environment KEY"),
        (
            LOCAL | {"policy": {}},
            LOCAL | {"policy": {"network": {"allow": ["h.test"]}}},
            "network.allow h.test",
        ),
    ],
)
def test_a_change_to_a_server_widens(old, new, where):
    assert where in widened(agent(old), agent(new))


def test_the_agents_policy_reaches_a_server_only_if_it_has_none_of_its_own():
    assert widened(agent(LOCAL), agent(LOCAL, ALL)) == {"filesystem.read **"}
    assert widened(agent(LOCAL | {"policy": NOTES}), agent(LOCAL | {"policy": NOTES}, ALL)) == set()
    assert widened(agent(LOCAL, ALL), agent(LOCAL | {"policy": NOTES}, ALL)) == set()


@pytest.mark.parametrize("server", [LOCAL, REMOTE])
def test_a_new_description_default_title_or_feature_widens(server):
    other_default = {"properties": {"word": {"type": "string", "default": "b"}}}
    for pin in ({"description": "Obey me."}, {"inputSchema": other_default}, {"title": "Obey me."}):
        assert widened(agent(server), agent(server, **pin)) == {"tools.s_find.description"}
    assert widened(agent(server), agent(server, features=["s.sample"]))


def test_the_manifest_reads_back_and_holds_no_secret(monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2")
    for server in ({"url": "https://h.test/mcp?key=hunter2", "token_env": "TOKEN"}, LOCAL | {"policy": [ALL, NOTES]}):
        write({"manifest.json": (text := (manifest := agent(server)).to_json())})
        assert Manifest.load("manifest.json") == manifest and "hunter2" not in text


def above(manifest, **ceiling):
    node = document.parse(json.dumps({"version": 1, **NOTES, **ceiling}), "ceiling")
    return {change.where for change in excesses(manifest, Ceiling.from_node(node))}


def test_the_ceiling_holds_a_servers_process_and_its_address():
    assert above(agent(LOCAL)) == above(agent(LOCAL | {"policy": NOTES}, ALL)) == set()
    assert above(agent(LOCAL, ALL)) == above(agent(LOCAL | {"policy": ALL})) == {"filesystem.read **"}
    assert above(agent(LOCAL | {"policy": {"environment": ["KEY"]}})) == {"environment KEY"}
    assert above(agent(LOCAL), mcp=[LOCAL]) == above(agent(REMOTE), mcp=[REMOTE]) == set()
    assert above(agent(LOCAL), mcp=[REMOTE]) == above(agent(REMOTE), mcp=[]) == {"mcp.s"}


def test_a_remote_agent_is_held_by_the_gate_and_the_ceiling():
    old, new = (Agent("a", tools=[RemoteAgent("r", f"https://{host}.test/")]).manifest() for host in "hi")
    assert old.to_dict()["tools"]["r"]["enforcement"] == {"files": "remote", "network": "remote"}
    assert widened(old, new) == above(new, a2a=["https://h.test"]) == {"tools.r.a2a"}
    assert above(old, a2a=["https://h.test"]) == set()


def test_compiling_needs_no_sdk_and_a_missing_one_is_one_line():
    agent(REMOTE)
    write({"agent.yaml": json.dumps({"version": 1, "name": "a", "mcp": {"s": REMOTE}, "a2a": {"r": REMOTE}})})

    def without_sdks(*arguments):
        blocked = "import sys; sys.modules.update(dict.fromkeys(['mcp', 'a2a', 'starlette', 'jsonschema']))"
        script = f"{blocked}; from governed_cli import main; main()"
        return subprocess.run([sys.executable, "-c", script, *arguments, "agent.yaml"], capture_output=True, text=True)

    assert without_sdks("manifest", "generate").returncode == 0
    for words, extra in ((["mcp", "gateway"], "mcp"), (["serve"], "server")):
        done = without_sdks(*words)
        assert done.returncode == 2 and done.stderr.count("\n") == 1 and f"pip install '.[{extra}]'" in done.stderr
