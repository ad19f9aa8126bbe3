"""The network of a sandbox. Each `connect` is held, and the caller's socket is swapped for one that was connected here.

A connection to the address in `http_proxy` reaches this proxy, which listens nowhere. It decides a plain request by its
method and URL. A `CONNECT`, or a direct connection to any other address, is a tunnel: its requests can't be seen, so it
is decided for any method and any path.
"""

from __future__ import annotations

import asyncio
import errno
import socket
import struct
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from http import HTTPStatus
from ipaddress import IPv6Address

import h11

from governed.policy.decide import ALLOW, Decision, decide_url
from governed.policy.facts import UrlFact
from governed.policy.hosts import is_public, resolve_host
from governed.policy.layer import Layer
from governed.policy.network import ANY_PATH, METHODS, Address
from governed.policy.rules import Rules
from governed.sandbox.notices import SyscallNotice, signed

Admit = Callable[[UrlFact], Awaitable[Decision]]  # decides one connection, and records it durably

_ADDRESS = "127.0.71.1:3128"
VARIABLES = dict.fromkeys(("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"), f"http://{_ADDRESS}")
VARIABLES["NODE_USE_ENV_PROXY"] = "1"  # without which Node's `fetch` ignores the others
_OWN_HEADERS = (b"host", b"connection", b"keep-alive", b"upgrade", b"proxy-connection", b"proxy-authorization")
_CHUNK = 1 << 16
_CONNECT_SECONDS = 10


class _Refused(Exception):
    """The arguments are an HTTP status and a reason."""


class Proxy:
    def __init__(self, layers: tuple[Layer, ...], admit: Admit) -> None:
        self._rules = Rules("", "", None, (), layers)
        self._admit = admit

    async def answer(self, notice: SyscallNotice) -> None:
        """Answer one `connect`, and serve the connection if it is for the proxy. Raises `OSError` for the caller."""
        number, authority = signed(notice.arguments[0]), _authority(notice)
        if authority != _ADDRESS:
            try:
                upstream = await self._dial(self._tunnel(authority))
            except _Refused as refusal:
                return notice.fail(errno.ECONNREFUSED if refusal.args[0] == 502 else errno.EACCES)
            with upstream:
                return notice.replace(number, upstream.fileno())
        ours, theirs = _connected_pair()
        with ours:
            with theirs:
                notice.replace(number, theirs.fileno())
            with suppress(OSError):  # either side may hang up
                await self._serve(ours)
        return None

    async def _serve(self, client: socket.socket) -> None:
        parser = h11.Connection(h11.SERVER)
        try:
            if not isinstance(request := await _next_event(parser, client), h11.Request):
                return
            if request.method == b"CONNECT":
                await self._serve_tunnel(request, parser, client)
            else:
                await self._serve_request(request, parser, client)
        except h11.ProtocolError:
            await _reply(client, 400, "The request isn't valid HTTP.")
        except _Refused as refusal:
            await _reply(client, *refusal.args)

    async def _serve_tunnel(self, request: h11.Request, parser: h11.Connection, client: socket.socket) -> None:
        loop = asyncio.get_running_loop()
        with await self._dial(self._tunnel(request.target.decode("latin-1"))) as upstream:
            await loop.sock_sendall(client, b"HTTP/1.1 200 OK\r\n\r\n")
            await loop.sock_sendall(upstream, parser.trailing_data[0])
            await _exchange(_copy(client, upstream), upstream, client)

    async def _serve_request(self, request: h11.Request, parser: h11.Connection, client: socket.socket) -> None:
        """One request for each connection, written out anew, so the server reads just what was decided."""
        import httpx

        address, spelled = _parsed(request.target.decode("latin-1"))
        if address.scheme != "http" or request.method.decode() not in METHODS:
            raise _Refused(400, "Only a known method and an http:// URL can be sent on. Use CONNECT for https://.")
        url = httpx.URL(spelled)
        dropped = {*_OWN_HEADERS, *([b"content-length"] if b"transfer-encoding" in dict(request.headers) else [])}
        kept = [(name, value) for name, value in request.headers.raw_items() if name.lower() not in dropped]
        headers = [(b"Host", url.netloc), (b"Connection", b"close"), *kept]
        first = h11.Request(method=request.method, target=url.raw_path, headers=headers)

        async def send(upstream: socket.socket) -> None:
            writer = h11.Connection(h11.CLIENT)
            event: object = first
            while isinstance(event, h11.Request | h11.Data):
                await asyncio.get_running_loop().sock_sendall(upstream, writer.send(event) or b"")
                event = await _next_event(parser, client)
            await asyncio.get_running_loop().sock_sendall(upstream, writer.send(h11.EndOfMessage()) or b"")

        with await self._dial(UrlFact("", request.method.decode(), address)) as upstream:
            await _exchange(send(upstream), upstream, client)

    def _tunnel(self, authority: str) -> UrlFact:
        """Under the scheme that the rules know it by. A deny under either counts."""
        host, _, port = authority.rpartition(":")
        if not port.isdigit() or any(mark in host for mark in "/?#@"):
            raise _Refused(400, "A tunnel needs a host and a port.")
        secure, plain = (UrlFact("", None, _parsed(f"{name}://{authority}{ANY_PATH}")[0]) for name in ("https", "http"))
        decisions = [(fact, decide_url(self._rules, fact)) for fact in (secure, plain)]
        denied = [fact for fact, decision in decisions if decision.rule.startswith("network.deny")]
        granted = [fact for fact, decision in decisions if decision.verdict is ALLOW]
        return (denied or granted or [secure])[0]

    async def _dial(self, fact: UrlFact) -> socket.socket:
        """Connects to the very addresses that were checked, so that a second look-up can't give another."""
        decision = await self._admit(fact)
        if decision.verdict is not ALLOW:
            raise _Refused(403, decision.reason)
        host, port = fact.address.host, fact.address.port
        try:
            found = await resolve_host(host, port)
        except OSError:
            raise _Refused(502, f"{host} can't be looked up.") from None
        if decision.public_only and not all(map(is_public, found)):
            raise _Refused(403, f"{host} is granted only by a wildcard, and resolves to an address that isn't public.")
        for address in found:
            with (
                suppress(OSError),
                closing(socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)) as one,
            ):
                one.setblocking(False)
                async with asyncio.timeout(_CONNECT_SECONDS):
                    await asyncio.get_running_loop().sock_connect(one, (address, port))
                return one.dup()
        raise _Refused(502, f"{host} didn't accept the connection.")


