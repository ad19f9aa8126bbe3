"""What the commands that serve share: who may call, where to listen, and stopping cleanly."""

from __future__ import annotations

import asyncio
import logging
import secrets
import signal
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import click

from governed.formats.text import inert
from governed.integrations.extras import needing
from governed_cli.agents import Command, agent_argument, load_agent, workspace_option
from governed_cli.output import note
from governed_cli.running import open_runtime, storage_options
from governed_cli.signing_in import oidc_from, oidc_options, trial_principals

if TYPE_CHECKING:
    from starlette.types import ASGIApp

    from governed import Agent, Runtime
    from governed.integrations.web.access import Access

DRAIN_SECONDS = 25  # Kubernetes allows 30
_STDIO_DRAIN_SECONDS = 5


def serving_options(command: Command) -> Command:
    """The agent, and the options for `Listening` and `open_runtime`."""
    for option in (
        storage_options,
        workspace_option,
        click.option(
            "--drain",
            metavar="SECONDS",
            type=click.FloatRange(0),
            default=DRAIN_SECONDS,
            show_default=True,
            help="How long runs may take after SIGTERM. The rest can be resumed.",
        ),
        click.option("--tls-client-ca", metavar="FILE", help="Take only clients with a certificate from this issuer."),
        click.option("--tls-key", metavar="FILE", help="The certificate's private key."),
        click.option("--tls-cert", metavar="FILE", help="Serve HTTPS with this certificate chain."),
        click.option("--per-minute", type=click.IntRange(1), help="Requests for each principal. Default: 600."),
        click.option("--allow-origin", multiple=True, metavar="URL", help="Another site whose pages may call."),
        click.option("--allow-host", multiple=True, metavar="NAME", help="A name that clients use for this server."),
        oidc_options,
        click.option("--principals", metavar="FILE", help="Who may call. Without it, tokens are made and shown."),
        click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True),
        click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on."),
    ):
        command = option(command)
    return agent_argument(command)


def serve_agent(
    create_app: Callable[[Agent[Any, Any], Runtime, Access], ASGIApp],
    agent: str,
    profile: str | None,
    has_page: bool = False,
    **options: Any,
) -> None:
    loaded, listening = load_agent(agent, profile), Listening(options)
    if has_page and not options["public_url"]:
        options["public_url"] = listening.url()
    runtime = open_runtime(attended=False, **options)
    listening.serve(loaded, runtime, lambda access: create_app(loaded, runtime, access))


class Listening:
    """Takes its own options out of `options`."""

    def __init__(self, options: dict[str, Any]) -> None:
        self._host, self._port, self._file = (options.pop(name) for name in ("host", "port", "principals"))
        self._oidc = oidc_from(options)
        self._drain = options.pop("drain")
        self._tls = [options.pop(name) for name in ("tls_cert", "tls_key", "tls_client_ca")]
        if any(self._tls) and not all(self._tls[:2]):
            raise click.UsageError("TLS needs both --tls-cert and --tls-key.")
        self._listener: tuple[socket.socket, str] | None = None
        self._limits = {"hosts": options.pop("allow_host"), "origins": options.pop("allow_origin")}
        if per_minute := options.pop("per_minute"):
            self._limits["per_minute"] = per_minute

    def url(self) -> str:
        return self._listen()[1]

    def _listen(self) -> tuple[socket.socket, str]:
        with needing("server", "Serving over HTTP"):
            from governed.integrations.web.hosting import listen

        self._listener = self._listener or listen(self._host, self._port, "https" if any(self._tls) else "http")
        return self._listener

    def serve(
        self, agent: Agent[Any, Any], runtime: Runtime, create: Callable[[Access], ASGIApp], path: str = "/"
    ) -> None:
        from governed.integrations.web.access import Access, read_principals
        from governed.runtime.runtime import engine_of

        with needing("server", "Serving over HTTP"):
            from governed.integrations.web.hosting import Tls, server_for

        engine, tls = engine_of(runtime), Tls(*self._tls) if any(self._tls) else None
        engine.controls.check_shadows([agent.name])
        if tls:
            engine.workspaces.protect(tls.key)
        if self._file:
            tokens = read_principals(self._file)
            engine.workspaces.protect(self._file)
        else:
            made = [] if self._oidc else trial_principals(agent)
            tokens = {secrets.token_hex(24): principal for principal in made}
        engine.recorder.check()  # a wrong key is told now, and not by each run
        app = create(Access(tokens=tokens, oidc=self._oidc, **self._limits))
        server = server_for(app, tls, lambda: engine.drain(self._drain, suspend=True))
        listener, url = self._listen()
        for token, principal in () if self._file else tokens.items():
            note(f"Token of {principal.id}: {token}")
        note(f"Serving {agent.name} at {url}{path}")
        until_stopped(runtime, lambda: server.serve([listener]))


def until_stopped(runtime: Runtime, work: Callable[[], Awaitable[None]]) -> None:
    """Ctrl-C and SIGTERM both end the runs, and close the ledger."""

    async def main() -> None:
        task, loop = asyncio.ensure_future(work()), asyncio.get_running_loop()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(task.cancel))
        try:
            with suppress(asyncio.CancelledError):
                await task
        finally:
            await runtime.aclose(_STDIO_DRAIN_SECONDS)

    if not click.get_current_context().find_root().params["debug"]:
        logging.basicConfig(handlers=[_OneLine()])
    asyncio.run(main())


class _OneLine(logging.Handler):
    """SDKs log a client's bad request with a traceback, and quote it as it came."""

    def emit(self, record: logging.LogRecord) -> None:
        note(f"{record.levelname.lower()}: {inert(record.getMessage()[:1000])}")
        if record.name == "governed" and record.exc_info:  # of the application's own code
            for line in logging.Formatter().formatException(record.exc_info).splitlines():
                note(f"  {inert(line)}")
