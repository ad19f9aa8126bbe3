"""The official client against the gateway and against `mcp serve`, in both eras of the protocol."""

import asyncio
import json
import os
import re
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import httpx2
import pytest
from mcp import Client, MCPError, types
from mcp.client.streamable_http import streamable_http_client

from governed import Agent, Principal, Runtime, ToolError
from governed.integrations.mcp import McpServer, http_sessions
from governed.integrations.mcp.gateway import gateway_for
from governed.integrations.mcp.serving import app_for
from governed.integrations.mcp.skill_tools import server_for
from governed.integrations.web.service import Service
from tests.integrations.kit import ASKING, access, bearer, caller, hosted, support, token, until
from tests.integrations.mcp.kit import client, command, locked, processes_with, text
from tests.kit import LEDGER, call, cli, entries, web_server

ASK = {"tools": {"u_echo": {"approval": "required"}}}
eras = pytest.mark.parametrize("mode", ["legacy", "auto"])


@asynccontextmanager
async def through_gateway(agent, **options):
    async with Runtime() as runtime, Client(gateway_for(agent, runtime, None, None), **options) as connected:
        yield connected


@asynccontextmanager
async def over_http(url, name, **options):
    async with (
        httpx2.AsyncClient(headers=bearer(name), trust_env=False) as http,
        Client(streamable_http_client(f"{url}/mcp", http_client=http), **options) as connected,
    ):
        yield connected


def answering(action, asked=None, **content):
    async def answer(_, parameters):
        (asked if asked is not None else []).append(parameters.message)
        return types.ElicitResult(action=action, content=content or None)

    return answer


@eras
async def test_one_connection_is_one_run_and_every_call_passes_the_guard(mode):
    await locked({"tools": {"u_echo": {"max_calls": 1}}}, tools=["u_echo", "u_read", "u_misbehave", "read_file"])
    async with client("gateway", "agent.yaml", mode=mode) as gateway:
        listed = {tool.name: tool for tool in (await gateway.list_tools()).tools}
        assert listed.keys() == {"u_echo", "u_read", "u_misbehave", "read_file"}
        assert listed["u_read"].annotations.read_only_hint and gateway.server_capabilities.resources is None
        for tool in ("u_read", "read_file"):
            assert text(await gateway.call_tool(tool, {"path": "notes/a.md"})) == "Hello"
        denied = await gateway.call_tool("u_read", {"path": "secret.txt"})
        assert denied.is_error and text(denied).startswith("Denied")
        assert [(await gateway.call_tool("u_echo", {"text": "a"})).is_error for _ in "12"] == [False, True]
        assert (await gateway.call_tool("u_invented")).is_error
        assert (await gateway.call_tool("u_misbehave", {"how": "image"})).content[0].data == "MTIzNA=="
        assert text(await gateway.call_tool("u_misbehave", {"how": "flood"})).endswith("(1,048,576)]")
    assert [entry["status"] for entry in entries("run.finished")] == ["completed"]
    assert "unknown_tool" in [entry["rule"] for entry in entries("tool.decided")]
    assert cli("ledger", "audit", LEDGER).exit_code == 0


@eras
@pytest.mark.parametrize(
    ("action", "content", "told"),
    [
        ("accept", {"approve": True}, "a\u202e"),
        ("accept", {"approve": False}, "Denied"),
        ("decline", {}, "Denied"),
        ("cancel", {}, "Not run yet"),
    ],
)
async def test_ask_is_an_elicitation_that_shows_the_exact_call(mode, action, content, told):
    asked = []
    async with through_gateway(
        await locked(ASK), mode=mode, elicitation_callback=answering(action, asked, **content)
    ) as gateway:
        assert text(await gateway.call_tool("u_echo", {"text": "a\u202e"})).startswith(told)
    assert len(asked) == 1 and 'text = "a\\u202e"\n  times = 1' in asked[0]
    assert {entry["authenticated_by"] for entry in entries("approval.decided")} <= {"unauthenticated"}
    assert cli("ledger", "audit", LEDGER).exit_code == 0


