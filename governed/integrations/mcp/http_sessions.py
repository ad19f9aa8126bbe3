"""The SDK's Streamable HTTP sessions as an ASGI app, which also says when each has ended.

The SDK has no public hook for that. So this watches for what the protocol shows: a DELETE that succeeds, or a session
that has been idle for longer than the SDK keeps one.
"""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
from mcp.server.auth.provider import AccessToken
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.types.version import MODERN_PROTOCOL_VERSIONS
from starlette.datastructures import Headers
from starlette.types import Message, Receive, Scope, Send

from governed.integrations.web.middleware import principal_of
from governed.policy.principal import owner_of

SessionKey = tuple[str | None, str | None]  # `owner_of` a principal, and a session's id
EndSession = Callable[[SessionKey], Awaitable[None]]

_MOST_SESSIONS = 256  # each may have a process for every server
_IDLE_SECONDS = 1_800.0
_GRACE_SECONDS = 1.0  # so that the SDK has dropped an idle session before its run ends


class HttpSessions:
    def __init__(self, server: Server, max_bytes: int, on_end: EndSession | None) -> None:
        self._manager = StreamableHTTPSessionManager(
            server, max_request_body_size=max_bytes, max_sessions=_MOST_SESSIONS, session_idle_timeout=_IDLE_SECONDS
        )
        self._on_end = on_end
        self._under_way: Counter[SessionKey] = Counter()
        self._idle: dict[SessionKey, asyncio.TimerHandle] = {}
        self._ending: set[asyncio.Future[None]] = set()

    @asynccontextmanager
    async def lifespan(self, _: object) -> AsyncIterator[None]:
        try:
            async with self._manager.run():
                yield
        finally:
            for timer in self._idle.values():
                timer.cancel()
            await asyncio.gather(*self._ending)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """The SDK lets only the user who opened a session use it, so the principal is its user."""
        principal, headers = principal_of(scope), Headers(scope=scope)
        user = AuthenticatedUser(AccessToken(token="", client_id=owner_of(principal), scopes=[]))
        scope = {**scope, "user": user}
        session = headers.get("mcp-session-id")
        if session is None or headers.get("mcp-protocol-version") in MODERN_PROTOCOL_VERSIONS:
            await self._manager.handle_request(scope, receive, send)
        else:
            await self._in_session((owner_of(principal), session), scope, receive, send)

    async def _in_session(self, key: SessionKey, scope: Scope, receive: Receive, send: Send) -> None:
        has_ended = False

        async def watch(message: Message) -> None:
            nonlocal has_ended
            if message["type"] == "http.response.start":
                was_deleted = scope["method"] == "DELETE" and message["status"] < 300
                has_ended = was_deleted or message["status"] == 404
            await send(message)

        self._under_way[key] += 1
        self._stop_timer(key)
        try:
            await self._manager.handle_request(scope, receive, watch)
        finally:
            self._under_way -= Counter([key])
            if has_ended:
                self._end(key)
            elif key not in self._under_way:
                self._idle[key] = asyncio.get_running_loop().call_later(_IDLE_SECONDS + _GRACE_SECONDS, self._end, key)

    def _stop_timer(self, key: SessionKey) -> None:
        if timer := self._idle.pop(key, None):
            timer.cancel()

    def _end(self, key: SessionKey) -> None:
        self._stop_timer(key)
        if self._on_end:
            ending = asyncio.ensure_future(self._on_end(key))
            self._ending.add(ending)
            ending.add_done_callback(self._ending.discard)
