"""`governed doctor`."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from governed.errors import GovernedError, InputError
from governed_cli.ledgers import LEDGER, open_ledger, signing_key, signing_key_option, vouching_given
from governed_cli.output import FINDING, FINE, print_json, say

if TYPE_CHECKING:
    from governed.sandbox.checkup import Check


@click.command()
@click.option(
    "--ledger", metavar="DIR", default=LEDGER, help="Whose origin a witness should know. Default: .governed/ledger."
)
@signing_key_option
@click.option("--json", "as_json", is_flag=True, help="Print the checks as JSON.")
@click.pass_context
def doctor(ctx: click.Context, ledger: str, key: str | None, as_json: bool) -> None:
    """Say what this machine can enforce, and how to get the rest. Try each witness and authority that is named.

    Exits with 1 if commands and sandboxed tools can't be held to a policy here, or one of those wouldn't vouch.
    """
    from governed.sandbox.checkup import checkup

    vouching = [*_try_vouching(ledger, signing_key(key))]
    checks = asyncio.run(checkup())
    is_ready = all(check.holds for check in checks if check.needed)
    if as_json:
        listed = [asdict(check) | ({"advice": ""} if check.holds else {}) for check in (*checks, *vouching)]
        print_json({"enforcement": "kernel" if is_ready else "arguments", "checks": listed})
    else:
        _print_checks(checks)
        say(f"\nCommands and sandboxed tools {'are held by the kernel' if is_ready else 'cannot work'} here.")
        say("The guard, the gate and the ledger need nothing of this." + ("\n" if vouching else ""))
        _print_checks(vouching)
    ctx.exit(FINE if is_ready and all(check.holds for check in vouching) else FINDING)


def _print_checks(checks: Sequence[Check]) -> None:
    for check in checks:
        say(f"{check.name:<12}{'yes' if check.holds else 'no':<5}{check.detail}")
        if not check.holds:
            say(f"{'':<17}{check.advice}")


def _try_vouching(folder: str, key: str | None) -> Iterator[Check]:
    from governed.formats.notes import SigningKey
    from governed.ledger.checkpoints import LedgerStart
    from governed.ledger.vouching.probing import probe_authority, probe_witness

    if not any((given := vouching_given()).values()):
        return
    open_ledger(folder, key=key)  # which refuses settings that can't work, and writes nothing
    assert key
    origin = None
    with suppress(InputError, OSError, IndexError):
        origin = LedgerStart.of(Path(folder)).origin or None
    for url in given["witnesses"]:
        yield _tried("witness", partial(probe_witness, url, SigningKey.load(key), origin))
    if given["timestamps"]:
        yield _tried("timestamps", partial(probe_authority, given["timestamps"]))


def _tried(name: str, probe: Callable[[], str]) -> Check:
    from governed.sandbox.checkup import Check

    try:
        return Check(name, True, probe())
    except GovernedError as error:
        return Check(name, False, error.message, error.advice or "Check the URL, and that its server runs.")
