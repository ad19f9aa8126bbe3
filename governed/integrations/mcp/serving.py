"""Serves the gateway or an agent's skills, on standard input and output or over Streamable HTTP."""

from __future__ import annotations

import asyncio
import os
import stat
import sys
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import partial
from typing import Any

from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.types.version import MODERN_PROTOCOL_VERSIONS
from starlette.routing import Route, Router
from starlette.types import ASGIApp

from governed.agent import Agent
from governed.integrations.mcp.asking import Request
from governed.integrations.mcp.http_sessions import EndSession, HttpSessions
from governed.integrations.mcp.pipes import MessageLines
from governed.integrations.mcp.protected_resource import ProtectedResource
from governed.integrations.mcp.shortcuts import Incoming
from governed.integrations.web import readiness
from governed.integrations.web.access import Access, rules_of
from governed.integrations.web.middleware import AccessMiddleware, principal_of
from governed.policy.principal import Principal
from governed.runtime import Runtime
from governed.sandbox.process import LINE_BYTES

PATH = "/mcp"


class AgentServer(Server):
    """`incoming` takes the plain calls on a pipe, and `end_session` is told of each HTTP session that has ended."""

    def __init__(
        self,
        agent: Agent[Any, Any],
        lifespan: Any,
        handlers: Mapping[str, Any],
        incoming: Incoming | None = None,
        end_session: EndSession | None = None,
        instructions: str = "",
    ) -> None:
        super().__init__(
            agent.name, version=agent.manifest().hash, instructions=instructions or None, lifespan=lifespan, **handlers
        )
        self.middleware.clear()  # the SDK's spans; the runtime's own telemetry has each call
        self.incoming = incoming
        self.end_session = end_session


def caller_of(request: Request, on_stdio: Principal | None) -> tuple[Principal | None, str | None]:
    """Who made the request, and in which HTTP session if in any."""
    if (http := request.request) is None:
        return on_stdio, None
    has_session = request.protocol_version not in MODERN_PROTOCOL_VERSIONS
    return principal_of(http.scope), http.headers.get("mcp-session-id") if has_session else None


def app_for(server: AgentServer, access: Access, runtime: Runtime | None = None) -> ASGIApp:
    """Our middleware checks Host, Origin and size, in place of the SDK."""
    rules = rules_of(access)
    sessions = HttpSessions(server, rules.max_bytes, server.end_session)
    resource = ProtectedResource(PATH, server.name, rules.provider.settings) if rules.provider else None
    public = [*(resource.routes() if resource else ()), *([readiness.route_for(runtime)] if runtime else ())]
    router = Router([Route(PATH, sessions), *public], lifespan=sessions.lifespan)
    paths = [route.path for route in public]
    return AccessMiddleware(router, access, paths, challenge=resource.challenge if resource else None)


async def serve_stdio(server: AgentServer) -> None:
    """Until the client closes its end."""
    transport: AbstractAsyncContextManager[Any] = (
        _pipes(server.incoming) if all(map(_is_pipe, (0, 1))) else stdio_server()
    )
    async with transport as (reading, writing):
        await server.run(reading, writing, server.create_initialization_options())


@asynccontextmanager
async def _pipes(calls: Incoming | None) -> AsyncIterator[tuple[MessageLines, MessageLines]]:
    """The SDK's own transport goes through a thread for each line. As there, what a tool prints goes to stderr."""
    loop, reader = asyncio.get_running_loop(), asyncio.StreamReader(LINE_BYTES)
    with open(os.dup(0), "rb", buffering=0) as incoming, open(os.dup(1), "wb", buffering=0) as outgoing:
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)
        reading, _ = await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), incoming)
        protocol = asyncio.StreamReaderProtocol(asyncio.StreamReader())
        writing, _ = await loop.connect_write_pipe(lambda: protocol, outgoing)
        writer = asyncio.StreamWriter(writing, protocol, None, loop)
        lines = MessageLines(reader, writer, _complain, partial(calls.take, writer) if calls else None)
        try:
            yield lines, lines
        finally:
            reading.close()
            writing.close()
            await asyncio.sleep(0)


def _is_pipe(descriptor: int) -> bool:
    """Node gives its children a socket for each stream. One socket for both is left to the SDK."""
    mode = os.fstat(descriptor).st_mode
    return os.name == "posix" and not os.path.sameopenfile(0, 1) and (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode))


def _complain(line: bytes) -> None:
    if line.strip():
        print(f"warning: the client sent a line that isn't MCP: {line[:80]!r}", file=sys.stderr)
