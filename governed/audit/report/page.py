"""The report's HTML. The page's policy lets it load nothing."""

from __future__ import annotations

from base64 import b64encode
from collections import Counter
from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path
from string import Template

from governed.audit.auditing import Audit, Auditor
from governed.audit.populations.gathering import Populations
from governed.audit.report import sections
from governed.audit.report.chart import chart
from governed.audit.report.digest import Digest, RowChunks
from governed.audit.report.headline import checks_made, doubts_of, headline_of
from governed.audit.report.markup import escaped, lines
from governed.ledger.checkpoints import PathName
from governed.ledger.entry import now
from governed.ledger.period import in_utc, to_the_second

_SEPARATOR = " · "  # between people in one cell


def audit_and_render(auditor: Auditor, trust: PathName | None, reviewed: Sequence[PathName]) -> tuple[Audit, str]:
    digest = Digest(auditor.result.period, auditor.origins)
    audit, populations = auditor.run(trust, reviewed, digest.observe), auditor.populations
    template, style, script = (
        Path(__file__).with_name(f"page.{kind}").read_text("utf-8") for kind in ("html", "css", "js")
    )
    standings = None if trust is None else {row.review for row in populations.manifests.values()}
    checks = checks_made(audit, auditor.anchors, standings)
    headline, calls, doubts = (
        headline_of(audit, auditor.anchors, checks),
        _CallSummary(populations),
        [*doubts_of(audit)],
    )
    halts = [each for each in auditor.halts if audit.period.meets(each.time, each.lifted or "9999")]
    return audit, Template(template).substitute(
        policy=f"default-src 'none'; img-src data:; style-src '{_hash(style)}'; script-src '{_hash(script)}'",
        style=style,
        script=script,
        tone=headline.tone,
        headline=escaped(headline.title),
        caveat=escaped(headline.caveat),
        period=escaped(_period_text(audit)),
        made=in_utc(now()),
        checks=sections.checks_section(checks),
        findings=sections.findings_section(audit),
        doubts=lines(doubts, "doubts") if doubts else "",
        figures=sections.figures_section(audit.totals),
        chart=chart(calls.by_minute),
        ledgers=sections.ledgers_section(audit.ledgers),
        anchors=sections.anchors_section(auditor.anchors),
        manifests=sections.manifests_section(populations.manifests.values(), auditor.manifests),
        halts=sections.halts_section(halts),
        events=sections.events_section(digest),
        denials=sections.denials_section(calls.denials),
        destinations=sections.destinations_section(digest),
        approvals=sections.approvals_section(populations.approvals(), audit.totals.approvals, calls.denied_by),
        data="".join(
            f'<script type="text/plain" class="{kind}">{chunk}</script>\n'
            for kind, chunks in (
                ("calls", calls.chunks),
                ("approvals", _approval_chunks(populations)),
                ("runs", _run_chunks(populations, digest)),
                ("entries", digest.entries),
            )
            for chunk in chunks.finish()
        ),
    )


class _CallSummary:
    """From one pass over the calls. The cells of each chunk are those that page.js names."""

    def __init__(self, populations: Populations) -> None:
        self.chunks = RowChunks()
        self.by_minute: Counter[tuple[str, str]] = Counter()
        self.denials: Counter[tuple[str, str, str]] = Counter()
        self.denied_by: dict[str, str] = {}  # by approval, the rule that then stopped its call
        for row in populations.calls():
            self.by_minute[row.time[:16], row.verdict] += 1
            rule = row.rule
            if row.verdict == "deny":
                self.denials[row.tool, row.rule, "with no question"] += 1
            elif row.final_verdict == "deny":
                self.denials[row.tool, row.final_rule, "after a question"] += 1
                self.denied_by[row.approval] = row.final_rule
                rule += f", then denied by {row.final_rule}"
            self.denials.update((row.tool, each, "at a redirect or connection") for each in set(row.denied_hops))
            call = row.principal, row.tenant, row.tool, row.arguments, row.verdict, rule
            outcome = row.outcome.replace("_", " ")
            self.chunks.add(to_the_second(row.time), *call, _SEPARATOR.join(row.approvers), outcome, row.run)


def _period_text(audit: Audit) -> str:
    times = [time for each in audit.ledgers for time in (each.began, each.ended) if time]
    if audit.period.is_bounded or not times:
        return str(audit.period)
    return f"from {in_utc(min(times))} to {in_utc(max(times))}"


def _approval_chunks(populations: Populations) -> RowChunks:
    chunks = RowChunks()
    for row in populations.approvals():
        people = _SEPARATOR.join(dict.fromkeys(each.by for each in row.answers))
        call = row.requester, row.tenant, row.tool, row.arguments
        chunks.add(to_the_second(row.time), *call, row.answer, people, to_the_second(row.answered), row.end, row.run)
    return chunks


def _run_chunks(populations: Populations, digest: Digest) -> RowChunks:
    chunks = RowChunks()
    for row in populations.runs():
        facts = row.principal, row.tenant, row.agent, row.status, row.allowed, row.denied
        chunks.add(to_the_second(row.time), *facts, row.id, *digest.chunks_of.get(row.id, (0, 0)))
    return chunks


def _hash(text: str) -> str:
    return f"sha256-{b64encode(sha256(text.encode()).digest()).decode()}"
