"""Listens on a port, serves an ASGI app there, and stops without losing a run."""

from __future__ import annotations

import asyncio
import socket
import ssl
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import astuple, dataclass
from types import FrameType

import uvicorn
from starlette.types import ASGIApp

from governed.errors import InputError
from governed.formats.text import inert

Drain = Callable[[], Awaitable[None]]  # cancelling it ends the runs at once


def listen(host: str, port: int, scheme: str = "http") -> tuple[socket.socket, str]:
    """The socket and its URL. Port 0 is any free one."""
    host = host.strip("[]")
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        reason = (error.strerror or "").partition(" (")[0]
        raise InputError(f"can't listen on {inert(host)}:{port}: {reason}", "Change --host or --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # which each connection inherits
    return listener, f"{scheme}://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"


@dataclass(frozen=True, slots=True)
class Tls:
    """PEM files. With `client_ca`, each client must show a certificate that it has issued."""

    certificate: str
    key: str
    client_ca: str | None = None


def server_for(app: ASGIApp, tls: Tls | None = None, drain: Drain | None = None) -> uvicorn.Server:
    """Await its `serve([listener])`. It keeps no access log: the ledger is the record."""
    config = uvicorn.Config(
        app,
        http="h11",  # which limits the size of headers
        log_level="warning",
        access_log=False,
        server_header=False,
        ws="none",
        timeout_graceful_shutdown=5,
    )
    config.load()
    config.ssl = _context_of(tls) if tls else None
    return _DrainingServer(config, drain) if drain else uvicorn.Server(config)


def _context_of(tls: Tls) -> ssl.SSLContext:
    def no_passphrase() -> str:
        raise InputError(f"{inert(tls.key)} is encrypted", "Give the key without a passphrase.")

    try:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=tls.client_ca)
        context.load_cert_chain(tls.certificate, tls.key, no_passphrase)
    except OSError as error:
        files = ", ".join(inert(each) for each in astuple(tls) if each)
        advice = "They must be PEM files, and the key must be the certificate's."
        raise InputError(f"TLS can't be set up from {files}: {error.strerror}", advice) from None
    context.verify_mode = ssl.CERT_REQUIRED if tls.client_ca else ssl.CERT_NONE
    return context


class _DrainingServer(uvicorn.Server):
    """At the first signal the runs get their time, while clients can still be answered. A second cuts that short."""

    def __init__(self, config: uvicorn.Config, drain: Drain) -> None:
        super().__init__(config)
        self._drain = drain
        self._is_hurried = False

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        self._is_hurried, self.should_exit = self.should_exit, True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        draining = asyncio.ensure_future(self._drain())
        while not (draining.done() or self._is_hurried):
            await asyncio.wait([draining], timeout=0.1)
        draining.cancel()
        with suppress(asyncio.CancelledError):
            await draining
        await super().shutdown(sockets)
