"""The commands that check evidence."""

from __future__ import annotations

import sys
from dataclasses import asdict
from typing import Any

import click

from governed.formats.text import inert
from governed_cli.agents import json_option
from governed_cli.ledger.examining import (
    Names,
    audit_summary,
    evidence_options,
    examine,
    note_period,
    print_findings,
    print_unproven,
    print_verification,
    trust_options,
    verification_data,
)
from governed_cli.ledgers import EXIT_CODES, counted, folders_argument, print_status
from governed_cli.output import print_json, say
from governed_cli.writing import opened_output


@click.command()
@folders_argument
@evidence_options
@json_option
def verify(folders: Names, as_json: bool, **options: Any) -> None:
    """Check the chain, the manifests, the signature, and who else vouches for it.

    Exits 1 for a finding. Exits 3 when entries lack the signature or the voucher that you asked for, or a ledger is
    missing.
    """
    from governed.audit.bundle.unpacking import opened_evidence

    with opened_evidence(folders) as evidence:
        found = examine(evidence, **options)
    ledgers, missing = [*map(evidence.shown_ledger, found.ledgers)], evidence.shown_findings(found.missing)
    if as_json:
        data = {"status": found.status, "ledgers": [*map(verification_data, ledgers)], "period": asdict(found.period)}
        print_json(data | {"missing": [*map(asdict, missing)], "unproven": found.unproven})
        sys.exit(EXIT_CODES[found.status])
    if found.period.is_bounded:
        say(f"The period is {found.period}.")
    for ledger in ledgers:
        print_verification(ledger)
    for finding in missing:
        print_status("incomplete", inert(str(finding)))
    print_unproven(found.unproven)
    sys.exit(EXIT_CODES[found.status])


@click.command()
@folders_argument
@evidence_options
@trust_options
@click.option("--payload-key", metavar="FILE", help="Decide business rules again from their sealed facts too.")
@json_option
def audit(
    folders: Names, trust: str | None, reviewed: Names, payload_key: str | None, as_json: bool, **options: Any
) -> None:
    """Verify, then decide every call again from its manifest.

    Also finds outcomes with no decision, decisions with no outcome, approvals used twice, and calls that passed a halt.
    Exits 1 for a finding, and 3 when something can't be judged yet.
    """
    from governed.audit.auditing import Auditor
    from governed.audit.bundle.unpacking import opened_evidence

    with opened_evidence(folders) as evidence:
        result = Auditor(evidence, examine(evidence, **options), payload_key).run(trust, reviewed)
    if as_json:
        print_json({"status": result.status, **asdict(result), "ledgers": [*map(verification_data, result.ledgers)]})
        sys.exit(EXIT_CODES[result.status])
    if result.period.is_bounded:
        say(f"The period is {result.period}.")
    for each in result.ledgers:
        print_verification(each)
    decisions = f"{counted(result.recomputed, 'decision')} recomputed and {result.attested:,} attested"
    print_status(result.status, f"{counted(result.runs, 'run')}, {decisions}, {counted(result.approvals, 'answer')}")
    totals = result.totals
    for name, count, parts in (
        ("call", totals.calls, totals.by_verdict),
        ("approval", totals.approvals, totals.by_answer),
    ):
        if count:
            say(f"  {counted(count, name)}: {', '.join(f'{parts[part]:,} {part}' for part in sorted(parts))}")
    print_findings([*result.findings[sum(len(each.findings) for each in result.ledgers) :], *result.open])
    for text in result.notes:
        say(f"  Note: {inert(text)}")
    print_unproven(result.unproven)
    sys.exit(EXIT_CODES[result.status])


@click.command()
@folders_argument
@evidence_options
@trust_options
@click.option("--output", "-o", metavar="FILE", default="report.html", show_default=True)
def report(folders: Names, trust: str | None, reviewed: Names, output: str, **options: Any) -> None:
    """Audit, and write the result and every run into one HTML file. Exits as `audit` does."""
    from governed.audit.auditing import Auditor
    from governed.audit.bundle.unpacking import opened_evidence
    from governed.audit.report.page import audit_and_render

    with opened_evidence(folders) as evidence:
        result, page = audit_and_render(Auditor(evidence, examine(evidence, **options)), trust, reviewed)
    with opened_output(output, folders) as stream:
        stream.write(page)
    if output != "-":
        print_status(result.status, f"{output}: {audit_summary(result)}")
    note_period(result)
    sys.exit(EXIT_CODES[result.status])
