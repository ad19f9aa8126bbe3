"""Our transport and httpx's own make the same of what a server sends."""

import asyncio
import gzip
import time
from contextlib import aclosing, asynccontextmanager

import httpx
import pytest

from governed.models.http.direct import DirectTransport
from governed.models.http.tls import no_roots

OK = b"HTTP/1.1 200 OK\r\n"
HELLO = OK + b"Content-Length: 5\r\n\r\nHello"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n2\r\nHe\r\n3;x=y\r\nllo\r\n"
ZIPPED = gzip.compress(b"Hello")
REPLIES = {
    "a length": HELLO,
    "chunks and a trailer": CHUNKED + b"0\r\nLate: 1\r\n\r\n",
    "until the end": OK + b"\r\nHello",
    "HTTP/1.0": b"HTTP/1.0 200 OK\r\n\r\nHello",
    "early hints": b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early\r\nLink: <a>\r\n\r\n" + HELLO,
    "no content": b"HTTP/1.1 204 No Content\r\n\r\n",
    "no phrase": b"HTTP/1.1 503 \r\nRetry-After: 2\r\nContent-Length: 0\r\n\r\n",
    "compressed": OK + b"Content-Encoding: gzip\r\nContent-Length: %d\r\n\r\n%b" % (len(ZIPPED), ZIPPED),
    "bare line feeds": HELLO.replace(b"\r", b""),
    "chunks and a length": CHUNKED.replace(OK, OK + b"Content-Length: 9\r\n") + b"0\r\n\r\n",
    "a Latin-1 header": HELLO.replace(OK, OK + b"Server: caf\xe9\r\n"),
    "a second reply": HELLO + HELLO,
    "cut short": HELLO[:-1],
    "no last chunk": CHUNKED,
    "cut in the headers": OK + b"Content-",
    "nothing": b"",
    "not HTTP": b"SSH-2.0-OpenSSH\r\n\r\n",
    "two lengths": OK + b"Content-Length: 5\r\nContent-Length: 4\r\n\r\nHello",
    "an upgrade": b"HTTP/1.1 101 Switching\r\nConnection: upgrade\r\nUpgrade: x\r\n\r\n",
    "endless headers": OK + b"A: " + b"a" * 1_000_000,
}


@asynccontextmanager
async def server(answer):
    """Gives its URL, and the connections that it has taken."""
    connections = []

    async def serve(reader, writer):
        connections.append(writer)
        try:
            while await reader.readuntil(b"\r\n\r\n{}") and await answer(writer):
                pass
        except (ConnectionError, asyncio.IncompleteReadError):
            pass
        finally:
            writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1") as listening:
        yield f"http://127.0.0.1:{listening.sockets[0].getsockname()[1]}/a?b=c", connections


async def ask(transport, url, seconds=10, **headers):
    timeout = {"timeout": httpx.Timeout(seconds).as_dict()}
    try:
        request = httpx.Request("POST", url, content=b"{}", headers=headers, extensions=timeout)
        response = await transport.handle_async_request(request)
        return response.status_code, dict(response.headers), await response.aread()
    except httpx.TransportError as error:
        return next(kind for kind in type(error).__mro__ if kind.__module__.startswith("httpx"))


def ours(idle_seconds=30):
    return aclosing(DirectTransport(no_roots(), idle_seconds))


async def hello(writer):
    writer.write(HELLO)
    return True


@pytest.mark.parametrize("in_pieces", [False, True])
@pytest.mark.parametrize("reply", REPLIES.values(), ids=REPLIES)
async def test_a_reply_reads_as_it_does_with_httpx(reply, in_pieces):
    async def answer(writer):
        size = len(reply) // 100 + 1 if in_pieces else len(reply) + 1
        for start in range(0, len(reply), size):
            writer.write(reply[start : start + size])
            await writer.drain()
            await asyncio.sleep(0)

    async with server(answer) as (url, _), ours() as direct, httpx.AsyncHTTPTransport(verify=no_roots()) as theirs:
        assert await ask(direct, url) == await ask(theirs, url)


async def test_a_connection_is_kept_until_it_has_rested_too_long_or_the_server_hangs_up():
    async with server(hello) as (url, connections), ours(idle_seconds=2) as direct:
        assert [(await ask(direct, url))[2] for _ in range(3)] == [b"Hello"] * 3 and len(connections) == 1
        connections[0].write_eof()
        time.sleep(0.2)
        assert (await ask(direct, url))[2] == b"Hello" and len(connections) == 2
    async with server(hello) as (url, connections), ours(idle_seconds=0) as direct:
        assert [(await ask(direct, url))[2] for _ in range(2)] == [b"Hello"] * 2 and len(connections) == 2


async def test_bytes_that_nobody_asked_for_are_never_the_next_reply():
    async with server(hello) as (url, connections), ours() as direct:
        await ask(direct, url)
        connections[0].write(HELLO.replace(b"Hello", b"Stale"))
        await asyncio.sleep(0.05)
        assert (await ask(direct, url))[2] == b"Hello"


async def test_a_header_cannot_begin_another_and_silence_and_a_closed_port_are_told_apart():
    async with server(lambda _: asyncio.sleep(0.5)) as (url, connections), ours() as direct:
        assert await ask(direct, url, key="a\r\nHost: b") is httpx.LocalProtocolError and not connections
        assert await ask(direct, url, seconds=0.1) is httpx.ReadTimeout
    async with ours() as direct:
        assert await ask(direct, url) is httpx.ConnectError
