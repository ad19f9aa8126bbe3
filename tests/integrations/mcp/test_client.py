import asyncio
import json
import os
from pathlib import Path

import pytest

from governed import Agent, BuildError, Runtime, ScriptedModel, ToolCall
from governed.integrations.mcp import McpServer
from governed.models.http.history import alias
from tests.integrations.kit import until
from tests.integrations.mcp.kit import COMMAND, MARKS, SYSTEM, command, declare, guarded, locked, processes_with
from tests.kit import LEDGER, cli, entries, run, web_server, write


async def misbehave(guard, how, on=""):
    return await guard.call("u_misbehave", {"how": how, "on": on})


async def test_a_servers_tools_are_ordinary_tools_under_the_guard():
    async with guarded({"tools": {"u_echo": {"arguments": {"times": {"min": 1, "max": 2}}}}}) as guard:
        assert (await guard.call("u_read", {"path": "notes/a.md"})).text == "Hello"
        assert (await guard.call("u_echo", {"text": "a"})).text == "a"  # the rule saw the default, and it was sent
        assert (await guard.call("u_read", {"path": "secret.txt"})).rule == "filesystem.read"
        assert (await guard.call("u_echo", {"text": "a", "times": 3})).verdict == "deny"
        for malformed in ({}, {"text": 1}, {"text": "a", "path": "x"}, {"text": "a", "times": "2"}):
            assert (await guard.call("u_echo", malformed)).rule == "arguments"
    assert entries("tool.decided")[0]["enforcement"] == {"files": "kernel", "network": "kernel"}
    assert cli("ledger", "audit", LEDGER).exit_code == 0


async def test_no_server_starts_until_a_call_is_allowed():
    await locked()
    declare(quirk="stillborn")
    async with Runtime() as runtime, runtime.guard(Agent.load("agent.yaml")) as guard:
        assert (await guard.call("u_read", {"path": "secret.txt"})).verdict == "deny"
        failed = await guard.call("u_echo", {"text": "a"})
    assert failed.status == "error" and "ended with status 1" in failed.text and "no licence key" in failed.text


async def test_the_lock_has_every_page_and_a_repeated_cursor_is_an_error():
    declare()
    assert (await command("mcp", "lock", "agent.yaml")).stdout.splitlines()[:2] == ["u: 4 tools", "  added   echo"]
    before = Path("mcp.lock.json").read_text()
    declare(quirk="loop")
    looped = await command("mcp", "lock", "agent.yaml")
    assert looped.exit_code == 1 and "same cursor twice" in looped.stderr
    assert Path("mcp.lock.json").read_text() == before


async def test_an_illegal_name_and_a_shared_one_get_stable_names():
    agent = await locked(mcp={"u": {"command": COMMAND}, "v": {"command": COMMAND}}, tools=["u_*", "v_echo"])
    (odd,) = (name for name in agent.manifest().to_dict()["tools"] if "odd" in name)
    assert odd == alias(odd) == "u_odd_name___d5ab1dd9"
    async with Runtime() as runtime, runtime.guard(agent) as guard:
        assert (await guard.call(odd)).text == "odd name/é"
        assert (await guard.call("v_echo", {"text": "v"})).text == "v"
    assert [entry["tool"] for entry in entries("tool.decided")] == [odd, "v_echo"]


async def test_a_tool_that_changed_after_review_is_refused_until_it_is_locked_again():
    reviewed = await locked()
    declare(quirk="changed")
    async with Runtime() as runtime, runtime.guard(Agent.load("agent.yaml")) as guard:
        refused = await guard.call("u_echo", {"text": "a"})
        assert refused.status == "not_run" and "has changed since it was locked" in refused.text
        assert (await guard.call("u_read", {"path": "notes/a.md"})).ok
    assert "changed echo" in (await command("mcp", "lock", "agent.yaml")).stdout
    before, now = (each.manifest().to_dict()["tools"]["u_echo"] for each in (reviewed, Agent.load("agent.yaml")))
    assert before["description"] != now["description"]


async def test_a_tool_that_changes_in_the_middle_of_a_run_is_refused_too():
    async with guarded() as guard:
        assert (await guard.call("u_echo", {"text": "a"})).ok
        await misbehave(guard, "change")
        assert "has changed" in (await guard.call("u_echo", {"text": "a"})).text


