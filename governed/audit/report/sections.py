"""The report's tables, as they print."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from governed.audit.auditing import Audit
from governed.audit.entry_stream import StoredManifests
from governed.audit.export import answer_text
from governed.audit.halt_checks import RecordedHalt
from governed.audit.populations.table_rows import ApprovalRow, ManifestRow, RecordedAnswer, Totals
from governed.audit.report.digest import Digest
from governed.audit.report.headline import CheckResult
from governed.audit.report.markup import NONE, Markup, lines, run_link, table, tag, together, unbroken
from governed.errors import InputError
from governed.ledger import Verification
from governed.ledger.anchors import Anchors
from governed.ledger.findings import Vouched
from governed.ledger.period import to_the_second
from governed.review.render.inspection import permission_rows, setting_rows

_IN_THE_FILE = "All are under “Find” in this report's HTML file"
_VERDICT_WORDS = {"allow": "allowed with no question", "ask": "put to a person", "deny": "denied with no question"}
_OUTCOME_WORDS = {
    "ok": "ran",
    "error": "ran and failed",
    "not_run": "never ran",
    "unknown": "may have run",
    "unfinished": "have no outcome",
    "waiting": "still waiting",
}


def checks_section(checks: Sequence[CheckResult]) -> Markup:
    rows = [(each.question, tag("b", each.state, kind=each.state.replace(" ", "-")), each.detail) for each in checks]
    return table(("Question", "Result", "Detail"), rows, len(rows), "")


def findings_section(audit: Audit) -> Markup:
    left_open = [*(each for ledger in audit.ledgers for each in ledger.open), *audit.open]
    rows = [(tag("b", "finding", kind="failed"), each.check, each) for each in audit.findings]
    rows += [(tag("b", "open", kind="incomplete"), each.check, each) for each in left_open]
    notes = [(tag("b", "note"), "", text) for text in audit.notes]
    everything = [*rows, *notes]
    return table(("Kind", "Check", "What"), everything, len(everything), "`governed ledger audit` lists them.")


def figures_section(totals: Totals) -> Markup:
    """The parts of each figure add up to it."""

    def figure(count: int, title: str, parts: Mapping[str, int], words: Mapping[str, str]) -> Markup:
        rows = (together([tag("span", words.get(name, name)), tag("span", parts[name])]) for name in sorted(parts))
        return together([tag("b", count), tag("h3", title), lines(rows)])

    figures = [
        figure(totals.calls, "calls, by verdict", totals.by_verdict, _VERDICT_WORDS),
        figure(totals.calls, "calls, by outcome", totals.by_outcome, _OUTCOME_WORDS),
        figure(totals.approvals, "approvals, by answer", totals.by_answer, {"unanswered": "never fully answered"}),
        figure(totals.approvals, "approvals, by end", totals.by_end, {}),
    ]
    return lines(figures, "figures wide")


def ledgers_section(ledgers: Sequence[Verification]) -> Markup:
    rows = [
        (
            lines([each.origin, tag("span", each.folder, kind="none")]),
            f"seq {each.first} to {each.first + each.entries - 1}" if each.entries else "none",
            lines([_time(each.began), _time(each.ended)]),
            lines([", ".join(each.signed_by), _time(each.signed_until)]) if each.signed_until else "not shown",
            lines(map(_vouched, each.vouched)) if each.vouched and not each.findings else "nobody",
        )
        for each in ledgers
    ]
    headings = ("Ledger", "Entries", "First and last", "Signed by, up to", "Vouched for by")
    return table(headings, rows, len(rows), "`governed ledger verify` lists them.")


def anchors_section(anchors: Anchors) -> Markup:
    """So that a reader can compare them with the keys that they were given."""
    keys = [f"the ledger key {key}" for key in anchors.keys] + [f"the witness key {key}" for key in anchors.witnesses]
    return lines((f"Checked with {key}" for key in keys), "keys")


def manifests_section(rows: Iterable[ManifestRow], stored: StoredManifests) -> Markup:
    return together(tag("article", _manifest_facts(row), _permissions(row, stored)) for row in rows) or NONE


def halts_section(halts: Sequence[RecordedHalt]) -> Markup:
    rows = [
        (
            _time(halt.time),
            halt.record.by,
            ", ".join(f"{name} {value}" for name, value in halt.record.matches.items()) or "every call",
            halt.record.reason,
            together([_time(halt.lifted), f" by {halt.lifted_by}"]) if halt.lifted else "not in these entries",
            halt.record.halt,
        )
        for halt in halts
    ]
    return table(("Set", "By", "Stops", "Reason", "Lifted", "Halt"), rows, len(rows), f"{_IN_THE_FILE}.")


def approvals_section(approvals: Iterable[ApprovalRow], total: int, denied_by: Mapping[str, str]) -> Markup:
    """`denied_by` has the rule that stopped a call after its question, by approval."""
    rows = (
        (
            lines([_time(row.time), run_link(row.run)]),
            unbroken(f"{row.requester} of {row.tenant}" if row.tenant else row.requester),
            lines(
                [
                    unbroken(f"{row.tool} {row.arguments}"),
                    tag("span", f"needs {row.needs}" if row.needs else "", kind="none"),
                ]
            ),
            tag("span", row.answer, kind=row.answer),
            lines(map(_answer, row.answers)),
            lines([row.end, _denial(denied_by[row.id])]) if row.id in denied_by else row.end,
        )
        for row in approvals
    )
    elsewhere = f"{_IN_THE_FILE}, and in `governed ledger export --table approvals`."
    return table(("Asked, in run", "For", "Call", "Answer", "Given", "End"), rows, total, elsewhere)


def denials_section(denials: Counter[tuple[str, str, str]]) -> Markup:
    """By tool, rule and moment. The sums tie the table to the figure of calls by verdict."""
    rows = [(tool, rule, count, moment) for (tool, rule, moment), count in denials.most_common()]
    sums: Counter[str] = Counter()
    for (_, _, moment), count in denials.items():
        sums[moment] += count
    parts = ", ".join(f"{count:,} {moment}" for moment, count in sums.most_common())
    summary = [tag("p", f"{sums.total():,} in all: {parts}.", kind="none")] if len(sums) > 1 else []
    return together([*summary, table(("Tool", "Rule", "Calls", "Denied"), rows, len(rows), f"{_IN_THE_FILE}.")])


def destinations_section(digest: Digest) -> Markup:
    labelled_first = sorted(digest.destinations.items(), key=lambda item: (not item[0][0], -item[1]))
    rows = [(place, kind, labels, count) for (labels, kind, place), count in labelled_first]
    return table(("To", "Kind", "Labels", "Times"), rows, len(rows), f"{_IN_THE_FILE}.")


def events_section(digest: Digest) -> Markup:
    rows = [(_time(time), text) for time, text in digest.events]
    return table(("Time", "What"), rows, len(rows), f"{_IN_THE_FILE}.")


def _manifest_facts(row: ManifestRow) -> Markup:
    signed = [
        f"{each.name}, at {to_the_second(each.signed) or 'an unknown time'}"
        + ("" if each.manifest == row.id else f", for {each.manifest[:19]}, which allows all that this does")
        for each in row.reviewers
    ]
    code = [f"{each.digest[:19]}, from {to_the_second(each.first)} to {to_the_second(each.last)}" for each in row.code]
    changed = [tag("b", "The code changed under this manifest.", kind="incomplete")] if code[1:] else []
    period = f"from {to_the_second(row.time)} to {to_the_second(row.last_used)}"
    facts = {
        "Used": f"{period}; runs started: {row.runs:,}; calls: {row.calls:,}",
        "Review": lines([tag("b", row.review), *signed]),
        "Code": lines([*code, *changed]),
    }
    return together([tag("h3", f"{row.agent} ", tag("code", row.id)), _definitions(facts.items())])


def _permissions(row: ManifestRow, stored: StoredManifests) -> Markup:
    try:
        manifest = stored.get(row.id)
    except InputError as error:
        return tag("p", f"What it allowed can't be shown: {error.message}.", kind="failed")
    rows = [(*cells, lines(terms)) for cells, terms in permission_rows(manifest)]
    allowed = table(
        ("Skill", "Tool", "Risk", "Enforcement", "May"), rows, len(rows), "`governed manifest inspect` has all."
    )
    return together([_definitions((_label(name), text) for name, text in setting_rows(manifest)), allowed])


def _label(setting: str) -> str:
    """A child agent's name may stand before the setting's, and stays as it is."""
    owner, _, name = setting.rpartition("'s ")
    words = name.replace("_", " ")
    return f"{owner}'s {words}" if owner else words.capitalize()


def _answer(answer: RecordedAnswer) -> Markup:
    refusal = f": {answer.refusal}" if answer.refusal else ""
    return lines([answer_text(answer.decision, answer.by, answer.authenticated_by) + refusal, _time(answer.time)])


def _denial(rule: str) -> Markup:
    halt = rule.removeprefix("halts.")
    return tag("span", f"by the halt {halt}" if halt != rule else f"by {rule}", kind="deny")


def _definitions(facts: Iterable[tuple[str, object]]) -> Markup:
    return tag("dl", *(together([tag("dt", name), tag("dd", value)]) for name, value in facts))


def _vouched(vouched: Vouched) -> Markup:
    return lines([f"{vouched.by}, to seq {vouched.size - 1}", together(["by ", _time(vouched.time)])])


def _time(time: str) -> Markup:
    return tag("time", to_the_second(time))