def _authority(notice: SyscallNotice) -> str:
    """Where the caller wants to go."""
    data = notice.read(notice.arguments[1], min(notice.arguments[2] & 0xFFFFFFFF, 24)).ljust(24, b"\0")
    (family,), (port,) = struct.unpack_from("H", data), struct.unpack_from("!H", data, 2)
    if family == socket.AF_INET:
        return f"{socket.inet_ntoa(data[4:8])}:{port}"
    if family == socket.AF_INET6:
        address = IPv6Address(data[8:24])
        return f"{address.ipv4_mapped or f'[{address}]'}:{port}"
    raise OSError(errno.EACCES, "only TCP is open")


def _parsed(url: str) -> tuple[Address, str]:
    try:
        return Address.parse(url)
    except ValueError as error:
        raise _Refused(400, f"The URL can't be used: {error}.") from None


def _connected_pair() -> tuple[socket.socket, socket.socket]:
    """Over TCP, since clients set TCP options."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        theirs = socket.create_connection(listener.getsockname(), timeout=1)
        ours, peer = listener.accept()
    if peer != theirs.getsockname():
        ours.close()
        theirs.close()
        raise OSError(errno.ECONNABORTED, "another process connected first")
    ours.setblocking(False)
    return ours, theirs


async def _next_event(parser: h11.Connection, client: socket.socket) -> object:
    while (event := parser.next_event()) is h11.NEED_DATA:
        parser.receive_data(await asyncio.get_running_loop().sock_recv(client, _CHUNK))
    return event


async def _exchange(sending: Awaitable[None], upstream: socket.socket, client: socket.socket) -> None:
    """Until the server has no more to say."""

    async def send() -> None:
        try:
            await sending
        except (OSError, h11.ProtocolError):
            with suppress(OSError):
                upstream.shutdown(socket.SHUT_WR)

    task = asyncio.create_task(send())
    try:
        await _copy(upstream, client)
    finally:
        task.cancel()
        await asyncio.wait([task])


async def _copy(source: socket.socket, sink: socket.socket) -> None:
    loop = asyncio.get_running_loop()
    while data := await loop.sock_recv(source, _CHUNK):
        await loop.sock_sendall(sink, data)
        await asyncio.sleep(0)  # neither call yields while both sockets keep up
    sink.shutdown(socket.SHUT_WR)


async def _reply(client: socket.socket, status: int, reason: str) -> None:
    body = f"{reason}\n".encode()
    head = f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\nContent-Length: {len(body)}\r\nConnection: close\r\n\r\n"
    await asyncio.get_running_loop().sock_sendall(client, head.encode() + body)