async def test_noise_floods_and_images_neither_hang_nor_vanish():
    async with guarded() as guard:
        assert (await misbehave(guard, "noise")).text == "call 1"
        assert (await misbehave(guard, "flood")).text.endswith("is over the limit TOOL_RESULT_BYTES (1,048,576)]")
        assert (await misbehave(guard, "image")).text == "[4 bytes of image/png, which aren't shown]"
        assert "isn't valid MCP" in (await misbehave(guard, "surrogate")).text


@pytest.mark.parametrize(("how", "told"), [("die", "ended with status 3"), ("hang", "didn't answer in time")])
async def test_a_server_that_dies_or_hangs_is_unknown_with_its_last_words_and_the_next_call_reconnects(how, told):
    async with guarded(server={"timeout": 4}) as guard:
        assert (await misbehave(guard, "count")).text == "call 1"
        failed = await misbehave(guard, how)
        assert failed.status == "unknown" and told in failed.text and rf"about to {how} \x1b[2J" in failed.text
        after = await asyncio.gather(*(misbehave(guard, "count") for _ in range(3)))
    assert sorted(outcome.text for outcome in after) == ["call 1", "call 2", "call 3"]


async def test_a_servers_last_words_hold_no_password_even_a_short_one(monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "hunter2")
    monkeypatch.setenv("MODE", "strict")
    async with guarded({"environment": ["DB_PASSWORD", "MODE"]}) as guard:
        told = (await misbehave(guard, "blurt")).text
    assert "strict" in told and "DB_PASSWORD" in told and "hunter2" not in told


async def test_a_cancelled_run_leaves_no_process_and_its_server_saw_only_the_listed_variables(monkeypatch):
    monkeypatch.setenv("LISTED", "yes")
    monkeypatch.setenv("UNLISTED", "no")
    mark = os.urandom(8).hex()
    calls = [{"tool": "u_misbehave", "arguments": {"how": how, "on": mark}} for how in ("environment", "spawn", "hang")]
    agent = await locked({"environment": ["LISTED"]}, quirk=mark, model={"provider": "scripted", "script": calls})
    outcomes = []
    async with Runtime(
        listeners=[lambda event: outcomes.extend(filter(None, [getattr(event, "outcome", 0)]))]
    ) as runtime:
        handle = runtime.spawn(agent, "Go")
        await until(lambda: len(entries("tool.decided")) == 3)
        assert len(processes_with(mark)) >= 2
        handle.cancel()
        assert (await handle).status == "cancelled" and processes_with(mark) == []
    assert json.loads(outcomes[0].text).keys() - {"LC_CTYPE"} == {"LISTED", "PATH", "TMPDIR", "HOME"}


async def test_the_kernel_holds_a_server_to_the_policy_whatever_its_arguments_say():
    async with guarded() as guard:
        assert (await misbehave(guard, "read", "notes/a.md")).text == "Hello"
        for how, on in (("read", "secret.txt"), ("write", "notes/b.md"), ("write", "mcp.lock.json")):
            assert "Permission denied" in (await misbehave(guard, how, on)).text


async def test_a_servers_own_policy_replaces_the_agents_for_its_process_and_its_connections_are_recorded():
    with web_server(lambda _: (200, {}, "Granted")) as granted, web_server(lambda _: (200, {}, "")) as other:
        own = {"filesystem": {"read": ["secret.txt"]}, "network": {"allow": [granted.url]}}
        async with guarded({"labels": {"private": {"paths": ["secret.txt"]}}}, {"policy": own}) as guard:
            assert (await misbehave(guard, "read", "secret.txt")).text == "Hidden"
            assert not (await misbehave(guard, "read", "notes/a.md")).ok
            assert (await misbehave(guard, "fetch", granted.url)).text == "Granted"
            assert "isn't granted" in (await misbehave(guard, "fetch", other.url)).text
    assert other.requests == [] and entries("tool.decided")[0]["labels"] == ["private"]
    assert [entry["verdict"] for entry in entries("tool.decided") if "hop" in entry] == ["allow", "deny"]
    assert cli("ledger", "audit", LEDGER).exit_code == 0


