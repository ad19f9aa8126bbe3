"""`governed limits`."""

from __future__ import annotations

import asyncio
from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from governed.formats.text import inert
from governed_cli.agents import agent_argument, check_state, json_option, load_agent, state_option
from governed_cli.ledgers import LEDGER, counted, open_ledger, signing_key, signing_key_option
from governed_cli.output import note, print_json, say

if TYPE_CHECKING:
    from governed.runtime.limit_keeping import LimitUse

_MOST_SHOWN = 20


@click.group()
def limits() -> None:
    """See what is left of the limits that hold across runs, and give a call's share back."""


@limits.command()
@agent_argument
@click.argument("name", required=False)
@click.option("--per", "key", metavar="VALUE", multiple=True, help="One for each of that limit's `per`, in order.")
@state_option
@json_option
def show(
    agent: str, profile: str | None, name: str | None, key: tuple[str, ...], state: str | None, as_json: bool
) -> None:
    """Show how much of each limit is used, the fullest count first.

    The values of `per` are stored as digests. To find one count, and the calls that hold it, give NAME and --per.
    """
    from governed.runtime.limit_keeping import uses_of

    check_state(state, "Name the one that the runs were given.")
    uses = asyncio.run(uses_of(load_agent(agent, profile).manifest(), state, name, key))
    if as_json:
        print_json([asdict(use) for use in uses])
    elif not uses:
        note(f"{agent} has no limits.")
    else:
        for use in uses:
            _print(use, key)


def _print(use: LimitUse, key: tuple[str, ...]) -> None:
    say(inert(f"{use.name}: {use.terms}"), bold=True)
    if not use.counts:
        say("  Nothing is used.")
    for count in use.counts[:_MOST_SHOWN]:
        whose = ", ".join(key) or count.key[:12]
        say(inert(f"  {whose}: {count.used} used, {count.left} left, by {counted(len(count.calls), 'call')}"))
        for call in count.calls if key or len(count.calls) == 1 else ():
            say(inert(f"    {call.time}  {call.call}  {call.amount}"), dim=True)
    if len(use.counts) > _MOST_SHOWN:
        say(f"  and {len(use.counts) - _MOST_SHOWN:,} more, which --json lists")


@limits.command()
@click.argument("call")
@click.option("--by", metavar="NAME", required=True, help="Your name, which is recorded as you give it.")
@click.option("--reason", metavar="TEXT", required=True, help="Why. The ledger keeps it in clear.")
@click.option("--ledger", metavar="DIR", default=LEDGER, help="The ledger to record it in.")
@signing_key_option
@state_option
def release(call: str, by: str, reason: str, ledger: str, key: str | None, state: str | None) -> None:
    """Give back a call's share of every limit, once you know that it had no effect."""
    from pathlib import Path

    from governed.ledger.segments import ledger_segments
    from governed.runtime.limit_keeping import release_shares

    check_state(state, "Name the one that the run was given.")
    ledger_segments(Path(ledger))
    shares = asyncio.run(release_shares(call, state, open_ledger(ledger, key=signing_key(key)), by=by, reason=reason))
    say(inert(f"Gave back {counted(shares, 'share')} of the call {call}."))
