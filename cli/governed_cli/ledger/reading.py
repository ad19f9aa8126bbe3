"""The commands that read entries out."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import click

from governed.errors import InputError
from governed.formats.text import inert
from governed_cli.agents import Command, json_option
from governed_cli.ledgers import folders_argument
from governed_cli.output import COLOURS, FINDING, FINE, complain, note, say
from governed_cli.writing import opened_output, output_option

if TYPE_CHECKING:
    from governed.audit.entry_stream import Entry
    from governed.ledger import Finding


def _filters(command: Command) -> Command:
    """For `_Selection`."""
    for option in (
        click.option("--payload-key", metavar="FILE", help="Decrypt the arguments and results that were kept."),
        click.option("--argument", "arguments", metavar="NAME=VALUE", multiple=True, help="In clear; * is any text."),
        click.option("--label", metavar="NAME", help="One that the run had, or took on."),
        click.option("--verdict", type=click.Choice(list(COLOURS))),
        click.option("--tool", metavar="NAME", help="* is any text."),
        click.option("--principal", metavar="ID"),
        click.option("--tenant", metavar="NAME"),
        click.option("--run", metavar="ID", help="With its children."),
        click.option("--until", metavar="TIME"),
        click.option("--since", metavar="TIME", help="2026-01-05, 2026-01-05T09:30Z, or an age such as 2h."),
    ):
        command = option(command)
    return command


class _Selection:
    """The entries that the filters choose. A damaged line is reported, and the rest still come."""

    def __init__(self, folders: Iterable[str], arguments: Iterable[str], payload_key: str | None, **filters: Any):
        from governed.audit.queries import Query, parse_time
        from governed.ledger.segments import ledger_segments
        from governed.ledger.several import distinct

        self.exit_code = FINE
        self._folders, self._payload_key = distinct(folders), payload_key
        for folder in self._folders:
            ledger_segments(folder)
        if not all("=" in each for each in arguments):
            raise InputError("--argument takes NAME=VALUE")
        filters |= {name: parse_time(filters[name]) for name in ("since", "until") if filters[name] is not None}
        self._query = Query(**filters, arguments=dict(each.split("=", 1) for each in arguments))

    def entries(self, *, follow: bool = False, owners: bool = False) -> Iterator[Entry]:
        from governed.audit import entry_stream, export, queries

        if follow:
            entries = queries.follow(self._folders)
        else:
            entries = (placed.entry for placed in entry_stream.joined(self._folders, damaged=self._damaged))
        chosen = filter(self._query.matches, export.with_owners(entries) if owners else entries)
        return export.with_payloads(chosen, self._folders, self._payload_key) if self._payload_key else chosen

    def _damaged(self, finding: Finding) -> None:
        self.exit_code = FINDING
        complain(str(finding))


@click.command()
@folders_argument
@_filters
@click.option("--follow", "-f", is_flag=True, help="Go on to print new entries as they are written.")
@click.option("--shadow", is_flag=True, help="Only the calls that a shadow manifest would have decided otherwise.")
@json_option
def show(folders: tuple[str, ...], follow: bool, shadow: bool, as_json: bool, **filters: Any) -> None:
    """Print entries, one a line. Whether they can be trusted is for `verify` to say."""
    from governed.audit.export import summary, write_jsonl

    selection, count = _Selection(folders, **filters), 0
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


@click.command()
@folders_argument
@click.option("--format", "form", type=click.Choice(["jsonl", "csv"]), help="Default: by FILE's ending, or jsonl.")
@output_option
@_filters
def export(folders: tuple[str, ...], form: str | None, output: str, **filters: Any) -> None:
    """Write entries as JSON lines or CSV. In CSV, no text can act as a formula."""
    from governed.audit.export import write_csv, write_jsonl

    as_csv = form == "csv" or (form is None and output.lower().endswith(".csv"))
    if as_csv and filters["payload_key"]:
        raise InputError("CSV has no column for payloads", "Use --format jsonl.")
    selection = _Selection(folders, **filters)
    with opened_output(output, folders) as stream:
        if as_csv and output != "-":
            stream.write("\ufeff")  # without it, Excel doesn't read UTF-8
        (write_csv if as_csv else write_jsonl)(selection.entries(owners=as_csv), stream)
    sys.exit(selection.exit_code)
