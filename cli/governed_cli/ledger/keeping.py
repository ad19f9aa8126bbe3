"""The operator's commands, which change a ledger: signing, pruning and erasing."""

from __future__ import annotations

import sys
from pathlib import Path

import click

from governed.errors import InputError
from governed_cli.agents import STATE, check_state, state_option
from governed_cli.ledgers import (
    counted,
    folder_argument,
    folders_argument,
    open_ledger,
    signing_key,
    signing_key_option,
)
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
    note(f"Signed with {key}{', which signs this ledger from now on' if other_keys else ''}.")


@click.command()
@folder_argument
@click.option("--before", metavar="TIME", required=True, help="2026-01-05, or an age such as 180d.")
@click.option("--archive", metavar="DIR", help="Move them here, where they still verify.")
@click.option("--discard", is_flag=True, help="Keep no copy.")
@signing_key_option
def prune(folder: str, before: str, archive: str | None, discard: bool, key: str | None) -> None:
    """Remove whole old segments, and leave a signed record of that."""
    from datetime import datetime

    from governed.ledger.period import parse_time

    if bool(archive) == discard:
        raise InputError("say where the old entries go", "Pass either --archive DIR or --discard.")
    ledger = open_ledger(folder, key=signing_key(key))
    if removed := ledger.prune(datetime.fromisoformat(parse_time(before)), archive=archive or None):
        done = f"Moved to {archive}" if archive else "Removed"
        say(f"{done}: {counted(len(removed), 'entry', 'entries')}, seq {removed[0]} to {removed[-1]}.")
    else:
        say("No whole segment is that old. The current one ends here, so that a later pruning can take it.")


@click.command()
@folder_argument
@click.option("--run", "runs", metavar="ID", multiple=True, help="A root run, with its children.")
@click.option("--principal", metavar="ID", help="All of this principal's runs and threads.")
@click.option("--subject", metavar="ID", help="All runs that are about this person, whoever asked for them.")
@click.option("--tenant", metavar="NAME", help="That principal's or subject's tenant, if they have one.")
@state_option
@signing_key_option
def erase(
    folder: str,
    runs: tuple[str, ...],
    principal: str | None,
    subject: str | None,
    tenant: str | None,
    state: str | None,
    key: str | None,
) -> None:
    """Erase payloads and stored state for good. What entries hold in clear stays.

    Exits 3 when no run matches, or there is no state folder to erase from.
    """
    from governed import Runtime
    from governed.ledger.segments import ledger_segments

    ledger_segments(Path(folder))
    check_state(state, "Nothing was erased.")
    has_state = bool(state) or Path(STATE).is_dir()
    if subject and not has_state:
        raise InputError("subjects are kept in the state, and there is no .governed/state here", "Pass --state.")
    with Runtime(ledger=open_ledger(folder, key=signing_key(key)), state=state) as runtime:
        erased = runtime.erase_sync(runs=runs, principal=principal, subject=subject, tenant=tenant)
    if not erased:
        note("No run matches. Check the id, and give --tenant if they have one.")
        sys.exit(INCOMPLETE)
    if not has_state:
        say(f"Erased only the payloads of {counted(len(erased), 'run')}.")
        note("There is no .governed/state here. If these runs kept state elsewhere, repeat this with --state.")
        sys.exit(INCOMPLETE)
    say(f"Erased the payloads and the state of {counted(len(erased), 'run')}.")


@click.command("catch-up")
@folders_argument
@state_option
def catch_up(folders: tuple[str, ...], state: str | None) -> None:
    """After restoring the state from a backup, bring it up to what every replica's ledger knows.

    No count goes down, no run that went further is resumed, and halts and erasures hold again.
    """
    import asyncio

    from governed.runtime.operating.restoring import catch_up_wholly

    check_state(state, "Name the one that was restored.")
    done = asyncio.run(catch_up_wholly(state, [*map(Path, folders)]))
    say(f"Counted again: {counted(done.calls, 'call')}. Barred from resuming: {counted(done.runs, 'run')}.")
    say(f"Set again: {counted(done.halts, 'halt')}. Repeated: {counted(done.erasures, 'erasure')}.")
