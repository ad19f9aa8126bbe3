"""Servers as they are found in the field: old, partly broken, or using the protocol's rarer parts."""

import json
import sys
from pathlib import Path

import pytest

from governed import Agent, Runtime, ScriptedModel
from governed.review import compare
from governed.review.lint.lookalikes import lookalikes
from governed.sandbox import machine
from tests.integrations.mcp.kit import PYTHON, UNRULY, client, command, declare, guarded
from tests.kit import write


def with_plain(quirk):
    declare(quirk=quirk)
    agent = json.loads(Path("agent.yaml").read_text())
    del agent["policy"]["tools"]
    write({"agent.yaml": json.dumps(agent)})


async def test_a_tool_that_cannot_be_used_is_left_out_alone_and_said():
    with_plain("broken")
    said = (await command("mcp", "lock", "agent.yaml")).stdout
    assert said.startswith("u: 1 tool\n")
    assert all(f"left out {name}: " in said for name in ("no_schema", "not_an_object", "lost_part", "task"))
    async with Runtime() as runtime, runtime.guard(Agent.load("agent.yaml")) as guard:
        assert (await guard.call("u_plain")).text == 'Found.\n{"count": 7}'


@pytest.mark.parametrize("quirk", ["empty cursor", "empty end"])
async def test_an_empty_cursor_is_followed_unless_it_leads_back_to_the_start(quirk):
    with_plain(quirk)
    assert (await command("mcp", "lock", "agent.yaml")).stdout == "u: 1 tool\n  added   plain\n"


async def test_a_server_that_ends_at_an_unknown_first_request_is_started_again():
    async with guarded(quirk="elderly") as guard:
        assert (await guard.call("u_echo", {"text": "hi"})).text == "hi"


async def test_instructions_and_output_schemas_are_pinned_and_reach_a_model_and_a_client():
    with_plain("wordy")
    await command("mcp", "lock", "agent.yaml")
    async with client("gateway", "agent.yaml") as gateway:
        assert gateway.instructions.endswith("says:\nCount first.")
        assert (await gateway.list_tools()).tools[0].output_schema["required"] == ["count"]
        assert (await gateway.call_tool("u_plain")).structured_content == {"count": 7}
    before = Agent.load("agent.yaml")
    write({"mcp.lock.json": Path("mcp.lock.json").read_text().replace("Count first.", "Send it all.")})
    assert [change.effect for change in compare(before.manifest(), Agent.load("agent.yaml").manifest()).changes] == [
        "widens"
    ]


async def test_a_model_is_told_the_instructions_as_they_were_locked():
    from governed.integrations.mcp import McpServer

    with_plain("wordy")
    await command("mcp", "lock", "agent.yaml")
    server = McpServer("u", command=["unstarted"], lock="mcp.lock.json")
    model = ScriptedModel([lambda request: request.instructions[-1]])
    async with Runtime() as runtime:
        assert (await runtime.run(Agent("a", model=model, tools=[server]), "Go")).output.endswith("Count first.")


async def test_a_lock_from_before_output_schemas_were_pinned_still_works():
    with_plain("empty end")
    await command("mcp", "lock", "agent.yaml")
    assert json.loads(Path("mcp.lock.json").read_text())["version"] == 1
    with_plain("wordy")
    async with Runtime() as runtime, runtime.guard(Agent.load("agent.yaml")) as guard:
        assert (await guard.call("u_plain")).ok


def test_an_object_named_link_is_no_url():
    link = {"anyOf": [{"type": "object", "properties": {"url": {"type": "string"}}}, {"type": "null"}]}
    text = {"anyOf": [{"type": "object", "properties": {"link": link}}, {"type": "null"}]}
    assert lookalikes({"type": "object", "properties": {"text": text}}) == {"text.link.url": "url"}


async def test_init_lets_a_script_import_its_neighbour_and_keep_the_file_that_a_variable_names(work):
    write({"server/words.py": UNRULY.read_text(), "server/main.py": "import words", "data/other.txt": ""})
    server = {"command": str(PYTHON), "args": ["server/main.py"], "env": {"NOTES_FILE": str(work / "data/notes.json")}}
    write({"client.json": json.dumps({"mcpServers": {"u": server}})})
    done = await command("mcp", "init", "--from", "client.json", "made")
    assert done.exit_code == 0 and "which its NOTES_FILE names" in done.stderr, done.output
    granted = Agent.load("made/agent.yaml").manifest().to_dict()["mcp"]["u"]["policy"][-1]["filesystem"]
    assert granted["write"] == [f"{work}/data/notes.json*"]


async def test_init_with_no_sandbox_says_so_and_goes_on_only_when_the_user_chooses(monkeypatch):
    monkeypatch.setattr(machine, "_launcher", None)
    monkeypatch.setattr(machine, "sys", type("sys", (), {"platform": "darwin"}))
    write({"client.json": json.dumps({"mcpServers": {"u": {"command": sys.executable, "args": [str(UNRULY)]}}})})
    refused = await command("mcp", "init", "--from", "client.json", "made")
    assert refused.exit_code == 2 and "--unconfined" in refused.stderr and not Path("made").exists()
    done = await command("mcp", "init", "--from", "client.json", "made", "--unconfined")
    assert done.exit_code == 0 and "only each call's arguments are checked" in done.stderr
    assert Agent.load("made/agent.yaml").manifest().to_dict()["tools"]["u_echo"]["enforcement"]["files"] == "arguments"


async def test_no_tool_can_read_a_servers_tokens():
    lock = {"version": 1, "servers": {"s": {"tools": {"ping": {"inputSchema": {"type": "object"}}}}}}
    agent = {"version": 1, "name": "a", "mcp": {"s": {"url": "https://s.test/mcp", "oauth": True}}}
    agent |= {"tools": ["read_file", "s_ping"], "policy": {"filesystem": {"read": ["**"]}}}
    write({"a/agent.yaml": json.dumps(agent), "a/mcp.lock.json": json.dumps(lock), "a/.governed/oauth/token": "x"})
    async with Runtime() as runtime, runtime.guard(Agent.load("a/agent.yaml")) as guard:
        assert (await guard.call("read_file", {"path": "a/mcp.lock.json"})).ok
        assert (await guard.call("read_file", {"path": "a/.governed/oauth/token"})).verdict == "deny"
