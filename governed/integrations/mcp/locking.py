"""Asks servers what they offer, for the lock. A local one is in its sandbox here too."""

from __future__ import annotations

import os
import shutil
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from mcp import types

from governed.agent.loading.agent_file import read_keys
from governed.errors import BuildError, ToolError
from governed.formats import strict_json
from governed.formats.node import DocumentNode
from governed.integrations.mcp.connection import Connection
from governed.integrations.mcp.lock_file import LOCK, Pins, read_lock, write_lock
from governed.integrations.mcp.programs import FETCHERS, how_to_start
from governed.integrations.mcp.servers import read_servers
from governed.policy.decide import Decision, decide_url
from governed.policy.facts import UrlFact
from governed.policy.gather import workspace_at
from governed.policy.layer import Layer
from governed.policy.policy import Policy, granting, written
from governed.policy.policy_spec import PolicySpec
from governed.policy.rules import Rules
from governed.runtime.state.choosing import FOLDER
from governed.sandbox.process import Sandbox
from governed.sandbox.settings import read_settings, search_path, terms_of

if TYPE_CHECKING:
    from governed.integrations.mcp.servers import McpServer

_LISTING_SECONDS = 60


async def lock_agent(file: str, profile: str | None, workspace: str) -> dict[str, tuple[Pins, Pins]]:
    """Each server's tools, before and now. Unless every server answers, the lock stays as it was."""
    _, keys, reader = read_keys(file, profile)
    if not (servers := read_servers(keys["mcp"], reader) if "mcp" in keys else []):
        raise BuildError(f"{file} names no MCP server", "List each under `mcp`.")
    policies = reader.policies(keys["policy"]) if "policy" in keys else []
    settings = read_settings(keys["sandbox"]) if "sandbox" in keys else {}
    proxy = keys["proxy"].text() if "proxy" in keys else None
    before = read_lock(reader.folder / LOCK)
    now = {}
    for server in servers:
        try:
            now[server.name] = await discover(server, policies, settings, workspace, proxy)
        except ToolError as error:
            raise ToolError(error.message, f"{error.advice}\n{_remedy(server, settings)}".strip()) from None
    write_lock(reader.folder / LOCK, (before if "profiles" in keys else {}) | now)  # a profile may have other servers
    return {name: (before.get(name, {}), pins) for name, pins in now.items()}


async def discover(
    server: McpServer, policies: Sequence[Policy], settings: Mapping[str, Any], workspace: str, proxy: str | None
) -> Pins:
    sandbox = None if server._endpoint else _sandbox(server._policies or policies, settings, workspace, proxy)
    connection = Connection(server, sandbox, proxy, _decline)
    try:
        pins = await connection.use(connection.pins, min(server._timeout, _LISTING_SECONDS))
    except ToolError as error:
        cause, _, words = error.message.partition("\n")
        raise ToolError(cause, words) from None
    finally:
        await connection.aclose()
    try:
        strict_json.check({"servers": {"": {"tools": pins}}})
    except ValueError as error:
        raise ToolError(f"The tools of the server {server.name} can't be locked: {error}.") from None
    return pins


def _remedy(server: McpServer, settings: Mapping[str, Any]) -> str:
    """A sandbox has neither the user's PATH nor a package registry."""
    if server._endpoint:
        return ""
    program, terms = server._command[0], terms_of(settings)
    is_found = shutil.which(program, path=os.pathsep.join(search_path(terms)))
    if os.path.basename(program) not in FETCHERS and (is_found or os.path.dirname(program)):
        return ""
    return f"The server {server.name} starts in the sandbox. {how_to_start(server._command, terms.system)}"


def _sandbox(policies: Sequence[Policy], settings: Mapping[str, Any], workspace: str, proxy: str | None) -> Sandbox:
    """With no run there is no ledger, so it may write nothing but its own scratch folder."""
    first, *rest = [written(policy).spec for policy in policies] or [PolicySpec()]
    layers = tuple(Layer("policy", data) for data in (granting(first), *rest))
    terms = terms_of(read_settings(DocumentNode.of(settings, "sandbox")), (first, *rest))
    place = workspace_at(os.path.expanduser(workspace), [FOLDER, os.path.join(workspace, FOLDER)])

    async def admit(url: UrlFact) -> Decision:
        return decide_url(Rules("", "", None, (), layers), url)

    return Sandbox(layers, place, terms, admit, may_write=False, proxy=proxy)


async def _decline(*_: object) -> types.ErrorData:
    """We say that we can sample, since some servers list more tools when a client does."""
    return types.ErrorData(code=types.INVALID_REQUEST, message="No model is there to ask")
