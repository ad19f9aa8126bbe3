"""`AccessMiddleware`: the ASGI wrapper that every request to every surface passes first."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Collection

from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from governed.integrations.web.access import Access, rules_of
from governed.integrations.web.oidc import ProviderUnavailable
from governed.policy.principal import Principal, owner_of

_PRINCIPAL = "governed.principal"


class Refusal(Exception):
    """An HTTP error, whose message is fit for the caller."""

    def __init__(self, status: int, message: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(message)
        self.response = JSONResponse({"error": message}, status, headers)


class AccessMiddleware:
    """`public` are the paths that anyone may GET. Anyone may POST to `sign_in`, at the rate of a stranger.

    They still get the checks of Host and Origin. `challenge` gives a 401's WWW-Authenticate.
    """

    def __init__(
        self,
        app: ASGIApp,
        access: Access,
        public: Collection[str] = (),
        sign_in: str | None = None,
        challenge: Callable[[Request], str] | None = None,
    ) -> None:
        self._app = app
        self._rules = rules_of(access)
        self._public = public
        self._sign_in = sign_in
        self._challenge = challenge
        self._rates = _Rates(self._rules.per_minute)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        if scope["type"] != "http":
            return await send({"type": "websocket.close"})
        request = Request(scope)
        try:
            self._check_place(request)
            path = scope["path"].removeprefix(scope.get("root_path", ""))
            if (request.method, path) == ("POST", self._sign_in):
                self._count(request, None)
                receive = await self._read_ahead(request, receive)
            elif request.method != "GET" or path not in self._public:
                scope = {**scope, _PRINCIPAL: await self._admit(request)}
                receive = await self._read_ahead(request, receive)
        except Refusal as refusal:
            return await refusal.response(scope, receive, send)
        return await self._app(scope, receive, send)

    def _check_place(self, request: Request) -> None:
        """A page elsewhere can make a browser call loopback, under its own Origin or under a name that it rebinds."""
        hosts = request.headers.getlist("host")
        if len(hosts) != 1 or not self._rules.has_host(hosts[0]):
            raise Refusal(421, "this server isn't set up for that Host; list it in `hosts`, or with --allow-host")
        if not all(self._rules.has_origin(origin, hosts[0]) for origin in request.headers.getlist("origin")):
            raise Refusal(403, "pages of that Origin may not call this server")

    async def _admit(self, request: Request) -> Principal:
        try:
            principal = await self._rules.identify(request)
        except ProviderUnavailable as error:
            raise Refusal(503, error.message) from None
        self._count(request, principal)
        if principal is None:
            challenge = self._challenge(request) if self._challenge else "Bearer"
            raise Refusal(401, "this needs a valid bearer token or sign-in", {"WWW-Authenticate": challenge})
        return principal

    def _count(self, request: Request, principal: Principal | None) -> None:
        """Strangers are counted by address, apart from principals, so that they can't use up anyone's turns."""
        address = request.client.host if request.client else ""
        caller = ("principal", owner_of(principal)) if principal else ("address", address)
        if wait := self._rates.wait(caller):
            message = f"the rate is over the limit per_minute ({self._rules.per_minute:,})"
            raise Refusal(429, message, {"Retry-After": str(math.ceil(wait))})

    async def _read_ahead(self, request: Request, receive: Receive) -> Receive:
        """The whole body first, so that nothing behind this starts on one that turns out too large."""
        most, stated = self._rules.max_bytes, request.headers.get("content-length", "")
        too_large = stated.isdecimal() and (len(stated) > 18 or int(stated) > most)
        body, more = bytearray(), True
        while more and not too_large:
            if (message := await receive())["type"] != "http.request":
                raise Refusal(400, "the request was cut short")
            body += message.get("body", b"")
            more = message.get("more_body", False)
            too_large = len(body) > most
        if too_large:
            raise Refusal(413, f"the request is over the limit max_bytes ({most:,})")
        unread: list[Message] = [{"type": "http.request", "body": bytes(body)}]

        async def again() -> Message:
            return unread.pop() if unread else await receive()

        return again


def principal_of(scope: Scope) -> Principal:
    principal: Principal = scope[_PRINCIPAL]
    return principal


class _Rates:
    """A bucket for each caller, which holds a minute's requests and refills evenly."""

    def __init__(self, per_minute: int) -> None:
        self._cost = 60 / per_minute
        self._full_at: dict[object, float] = {}
        self._swept = time.monotonic()

    def wait(self, caller: object) -> float:
        """Count a request and return 0, or else the seconds until one would be let in."""
        now = time.monotonic()
        if now > self._swept + 60:
            self._full_at = {key: at for key, at in self._full_at.items() if at > now}
            self._swept = now
        owed = max(self._full_at.get(caller, now) - now, 0) + self._cost
        if owed > 60 + self._cost / 2:
            return owed - 60
        self._full_at[caller] = now + owed
        return 0
