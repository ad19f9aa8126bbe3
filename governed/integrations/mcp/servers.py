"""`McpServer`: one server as an agent declares it."""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from msgspec import to_builtins

from governed.agent.compile.defining_files import calling_file
from governed.agent.compile.inputs import Policies, policies_of
from governed.agent.loading.agent_file import Reader, placed
from governed.agent.skills.skill import Skill
from governed.agent.skills.tool_skill import tool_skill
from governed.errors import BuildError, suggest
from governed.formats.node import DocumentNode
from governed.formats.text import quoted
from governed.integrations.endpoint import ENDPOINT_KEYS, Endpoint, read_endpoint
from governed.integrations.extras import needing
from governed.integrations.mcp.declaration import Declaration
from governed.integrations.mcp.lock_file import AGAIN, LOCK, ServerOffer, read_lock, write_lock
from governed.integrations.mcp.oauth_settings import read_oauth
from governed.integrations.mcp.tools import LockedTool, feature_tools
from governed.tools.declaring import Tool, copy_with
from governed.tools.toolset import ToolSet

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,47}")
_SECRET = re.compile(
    r"://[^/:@\0]*:[^/@\0]+@|(\0--?|[?&])[\w-]{0,32}(api[_-]?key|token|secret|password)[=\0][^-]", re.I
)


class McpServer:
    """Give `command` or `url`. Among an agent's tools it stands for all its locked ones; `only` takes some.

    `policy` is what a local server's process may reach, in place of the agent's. `lock` defaults to `mcp.lock.json`
    beside the file that makes this object. `idempotent` lists the tools that are safe to repeat, by the server's names.
    """

    def __init__(
        self,
        name: str,
        *,
        command: Sequence[str] | None = None,
        policy: Policies = None,
        url: str | None = None,
        transport: Literal["http", "sse"] | None = None,
        token_env: str | None = None,
        headers_env: Mapping[str, str] | None = None,
        timeout: float = 300,
        lock: str | os.PathLike[str] | None = None,
        idempotent: Sequence[str] = (),
        oauth: bool | Mapping[str, Any] = False,
    ) -> None:
        if not isinstance(name, str) or not _NAME.fullmatch(name):
            raise BuildError(f"{name!r:.60} can't name a server", "Use a letter, then letters, digits, `_` and `-`.")
        if (command is None) == (url is None):
            raise BuildError(f"the server {name} needs either `command` or `url`")
        if url is None and (transport or token_env or headers_env or oauth):
            advice = "To give a local server a variable, list it under `environment` in its `policy`."
            raise BuildError(f"the server {name} has a `command`, so it takes no transport, token or header", advice)
        if url is not None and policy is not None:
            raise BuildError(f"the server {name} is remote, so no `policy` can hold its process")
        if command is not None and (isinstance(command, str) or not command or not all(map(_is_word, command))):
            raise BuildError(f"the command of {name} must be a list: the program, then each argument")
        if _SECRET.search("\0".join(command or ())):
            advice = "Have the server read it from a variable, and list that under `environment` in its `policy`."
            raise BuildError(f"the command of {name} seems to hold a secret, which would go into the manifest", advice)
        if transport not in (None, "http", "sse") or not 0 < timeout < 1e9:
            raise BuildError(f"the server {name}: `transport` is http or sse, and `timeout` a number of seconds")
        if oauth and token_env:
            raise BuildError(f"the server {name} has both `oauth` and `token_env`", "Keep one way to sign in.")
        self.name = name
        self._idempotent = {idempotent} if isinstance(idempotent, str) else set(idempotent)
        self._declaration = Declaration(
            name=name,
            command=list(command or ()),
            policies=policies_of(policy),
            endpoint=None if url is None else Endpoint(url, token_env, headers_env),
            is_sse=transport == "sse",
            timeout=timeout,
            lock=Path(lock or Path(calling_file() or "").with_name(LOCK)).absolute(),
            oauth=read_oauth(DocumentNode.of(oauth, "oauth")),
        )

    def __iter__(self) -> Iterator[Tool]:
        return iter(self._locked)

    def only(self, *names: str) -> ToolSet:
        """By their names in the manifest, such as `files_read_file` or `files.read_resource`."""
        return self._offered.only(*names)

    def skills(self, *names: str) -> list[Skill]:
        """Each tool, or each one named, as a skill that calls it with the run's input and asks no model."""
        return [tool_skill(each.name, each) for each in (self.only(*names) if names else self)]

    async def lock(self, *, policy: Policies = None, sandbox: Mapping[str, Any] | None = None) -> None:
        """Start or reach the server, and pin its tools. `policy` and `sandbox` are those of the agent to be."""
        with needing("mcp", "Locking an MCP server"):
            from governed.integrations.mcp.discovery import discover

        offer = await discover(self._declaration, policies_of(policy), sandbox or {}, ".", None)
        for tool, why in offer.left_out.items():
            logging.getLogger("governed").warning("%s's tool %s is left out: %s", self.name, quoted(tool), why)
        file = self._declaration.lock
        write_lock(file, read_lock(file) | {self.name: offer})

    async def login(self, *, open_url: Callable[[str], Awaitable[object]] | None = None) -> None:
        """Have a person sign in, by default in this machine's browser. The tokens are kept beside the lock."""
        with needing("mcp", "Signing in to an MCP server"):
            from governed.integrations.mcp.discovery import log_in

        await log_in(self._declaration, None, open_url)

    def __repr__(self) -> str:
        return f"<McpServer {self.name}>"

    @cached_property
    def _offer(self) -> ServerOffer:
        file = self._declaration.lock
        if (offer := read_lock(file).get(self.name)) is None:
            raise BuildError(f"the server {self.name} isn't in {file.name}", AGAIN)
        return offer

    @cached_property
    def _as_locked(self) -> Declaration:
        return replace(self._declaration, instructions=self._offer.instructions)

    @cached_property
    def _locked(self) -> ToolSet:
        pins = self._offer.tools
        if unknown := self._idempotent - pins.keys():
            raise BuildError(f"the server {self.name} has no tool `{min(unknown)}`", suggest(min(unknown), pins))
        tools = (LockedTool(self._as_locked, name, pin) for name, pin in pins.items())
        return ToolSet(copy_with(each, idempotent=each.own_name in self._idempotent) for each in tools)

    @cached_property
    def _offered(self) -> ToolSet:
        return self._locked + feature_tools(self._as_locked)


