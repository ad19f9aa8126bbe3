"""`governed ledger export`: entries or a table, for other programs."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import click

from governed.errors import InputError
from governed_cli.agents import Command
from governed_cli.ledger.examining import Names, examine, note_period, trust_options
from governed_cli.ledger.reading import EntrySelection, filter_options
from governed_cli.ledgers import folders_argument
from governed_cli.output import FINDING, FINE, note
from governed_cli.writing import opened_output, output_option, output_path

if TYPE_CHECKING:
    from governed.audit.bundle.unpacking import GivenEvidence
    from governed.audit.entry_stream import Placed
    from governed.audit.following import ExportCursor

_SAVED_EVERY = 1_000  # entries, which are all that a crash can make it send twice


def table_option(*, required: bool) -> Callable[[Command], Command]:
    tables = click.Choice(["calls", "approvals", "manifests"])
    return click.option("--table", type=tables, required=required, help="One row for each, whole.")


def check_tool(table: str, tool: str | None) -> None:
    if table == "manifests" and tool is not None:
        raise InputError("--tool chooses among calls and approvals, not manifests")


@click.command()
@folders_argument
@table_option(required=False)
@click.option(
    "--format", "form", type=click.Choice(["jsonl", "csv", "ocsf"]), help="Default: by FILE's ending, or jsonl."
)
@output_option
@click.option("--follow", "-f", is_flag=True, help="Go on to write new entries as they come.")
@click.option("--cursor", metavar="FILE", help="Remember here what was written, and append only the rest.")
@filter_options
@trust_options
def export(folders: Names, table: str | None, form: str | None, output: str, **options: Any) -> None:
    """Write entries or a table as JSON lines or CSV, or entries as OCSF. In CSV, no text can act as a formula."""
    from governed.audit.bundle.unpacking import opened_evidence

    form = form or ("csv" if output.lower().endswith(".csv") else "jsonl")
    _check_options(table, form, options)
    with opened_evidence(folders) as evidence:
        if table:
            sys.exit(_export_table(evidence, table, form, output, folders, options))
        del options["trust"], options["reviewed"]
        sys.exit(_export_entries(evidence, form, output, folders, **options))


def _check_options(table: str | None, form: str, options: dict[str, Any]) -> None:
    given = {name for name, value in options.items() if value}
    if table and (form == "ocsf" or given - {"since", "until", "tool", "trust", "reviewed"}):
        raise InputError("a table is written as jsonl or csv, and takes only --since, --until, --tool and --trust")
    if not table and given & {"trust", "reviewed"}:
        raise InputError("--trust names the reviewers in a table", "Add --table manifests.")
    if form != "jsonl" and "payload_key" in given:
        raise InputError(f"{form.upper()} has no column for payloads", "Use --format jsonl.")
    if form == "csv" and given & {"follow", "cursor"}:
        raise InputError("CSV is written whole", "Use --format jsonl or ocsf with --follow and --cursor.")


def _export_table(
    evidence: GivenEvidence, table: str, form: str, output: str, sources: Names, options: dict[str, Any]
) -> int:
    """The rows are the audit's own, so that their numbers agree with it."""
    from governed.audit.auditing import Auditor
    from governed.audit.populations.table_export import write_table_csv, write_table_jsonl

    check_tool(table, options["tool"])
    auditor = Auditor(evidence, examine(evidence, since=options["since"], until=options["until"]))
    result = auditor.run(options["trust"], options["reviewed"])
    rows = auditor.populations.table(table, options["tool"])
    with opened_output(output, sources) as stream:
        if form == "csv":
            write_table_csv(table, rows, _for_spreadsheets(stream))
        else:
            write_table_jsonl(rows, stream)
    note_period(result)
    if not result.ok:
        note(f"The audit of these entries is {result.status}: `governed ledger audit` says why.")
    return FINDING if result.findings else FINE


def _export_entries(
    evidence: GivenEvidence, form: str, output: str, sources: Names, follow: bool, cursor: str | None, **filters: Any
) -> int:
    from governed.audit.export import write_csv, write_jsonl
    from governed.audit.following import ExportCursor
    from governed.audit.ocsf import as_event

    selection = EntrySelection(evidence, with_owners=form != "jsonl", **filters)
    place = ExportCursor(output_path(cursor, [*sources, output], "the export")) if cursor else None
    with opened_output(output, sources, mode="a" if place else "w") as stream:
        if place and _ends_within_a_line(Path(output)):
            stream.write("\n")
        chosen = _unsent(selection, follow, stream, place)
        if form == "csv":
            write_csv((placed.entry for placed in chosen), _for_spreadsheets(stream))
        elif form == "ocsf":
            write_jsonl((as_event(it.entry, it.record, selection.origin_of(it)) for it in chosen), stream)
        else:
            write_jsonl((placed.entry for placed in chosen), stream)
    return selection.exit_code


def _unsent(selection: EntrySelection, follow: bool, stream: TextIO, cursor: ExportCursor | None) -> Iterator[Placed]:
    """Those from before the cursor are read too, since they say whose each run is."""

    def settle() -> None:
        stream.flush()
        if cursor and cursor.unsaved:
            if stream is not sys.stdout and Path(stream.name).is_file():
                os.fsync(stream.fileno())
            cursor.save()

    def caught_up() -> None:
        settle()
        if cursor:
            cursor.check_reached()

    for placed in selection.all(follow=follow, on_idle=caught_up):
        is_chosen = selection.matches(placed)
        if cursor and not cursor.is_new(selection.origin_of(placed), placed.entry):
            continue
        if is_chosen:
            yield selection.with_payload(placed)
        if cursor:
            cursor.advance(selection.origin_of(placed), placed.entry)
            if cursor.unsaved >= _SAVED_EVERY:
                settle()
    caught_up()


def _ends_within_a_line(file: Path) -> bool:
    """As after a crash. That entry will be written again, on a line of its own."""
    if not (file.is_file() and file.stat().st_size):
        return False
    with open(file, "rb") as stream:
        stream.seek(-1, os.SEEK_END)
        return stream.read() != b"\n"


def _for_spreadsheets(stream: TextIO) -> TextIO:
    if stream is not sys.stdout:
        stream.write("\ufeff")  # without it, Excel doesn't read UTF-8
    return stream
