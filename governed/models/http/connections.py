"""The HTTP connections that a runtime keeps open to models.

httpx's pool looks at every connection for every request, and collapses under a few hundred runs. So each transport here
holds one connection, and a request borrows a whole transport.
"""

from __future__ import annotations

import asyncio
import ssl
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import httpx

_MOST_IDLE = 256  # to one server
_IDLE_SECONDS = 30


class Connections:
    """Belongs to one event loop. It follows no redirect, keeps no cookie and reads no proxy variable."""

    def __init__(self) -> None:
        self._idle: defaultdict[tuple[object, ...], list[httpx.AsyncBaseTransport]] = defaultdict(list)

    @asynccontextmanager
    async def send(
        self, request: httpx.Request, proxy: str | None, tls: ssl.SSLContext
    ) -> AsyncIterator[httpx.Response]:
        idle = self._idle[request.url.scheme, request.url.netloc, proxy, tls]
        transport = idle.pop() if idle else _transport(tls, proxy)
        try:
            response = await transport.handle_async_request(request)
            yield response
            await response.aclose()
        except BaseException:  # a transport that was stopped halfway would hang whoever took it next
            await asyncio.shield(transport.aclose())
            raise
        if len(idle) < _MOST_IDLE:
            idle.append(transport)
        else:
            await transport.aclose()

    async def aclose(self) -> None:
        """Close every connection."""
        while self._idle:
            for transport in self._idle.popitem()[1]:
                await transport.aclose()


def _transport(tls: ssl.SSLContext, proxy: str | None) -> httpx.AsyncBaseTransport:
    import httpx

    from governed.models.http.direct import DirectTransport

    if proxy is None:
        return DirectTransport(tls, _IDLE_SECONDS)
    return httpx.AsyncHTTPTransport(
        verify=tls,
        proxy=proxy,
        trust_env=False,
        limits=httpx.Limits(max_connections=1, keepalive_expiry=_IDLE_SECONDS),
    )
