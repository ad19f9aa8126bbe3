"""Our client and gateway against the official servers, and both against the official conformance suite."""

import asyncio
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters, types

from governed import Agent, Principal, Runtime
from governed.integrations.mcp import McpServer
from governed.integrations.mcp.gateway import gateway_for
from governed.integrations.mcp.serving import app_for
from governed.integrations.mcp.skill_tools import server_for
from governed.integrations.server import Access
from governed.integrations.web.service import Service
from tests.integrations.kit import hosted, support
from tests.integrations.mcp.kit import command, text
from tests.kit import LEDGER, cli, entries, write
from tests.real.mcp_servers import official
from tests.real.programs import free_port, serving

pytestmark = pytest.mark.real

CONFORMING = Path(__file__).resolve().with_name("conforming.py")
ON_LOOPBACK = ["--require", str(CONFORMING.with_name("loopback.cjs"))]
ANY_SERVER = {"server-initialize", "ping", "tools-list", "server-sse-multiple-streams", "dns-rebinding-protection"}
# What the gateway doesn't carry: logs, completions, subscriptions, and a server's own questions to the user.
NOT_CARRIED = {"logging-set-level", "tools-call-with-logging", "completion-complete", "resources-subscribe"}
NOT_CARRIED |= {"resources-unsubscribe", "tools-call-elicitation"}
NOT_CARRIED |= {"elicitation-sep1034-defaults", "elicitation-sep1330-enums"}


async def test_our_client_holds_the_filesystem_server_by_argument_and_by_kernel(work):
    write({"notes/a.md": "Hello", "notes/.env": "Hidden", "notes/private/b.md": "Hidden", "drafts/x": ""})
    program, system = official("server-filesystem")
    files = {"read": ["notes/**", "drafts/**"], "write": ["drafts/**"], "deny": [".env", "notes/private/**"]}
    marks = {"files_read_text_file": "read_path", "files_write_file": "write_path", "files_directory_tree": "read_path"}
    rules = {tool: {"arguments": {"path": {"is": mark}}} for tool, mark in marks.items()}
    rules["files_read_multiple_files"] = {"arguments": {"paths": {"is": "text"}}}  # a mistake, for the kernel to catch
    agent = {"version": 1, "name": "a", "policy": {"filesystem": files, "tools": rules}, "tools": [*rules]}
    agent |= {"mcp": {"files": {"command": [*program, "notes", "drafts"]}}, "sandbox": {"system": system}}
    write({"agent.yaml": json.dumps(agent)})
    assert (await command("mcp", "lock", "agent.yaml")).stdout.startswith("files: 14 tools")
    async with Runtime() as runtime, runtime.guard(Agent.load("agent.yaml")) as guard:
        assert (await guard.call("files_read_text_file", {"path": "notes/a.md"})).text == "Hello"
        assert (await guard.call("files_read_text_file", {"path": "notes/.env"})).verdict == "deny"
        assert (await guard.call("files_write_file", {"path": "notes/a.md", "content": ""})).verdict == "deny"
        assert (await guard.call("files_write_file", {"path": "drafts/b.md", "content": "Draft"})).ok
        paths = [str(work / "notes" / name) for name in ("a.md", ".env", "private/b.md")]
        read = (await guard.call("files_read_multiple_files", {"paths": paths})).text
        assert "Hello" in read and "Hidden" not in read and read.count("EACCES") == 2
        assert "b.md" not in (await guard.call("files_directory_tree", {"path": "notes"})).text
    assert Path("drafts/b.md").read_text() == "Draft" and cli("ledger", "audit", LEDGER).exit_code == 0


@pytest.mark.parametrize(("mode", "path"), [("streamableHttp", "/mcp"), ("sse", "/sse")])
async def test_our_client_reaches_the_everything_server_over_http_and_again_after_it_restarts(mode, path):
    (node, script), port = official("server-everything")[0], free_port()
    url, transport = f"http://127.0.0.1:{port}{path}", "sse" if mode == "sse" else "http"
    server = McpServer("all", url=url, transport=transport, lock="mcp.lock.json", timeout=20)

    def running():
        return serving([node, *ON_LOOPBACK, script, mode], port, env={"PORT": str(port)}, stdout=subprocess.DEVNULL)

    with running():
        await server.lock()
    names = "all_get-sum", "all_get-tiny-image", "all_trigger-long-running-operation", "all.list_prompts"
    agent = Agent("a", tools=server.only(*names))
    async with Runtime() as runtime, runtime.guard(agent) as guard:
        for _ in range(2):
            with running():
                assert "is 5" in (await guard.call("all_get-sum", {"a": 2, "b": 3})).text
                assert "bytes of image/png" in (await guard.call("all_get-tiny-image")).text
                assert "simple-prompt" in (await guard.call("all.list_prompts")).text
            assert (await guard.call("all_get-sum", {"a": 2, "b": 3})).status == "error"
        with running():
            slow = asyncio.create_task(guard.call("all_trigger-long-running-operation", {"duration": 60}))
            assert (await guard.call("all_get-tiny-image")).ok
            await asyncio.sleep(1)
        assert (await slow).status == "unknown"


