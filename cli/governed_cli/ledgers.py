"""What commands that read or write a ledger share: its folders, its keys, and printing what was verified."""

from __future__ import annotations

import os
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from governed_cli.agents import Command
from governed_cli.output import FINDING, FINE, INCOMPLETE, say

if TYPE_CHECKING:
    from governed.ledger import Ledger

LEDGER = os.path.join(".governed", "ledger")
SIGNING_KEY = os.path.join(".governed", "signing.key")
EXIT_CODES = {"ok": FINE, "incomplete": INCOMPLETE, "failed": FINDING}
_VOUCHING = "governed.vouching"
_COLOURS = {"ok": "green", "incomplete": "yellow", "failed": "red"}

folders_argument = click.argument("folders", metavar="[DIR]...", nargs=-1, callback=lambda _, __, got: got or (LEDGER,))
folder_argument = click.argument("folder", metavar="DIR")


def _remember(ctx: click.Context, option: click.Parameter, value: object) -> None:
    ctx.meta.setdefault(_VOUCHING, {})[option.name] = value


def vouching_options(command: Command) -> Command:
    """They pass nothing to the command: `open_ledger` finds them."""
    option = partial(click.option, expose_value=False, callback=_remember)
    for each in (
        option(
            "--max-unwitnessed",
            metavar="DURATION",
            envvar="GOVERNED_MAX_UNWITNESSED",
            help="Start no tool once a witness or the authority has been down for so long, such as 15m.",
        ),
        option("--timestamps", metavar="URL", envvar="GOVERNED_TIMESTAMPS", help="An RFC 3161 authority."),
        option(
            "--witness",
            "witnesses",
            metavar="URL",
            multiple=True,
            envvar="GOVERNED_WITNESS",
            help="Have it cosign the ledger's checkpoints.",
        ),
    ):
        command = each(command)
    return command


def signing_key_option(command: Command) -> Command:
    """Passes `key`. Whatever signs a ledger can have it vouched for too."""
    key = click.option("--key", metavar="FILE", help=f"Signs the ledger. Default: {SIGNING_KEY}, if any.")
    return key(vouching_options(command))


def vouching_given() -> dict[str, Any]:
    """The `vouching_options` of this command, by the names that `Ledger` has for them."""
    context = click.get_current_context(silent=True)
    return dict(context.meta.get(_VOUCHING, {})) if context else {}


def open_ledger(folder: str, **options: Any) -> Ledger:
    from governed.ledger import Ledger

    return Ledger(folder, **options, **vouching_given())


def signing_key(given: str | None) -> str | None:
    return SIGNING_KEY if given is None and os.path.exists(SIGNING_KEY) else given


def print_status(status: str, text: str) -> None:
    say(status, fg=_COLOURS[status], bold=True, nl=False)
    say(f"  {text}")


def counted(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"
