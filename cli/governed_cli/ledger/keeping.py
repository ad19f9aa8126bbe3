"""The operator's commands, which change a ledger: signing, pruning and erasing."""

from __future__ import annotations

import sys
from collections.abc import Collection
from pathlib import Path

import click

from governed.errors import InputError
from governed_cli.agents import STATE, check_state, state_option
from governed_cli.ledgers import counted, folder_argument, open_ledger, signing_key, signing_key_option
from governed_cli.output import INCOMPLETE, note, say


@click.command()
@folder_argument
@signing_key_option
@click.option("--other-key", "other_keys", metavar="FILE.pub", multiple=True, help="The key that signed until now.")
def seal(folder: str, key: str | None, other_keys: tuple[str, ...]) -> None:
    """Sign a checkpoint now, and print it: after a crash, or to change keys."""
    from governed.ledger.ledger import recorder_of
    from governed.ledger.segments import ledger_segments

    ledger_segments(Path(folder))
    if (key := signing_key(key)) is None:
        raise InputError("sealing needs a key", "Pass --key FILE. `governed keygen FILE` makes one.")
    ledger = open_ledger(folder, key=key, other_keys=other_keys, on_checkpoint=lambda text: say(text, nl=False))
    recorder_of(ledger).seal()


@click.command()
@folder_argument
@click.option("--before", metavar="TIME", required=True, help="2026-01-05, or an age such as 180d.")
@click.option("--archive", metavar="DIR", help="Move them here, where they still verify.")
@click.option("--discard", is_flag=True, help="Keep no copy.")
@signing_key_option
def prune(folder: str, before: str, archive: str | None, discard: bool, key: str | None) -> None:
    """Remove whole old segments, and leave a signed record of that."""
    from datetime import datetime

    from governed.audit.queries import parse_time

    if bool(archive) == discard:
        raise InputError("say where the old entries go", "Pass either --archive DIR or --discard.")
    ledger = open_ledger(folder, key=signing_key(key))
    if removed := ledger.prune(datetime.fromisoformat(parse_time(before)), archive=archive or None):
        done = f"Moved to {archive}" if archive else "Removed"
        say(f"{done}: {counted(len(removed), 'entry', 'entries')}, seq {removed[0]} to {removed[-1]}.")
    else:
        say("No whole segment is that old.")


@click.command()
@folder_argument
@click.option("--run", "runs", metavar="ID", multiple=True, help="A root run, with its children.")
@click.option("--principal", metavar="ID", help="All of this principal's runs and threads.")
@click.option("--tenant", metavar="NAME", help="That principal's tenant, if they have one.")
@state_option
@signing_key_option
def erase(
    folder: str, runs: tuple[str, ...], principal: str | None, tenant: str | None, state: str | None, key: str | None
) -> None:
    """Erase payloads and stored state for good. What entries hold in clear stays.

    Exits 3 when there is no state folder to erase from.
    """
    import asyncio

    from governed.ledger import retention
    from governed.ledger.ledger import recorder_of
    from governed.policy.principal import owner_key
    from governed.runtime.state.choosing import open_store

    if not runs and not principal:
        raise InputError("say what to erase", "Pass --run ID or --principal ID.")
    if tenant is not None and not principal:
        raise InputError("--tenant says whose user --principal is", "Pass --principal ID too.")
    check_state(state, "Nothing was erased.")

    async def erase_state(roots: Collection[str]) -> None:
        store = open_store(state)
        try:
            await store.erase(roots, owner_key(principal, tenant) if principal else None)
        finally:
            await store.aclose()

    ledger = open_ledger(folder, key=signing_key(key))
    erased = retention.erase(
        recorder_of(ledger), runs, principal or None, lambda roots: asyncio.run(erase_state(roots)), tenant
    )
    if not state and not Path(STATE).is_dir():
        say(f"Erased only the payloads of {counted(len(erased), 'run')}.")
        note("There is no .governed/state here. If these runs kept state elsewhere, repeat this with --state.")
        sys.exit(INCOMPLETE)
    say(f"Erased the payloads and the state of {counted(len(erased), 'run')}.")