@eras
async def test_on_a_pipe_later_calls_get_the_same_replies_and_can_still_ask_or_be_cancelled(mode):
    """After the first, plain calls take a shortcut round the SDK."""
    await locked(ASK)
    approve = answering("accept", approve=True)
    async with client("gateway", "agent.yaml", mode=mode, elicitation_callback=approve) as gateway:
        first = await gateway.call_tool("u_misbehave", {"how": "image"})
        later = await asyncio.gather(*(gateway.call_tool("u_misbehave", {"how": "image"}) for _ in range(20)))
        assert all(each == first for each in later)
        assert text(await gateway.call_tool("u_echo", {"text": "asked"})) == "asked"
        assert (await gateway.call_tool("u_read", {"path": "a", "n": 2**70})).is_error
        with pytest.raises(MCPError, match="timed out"):
            await gateway.call_tool("u_misbehave", {"how": "hang"}, read_timeout_seconds=0.5)
        await until(lambda: entries("tool.finished")[-1]["status"] == "unknown")
    assert entries()[-1]["type"] == "run.finished" and cli("ledger", "audit", LEDGER).exit_code == 0


async def test_a_gateway_survives_junk_and_leaves_no_server_behind_when_it_is_stopped():
    mark = os.urandom(8).hex()
    await locked(quirk=mark)
    opening = {"protocolVersion": "2025-03-26", "capabilities": {}, "clientInfo": {"name": "c", "version": "1"}}
    words = [sys.executable, "-m", "governed_cli", "mcp", "gateway", "agent.yaml"]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def send(method, **given):
            print(
                json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": given}),
                file=process.stdin,
                flush=True,
            )
            return json.loads(process.stdout.readline())

        assert "error" in send("tools/call", name="u_echo", arguments={"text": "too early"})
        send("initialize", **opening)
        print("junk\n[]\n", file=process.stdin)
        assert send("tools/call", name="u_echo", arguments={"text": "a"})["result"]["content"][0]["text"] == "a"
        for bad in (
            {"name": 5},
            {"name": "u_echo", "arguments": []},
            {"name": "u_echo", "arguments": {"text": "\ud800"}},
        ):
            assert "error" in send("tools/call", **bad)
        assert send("tools/call", name="u_echo", arguments={"text": "a", "times": float("nan")})["result"]["isError"]
        assert processes_with(mark)
        process.terminate()
        assert process.wait(30) == 0 and processes_with(mark) == [] and entries()[-1]["type"] == "run.finished"


async def test_without_elicitation_the_reply_has_an_id_and_the_same_call_goes_through_once():
    async with through_gateway(await locked(ASK)) as gateway:
        waiting = await gateway.call_tool("u_echo", {"text": "a"})
        approval = re.search(r"approval id is (\S+)\.", text(waiting))[1]
        assert (await command("approvals", "approve", approval, "--by", "ana")).exit_code == 0
        assert (await gateway.call_tool("u_echo", {"text": "b"})).is_error
        assert text(await gateway.call_tool("u_echo", {"text": "a"})) == "a"
        assert (await gateway.call_tool("u_echo", {"text": "a"})).is_error


async def test_a_client_cannot_approve_what_needs_an_authenticated_approver():
    asked, agent = [], await locked(ASK | {"approvals": {"by": {"role": "manager"}}})
    async with through_gateway(agent, elicitation_callback=answering("accept", asked, approve=True)) as gateway:
        assert "approval id" in text(await gateway.call_tool("u_echo", {"text": "a"})) and asked == []
        forged = {"question": types.ElicitResult(action="accept", content={"approve": True})}
        with pytest.raises(MCPError, match="no longer open"):
            await gateway.call_tool("u_echo", {"text": "a"}, input_responses=forged, request_state="guessed")


async def test_from_user_is_a_build_error():
    await locked({"tools": {"u_echo": {"arguments": {"text": {"from": "user"}}}}})
    done = await command("mcp", "gateway", "agent.yaml")
    assert done.exit_code == 2 and "agent.yaml:1: `from: user` can't work in a gateway" in done.stderr


