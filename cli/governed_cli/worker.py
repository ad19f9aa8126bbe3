"""`governed worker`."""

from __future__ import annotations

import asyncio
import logging
import signal
from contextlib import suppress
from pathlib import Path

import click

from governed_cli.agents import load_agent, state_option, workspace_option
from governed_cli.ledgers import LEDGER, open_ledger, signing_key, signing_key_option
from governed_cli.output import note
from governed_cli.running import notify_option, reviewed_options, shadow_option


@click.command()
@click.argument("agents", metavar="AGENT...", nargs=-1, required=True)
@click.option("--temporal", metavar="ADDRESS", envvar="TEMPORAL_ADDRESS", required=True, help="HOST:PORT.")
@state_option
@click.option("--profile", metavar="NAME", help="One of the agent files' profiles.")
@click.option("--name", help="What other workers' ledgers call this one. Default: the host's name.")
@click.option("--ledger", metavar="DIR", default=LEDGER, help="This worker's own. Default: .governed/ledger.")
@signing_key_option
@click.option("--payload-key", metavar="FILE", help="Keep arguments and results, encrypted with this key.")
@click.option("--manifest", "manifests", metavar="FILE", multiple=True, help="Refuse to start with any other hash.")
@shadow_option
@reviewed_options
@workspace_option
@click.option("--deps", metavar="MODULE:ATTRIBUTE", help="What tools get as ctx.deps.")
@click.option("--concurrency", type=click.IntRange(1), default=100, show_default=True, help="Runs at once.")
@click.option("--batch", type=click.IntRange(1), help="Effects in one activity. Default: a second's worth.")
@click.option("--keep-journal", is_flag=True, help="Keep finished runs' journals, for `replay`.")
@notify_option
@click.option("--public-url", metavar="URL", help="Of the approver's page, for the link in each notice.")
def worker(
    agents: tuple[str, ...],
    temporal: str,
    state: str | None,
    profile: str | None,
    name: str | None,
    ledger: str,
    key: str | None,
    payload_key: str | None,
    manifests: tuple[str, ...],
    shadow: tuple[str, ...],
    trust: str | None,
    reviews: str | None,
    workspace: str,
    deps: str | None,
    concurrency: int,
    batch: int | None,
    keep_journal: bool,
    notify: tuple[str, ...],
    public_url: str | None,
) -> None:
    """Carry runs of these agents for a cluster, whose state is in PostgreSQL.

    On SIGTERM or Ctrl-C, calls under way finish, and their runs go to other workers.
    """
    from governed import Runtime
    from governed.agent.loading.importing import import_object
    from governed.integrations.cluster import Worker
    from governed.runtime.runtime import engine_of

    loaded = [load_agent(each, profile) for each in agents]
    runtime = Runtime(
        ledger=open_ledger(ledger, key=signing_key(key), payload_key=payload_key),
        state=state,
        workspace=workspace,
        manifests=manifests or None,
        concurrency=concurrency,
        keep_journals=keep_journal,
        notify=notify,
        public_url=public_url,
        shadow=shadow,
        trust=trust,
        reviews=reviews,
    )
    engine_of(runtime).controls.check_shadows([each.name for each in loaded])
    services = import_object(deps, Path.cwd()) if deps else None
    working = Worker(runtime, loaded, temporal=temporal, name=name, deps=services, batch=batch)

    async def work() -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            with suppress(NotImplementedError):  # on Windows, Ctrl-C cancels it, which comes to the same
                asyncio.get_running_loop().add_signal_handler(number, working.stop)
        async with runtime:
            await working.run()

    log = logging.getLogger("governed.cluster")
    log.addHandler(_Notes())
    log.setLevel(logging.INFO)
    asyncio.run(work())


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(self.format(record))
