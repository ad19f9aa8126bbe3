"""An httpx transport of one HTTP/1.1 connection, made of asyncio's sockets and llhttp's parser.

httpx's own spends three times as long on a request as all the rest of a step. It is still used for a proxy.
"""

from __future__ import annotations

import asyncio
import re
import ssl
from collections import deque
from collections.abc import AsyncIterator
from typing import cast

import httptools
import httpx

_HEAD_BYTES = 100 * 1024  # of a reply's status line and headers, and again of what follows its last chunk
_SECOND_ADDRESS_SECONDS = 0.25  # RFC 8305
_STALE_SECONDS = 0.1  # of rest, after which the server may have hung up unnoticed
_HEADER_NAME = re.compile(rb"[-!#$%&'*+.^_`|~0-9A-Za-z]+")
_ENDS_A_HEADER = re.compile(rb"[\0\r\n]")


class NotHttp(httpx.RemoteProtocolError):
    """Its text is the parser's, and repeats nothing of the reply."""


class DirectTransport(httpx.AsyncBaseTransport):
    """For one server, and one request at a time, whose body is at hand."""

    def __init__(self, tls: ssl.SSLContext, idle_seconds: float) -> None:
        self._tls = tls
        self._idle_seconds = idle_seconds
        self._connection: _Connection | None = None

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        message, timeouts = _head_of(request) + request.content, request.extensions["timeout"]
        connection = await self._rested() or await self._connect(request.url, timeouts["connect"])
        reply = connection.send(message, timeouts["read"])
        while reply.status is None:
            await reply.more()
        return httpx.Response(
            reply.status, headers=reply.headers, stream=reply, extensions={"reason_phrase": reply.phrase}
        )

    async def aclose(self) -> None:
        if self._connection:
            self._connection.close()

    async def _rested(self) -> _Connection | None:
        if (connection := self._connection) is None:
            return None
        rest = asyncio.get_running_loop().time() - connection.used_at
        if rest > _STALE_SECONDS:
            await asyncio.sleep(1e-6)  # so that the event loop looks at its sockets, if something has kept it busy
        if connection.is_reusable and rest < self._idle_seconds:
            return connection
        connection.close()
        return None

    async def _connect(self, url: httpx.URL, seconds: float) -> _Connection:
        tls = self._tls if url.scheme == "https" else None
        host, port = url.raw_host.decode(), url.port or (443 if tls else 80)
        try:
            async with asyncio.timeout(seconds):
                _, connection = await asyncio.get_running_loop().create_connection(
                    _Connection, host, port, ssl=tls, happy_eyeballs_delay=_SECOND_ADDRESS_SECONDS
                )
        except TimeoutError as error:
            raise httpx.ConnectTimeout("no connection in time") from error
        except (OSError, UnicodeError) as error:
            raise httpx.ConnectError(str(error)) from error
        self._connection = connection
        return connection


def _head_of(request: httpx.Request) -> bytes:
    lines = [b"%b %b HTTP/1.1" % (request.method.encode(), request.url.raw_path)]
    for name, value in request.headers.raw:
        if not _HEADER_NAME.fullmatch(name) or _ENDS_A_HEADER.search(value):
            raise httpx.LocalProtocolError("a header can't be sent")
        lines.append(b"%b: %b" % (name, value))
    return b"\r\n".join(lines) + b"\r\n\r\n"


class _Connection(asyncio.Protocol):
    def __init__(self) -> None:
        self.used_at = 0.0
        self._reply: _Arrival | None = None

    @property
    def is_reusable(self) -> bool:
        return not self._socket.is_closing() and self._reply is not None and self._reply.keeps_alive

    def send(self, message: bytes, patience: float) -> _Arrival:
        self._reply = _Arrival(patience)
        if self._socket.is_closing():
            raise httpx.WriteError("the server hung up")
        self._socket.write(message)
        return self._reply

    def close(self) -> None:
        self._socket.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._socket = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self.used_at = asyncio.get_running_loop().time()
        if self._reply is None or not self._reply.take(data):
            self.close()

    def connection_lost(self, error: Exception | None) -> None:
        if self._reply:
            self._reply.cut_off(error)


class _Arrival(httpx.AsyncByteStream):
    """One reply as it arrives. Its reader takes each chunk in the next turn of the event loop, so few pile up."""

    def __init__(self, patience: float) -> None:
        self.status: int | None = None  # once the headers are whole
        self.phrase = b""
        self.headers: list[tuple[bytes, bytes]] = []
        self.keeps_alive = False  # it is whole, and the connection can take another request
        self._parser: httptools.HttpResponseParser | None = httptools.HttpResponseParser(self)  # until it has ended
        # These faults matter to a proxy, which must agree with others on where a message ends. httpx takes them too.
        self._parser.set_dangerous_leniencies(
            lenient_headers=True, lenient_chunked_length=True, lenient_optional_cr_before_lf=True
        )
        self._patience = patience
        self._chunks: deque[bytes] = deque()
        self._bytes_since_chunk = 0
        self._failure: Exception | None = None
        self._waiter: asyncio.Future[None] | None = None

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while self._chunks or self._parser or self._failure:
            if self._chunks:
                yield self._chunks.popleft()
            else:
                await self.more()

    async def more(self) -> None:
        """Wait until something arrives."""
        if self._failure:
            raise self._failure
        loop = asyncio.get_running_loop()
        self._waiter = loop.create_future()
        alarm = loop.call_later(self._patience, self._end, httpx.ReadTimeout("the server is silent"))
        try:
            await self._waiter
        finally:
            alarm.cancel()

    def take(self, data: bytes) -> bool:
        """False if the connection is of no further use."""
        if self._parser is None:
            return False
        self._bytes_since_chunk += len(data)
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            self._end(
                NotHttp(str(error) if isinstance(error, httptools.HttpParserError) else "it changes the protocol")
            )
            return False
        if self._bytes_since_chunk > _HEAD_BYTES:
            self._end(NotHttp("its headers are too long"))
        self._wake()
        return self._failure is None

    def cut_off(self, error: Exception | None) -> None:
        """A body that has no length and no chunks ends with its connection (RFC 9112, section 6.3)."""
        has_length = any(name.lower() in (b"content-length", b"transfer-encoding") for name, _ in self.headers)
        failure: Exception | None = None
        if error:
            failure = httpx.ReadError(str(error))
            failure.__cause__ = error
        elif self.status is None or has_length:
            failure = httpx.RemoteProtocolError("the server hung up")
        self._end(failure)

    def _end(self, failure: Exception | None) -> None:
        if self._parser:
            self._parser, self._failure = None, failure
        self._wake()

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    # The parser calls the rest.

    def on_message_begin(self) -> None:
        if self.status is not None:
            raise ValueError("a second reply to one request")
        self.phrase, self.headers = b"", []

    def on_status(self, phrase: bytes) -> None:
        self.phrase += phrase

    def on_header(self, name: bytes, value: bytes) -> None:
        if self.status is None:  # and not a trailer
            self.headers.append((name, value))

    def on_headers_complete(self) -> None:
        assert self._parser
        if (status := self._parser.get_status_code()) >= httpx.codes.OK:  # the real reply follows any other
            self.status = status

    def on_body(self, chunk: bytes) -> None:
        self._chunks.append(chunk)
        self._bytes_since_chunk = 0

    def on_message_complete(self) -> None:
        if self._parser and self.status is not None:
            self.keeps_alive = self._parser.should_keep_alive()
            self._end(None)
