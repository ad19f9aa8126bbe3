"""The gate's report for a pull request: the verdict first, then what a reviewer needs to decide, and how to approve."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace

from governed.review.diff.changes import Change
from governed.review.gate.gate_report import GateReport
from governed.review.gate.ruling import Ruling
from governed.review.render.safe_markdown import folded, markdown_block, markdown_table, markdown_text
from governed.review.render.wording import (
    advice_on,
    advice_on_claims,
    approve_command,
    impact_lines,
    refutation_lines,
    rows_of,
)

Block = list[str]

_SHORT = 12  # edits, which are shown unfolded
_SHORT_GIVEN = 80  # characters


def as_markdown(report: GateReport) -> str:
    changed = [ruling for ruling in report.rulings if ruling.comparison.changes or not ruling.passed]
    blocks = [
        *_opening(report),
        _bullets(report.faults),
        *(block for ruling in changed for block in _agent(ruling)),
        *_claims(report),
        *_remarks(report),
        *_how_to_approve(report),
    ]
    if unchanged := [ruling.agent for ruling in report.rulings if ruling not in changed]:
        blocks.append([markdown_text(f"Unchanged: {', '.join(dict.fromkeys(unchanged))}.")])
    return "\n\n".join("\n".join(block) for block in blocks if block)


def _opening(report: GateReport) -> Iterator[Block]:
    verdict = "passed" if report.passed else "failed"
    if not (bounds := str(report.bounds)):
        yield [f"## Agent permissions: {verdict}"]
        return
    yield [f"## Agent permissions: this change {_one_line(bounds)}"]
    yield [f"It {verdict}, judged by the base's ceiling and claims. **Once it is merged, only what it leaves counts.**"]


def _agent(ruling: Ruling) -> Iterator[Block]:
    yield [f"### {markdown_text(f'{ruling.agent} ({ruling.file}): {ruling.status}')}"]
    if edits := ruling.edits:
        sides = ((sign, it.where, text) for it in edits for sign, text in (("-", it.before), ("+", it.after)))
        lines = [f"{sign} {where}: {text}" for sign, where, text in sides if text]
        title = f"{len(edits):,} edit{'s' * (len(edits) > 1)}"
        yield folded(title, markdown_block(lines, "diff"), is_open=len(edits) <= _SHORT)
    gains = [(effect, change) for effect, change in rows_of(ruling) if change.effect == "widens"]
    if gains:
        yield _table(gains)
    if others := [(effect, change) for effect, change in rows_of(ruling) if change.effect != "widens"]:
        yield folded(f"What doesn't widen ({len(others):,})", _table(others))
    if ruling.worst_case:
        figures = ((each.what, each.before, each.after) for each in ruling.worst_case)
        yield markdown_table(("Worst case", "Before", "After"), figures)
    elif gains:
        yield ["The worst case, in calls, sums and data, is the same."]
    if ruling.impact:
        total, *details = impact_lines(ruling.impact)
        yield [f"**Impact.** {markdown_text(total)}"]
        yield _bullets(details)
    yield [" ".join(map(_sentence, advice_on(ruling)))] if not ruling.passed else []


def _table(rows: Sequence[tuple[str, Change]]) -> Block:
    """A long `given` would bury its row, so it goes beneath."""
    cells, beneath = [], []
    for effect, change in rows:
        summary, witness = change.summary, change.witness
        if witness and len(given := json.dumps(witness.given, ensure_ascii=False)) > _SHORT_GIVEN:
            summary = summary.replace(str(witness), f"{replace(witness, given={})}, in a case given below")
            beneath += [f"# {change.where}: {witness.tool}", given]
        cells.append((effect, change.where, summary))
    cases = ["", *folded("The cases, for policy explain --given", markdown_block(beneath))] if beneath else []
    return [*markdown_table(("Effect", "Where", "What"), cells), *cases]


def _claims(report: GateReport) -> Iterator[Block]:
    broken = [answer for answer in report.claims if answer.status != "proven"]
    if report.claims:
        dropped = f", and {len(names)} dropped by this change" if (names := report.bounds.dropped_claims) else ""
        yield [f"### Claims: {len(report.claims) - len(broken)} of {len(report.claims)} proven{dropped}"]
    for answer in broken:
        yield [f"**{markdown_text(answer.claim.name)} is {answer.status}.** {_one_line(str(answer.claim))}"]
        yield [_one_line(f"Why: {answer.reason}")]
        yield markdown_block(refutation_lines(answer)) if answer.runs else []
    if proven := [answer for answer in report.claims if answer.status == "proven"]:
        rows = ((each.claim.name, " ".join(str(each.claim).split()), "; ".join(each.assumes)) for each in proven)
        yield folded("The proven claims, and what they assume", markdown_table(("Claim", "Says", "Assumes"), rows))


def _remarks(report: GateReport) -> Iterator[Block]:
    if notes := [f"{each.file}: {each.text}" for each in report.remarks if not each.fails]:
        yield ["### Also worth a look"]
        yield _bullets(notes)


def _how_to_approve(report: GateReport) -> Iterator[Block]:
    waiting = [ruling for ruling in report.rulings if ruling.unreviewed and not ruling.excesses]
    if advice := advice_on_claims(report):
        yield ["### What to do"]
        yield [advice]
    elif waiting:
        yield ["### How to approve"]
        if report.logins:
            names = markdown_text(", ".join(report.logins))
            yield [f"{names}: press **Approve** on this pull request. A later push needs a new approval."]
        yield [f"{'Or, with' if report.logins else 'With'} a reviewer's key, run this and commit what it writes:"]
        yield markdown_block((approve_command(ruling, report) for ruling in waiting), "sh")


def _bullets(lines: list[str]) -> Block:
    return [f"- {_one_line(line)}" for line in lines]


def _one_line(text: str) -> str:
    return markdown_text(" ".join(text.split()))


def _sentence(text: str) -> str:
    """Of ours, though it may hold a key's name."""
    return markdown_text(text).replace(r"\`governed gate --write\`", "`governed gate --write`")
