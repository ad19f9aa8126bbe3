"""`governed gate --github`: a pull request's approvals going in, and its comment and signed reviews coming out."""

from __future__ import annotations

import os
from dataclasses import replace

from governed.errors import InputError
from governed.formats.notes import SigningKey
from governed.review.gate.gate_report import GateReport
from governed.review.gate.reviews import sign
from governed.review.gate.sources import run_git
from governed.review.gate.weighing import counted_on_github
from governed.review.render.markdown_report import as_markdown
from governed_cli.gating import Footing
from governed_cli.output import note

_KEY = "GOVERNED_CI_KEY"
_HEADS = ("HEAD", "HEAD^2")


class PullRequestJob:
    def __init__(self) -> None:
        from governed.integrations.github import PullRequest

        self._pull = PullRequest.of_this_job()
        # A job has the head itself checked out, or its merge into the base.
        checked_out = [run_git("rev-parse", "--verify", "--quiet", name).stdout.decode().strip() for name in _HEADS]
        if self._pull.head not in checked_out:
            advice = "Check out the pull request, with `fetch-depth: 0`. After a push, its own job decides."
            raise InputError(f"the files here aren't those of the pull request's commit {self._pull.head}", advice)

    def with_approvals(self, footing: Footing) -> Footing:
        if not any(reviewer.github for reviewer in footing.trust.reviewers):
            return footing
        authors = {*footing.approvals.authors, *self._pull.authors()}
        return replace(footing, approvals=replace(footing.approvals, on_github=self._pull.approvals(), authors=authors))

    def published(self, report: GateReport, footing: Footing, sign_into: str | None) -> GateReport:
        reviewers = (each for each in footing.trust.reviewers if each.is_valid_at(footing.approvals.now))
        logins = {each.github for each in reviewers if each.github}
        report = replace(report, logins=sorted(it for it in logins if f"@{it}" not in footing.approvals.authors))
        if sign_into and report.passed:
            self._sign(report, footing, sign_into)
        markdown = as_markdown(report)
        if summary := os.environ.get("GITHUB_STEP_SUMMARY"):
            with open(summary, "a", encoding="utf-8") as stream:
                stream.write(markdown + "\n")
        try:
            if not self._pull.comment(markdown):
                note("No comment was written, since the pull request has a later commit.")
        except InputError as error:  # the verdict doesn't rest on it
            note(f"No comment was written: {error.message}. {error.advice} The job's summary has the report.")
        return report

    def _sign(self, report: GateReport, footing: Footing, folder: str) -> None:
        approvals = counted_on_github(footing.trust, footing.approvals)
        steps = [ruling.step for ruling in report.rulings if ruling.step and ruling.comparison.widened]
        if not (approvals and steps):
            return
        if not os.environ.get(_KEY):
            note(f"No review was signed, since {_KEY} is empty. A fork's job gets no secret.")
            return
        try:
            key = SigningKey.parse(os.environ[_KEY])
        except InputError as error:
            raise InputError(f"{_KEY}: {error.message}", error.advice) from None
        if key.verifier != footing.trust.ci_key:
            raise InputError(f"{_KEY} isn't the trust file's `ci_key`", f"Merge `ci_key: {key.verifier}` first.")
        for step in steps:
            for approval in approvals:
                note(f"Signed {sign(step, key, folder, footing.base.commit if footing.base else None, approval)}.")