@eras
async def test_roots_are_not_forwarded_and_sampling_only_when_granted(mode):
    asked = []

    async def model(_, parameters):
        asked.append(parameters)
        return types.CreateMessageResult(role="assistant", content=types.TextContent(text="Hello"), model="m")

    async def roots(_):
        return types.ListRootsResult(roots=[types.Root(uri="file:///")])

    async def reply(agent, method):
        async with through_gateway(agent, mode=mode, sampling_callback=model, list_roots_callback=roots) as gateway:
            return json.loads(text(await gateway.call_tool("u_misbehave", {"how": "ask", "on": method})))

    sampling, granted = "sampling/createMessage", ["u_*", "u.sample"]
    assert "error" in await reply(await locked(tools=granted), "roots/list")
    assert "error" in await reply(await locked(), sampling)
    limited = {"tools": {"u.sample": {"arguments": {"max_tokens": {"max": 10}}}}}
    assert "Denied" in (await reply(await locked(limited, tools=granted), sampling))["error"]["message"]
    assert asked == []
    assert (await reply(await locked(tools=granted), sampling))["result"]["content"]["text"] == "Hello"
    assert asked[0].include_context is None and cli("ledger", "audit", LEDGER).exit_code == 0


async def test_resources_and_prompts_pass_only_when_granted_and_then_under_the_policy():
    async with through_gateway(await locked()) as gateway:
        for request in (gateway.read_resource("note://open"), gateway.get_prompt("u_greet"), gateway.list_resources()):
            with pytest.raises(MCPError, match="Method not found"):
                await request
    policy = {"tools": {"u.read_resource": {"arguments": {"uri": {"one_of": ["note://open"]}}}}}
    async with through_gateway(await locked(policy, tools=["u_read", "u.*"])) as gateway:
        assert [each.name for each in (await gateway.list_resources()).resources] == ["open", "closed"]
        assert (await gateway.read_resource("note://open")).contents[0].text == "A note."
        with pytest.raises(MCPError, match="Denied"):
            await gateway.read_resource("note://closed")
        assert [each.name for each in (await gateway.list_prompts()).prompts] == ["u_greet"]
        assert "Ana" in (await gateway.get_prompt("u_greet", {"who": "Ana"})).messages[0].content.text


@eras
async def test_over_http_each_principal_has_their_own_run_and_their_own_server(mode):
    agent = await locked()
    async with Runtime() as runtime, hosted(app_for(gateway_for(agent, runtime, None, None), access())) as url:
        async with over_http(url, "ana", mode=mode) as ana, over_http(url, "bob", mode=mode) as bob:
            counts = [text(await each.call_tool("u_misbehave", {"how": "count"})) for each in (ana, ana, bob)]
        if mode == "legacy":  # a session's end is its run's
            await until(lambda: len(entries("run.finished")) == 2)
    assert counts == ["call 1", "call 2", "call 1"] and len(entries("run.finished")) == 2
    assert [entry["principal"] for entry in entries("run.started")] == ["ana", "bob"]


async def test_a_session_is_of_no_use_to_another_principal():
    opening = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "c", "version": "1"}}
    headers = {"Accept": "application/json, text/event-stream"}
    async with Runtime() as runtime, hosted(app_for(server_for(Service(support(), runtime), None), access())) as url:

        async def post(name, method, **more):
            async with caller(url, name) as http:
                return await http.post(
                    "/mcp", json={"jsonrpc": "2.0", "id": 1, "method": method, **more}, headers=headers
                )

        headers["Mcp-Session-Id"] = (await post("ana", "initialize", params=opening)).headers["mcp-session-id"]
        assert [(await post(name, "ping")).status_code for name in ("ana", "bob", None)] == [200, 404, 401]


@eras
async def test_serve_offers_skills_and_asks_the_person_at_the_client(mode):
    skills = {"show": {"tool": "u_read", "description": "Show a note"}, "say": {"tool": "u_echo"}}
    await locked(ASK, skills=skills)
    async with client(
        "serve", "agent.yaml", mode=mode, elicitation_callback=answering("accept", approve=True)
    ) as served:
        described = {each.name: each.description for each in (await served.list_tools()).tools}
        assert described == {"show": "Show a note", "say": "Does as its name says."}
        assert text(await served.call_tool("show", {"input": "notes/a.md"})) == "Hello"
        assert text(await served.call_tool("say", {"input": "Hi"})) == "Hi"
        for bad in ({}, {"input": 5}, {"inptu": "a"}, {"input": "secret.txt"}, {"resume": "../x"}):
            assert (await served.call_tool("show", bad)).is_error
    assert cli("ledger", "audit", LEDGER).exit_code == 0


