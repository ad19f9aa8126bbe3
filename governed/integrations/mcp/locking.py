"""Writes the lock for every server that an agent file names."""

from __future__ import annotations

import os
import shutil
from collections.abc import Mapping
from typing import Any

from governed.agent.loading.agent_file import read_keys
from governed.errors import BuildError, InputError, ToolError, suggest
from governed.integrations.mcp.declaration import Declaration
from governed.integrations.mcp.discovery import discover, log_in
from governed.integrations.mcp.lock_file import LOCK, ServerOffer, read_lock, write_lock
from governed.integrations.mcp.programs import FETCHERS, how_to_start
from governed.integrations.mcp.servers import declaration_of, read_servers
from governed.sandbox.settings import read_settings, search_path, terms_of


async def lock_agent(file: str, profile: str | None, workspace: str) -> dict[str, tuple[ServerOffer, ServerOffer]]:
    """Each server's tools, before and now. Unless every server answers, the lock stays as it was."""
    _, keys, reader = read_keys(file, profile)
    if not (servers := read_servers(keys["mcp"], reader) if "mcp" in keys else []):
        raise BuildError(f"{file} names no MCP server", "List each under `mcp`.")
    policies = reader.policies(keys["policy"]) if "policy" in keys else []
    settings = read_settings(keys["sandbox"]) if "sandbox" in keys else {}
    proxy = keys["proxy"].text() if "proxy" in keys else None
    before = read_lock(reader.folder / LOCK)
    now = {}
    for server in map(declaration_of, servers):
        try:
            now[server.name] = await discover(server, policies, settings, workspace, proxy)
        except ToolError as error:
            raise ToolError(error.message, f"{error.advice}\n{_remedy(server, settings)}".strip()) from None
    write_lock(reader.folder / LOCK, (before if "profiles" in keys else {}) | now)  # a profile may have other servers
    return {name: (before.get(name, ServerOffer({})), offer) for name, offer in now.items()}


async def log_in_to(file: str, profile: str | None, wanted: str | None) -> list[str]:
    """To the server named, or to each that a person signs in to. Gives their names."""
    _, keys, reader = read_keys(file, profile)
    servers = map(declaration_of, read_servers(keys["mcp"], reader) if "mcp" in keys else [])
    found = {each.name: each for each in servers if each.oauth and not each.oauth.grant}
    if not found or (wanted and wanted not in found):
        advice = suggest(wanted, found) if wanted and found else "Give a remote server `oauth: true`."
        raise InputError(f"{file} names no such server that a person signs in to", advice)
    for name in (names := [wanted] if wanted else [*found]):
        await log_in(found[name], keys["proxy"].text() if "proxy" in keys else None)
    return names


def _remedy(server: Declaration, settings: Mapping[str, Any]) -> str:
    """A sandbox has neither the user's PATH nor a package registry."""
    if server.endpoint:
        return ""
    program, terms = server.command[0], terms_of(settings)
    is_found = shutil.which(program, path=os.pathsep.join(search_path(terms)))
    if os.path.basename(program) not in FETCHERS and (is_found or os.path.dirname(program)):
        return ""
    return f"The server {server.name} starts in the sandbox. {how_to_start(server.command, terms.system)}"
