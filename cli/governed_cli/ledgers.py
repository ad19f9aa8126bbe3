"""What commands that read or write a ledger share: its folders, its keys, and printing what was verified."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from governed.formats.text import inert
from governed_cli.agents import Command
from governed_cli.output import FINDING, FINE, INCOMPLETE, say

if TYPE_CHECKING:
    from governed.ledger import Ledger, Verification

LEDGER = os.path.join(".governed", "ledger")
SIGNING_KEY = os.path.join(".governed", "signing.key")
EXIT_CODES = {"ok": FINE, "incomplete": INCOMPLETE, "failed": FINDING}
_VOUCHING = "governed.vouching"
_COLOURS = {"ok": "green", "incomplete": "yellow", "failed": "red"}

folders_argument = click.argument("folders", metavar="[DIR]...", nargs=-1, callback=lambda _, __, got: got or (LEDGER,))
folder_argument = click.argument("folder", metavar="DIR")
keys_option = click.option("--key", "keys", metavar="FILE.pub", multiple=True, help="A key that may have signed it.")
kept_option = click.option("--checkpoint", "kept", metavar="FILE", multiple=True, help="One that you kept earlier.")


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


def trust_options(command: Command) -> Command:
    """Passes `trust` and `reviewed`."""
    reviewed = click.option("--reviewed", metavar="FILE", multiple=True, help="A reviewed manifest that never ran.")
    trust = click.option("--trust", metavar="FILE", help="Find manifests that its reviewers didn't sign for.")
    return trust(reviewed(command))


def signing_key(given: str | None) -> str | None:
    return SIGNING_KEY if given is None and os.path.exists(SIGNING_KEY) else given


def verify_folders(folders: Sequence[str], keys: Sequence[str], kept: Sequence[str]) -> list[Verification]:
    from governed.ledger.several import verify_together

    with _progress(folders) as advance:
        return verify_together(folders, keys, kept, workers=min(os.cpu_count() or 1, 4), progress=advance)


def print_verification(result: Verification) -> None:
    signed = f", signed by {', '.join(result.signed_by)}" if result.signed_by and not result.findings else ""
    counts = f"{counted(result.entries, 'entry', 'entries')}, {counted(len(result.manifests), 'manifest')}{signed}"
    print_status(result.status, result.folder if result.findings else f"{result.folder}: {counts}")
    for finding in result.findings:
        say(f"  {inert(str(finding))}")
    for doubt in result.unproven:
        say(f"  Not proven: {inert(doubt)}", dim=True)


def print_status(status: str, text: str) -> None:
    say(status, fg=_COLOURS[status], bold=True, nl=False)
    say(f"  {text}")


def verification_data(result: Verification) -> dict[str, Any]:
    from dataclasses import asdict

    return {"status": result.status, **asdict(result)}


def counted(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


@contextmanager
def _progress(folders: Sequence[str]) -> Iterator[Callable[[int], None] | None]:
    size = sum(each.stat().st_size for folder in folders for each in Path(folder).glob("*.jsonl") if each.is_file())
    if size < 16 << 20 or not sys.stderr.isatty():
        yield None
        return
    bar: Any
    with click.progressbar(length=size, label="Verifying", file=sys.stderr) as bar:
        yield bar.update
        bar.update(size)