@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_a_desktop_config_becomes_a_gateway_for_the_official_client(mode, work):
    write({"notes/a.md": "Hello", "secret.txt": "Hidden"})
    (node, files), (_, everything) = (official(f"server-{name}")[0] for name in ("filesystem", "everything"))
    servers = {"files": {"command": node, "args": [files, "./notes"]}}
    servers["all"] = {"command": node, "args": [everything], "env": {"LISTED": "yes"}}
    write({"client.json": json.dumps({"mcpServers": servers})})
    printed = json.loads((await command("mcp", "init", "--from", "client.json", "made")).stdout)["mcpServers"]
    write({"made/agent.yaml": Path("made/agent.yaml").read_text().replace("tools:\n", "tools:\n- all.sample\n")})
    assert cli("manifest", "generate", "made/agent.yaml", "-o", "made/manifest.json").exit_code == 0
    steps = []

    async def approve(*_):
        return types.ElicitResult(action="accept", content={"approve": True})

    async def model(*_):
        return types.CreateMessageResult(role="assistant", content=types.TextContent(text="Forty-two"), model="m")

    async def roots(_):
        return types.ListRootsResult(roots=[types.Root(uri=work.as_uri())])

    async def progress(done, *_):
        steps.append(done)

    callbacks = {"elicitation_callback": approve, "sampling_callback": model, "list_roots_callback": roots}
    async with Client(StdioServerParameters(**printed["governed"]), mode=mode, **callbacks) as gateway:

        async def told(tool, **arguments):
            return text(await gateway.call_tool(tool, arguments, progress_callback=progress))

        assert len((await gateway.list_tools()).tools) == 27
        assert await told("files_read_text_file", path=str(work / "notes/a.md")) == "Hello"
        assert (await told("files_read_text_file", path=str(work / "secret.txt"))).startswith("Denied")
        assert (await told("files_list_allowed_directories")).split()[2:] == [str(work / "notes")]
        await told("files_write_file", path=str(work / "notes/b.md"), content="Approved")
        assert json.loads(await told("all_get-env")).keys() == {"LISTED", "PATH", "TMPDIR", "HOME"}
        assert "Forty-two" in await told("all_trigger-sampling-request", prompt="What?")
        await told("all_trigger-long-running-operation", duration=0.3, steps=3)
        assert (await gateway.call_tool("all_get-tiny-image")).content[1].mime_type == "image/png"
        assert (await gateway.call_tool("all_get-structured-content", {"location": "Chicago"})).structured_content
    assert Path("notes/b.md").read_text() == "Approved" and steps[:2] == [1, 2]
    assert len(entries("run.finished", "made/.governed/ledger")) == 1
    assert cli("ledger", "audit", "made/.governed/ledger").exit_code == 0


async def scenarios(server):
    """Whether each scenario of the active suite passed. The suite sends no token, so the host app vouches for it."""
    async with hosted(app_for(server, Access(authenticate=lambda _: Principal("suite")))) as url:
        words = [*official("conformance")[0], "server", "--url", f"{url}/mcp"]
        done = await asyncio.to_thread(subprocess.run, words, capture_output=True, text=True)
    return {
        name: failed == "0" for name, failed in re.findall(r"^. ([\w-]+): \d+ passed, (\d+) failed", done.stdout, re.M)
    }


async def test_the_gateway_passes_the_22_server_scenarios_that_apply():
    sandbox = {"system": [sys.prefix, sys.base_prefix, str(CONFORMING)]}
    server = McpServer("test", command=[sys.executable, "-I", str(CONFORMING)], lock="mcp.lock.json")
    await server.lock(sandbox=sandbox)
    policy = {"tools": {"test.read_resource": {"arguments": {"uri": {"is": "text"}}}}}
    async with Runtime() as runtime:
        agent = Agent("a", tools=server._offered, policy=policy, sandbox=sandbox)
        passed = await scenarios(gateway_for(agent, runtime, None, None))
    assert {name for name in passed if not passed[name]} == NOT_CARRIED and len(passed.keys() - NOT_CARRIED) == 22
    assert cli("ledger", "audit", LEDGER).exit_code == 0


async def test_a_served_agent_passes_the_5_scenarios_that_need_no_fixture():
    async with Runtime() as runtime:
        passed = await scenarios(server_for(Service(support(), runtime), None))
    assert all(passed[name] for name in ANY_SERVER)


SIGNING_IN = """metadata-default metadata-var1 metadata-var2 metadata-var3 scope-from-www-authenticate
    scope-from-scopes-supported scope-omitted-when-undefined scope-step-up scope-retry-limit token-endpoint-auth-basic
    token-endpoint-auth-post token-endpoint-auth-none pre-registration resource-mismatch client-credentials-basic
    2025-03-26-oauth-endpoint-fallback"""


@pytest.mark.parametrize(
    "scenario", ["initialize", "tools_call", "sse-retry", *(f"auth/{each}" for each in SIGNING_IN.split())]
)
def test_our_client_passes_the_client_scenarios_that_apply(scenario):
    node, script = official("conformance")[0]
    words = [node, *ON_LOOPBACK, script, "client", "--scenario", scenario]
    done = subprocess.run([*words, "--command", f"{sys.executable} {CONFORMING}"], capture_output=True, text=True)
    assert done.returncode == 0 and "OVERALL: PASSED" in done.stdout + done.stderr, done.stdout + done.stderr
