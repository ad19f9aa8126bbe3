"""The commands that make files for an auditor's working papers: a bundle of evidence, and a sample with its proofs."""

from __future__ import annotations

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from governed.errors import InputError
from governed_cli.ledger.examining import (
    Names,
    audit_summary,
    evidence_options,
    examine,
    note_period,
    print_findings,
    trust_options,
)
from governed_cli.ledger.exporting import check_tool, table_option
from governed_cli.ledgers import EXIT_CODES, counted, folders_argument, print_status
from governed_cli.output import INCOMPLETE, note
from governed_cli.writing import opened_output, output_option, output_path


@click.command()
@folders_argument
@evidence_options
@trust_options
@click.option("--output", "-o", metavar="FILE", required=True, help="A zip file.")
def bundle(folders: Names, trust: str | None, reviewed: Names, output: str, **options: Any) -> None:
    """Write all the evidence for a period into one file, with no payloads.

    It is audited with the keys given, for the report inside. Exits as `audit` does, and writes the file all the same.
    """
    import tempfile

    from governed.audit.auditing import Auditor
    from governed.audit.bundle import packing
    from governed.audit.bundle.unpacking import unpacked_evidence
    from governed.audit.report.page import audit_and_render
    from governed.audit.reviewed import review_folders
    from governed.ledger.period import period_of
    from governed.ledger.several import distinct

    if output == "-":
        raise InputError("a bundle can't go to standard output", "Name a file: `-o evidence.zip`.")
    target = output_path(output, folders)
    with tempfile.TemporaryDirectory(prefix="governed-bundle-") as name:
        folder = Path(name)
        packing.lay_out(distinct(folders), period_of(options.pop("since"), options.pop("until")), folder)
        packing.add_reviews(distinct(folders), review_folders(trust), reviewed, folder)
        evidence = unpacked_evidence(folder, target.name)
        result, page = audit_and_render(Auditor(evidence, examine(evidence, **options)), trust, reviewed)
        # Each of these has been read as what it should be, so none is a private key.
        packing.add_files(options["witnessed"], folder / "witnessed", ".note")
        packing.add_files([*options["keys"], *options["witness_keys"]], folder / "keys", ".pub")
        (folder / "report.html").write_text(page, "utf-8", errors="backslashreplace")
        with open(target, "wb") as stream:
            packing.write_zip(folder, stream)
    print_status(result.status, f"{output}: {counted(len(result.ledgers), 'ledger')}, {audit_summary(result)}")
    print_findings([*result.findings, *(each for ledger in result.ledgers for each in ledger.open), *result.open])
    note_period(result)
    sys.exit(EXIT_CODES[result.status])


@click.command()
@folders_argument
@table_option(required=True)
@click.option("--size", type=click.IntRange(1), required=True, help="How many rows to draw.")
@click.option("--seed", required=True, help="Any text. Choose it once you have the evidence.")
@click.option("--tool", metavar="NAME", help="Draw only from this tool's rows; * is any text.")
@evidence_options
@trust_options
@output_option
def sample(
    folders: Names,
    table: str,
    size: int,
    seed: str,
    tool: str | None,
    trust: str | None,
    reviewed: Names,
    output: str,
    **options: Any,
) -> None:
    """Draw rows at random, with a proof of each entry behind them. `check-proof` checks the file.

    Exits as `audit` does, or with 3 if an entry isn't signed.
    """
    from governed.audit.auditing import Auditor
    from governed.audit.bundle.unpacking import opened_evidence
    from governed.audit.populations import sampling

    check_tool(table, tool)
    with opened_evidence(folders) as evidence:
        auditor = Auditor(evidence, examine(evidence, **options))
        result = auditor.run(trust, reviewed)
        drawn, population = sampling.draw(auditor.populations.table(table, tool), size, seed)
        rows = sampling.with_proofs(drawn, zip(evidence.copies, result.ledgers, strict=True))
    method = {"version": sampling.VERSION, "table": table, "tool": tool, **asdict(result.period), "seed": seed}
    data = method | {"population": population, "audit": result.status, "rows": [row.to_data() for row in rows]}
    with opened_output(output, folders) as stream:
        stream.write(json.dumps(data, indent=2) + "\n")
    note(f"Drew {len(rows):,} of {population:,} {table}.")
    note_period(result)
    if not result.ok:
        note(f"Their audit is {result.status}: `governed ledger audit` says why.")
    if unproven := sum(bool(row.unproven) for row in rows):
        note(f"Entries of {counted(unproven, 'row')} have no proof, since no sound checkpoint holds them.")
    sys.exit(EXIT_CODES[result.status] or (INCOMPLETE if unproven else 0))