def declaration_of(server: McpServer) -> Declaration:
    return server._declaration  # noqa: SLF001


def _all_tools_of(server: McpServer) -> ToolSet:
    return server._offered  # noqa: SLF001


def read_servers(node: DocumentNode, reader: Reader) -> list[McpServer]:
    """The key `mcp` of an agent file."""
    servers = []
    for name, entry in node.mapping().items():
        keys = entry.mapping(("command", "policy", "transport", "idempotent", "oauth", *ENDPOINT_KEYS))
        arguments = read_endpoint(keys)
        if "command" in keys:
            arguments["command"] = words = keys["command"].texts()
            if isinstance(keys["command"].value, str) and " " in words[0]:
                keys["command"].fail("no shell reads a command", "Write it as a list: [program, argument, …].")
        if "policy" in keys:
            arguments["policy"] = reader.policies(keys["policy"]) or {}  # with nothing in it, it grants nothing
        if "idempotent" in keys:
            arguments["idempotent"] = keys["idempotent"].texts()
        if "transport" in keys:
            arguments["transport"] = keys["transport"].choice(("http", "sse"))
        if "oauth" in keys and (oauth := read_oauth(keys["oauth"])):
            arguments["oauth"] = to_builtins(oauth) or True
        with placed(entry):
            servers.append(McpServer(name, lock=reader.folder / LOCK, **arguments))
    return servers


def read_tools(node: DocumentNode, reader: Reader) -> Iterator[Tool]:
    for server in read_servers(node, reader):
        yield from _all_tools_of(server)


def _is_word(word: object) -> bool:
    return isinstance(word, str) and "\0" not in word
