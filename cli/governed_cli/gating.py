"""What `gate`, `manifest diff` and `manifest verify` share: their options, what they trust, and their report."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NoReturn

import click

from governed.errors import InputError
from governed.manifest import Manifest
from governed.review.gate.bound_changes import bound_changes, proposed_ceiling
from governed.review.gate.change_history import ChangeHistory
from governed.review.gate.claim_checks import check_claims, is_about
from governed.review.gate.gate_report import GateReport, Remark
from governed.review.gate.reviews import FOLDER, read_reviews
from governed.review.gate.ruling import Pair, Ruling, removal, rule
from governed.review.gate.side_changes import file_edits, source_edits
from governed.review.gate.sources import GitRef
from governed.review.gate.trust import Trust
from governed.review.gate.weighing import Approvals
from governed.review.render import reports
from governed_cli.agents import Command
from governed_cli.output import FINDING, FINE, note, say

reviews_option = click.option("--reviews", metavar="DIR", default=FOLDER, show_default=True, help="Signed reviews.")


def gate_options(command: Command) -> Command:
    for option in (
        click.option(
            "--format", "form", type=click.Choice(list(reports.FORMATS)), default="text", help="Default: text."
        ),
        reviews_option,
        click.option("--trust", metavar="FILE", help="Who may approve a widening; the ceiling; the claims."),
        click.option("--base", metavar="GITREF", help="Read the old manifests and the trust file from this ref."),
    ):
        command = option(command)
    return command


def impact_options(command: Command) -> Command:
    ledger = click.option("--ledger", "ledgers", metavar="DIR", multiple=True, help="Try the change on its calls.")
    return ledger(click.option("--examples", is_flag=True, help="With --ledger, show some recorded calls.")(command))


@dataclass(frozen=True, slots=True)
class Footing:
    """All that a verdict rests on besides the manifests. It is read before any of the change's code runs."""

    base_name: str | None
    base: GitRef | None
    trust: Trust
    proposed: Trust  # as the change leaves it
    approvals: Approvals
    remarks: Sequence[Remark]

    @classmethod
    def read(cls, base_name: str | None, trust_file: str | None, reviews: str) -> Footing:
        base = None if base_name is None else GitRef(base_name)
        if trust_file is None:
            return cls(base_name, base, Trust(), Trust(), Approvals(), ())
        if base is None:
            trust = Trust.load(trust_file)
            return cls(None, None, trust, trust, Approvals(read_reviews(reviews)), ())
        proposed = Trust.load(trust_file) if os.path.lexists(trust_file) else Trust()
        if base.files(trust_file) or not os.path.isfile(trust_file):
            trust = Trust.load(trust_file, base.read)
        else:
            note(f"{base.name(trust_file)} doesn't exist, so no reviewer is trusted until the file has been merged.")
            trust = Trust(ceiling=proposed.ceiling)  # a ceiling can only restrict
        history = ChangeHistory(base, reviews)
        signed = read_reviews(reviews)
        approvals = Approvals(signed, authors=history.authors(), why_spent=history.why_spent)
        remarks = [each for file in filter(None, (trust_file, trust.ceiling_file)) for each in file_edits(base, file)]
        return cls(base_name, base, trust, proposed, approvals, remarks)

    def report(self, pairs: Sequence[Pair], gone: Mapping[str, Manifest], *, sees_all: bool) -> GateReport:
        """With only some of the agents at hand, a claim that is about none of them is named, and not checked."""
        ceiling = proposed_ceiling(self.trust, self.proposed)
        rulings = [rule(pair, self.trust, self.approvals, ceiling) for pair in pairs]
        rulings += [removal(manifest, file) for file, manifest in gone.items()]
        seen = [*gone.values(), *(each for pair in pairs for each in (pair.old, pair.new) if each)]
        standing = [claim for claim in self.trust.claims if sees_all or is_about(claim, seen)]
        proposed = [claim for claim in self.proposed.claims if sees_all or is_about(claim, seen)]
        remarks = [*self.remarks, *(source_edits(self.base, [pair.new for pair in pairs]) if self.base else ())]
        for claim in (each for each in self.trust.claims if each not in standing):
            text = f"the claim {claim.name} is about other agents; `governed gate` checks it"
            remarks.append(Remark(claim.place.file, text))
        answers = [*check_claims(standing, proposed, rulings)]
        return GateReport(rulings, answers, remarks, self.base_name, bounds=bound_changes(self.trust, self.proposed))


def usual_trust_file(base: str | None) -> str | None:
    is_there = os.path.lexists("trust.yaml") or (base is not None and GitRef(base).files("trust.yaml"))
    return "trust.yaml" if is_there else None


def with_impact(report: GateReport, pairs: Sequence[Pair], ledgers: Sequence[str], examples: bool) -> GateReport:
    if not ledgers:
        if examples:
            raise InputError("--examples needs --ledger")
        return report
    from governed.audit.impact import impact_of

    folders = [*dict.fromkeys(Path(each).resolve() for each in ledgers)]
    changed = {pair.file: pair for pair in pairs if pair.old != pair.new}

    def judged(ruling: Ruling) -> Ruling:
        pair = changed.get(ruling.file)
        return replace(ruling, impact=impact_of(pair.old, pair.new, folders, examples=examples)) if pair else ruling

    return replace(report, rulings=[*map(judged, report.rulings)])


def conclude(report: GateReport, form: str) -> NoReturn:
    say(reports.FORMATS[form](report))
    sys.exit(FINE if report.passed else FINDING)
