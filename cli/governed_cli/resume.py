"""`governed resume`."""

from __future__ import annotations

import asyncio
from typing import Any

import click

from governed_cli.agents import agent_argument, load_agent
from governed_cli.running import open_runtime, runtime_options, watch


@click.command()
@agent_argument
@click.argument("run_id", metavar="RUN")
@click.option("--accept", metavar="HASH", help="Go on under this new manifest, deciding waiting calls again.")
@runtime_options
def resume(agent: str, profile: str | None, run_id: str, accept: str | None, as_json: bool, **options: Any) -> None:
    """Carry on a run that paused, or whose process died.

    No finished call is repeated. Unless --ledger names another, it writes to the ledger that it wrote to before,
    or with state in PostgreSQL to this machine's.
    """
    loaded = load_agent(agent, profile)
    options["ledger"] = options["ledger"] or asyncio.run(_ledger_of(run_id, options["state"]))
    runtime = open_runtime(**options)
    watch(runtime, loaded, lambda: runtime.resume(loaded, run_id, accept=accept), as_json)


async def _ledger_of(run_id: str, state: str | None) -> str | None:
    from governed.runtime.state.choosing import open_store
    from governed.runtime.state.journal_state import JournalState

    store = open_store(state)
    try:
        return None if store.shared else JournalState(run_id, await store.read_journal(run_id)).last_attempt.ledger
    finally:
        await store.aclose()
