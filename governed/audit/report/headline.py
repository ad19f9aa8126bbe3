"""What the report says first: which checks were made, what each found, and a headline that claims no more."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from governed.audit.auditing import Audit
from governed.audit.period_notes import earlier_calls_note
from governed.audit.reviewed import RECORDED_BEFORE, SIGNED_BEFORE
from governed.ledger import Finding, Verification
from governed.ledger.anchors import Anchors
from governed.ledger.period import in_utc
from governed.ledger.several import period_missed

# The checks that answer each question. Any other is about the calls.
_CHAIN = ("chain", "checkpoint", "manifest", "period")
_SIGNATURE = ("signature", "author")
_HISTORY = ("kept", "witness", "timestamp", "voucher", "time", "late", "unvouched")
_PRESENCE = ("missing", "worker")
_REVIEWS = ("review",)
_IN_TIME = {RECORDED_BEFORE, SIGNED_BEFORE}


@dataclass(frozen=True, slots=True)
class CheckResult:
    question: str
    state: str  # passed, failed, incomplete, or not checked
    detail: str


@dataclass(frozen=True, slots=True)
class Headline:
    tone: str  # `ok` only if every question was checked and passed
    title: str
    caveat: str


def checks_made(audit: Audit, anchors: Anchors, standings: set[str] | None) -> list[CheckResult]:
    """`standings` are those of the manifests' reviews, or None with no trust file."""
    left_open = [*audit.open, *(each for ledger in audit.ledgers for each in ledger.open)]
    left_open += [Finding("signature", "") for ledger in audit.ledgers if ledger.unsigned]
    is_broken = any(each.check == "chain" for each in audit.findings)
    others = {each.check for each in (*audit.findings, *left_open)}
    others -= {*_CHAIN, *_SIGNATURE, *_HISTORY, *_PRESENCE, *_REVIEWS}

    def result(question: str, checks: Sequence[str], passed: str | None, lacking: str = "") -> CheckResult:
        """`passed` is None if it wasn't checked."""
        for state, found in (("failed", audit.findings), ("incomplete", left_open)):
            if any(each.check in checks for each in found):
                return CheckResult(question, state, "See the findings." if state == "failed" else "See below.")
        if is_broken:
            return CheckResult(question, "not checked", "The chain is broken.")
        return (
            CheckResult(question, "not checked", lacking) if passed is None else CheckResult(question, "passed", passed)
        )

    entries = sum(each.entries for each in audit.ledgers)
    signers = ", ".join(dict.fromkeys(name for each in audit.ledgers for name in each.signed_by))
    signed = f"By {signers}. The last signed entry is of {_last_signed(audit.ledgers)}." if signers else None
    listed = _listed_until(audit, anchors)
    decided = f"{audit.recomputed:,} decisions were made again; {audit.attested:,} rest in part on the guard's word."
    return [
        result("Do the entries form unbroken chains?", _CHAIN, f"{entries:,} entries."),
        result("Did the operator sign them?", _SIGNATURE, signed, "No key was given (--key)."),
        result(
            "Does anyone else vouch for them?",
            _HISTORY,
            _vouching(audit, anchors),
            "No witness or authority was named (--witness-key, --tsa-root)."
            + (" They do match the checkpoints that were kept." if anchors.kept else ""),
        ),
        result(
            "Is every ledger here, to its end?",
            _PRESENCE,
            f"All that the witness had seen by {in_utc(listed)}." if listed and not _history_failed(audit) else None,
            "See the findings." if listed else "No witness's list of this period was given (--witnessed).",
        ),
        result("Did each call follow its manifest, approvals and halts?", [*others], decided),
        result(
            "Was each manifest reviewed before use?",
            _REVIEWS,
            "Each manifest below names its reviewers." if standings is not None and standings <= _IN_TIME else None,
            "No trust file was given (--trust)." if standings is None else "Each was reviewed, but not all show when.",
        ),
    ]


def headline_of(audit: Audit, anchors: Anchors, checks: Sequence[CheckResult]) -> Headline:
    headline = _headline_of_checks(audit, anchors, checks)
    if earlier := earlier_calls_note(audit.totals, audit.period):
        return replace(headline, caveat=f"{headline.caveat} {earlier}")
    return headline


def _headline_of_checks(audit: Audit, anchors: Anchors, checks: Sequence[CheckResult]) -> Headline:
    _, signature, history, *_ = checks
    if audit.status == "failed":
        count = len(audit.findings)
        return Headline("failed", "This evidence doesn't hold", f"The audit has {count:,} finding{'s' * (count > 1)}.")
    if audit.status == "incomplete":
        return Headline("incomplete", "Incomplete", "Nothing was found wrong, but some of it couldn't be judged.")
    if missed := period_missed(audit.ledgers, audit.period):
        return Headline("partial", "No evidence of this period", missed)
    if signature.state != "passed" and history.state != "passed":
        caveat = "Anyone could have rewritten these entries, or cut them short."
        return Headline("partial", "Consistent, but no signature was checked", caveat)
    if history.state != "passed":
        caveat = "Nobody else vouches for it, so the key's holder could have rewritten it."
        return Headline("partial", f"Signed by the operator up to {_last_signed(audit.ledgers)}", caveat)
    last = min(max(each.ended for each in audit.ledgers), audit.period.until or "9999")
    if unchecked := sum(each.state != "passed" for each in checks):
        caveat = f"{unchecked} of the {len(checks)} questions below {'were' if unchecked > 1 else 'was'} not checked."
        return Headline("partial", f"Vouched for by a third party up to {in_utc(last)}", caveat)
    last = min(last, _listed_until(audit, anchors))
    return Headline("ok", f"Every check passed, up to {in_utc(last)}", "This report claims nothing of later entries.")


def doubts_of(audit: Audit) -> Iterator[str]:
    """A doubt about one of several ledgers names it."""
    for doubt in dict.fromkeys(doubt for each in audit.ledgers for doubt in each.unproven):
        about = [each.origin for each in audit.ledgers if doubt in each.unproven]
        yield doubt if len(about) == len(audit.ledgers) else f"{', '.join(about)}: {doubt}"
    yield from audit.unproven


def _listed_until(audit: Audit, anchors: Anchors) -> str:
    """Empty if no witness's list is from after the evidence begins."""
    begins = audit.period.since or min(each.began for each in audit.ledgers)
    return max((each.time for each in anchors.lists.values() if each.time > begins), default="")


def _last_signed(ledgers: Sequence[Verification]) -> str:
    return in_utc(max(each.signed_until for each in ledgers))


def _vouching(audit: Audit, anchors: Anchors) -> str | None:
    names = dict.fromkeys(each.by for ledger in audit.ledgers for each in ledger.vouched)
    return f"For every entry: {' or '.join(names)}." if anchors.has_third_parties and names else None


def _history_failed(audit: Audit) -> bool:
    return any(each.check in _HISTORY for each in audit.findings)
