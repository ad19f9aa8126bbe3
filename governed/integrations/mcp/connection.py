"""One live connection to one server, from its start to its end.

The SDK's client must be entered and left in one task, and calls come from many. So each connection has its own.
"""

from __future__ import annotations

import asyncio
import contextvars
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any, Literal, TypeVar
from weakref import WeakSet

import httpx2
from mcp import Client, MCPError, types
from mcp.client.oauth import OAuthError
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.dispatcher import ProgressFnT
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from governed import limits
from governed.errors import ToolError
from governed.formats.text import inert, quoted
from governed.guard.signals import Unanswered
from governed.integrations.endpoint import Endpoint, cause_of
from governed.integrations.mcp.declaration import Declaration
from governed.integrations.mcp.listing import ToolSieve, as_data, every_page
from governed.integrations.mcp.lock_file import Pins, pin_of
from governed.integrations.mcp.oauth import auth_for, explained
from governed.integrations.mcp.pipes import MessageLines
from governed.integrations.mcp.shortcuts import Outgoing
from governed.sandbox.machine import NotStarted
from governed.sandbox.process import Sandbox, start

T = TypeVar("T")
Sampler = Callable[[Any, types.CreateMessageRequestParams], Awaitable[Any]]

_LAST_WORDS_BYTES = 2_000
_PARTING_SECONDS = 0.5  # for a server to end by itself, or to finish what it was saying
_CLOSING_SECONDS = 5
_predating_discovery: WeakSet[Declaration] = WeakSet()  # the servers that end when they are sent `server/discover`


@dataclass(slots=True)
class Delivery:
    """Whether a call itself has left for the server, as opposed to what comes before it."""

    sent: bool = False


class _CredentialsRefused(httpx2.RequestError):
    """The SDK fails one request for an error of this family, and the whole connection for any other."""


