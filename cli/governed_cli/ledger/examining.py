"""What the auditor's commands share: the options that say whom to trust and when, and printing what was found."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from governed.formats.text import inert
from governed_cli.agents import Command
from governed_cli.ledgers import counted, print_status
from governed_cli.output import note, say

if TYPE_CHECKING:
    from governed.audit.auditing import Audit
    from governed.audit.bundle.unpacking import GivenEvidence
    from governed.ledger import Finding, Verification
    from governed.ledger.several import Examination

Names = tuple[str, ...]


def period_options(command: Command) -> Command:
    since = click.option("--since", metavar="TIME", help="2026-01-05, 2026-01-05T09:30Z, or an age such as 2h.")
    return since(click.option("--until", metavar="TIME", help="Up to, and not including.")(command))


def evidence_options(command: Command) -> Command:
    """For `examine`."""
    command = period_options(command)
    for names, metavar, text in (
        (["--tsa-root", "tsa_roots"], "FILE", "The root certificate of a timestamp authority that you trust."),
        (["--witnessed"], "FILE", "From `witness list`. It shows a fork, a rollback or a withheld ledger."),
        (["--witness-key", "witness_keys"], "FILE", "The verifier key of a witness that you trust."),
        (["--checkpoint", "kept"], "FILE", "One that you kept earlier."),
        (["--key", "keys"], "FILE.pub", "A key that signed one of the ledgers."),
    ):
        command = click.option(*names, metavar=metavar, multiple=True, help=text)(command)
    return command


def trust_options(command: Command) -> Command:
    """Passes `trust` and `reviewed`."""
    reviewed = click.option("--reviewed", metavar="FILE", multiple=True, help="A reviewed manifest that never ran.")
    trust = click.option("--trust", metavar="FILE", help="Find manifests that its reviewers didn't sign for.")
    return trust(reviewed(command))


def examine(
    evidence: GivenEvidence,
    *,
    keys: Names = (),
    kept: Names = (),
    witness_keys: Names = (),
    witnessed: Names = (),
    tsa_roots: Names = (),
    since: str | None = None,
    until: str | None = None,
) -> Examination:
    from governed.ledger.anchors import Anchors
    from governed.ledger.period import period_of

    anchors, period = Anchors.load(keys, kept, witness_keys, tsa_roots, witnessed), period_of(since, until)
    with _progress(evidence.folders) as advance:
        return evidence.verify(anchors, period, workers=min(os.cpu_count() or 1, 4), progress=advance)


def print_verification(result: Verification) -> None:
    signed = f", signed by {', '.join(result.signed_by)}" if result.signed_by else ""
    counts = f"{counted(result.entries, 'entry', 'entries')}, {counted(len(result.manifests), 'manifest')}{signed}"
    print_status(result.status, result.folder if result.findings else f"{result.folder}: {counts}")
    for vouched in () if result.findings else result.vouched:
        say(inert(f"  {str(vouched)[0].upper()}{str(vouched)[1:]}."))
    print_findings([*result.findings, *result.open])
    print_unproven(result.unproven)


def print_findings(findings: Iterable[Finding]) -> None:
    for finding in findings:
        say(f"  {inert(str(finding))}")


def print_unproven(doubts: Iterable[str]) -> None:
    for doubt in doubts:
        say(f"  Not proven: {inert(doubt)}", dim=True)


def note_period(result: Audit) -> None:
    from governed.audit.period_notes import period_notes

    for text in period_notes(result.ledgers, result.totals, result.period):
        note(text)


def audit_summary(result: Audit) -> str:
    counts = [
        counted(result.runs, "run"),
        counted(result.totals.calls, "call"),
        counted(len(result.findings), "finding"),
    ]
    return ", ".join(counts)


def verification_data(result: Verification) -> dict[str, Any]:
    from dataclasses import asdict

    return {"status": result.status, **asdict(result)}


@contextmanager
def _progress(folders: Sequence[Path]) -> Iterator[Callable[[int], None] | None]:
    size = sum(each.stat().st_size for folder in folders for each in folder.glob("*.jsonl") if each.is_file())
    if size < 16 << 20 or not sys.stderr.isatty():
        yield None
        return
    bar: Any
    with click.progressbar(length=size, label="Verifying", file=sys.stderr) as bar:
        yield bar.update
        bar.update(size)