async def test_a_flow_that_ends_writing_ends_it_for_a_server_that_is_already_running():
    policy = {"filesystem": {"write": ["out/**"]}, "labels": {"untrusted": {"tools": ["u_echo"]}}}
    write({"out/a": ""})
    async with guarded(policy | {"flows": [{"after": "untrusted", "effects": ["write"], "then": "deny"}]}) as guard:
        assert (await misbehave(guard, "write", "out/before")).ok
        await guard.call("u_echo", {"text": "a"})
        assert "After untrusted data" in (await misbehave(guard, "write", "out/after")).text
    assert sorted(os.listdir("out")) == ["a", "before"]


async def test_no_tool_can_rewrite_the_lock_or_a_servers_policy():
    write({"own.yaml": "version: 1"})
    async with guarded({"filesystem": {"write": ["**"]}}, {"policy": "own.yaml"}, tools=["u_*", "write_file"]) as guard:
        for path in ("mcp.lock.json", "own.yaml"):
            assert (await guard.call("write_file", {"path": path, "content": ""})).rule == "protected"


async def test_a_tool_can_be_a_skill_in_a_file_and_in_python():
    agent = await locked(skills={"show": {"tool": "u_read"}})
    assert (await run(agent, "notes/a.md")).output == "Hello"
    assert (await run(agent, "secret.txt")).status == "terminated"
    server = McpServer("u", command=COMMAND, lock="other.json")
    await server.lock(sandbox={"system": SYSTEM})
    agent = Agent("a", skills=server.skills("u_echo"), input=dict, sandbox={"system": SYSTEM})
    assert (await run(agent, {"text": "a", "times": 2})).output == "aa"
    model = ScriptedModel([ToolCall("u_echo", {"text": "b"}), lambda request: request.messages[-1].text])
    agent = Agent("a", model=model, tools=[server], policy={"tools": MARKS}, sandbox={"system": SYSTEM})
    assert (await run(agent)).output == "b"


@pytest.mark.parametrize(
    ("keys", "told"),
    [
        ({"policy": {}}, "`path` of u_read looks like a path, and has no mark"),
        ({"tools": ["u_ecko"]}, "Did you mean `u_echo`"),
        ({"mcp": {"v": {"command": ["x"]}}}, "v isn't in mcp.lock.json"),
        ({"mcp": {"u": {"command": "npx server"}}}, "no shell reads a command"),
        ({"mcp": {"u": {"command": ["x", "postgresql://me:pw@h.test/db"]}}}, "seems to hold a secret"),
        ({"mcp": {"u": {"command": ["x", "--access-token", "abc"]}}}, "seems to hold a secret"),
        ({"mcp": {"u": {"command": ["x", "https://h.test/?apiKey=abc"]}}}, "seems to hold a secret"),
        ({"mcp": {"u": {"command": []}}}, "must be a list"),
        ({"mcp": {"u": {"comand": ["x"]}}}, "Did you mean `command`"),
        ({"mcp": {"u": {"command": ["x"], "url": "https://h.test"}}}, "either `command` or `url`"),
        ({"mcp": {"u": {"url": "https://me:pw@h.test"}}}, "no credentials"),
        ({"mcp": {"u": {"url": "h.test"}}}, "isn't an HTTP or HTTPS URL"),
        ({"mcp": {"u": {"url": "https://h.test", "token_env": "sk-pasted"}}}, "names of variables"),
        ({"mcp": {"u": {"url": "https://h.test", "policy": {}}}}, "no `policy` can hold"),
    ],
)
def test_a_bad_declaration_is_an_error_with_its_place(keys, told):
    pins = {"echo": {"inputSchema": {}}, "read": {"inputSchema": {"properties": {"path": {"type": "string"}}}}}
    declare()
    write({"mcp.lock.json": json.dumps({"version": 1, "servers": {"u": {"tools": pins}}})})
    write({"agent.yaml": json.dumps(json.loads(Path("agent.yaml").read_text()) | keys)})
    with pytest.raises(BuildError) as raised:
        Agent.load("agent.yaml")
    assert str(raised.value).startswith("agent.yaml:1: ") and told in str(raised.value)


@pytest.mark.parametrize(
    ("lock", "told"),
    [('{"version": 1,\n', "mcp.lock.json:2: the lock is damaged"), ('{"version": 3}', "version is 3"), ("[]", "list")],
)
def test_a_damaged_or_newer_lock_is_refused(lock, told):
    declare()
    write({"mcp.lock.json": lock})
    with pytest.raises(BuildError, match=told):
        Agent.load("agent.yaml")