class Connection:
    """It starts at once. Once it is closed it stays so, and the caller makes another."""

    def __init__(
        self, server: Declaration, sandbox: Sandbox | None, proxy: str | None, sampler: Sampler | None
    ) -> None:
        self._server, self._sandbox, self._proxy, self._sampler = server, sandbox, proxy, sampler
        self.failure: BaseException | None = None
        self.refusal: OAuthError | None = None  # the latest
        self._sieve = ToolSieve()
        self.left_out = self._sieve.left_out
        self._client: Client | None = None
        self._outgoing: Outgoing | None = None
        self._info = types.Implementation(name="governed", version=version("governed-runtime"))
        self._settled = asyncio.Event()  # it is ready, or never will be
        self._leaving = asyncio.Event()
        self._words = b""
        self._advice: Callable[[], str] = str
        self._pins: Pins | None = None
        self._changes = 0
        self._users = 0
        self._posts = 0  # over SSE, where the SDK doesn't say whether a message left
        self._is_suspect = False
        self._checking = asyncio.Lock()
        self._task = asyncio.create_task(self._live(), context=contextvars.Context())

    @property
    def is_closed(self) -> bool:
        return self._task.done() or self._leaving.is_set()

    def advice(self) -> str:
        """What the sandbox has refused a local server, and what to grant."""
        return self._advice()

    async def use(self, work: Callable[[Client], Awaitable[T]], seconds: float, delivery: Delivery | None = None) -> T:
        """Any failure is a `ToolError`, and `Unanswered` if the server may have acted on the call of `delivery`."""
        timer, posts_before = asyncio.timeout(seconds), self._posts
        self._users += 1
        try:
            async with timer:
                await self._settled.wait()
                if self._client is None:
                    raise self.failure or ConnectionError("it has ended")
                return await work(self._client)
        except Exception as error:
            if isinstance(error, NotStarted) or (isinstance(error, ToolError) and self._client):
                raise
            told = self._timed_out() if timer.expired() else await self._failed(error)
            never_left = self._server.is_sse and self.is_closed and self._posts == posts_before
            if delivery and delivery.sent and not (never_left or _was_refused(error)):
                raise Unanswered(told) from None
            raise ToolError(told) from None
        finally:
            self._users -= 1

    async def check_health(self, seconds: float) -> None:
        """After a call went unanswered, and once no other is under way, drop the server unless it answers at once."""
        if not self._is_suspect:
            return
        async with self._checking:
            if self._is_suspect and self._client and not self._users and not self.is_closed:
                try:
                    await asyncio.wait_for(self._client.list_tools(), seconds)
                except Exception:
                    self._drop()
                self._is_suspect = False

    def _timed_out(self) -> str:
        if self._client is None:
            self._drop()
        self._is_suspect = True
        return self._told(f"The server {self._server.name} didn't answer in time.")

    async def _failed(self, error: Exception) -> str:
        name = self._server.name
        if isinstance(error, OAuthError):
            self.refusal = error
            return self._told(f"The server {name} refused: {explained(error)}.")
        if isinstance(error, MCPError) and not isinstance(error, ConnectionClosedError | SessionNotFoundError):
            verb = "refused" if _was_refused(error) else "failed"
            return self._told(f"The server {name} {verb}: {cause_of(error)}.", words=False)
        pipe_closed = isinstance(error, ConnectionClosedError) and self._server.endpoint is None
        if self._users == 1 or pipe_closed or isinstance(error, SessionNotFoundError):
            await self.aclose()
        self._is_suspect = True
        cause = self.failure or error
        if isinstance(cause, ConnectionClosedError):
            cause = cause.__cause__ or cause
        return self._told(f"The server {name} failed: {cause_of(cause)}.")

    def _drop(self) -> None:
        self._task.cancel()
        self._leaving.set()

    async def call_tool(
        self, client: Client, name: str, arguments: dict[str, Any], progress: ProgressFnT | None
    ) -> types.CallToolResult:
        if self._outgoing and not progress and not self._sampler:
            return await self._outgoing.call(client.protocol_version, name, arguments)
        return await client.call_tool(name, arguments, progress_callback=progress)

    async def pins(self, client: Client) -> Pins:
        """What it offers now."""
        if (pins := self._pins) is None:
            changes, pins = self._changes, {}
            for tool in await every_page(client.list_tools, "tools") if client.server_capabilities.tools else ():
                if tool.name in pins:
                    raise ToolError(f"The server {self._server.name} lists two tools named {quoted(tool.name)}.")
                if as_data(tool).get("execution", {}).get("taskSupport") == "required":
                    self.left_out[tool.name] = "it runs only as a task, which outlives the call that is recorded"
                else:
                    pins[tool.name] = pin_of(as_data(tool))
            self._pins = pins if changes == self._changes else None
        return pins

    async def aclose(self) -> None:
        """By the time this returns, a local server's processes are gone."""
        self._leaving.set()
        if self._client:
            await asyncio.wait([self._task], timeout=_CLOSING_SECONDS)
        if not self._task.cancelling():
            self._task.cancel()
        await asyncio.wait([self._task])

    async def _live(self) -> None:
        server = self._server
        try:
            is_older = server.is_sse or server in _predating_discovery
            await self._serve("legacy" if is_older else "auto")
            if self._client is None and not (is_older or server.endpoint or isinstance(self.failure, NotStarted)):
                self.failure, self._words = None, b""
                _predating_discovery.add(server)
                await self._serve("legacy")
                if self._client is None:
                    _predating_discovery.discard(server)
        finally:
            self._settled.set()

    async def _serve(self, mode: Literal["legacy", "auto"]) -> None:
        try:
            client = Client(
                self._transport(),
                mode=mode,
                client_info=self._info,
                sampling_callback=self._sampler,  # type: ignore[arg-type]
                message_handler=self._heard,
                middleware=[self._sieve],
                validate_tool_results=False,
                cache=None,
            )
            async with client, asyncio.TaskGroup() as group:
                watching = group.create_task(self._watch(client))
                self._client = client
                self._settled.set()
                await self._leaving.wait()
                watching.cancel()
        except Exception as error:
            while isinstance(error, ExceptionGroup):
                error = error.exceptions[0]
            self.failure = self.failure or error

    def _transport(self) -> AbstractAsyncContextManager[Any]:
        if endpoint := self._server.endpoint:
            return self._remote(endpoint)
        assert self._sandbox
        return self._local(self._sandbox)

    @asynccontextmanager
    async def _remote(self, endpoint: Endpoint) -> AsyncIterator[Any]:
        auth = auth_for(self._server, self._proxy) if self._server.oauth else None
        http, most = endpoint.client(httpx2, self._proxy, lasting_streams=True, auth=auth), limits.MODEL_REPLY_BYTES
        if self._server.is_sse:
            http.event_hooks["request"].append(self._count_once_sent)
            async with sse_client(endpoint.url, httpx_client_factory=lambda **_: http, max_sse_event_size=most) as both:  # type: ignore[arg-type]
                yield both
        else:
            http.event_hooks["response"].insert(0, self._check_status)
            transport = streamable_http_client(
                endpoint.url, http_client=http, max_sse_event_size=most, keep_open_on_network_error=True
            )
            async with http, transport as both:
                yield both

    async def _count_once_sent(self, request: httpx2.Request) -> None:
        async def trace(event: str, _: object) -> None:
            self._posts += event.endswith("send_request_headers.started")

        if request.method == "POST":
            request.extensions["trace"] = trace

    async def _check_status(self, response: httpx2.Response) -> None:
        """A proxy's error page is no answer from the server, though the SDK would make it look like one."""
        if self._client is None or response.request.method != "POST":
            return
        status, is_json = response.status_code, response.headers.get("content-type", "").startswith("application/json")
        if status in (401, 403) and not self._server.oauth:
            told = f"it answered HTTP {status}; check its `token_env` or `headers_env`"
            raise _CredentialsRefused(told, request=response.request)
        if status > 500 or (status == 500 and not is_json):
            raise httpx2.RemoteProtocolError(f"it answered HTTP {status}")

    @asynccontextmanager
    async def _local(self, sandbox: Sandbox) -> AsyncIterator[Any]:
        async def attend() -> None:
            while chunk := await process.stderr.read(1 << 16):  # or a full pipe would stop it
                self._keep(chunk)
            status = await process.wait()
            self.failure = self.failure or ToolError(f"it ended with status {status}")
            if self._client:
                self._leaving.set()

        async with start(self._server.command, sandbox) as process:
            self._advice = process.advice
            self._outgoing = Outgoing(process.stdin, self._info)
            lines = MessageLines(process.stdout, process.stdin, self._keep, self._outgoing.take)
            attending = asyncio.create_task(attend())
            try:
                yield lines, lines
            finally:
                process.stdin.close()
                try:
                    if not self._task.cancelling():
                        await asyncio.wait([attending], timeout=_PARTING_SECONDS)
                finally:
                    attending.cancel()

    async def _watch(self, client: Client) -> None:
        """From the 2026 protocol on, a server tells of changes only those who ask."""
        tools = client.server_capabilities.tools
        if client.protocol_version in MODERN_PROTOCOL_VERSIONS and tools and tools.list_changed:
            with suppress(Exception):  # a model is shown only what the lock holds, whatever we fail to hear of
                async with client.listen(tools_list_changed=True) as changes:
                    async for _ in changes:
                        self._forget_tools()

    async def _heard(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._forget_tools()

    def _forget_tools(self) -> None:
        self._pins = None
        self._changes += 1

    def _keep(self, said: bytes) -> None:
        self._words = (self._words + said)[-_LAST_WORDS_BYTES:]

    def _told(self, text: str, words: bool = True) -> str:
        if words and (last := self._words.decode(errors="replace").strip()):
            text += " Its last words:\n" + inert(last, keep="\n\t")
        if self._server.endpoint:
            return self._server.endpoint.scrubbed(text)
        passed = self._sandbox.environment() if self._sandbox else {}
        secrets = [value for name, value in passed.items() if _may_be_secret(name, value)]
        for value in sorted(secrets, key=len, reverse=True):  # one may be part of another
            text = text.replace(value, "…")
        return text


def _was_refused(error: Exception) -> bool:
    """Whether the call is known to have been turned down, or never to have arrived."""
    if isinstance(error, ConnectionClosedError):
        unsent = httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError | _CredentialsRefused
        return isinstance(error.__cause__, unsent) and error.__cause__.request.method == "POST"  # a GET resumes a reply
    # With these two codes, the SDK stands in for a reply that it couldn't read.
    is_answer = isinstance(error, MCPError) and error.code not in (types.PARSE_ERROR, types.CONNECTION_CLOSED)
    return is_answer or isinstance(error, SessionNotFoundError | OAuthError)


def _may_be_secret(name: str, value: str) -> bool:
    """Hiding every short value, such as that of DEBUG=1, would leave a message unreadable."""
    is_named_so = any(word in name.upper() for word in ("KEY", "TOKEN", "SECRET", "PASS", "PWD"))
    return name != "PATH" and len(value) >= (4 if is_named_so else 16)
