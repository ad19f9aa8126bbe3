"""Carries an allowed call to its server. Each run has connections of its own, made when they are first needed."""

from __future__ import annotations

import time
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any, cast

from mcp import Client, MCPError, types
from mcp.shared.dispatcher import ProgressFnT

from governed.errors import ToolError
from governed.integrations.mcp.connection import Connection, Delivery
from governed.integrations.mcp.declaration import Declaration, PinnedTool
from governed.integrations.mcp.listing import as_data, every_page
from governed.integrations.mcp.lock_file import AGAIN, is_as_pinned
from governed.integrations.mcp.result_text import result_as_text
from governed.policy.decide import ALLOW, DENY, Decision
from governed.policy.facts import UrlFact
from governed.sandbox.machine import NotStarted
from governed.tools.context import Context, Permit, permit_of

_OWN_SHARE = 0.95  # of the call's time. The guard's timer would leave no room to say what the server last said.
_HEALTH_SECONDS = 2  # for a server that left a call unanswered to show that it still serves


@dataclass
class Relay:
    """What a gateway adds to one call: a way back to its client, and a place for the server's whole result."""

    sample: Callable[[str, types.CreateMessageRequestParams], Awaitable[Any]]  # by server, and through the guard
    ask_model: Callable[[dict[str, Any]], Awaitable[Any]]
    progress: ProgressFnT | None = None
    result: Any = None


relay: ContextVar[Relay | None] = ContextVar("relay", default=None)


@dataclass(eq=False)
class _Call:
    permit: Permit
    relay: Relay | None
    refusals: list[str] = field(default_factory=list)


async def call(server: Declaration, wanted: PinnedTool | str, context: Context, arguments: dict[str, Any]) -> Any:
    """`wanted` is one of the server's tools, or the name of a feature such as `read_resource`."""
    permit = permit_of(context)
    current = _Call(permit, None if permit.rules.is_lookup else relay.get())  # no client hears of a lookup
    if wanted == "sample":
        if current.relay is None:
            raise ToolError("Only a server can ask for this, and only through a gateway.")
        result, note = await current.relay.ask_model(arguments), ""
    else:
        held, key = current.permit.held, (server, current.permit.rules.process_layers)
        link = cast(_Link, held.get(key) or held.setdefault(key, _Link(server)))
        result, note = await link.send(wanted, arguments, current)
    failed = isinstance(result, types.CallToolResult) and result.is_error
    if failed and note:
        result.content.append(types.TextContent(text=note))
    if current.relay:
        current.relay.result = result
    if failed:
        raise ToolError(result_as_text(result))
    if permit.rules.is_lookup and (data := getattr(result, "structured_content", None)) is not None:
        is_wrapped = isinstance(data, dict) and data.keys() == {"result"}  # as SDKs send what isn't an object
        return data["result"] if is_wrapped else data
    return result_as_text(result)


class _Link:
    """One run's way to one server, over one connection after another."""

    def __init__(self, server: Declaration) -> None:
        self._server = server
        self._connections: list[Connection] = []
        self._terms: object = None  # what flows allowed when the latest was made
        self._calls: list[_Call] = []  # under way

    async def send(self, wanted: PinnedTool | str, arguments: dict[str, Any], current: _Call) -> tuple[Any, str]:
        """The result, and a note on what the sandbox withheld."""

        async def work(client: Client) -> Any:
            if isinstance(wanted, str):
                delivery.sent = True
                return await _use_feature(client, wanted, arguments)
            offered = (await connection.pins(client)).get(wanted.own_name)
            if offered is None or not is_as_pinned(offered, wanted.pin):
                fault = "has changed since it was locked" if offered else "is no longer offered by its server"
                raise NotStarted(f"The tool {wanted.name} {fault}, so it wasn't called.", AGAIN)
            progress = current.relay.progress if current.relay else None
            delivery.sent = True
            return await connection.call_tool(client, wanted.own_name, arguments, progress)

        delivery, seconds = Delivery(), float(current.permit.rules.spec.timeout or 0) * _OWN_SHARE
        deadline = time.monotonic() + seconds
        self._calls.append(current)
        try:
            if self._connections:
                await self._connections[-1].check_health(min(_HEALTH_SECONDS, seconds / 4))
            connection, withheld = await self._connection(current)
            result = await connection.use(work, deadline - time.monotonic(), delivery)
        finally:
            self._calls.remove(current)
        if isinstance(result, types.CallToolResult) and result.is_error:
            current.permit.advice = connection.advice()
        return result, " ".join([withheld, *dict.fromkeys(current.refusals)]).strip()

    async def aclose(self) -> None:
        for connection in list(self._connections):
            await connection.aclose()
            if connection in self._connections:
                self._connections.remove(connection)

    async def _connection(self, current: _Call) -> tuple[Connection, str]:
        """A process keeps its right to write, and its open sockets. So when a flow takes either away, it is ended."""
        permit, rules = current.permit, current.permit.rules
        sandbox, withheld = permit.sandbox() if rules.sandbox else (None, "")
        terms = sandbox and (sandbox.may_write, permit.flow_against("network") is None)
        while self._connections and (terms != self._terms or self._connections[-1].is_closed):
            await self.aclose()
        if not self._connections:
            may_sample = current.relay and f"{self._server.name}.sample" in rules.allowlist
            sandbox = sandbox and replace(sandbox, admit=self._admit)
            self._connections = [Connection(self._server, sandbox, permit.proxy, self._sample if may_sample else None)]
            self._terms = terms
        return self._connections[-1], withheld

    async def _admit(self, url: UrlFact) -> Decision:
        """A connection is recorded under the latest call. Between calls there is none to record it under."""
        if not self._calls:
            return Decision(DENY, "idle", "A server may connect only while it serves a call.")
        current = self._calls[-1]
        if (decision := await current.permit.admit(url)).verdict is not ALLOW:
            current.refusals.append(decision.reason)
        return decision

    async def _sample(self, _: object, request: types.CreateMessageRequestParams) -> Any:
        if not self._calls or (way := self._calls[-1].relay) is None:
            return types.ErrorData(code=types.INVALID_REQUEST, message="A server may ask only while it serves a call")
        return await way.sample(self._server.name, request)


async def _use_feature(client: Client, feature: str, arguments: dict[str, Any]) -> Any:
    has = client.server_capabilities
    match feature:
        case "read_resource":
            return await client.read_resource(arguments["uri"])
        case "get_prompt":
            return await client.get_prompt(arguments["name"], arguments.get("arguments"))
        case "list_prompts":
            return {"prompts": await _listed(client.list_prompts, "prompts") if has.prompts else []}
    if not has.resources:
        return {"resources": [], "resourceTemplates": []}
    resources = await _listed(client.list_resources, "resources")
    templates = await _listed(client.list_resource_templates, "resource_templates")
    return {"resources": resources, "resourceTemplates": templates}


async def _listed(fetch: Callable[..., Awaitable[Any]], key: str) -> list[dict[str, Any]]:
    try:
        return [*map(as_data, await every_page(fetch, key))]
    except MCPError as error:
        if error.code != types.METHOD_NOT_FOUND:
            raise
        return []