async def test_only_its_owner_resumes_a_run_that_paused_over_http():
    async with Runtime() as runtime:
        app = app_for(server_for(Service(support(ASKING), runtime), None), access())
        async with hosted(app) as url, over_http(url, "ana") as ana, over_http(url, "bob") as bob:
            resume = json.loads(re.search("{.*}", text(await ana.call_tool("support", {"input": "Go"})))[0])
            await runtime.approve((await runtime.approvals())[0].call, by=Principal("mia", {"role": "manager"}))
            assert "you have no run" in text(await bob.call_tool("support", resume))
            assert text(await ana.call_tool("support", resume)) == "Refunded 900."


@pytest.mark.parametrize("transport", ["http", "sse"])
@pytest.mark.parametrize("status", [307, 404, 500])
async def test_a_remote_server_that_fails_or_redirects_gives_away_no_key(transport, status, caplog):
    with (
        web_server(lambda _: (200, {}, "")) as elsewhere,
        web_server(lambda _: (status, {"Location": elsewhere.url}, "")) as broken,
        pytest.raises(ToolError, match="The server far") as raised,
    ):
        await McpServer("far", url=f"{broken.url}/?key=hunter2", transport=transport, lock="lock.json").lock()
    assert "hunter2" not in f"{raised.value}{caplog.text}" and broken.requests and not elsewhere.requests


async def test_a_remote_server_gets_its_token_from_the_environment_and_no_error_repeats_it(monkeypatch):
    async with Runtime(ledger="theirs") as runtime:
        async with hosted(app_for(server_for(Service(support(), runtime), None), access())) as url:
            server = McpServer("far", url=f"{url}/mcp?key=hunter2", token_env="TOKEN", lock="mcp.lock.json")
            monkeypatch.setenv("TOKEN", token("ana"))
            await server.lock()
            (tool,) = server
            assert (await call(tool, {"input": "Go"})).text == "Refunded 900."
            monkeypatch.setenv("TOKEN", token("nobody"))
            assert "HTTP 401" in (await call(tool, {"input": "Go"})).text
            monkeypatch.delenv("TOKEN")
            assert "TOKEN isn't set" in (await call(tool, {"input": "Go"})).text
        monkeypatch.setenv("TOKEN", token("ana"))
        gone = await call(tool, {"input": "Go"})
    assert gone.text.startswith("Error: The server far failed") and "hunter2" not in gone.text
    assert entries("run.started", "theirs")[0]["principal"] == "ana"
    assert Agent("a", tools=[tool]).manifest().to_dict()["tools"]["far_support"]["effects"] == ["network", "remote"]
    stored = b"".join(file.read_bytes() for file in Path(".governed").rglob("*") if file.is_file())
    assert b"hunter2" not in stored and token("ana").encode() not in stored


@pytest.mark.parametrize("ending", ["deleted", "idle"])
async def test_a_run_ends_with_its_http_session_and_no_stranger_can_end_it(ending, monkeypatch):
    monkeypatch.setattr(http_sessions, "_IDLE_SECONDS", 2 if ending == "idle" else 1_800)
    opening = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "c", "version": "1"}}
    headers = {"Accept": "application/json, text/event-stream"}
    async with (
        Runtime() as runtime,
        hosted(app_for(gateway_for(Agent("a"), runtime, None, None), access())) as url,
        caller(url, "ana") as ana,
        caller(url, "bob") as bob,
    ):

        async def post(method, params):
            request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
            return await ana.post("/mcp", json=request, headers=headers)

        headers["Mcp-Session-Id"] = (await post("initialize", opening)).headers["mcp-session-id"]
        await post("tools/call", {"name": "nothing"})
        assert (await bob.delete("/mcp", headers=headers)).status_code == 404
        await post("tools/call", {"name": "nothing"})
        assert (len(entries("run.started")), len(entries("run.finished"))) == (1, 0)
        if ending == "deleted":
            await ana.delete("/mcp", headers=headers)
        await until(lambda: entries("run.finished"))
