"""Choosing entries, and `governed ledger show`."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from governed.errors import InputError
from governed.formats.text import inert
from governed_cli.agents import Command, json_option
from governed_cli.ledger.examining import period_options
from governed_cli.ledgers import folders_argument
from governed_cli.output import COLOURS, FINDING, FINE, complain, note, say

if TYPE_CHECKING:
    from governed.audit.bundle.unpacking import GivenEvidence
    from governed.audit.entry_stream import Entry, Placed
    from governed.ledger import Finding


def filter_options(command: Command) -> Command:
    """For `EntrySelection`."""
    command = period_options(command)
    for option in (
        click.option("--payload-key", metavar="FILE", help="Decrypt the arguments and results that were kept."),
        click.option("--argument", "arguments", metavar="NAME=VALUE", multiple=True, help="In clear; * is any text."),
        click.option("--label", metavar="NAME", help="One that the run had, or took on."),
        click.option("--verdict", type=click.Choice(list(COLOURS)), help="Decisions with this verdict."),
        click.option("--tool", metavar="NAME", help="* is any text."),
        click.option("--principal", metavar="ID", help="The runs for this person."),
        click.option("--tenant", metavar="NAME", help="The runs of this tenant."),
        click.option("--run", metavar="ID", help="With its children."),
    ):
        command = option(command)
    return command


class EntrySelection:
    """The entries that the filters choose. A damaged line is reported, and the rest still come."""

    def __init__(
        self,
        evidence: GivenEvidence,
        arguments: Iterable[str],
        payload_key: str | None,
        with_owners: bool = False,
        **filters: Any,
    ) -> None:
        from governed.audit.export import KeptPayloads, RunOwners
        from governed.audit.queries import Query
        from governed.ledger.period import parse_time
        from governed.ledger.segments import ledger_segments

        for folder in evidence.folders:
            ledger_segments(folder)
        if not all("=" in each for each in arguments):
            raise InputError("--argument takes NAME=VALUE")
        filters |= {name: parse_time(filters[name]) for name in ("since", "until") if filters[name] is not None}
        self.exit_code = FINE
        self._evidence = evidence
        self._query = Query(**filters, arguments=dict(each.split("=", 1) for each in arguments))
        self._owners = RunOwners() if with_owners else None
        self._payloads = KeptPayloads(evidence.folders, payload_key) if payload_key else None
        self._origins: dict[Path, str] = {}

    def entries(self, *, follow: bool) -> Iterator[Entry]:
        return (self.with_payload(placed).entry for placed in self.all(follow=follow) if self.matches(placed))

    def all(self, *, follow: bool, on_idle: Callable[[], object] = lambda: None) -> Iterator[Placed]:
        from governed.audit import entry_stream, following

        folders, owners = self._evidence.folders, self._owners
        found = following.follow(folders, on_idle) if follow else entry_stream.joined(folders, damaged=self._damaged)
        return (replace(placed, entry=owners.added_to(placed.entry)) for placed in found) if owners else found

    def matches(self, placed: Placed) -> bool:
        """Ask it of every entry, in order."""
        return self._query.matches(placed.entry)

    def with_payload(self, placed: Placed) -> Placed:
        return replace(placed, entry=self._payloads.added_to(placed.entry)) if self._payloads else placed

    def origin_of(self, placed: Placed) -> str:
        if placed.folder not in self._origins:
            copy = next(each for each in self._evidence.copies if each.folder == placed.folder)
            self._origins[placed.folder] = copy.start().origin or str(placed.folder)
        return self._origins[placed.folder]

    def _damaged(self, finding: Finding) -> None:
        self.exit_code = FINDING
        complain(self._evidence.shown(str(finding)))


@click.command()
@folders_argument
@filter_options
@click.option("--follow", "-f", is_flag=True, help="Go on to print new entries as they are written.")
@click.option("--shadow", is_flag=True, help="Only the calls that a shadow manifest would have decided otherwise.")
@json_option
def show(folders: tuple[str, ...], follow: bool, shadow: bool, as_json: bool, **filters: Any) -> None:
    """Print entries, one a line. Whether they can be trusted is for `verify` to say."""
    from governed.audit.bundle.unpacking import opened_evidence
    from governed.audit.export import summary, write_jsonl

    evidence = click.get_current_context().with_resource(opened_evidence(folders))
    selection, count = EntrySelection(evidence, **filters), 0
    shadowed: Counter[str] = Counter()
    entries = selection.entries(follow=follow)
    for entry in _differences(entries, shadowed) if shadow else entries:
        count += 1
        if as_json:
            write_jsonl([entry], sys.stdout)
            sys.stdout.flush()
            continue
        kind = str(entry.get("verdict", entry.get("type")))
        time, run = str(entry.get("time"))[:19].replace("T", " "), str(entry.get("run", ""))
        say(inert(f"{entry['seq']:>6}  {time}  {run:16}  {kind:16}  {summary(entry)}"), fg=COLOURS.get(kind))
        for part in ("arguments", "result", "reason"):
            if part in entry.get("payload", ()):
                say(inert(f"{'':8}{entry['payload'][part]}"), dim=True)
    if shadowed:
        differing = count - shadowed["unknown"]
        note(
            f"Of {shadowed.total():,} shadow decisions, {differing:,} differ and {shadowed['unknown']:,} can't be told."
        )
    elif not count and selection.exit_code == FINE:
        note("No call was decided in shadow." if shadow else "No entry matches.")
    sys.exit(selection.exit_code)


def _differences(entries: Iterable[Entry], seen: Counter[str]) -> Iterator[Entry]:
    for entry in entries:
        if entry.get("type") == "tool.shadowed":
            seen[str(entry.get("would"))] += 1
            if entry.get("would") != entry.get("enforced"):
                yield entry
