"""The five official servers, from a client's config to a useful call, with no edit but those that `mcp init` prints."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters, types

from tests.integrations.mcp.kit import command, text
from tests.kit import cli, web_server, write
from tests.real.mcp_servers import official, python_servers
from tests.real.programs import debian

pytestmark = pytest.mark.real


async def approve(*_):
    return types.ElicitResult(action="accept", content={"approve": True})


@pytest.fixture
def installed(work, monkeypatch):
    """As after a desktop client has run `npx` once, and the user has run `uv tool install`."""
    (node, _), (_, modules) = official("server-memory")
    (work.parent / "npm/_npx/0").mkdir(parents=True)
    (work.parent / "npm/_npx/0/node_modules").symlink_to(modules)
    monkeypatch.setenv("npm_config_cache", str(work.parent / "npm"))
    monkeypatch.setenv("PATH", os.pathsep.join([os.path.dirname(node), str(python_servers()), "/usr/bin"]))


async def test_each_goes_from_a_clients_config_to_a_useful_call(installed, work):
    write({"notes/a.md": "Hello", "shop/prices.txt": "1\n", "shop/.env": "Hidden"})
    for words in (
        ["init"],
        ["-c", "user.name=A", "-c", "user.email=a@example.com", "commit", "--allow-empty", "-mOne"],
    ):
        subprocess.run([debian("/usr/bin/git", "git"), *words], cwd="shop", check=True, capture_output=True)
    servers = {
        "files": {"command": "npx", "args": ["-y", "@modelcontextprotocol/server-filesystem", str(work / "notes")]},
        "memory": {"command": "npx", "args": ["-y", "@modelcontextprotocol/server-memory"]},
        "git": {"command": "uvx", "args": ["mcp-server-git", "--repository", str(work / "shop")]},
        "fetch": {"command": "uvx", "args": ["mcp-server-fetch", "--allow-private-ips"]},
        "time": {"command": "uvx", "args": ["mcp-server-time"]},
    }
    write({"client.json": json.dumps({"mcpServers": servers})})
    done = await command("mcp", "init", "--from", "client.json", "made")
    assert done.exit_code == 0 and "fetch takes URLs, and no host is granted" in done.stderr, done.output
    launch = StdioServerParameters(**json.loads(done.stdout)["mcpServers"]["governed"])

    with web_server(lambda _: (200, {"Content-Type": "text/plain"}, "A page")) as site:
        write({"made/policy.yaml": Path("made/policy.yaml").read_text().replace("allow: []", f"allow: ['{site.url}']")})
        assert cli("manifest", "generate", "made/agent.yaml", "-o", "made/manifest.json").exit_code == 0
        async with Client(launch, elicitation_callback=approve) as gateway:

            async def told(tool, **arguments):
                result = await gateway.call_tool(tool, arguments)
                assert not result.is_error, text(result)
                return text(result)

            shop = {"repo_path": str(work / "shop")}
            assert await told("files_read_text_file", path=str(work / "notes/a.md")) == "Hello"
            assert "prices.txt" in await told("git_git_status", **shop)
            await told("git_git_add", **shop, files=["prices.txt"])
            await told("git_git_commit", **shop, message="Add prices")
            assert "Add prices" in await told("git_git_log", **shop)
            assert (await gateway.call_tool("git_git_add", shop | {"files": [".env"]})).is_error
            await told("memory_create_entities", entities=[{"name": "Ana", "entityType": "user", "observations": []}])
            assert "Ana" in await told("memory_read_graph")
            assert "A page" in await told("fetch_fetch", url=f"{site.url}/page")
            zones = {"source_timezone": "UTC", "target_timezone": "Asia/Tokyo"}
            assert "T21:00" in await told("time_convert_time", time="12:00", **zones)
    assert "Ana" in Path("made/memory.jsonl").read_text()
    assert cli("ledger", "audit", "made/.governed/ledger").exit_code == 0
