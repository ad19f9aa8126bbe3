"""`governed halt`."""

from __future__ import annotations

import asyncio
import getpass
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click
from msgspec import to_builtins

from governed.errors import GovernedError, InputError, suggest
from governed.formats.text import inert
from governed_cli.agents import STATE, Command, check_state, json_option, state_option
from governed_cli.ledgers import LEDGER, signing_key_option
from governed_cli.output import INCOMPLETE, note, print_json, say
from governed_cli.running import notify_option, open_runtime

if TYPE_CHECKING:
    from governed import Runtime
    from governed.runtime import Halt

T = TypeVar("T")


def operator_options(command: Command) -> Command:
    """`by`, and the options of `operating`."""
    for option in (
        signing_key_option,
        click.option("--ledger", metavar="DIR", help="The ledger to record it in. Default: .governed/ledger."),
        state_option,
        click.option("--by", metavar="NAME", default=getpass.getuser, help="Your name. Default: your login."),
    ):
        command = option(command)
    return command


def operating(work: Callable[[Runtime], Awaitable[T]], state: str | None, **options: Any) -> T:
    """In the wrong folder, a halt would look as if it had worked."""
    check_state(state, "Name the one that the runs are given.")
    if not state and not Path(STATE).parent.is_dir():
        raise InputError("there is no .governed folder here", "Go to where the agent runs, or pass --state.")

    async def main() -> T:
        async with open_runtime(state=state, manifest=None, keep_journal=False, **options) as runtime:
            return await work(runtime)

    return asyncio.run(main())


@click.command()
@click.option("--agent", metavar="NAME", help="With its children.")
@click.option("--tool", metavar="NAME", help="* is any text.")
@click.option("--principal", metavar="ID", help="The calls made for this person.")
@click.option("--tenant", metavar="NAME", help="The calls made for this tenant's people.")
@click.option("--manifest", metavar="HASH", help="At least its first 8 digits.")
@click.option("--reason", metavar="TEXT", help="Why. The ledger keeps it in clear.")
@click.option("--list", "only_list", is_flag=True, help="Show the halts that hold.")
@operator_options
@notify_option
@json_option
def halt(reason: str | None, only_list: bool, by: str, as_json: bool, **options: Any) -> None:
    """Deny calls within a second, on every process that shares the state.

    A call must fit every option that is given. With none, every call is denied. Exits 3 if it names an agent, tool or
    manifest that the ledger doesn't know; the halt holds all the same.
    """
    matches = {name: options.pop(name) for name in ("agent", "tool", "principal", "tenant", "manifest")}
    if only_list and (reason or any(matches.values())):
        raise InputError("--list shows every halt, and sets none", "Give it alone.")
    if only_list:
        _show(operating(lambda runtime: runtime.halts(), **options), as_json)
        return
    if not reason:
        raise InputError("a halt needs a reason", "Pass --reason TEXT.")
    ledger = Path(options["ledger"] or LEDGER)
    is_new = not ledger.exists()
    made = operating(lambda runtime: runtime.halt(reason=reason, by=by, **matches), **options)
    if as_json:
        print_json(to_builtins(made))
    else:
        say(inert(f"Halted {made.scope}. To lift it: governed unhalt {made.id}"))
    if is_new:
        note(f"It is recorded in a new ledger, {ledger}, which an audit and `catch-up` will need too.")
        note("To record in a server's ledger, give its --ledger and --key.")
    if doubt := _doubt_about(made, ledger):
        note(inert(f"It may stop nothing: {doubt}"), fg="yellow")
        sys.exit(INCOMPLETE)


def _doubt_about(made: Halt, ledger: Path) -> str:
    """A name that fits nothing which has run under this ledger is more likely a slip than a precaution."""
    from governed.manifest import Manifest
    from governed.manifest.manifest import rulebook_of
    from governed.policy.arguments import name_matches

    manifests = []
    for file in ledger.glob("manifests/*.json"):
        with suppress(GovernedError):  # `verify` reports that
            manifests.append(Manifest.load(file))
    known = {
        "agent": {each.name for each in manifests},
        "tool": {name for each in manifests for name in rulebook_of(each).data["tools"]},
        "manifest": {each.hash for each in manifests},
    }
    for kind, names in known.items() if manifests else ():
        given = made.matches.get(kind, "*")
        if not any(name_matches(f"{given}*" if kind == "manifest" else given, name) for name in names) and given != "*":
            return f"no manifest in {ledger} has the {kind} {given}. {suggest(given, names)}"
    return ""


def _show(halts: list[Halt], as_json: bool) -> None:
    if as_json:
        print_json(to_builtins(halts))
    elif not halts:
        note("Nothing is halted.")
    else:
        for each in halts:
            say(inert(f"{each.id}  {each.time[:19].replace('T', ' ')}  {each.by} halted {each.scope}: {each.reason}"))
