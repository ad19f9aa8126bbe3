"""The gate's report for a terminal."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace

from governed.formats.text import inert
from governed.review.claims.answers import ClaimAnswer
from governed.review.diff.changes import Change, place_of
from governed.review.gate.gate_report import GateReport
from governed.review.gate.ruling import Ruling
from governed.review.render.wording import (
    advice_on,
    advice_on_claims,
    approve_command,
    impact_lines,
    refutation_lines,
    rows_of,
)


def as_text(report: GateReport) -> str:
    lines = []
    for ruling in report.rulings:
        lines += [f"{_mark(ruling.passed)}  {ruling.agent} ({ruling.file}): {ruling.status}", *change_lines(ruling)]
        lines += advice_on(ruling)
        if ruling.unreviewed and not ruling.excesses:
            lines.append(f"A reviewer runs `{approve_command(ruling, report)}`.")
    for answer in report.claims:
        verdict, *details = claim_lines(answer)
        lines += [verdict] if answer.status == "proven" and not answer.of_this_change else [verdict, *details]
    if advice := advice_on_claims(report):
        lines.append(advice)
    lines += [f"{'FAILED' if each.fails else 'note'}  {each.file}: {each.text}" for each in report.remarks]
    if bounds := str(report.bounds):
        lines.append(f"NOTE  this change {bounds}. That counts once it is merged.")
    return "\n".join(map(inert, lines))


def change_lines(ruling: Ruling) -> Iterator[str]:
    for effect, change in rows_of(ruling):
        place = place_of(change)
        yield f"  {effect:8} {change.where}{f' ({place})' if place else ''}"
        yield from (f"           {line}" for line in _summary_lines(change))
    yield from _section("Edits", map(str, ruling.edits))
    yield from _section("Worst case", map(str, ruling.worst_case))
    yield from _section("Impact", impact_lines(ruling.impact) if ruling.impact else ())


def _summary_lines(change: Change) -> Iterator[str]:
    """What lookups found would bury the call, so there each thing that is supposed gets a line."""
    if (witness := change.witness) is None or "lookups" not in witness.given:
        yield change.summary
        return
    summary, _, cause = change.summary.replace(str(witness), str(replace(witness, given={}))).rpartition(", since ")
    yield summary or cause
    found = {f"{call} finds": result for call, result in witness.given["lookups"].items()}
    others = {f"{name} is": value for name, value in witness.given.items() if name != "lookups"}
    yield from (f"  when {what} {json.dumps(value, ensure_ascii=False)}" for what, value in (others | found).items())
    if summary:
        yield f"  since {cause}"


def claim_lines(answer: ClaimAnswer) -> Iterator[str]:
    yield f"{_mark(answer.status == 'proven')}  claim {answer.claim.name}: {answer.status}"
    yield f"  {' '.join(str(answer.claim).split())}"
    if answer.reason:
        yield f"  {answer.reason}{':' if answer.runs else ''}"
    yield from (f"    {line}" for line in refutation_lines(answer))
    yield from _section("It assumes that", answer.assumes)


def _section(title: str, lines: Iterable[str]) -> list[str]:
    body = [f"    {line}" for line in lines]
    return [f"  {title}:", *body] if body else []


def _mark(passed: bool) -> str:
    return "ok" if passed else "FAILED"
