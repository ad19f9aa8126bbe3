"""Whose approvals of a step count, and why the others' don't."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from governed.errors import InputError
from governed.formats.notes import VerifierKey
from governed.review.gate.reviewers import Reviewer
from governed.review.gate.reviews import GitHubApproval, Review, ReviewedStep
from governed.review.gate.trust import Trust

_CLOCKS_DIFFER = timedelta(minutes=10)


@dataclass(frozen=True, slots=True)
class Approvals:
    """All that speaks for a change, and what is known of the change itself."""

    reviews: Sequence[Review] = ()
    on_github: Sequence[GitHubApproval] | None = None  # None if GitHub wasn't asked
    authors: Collection[str] = ()  # the addresses, and the logins with `@` in front, of those who wrote it
    why_spent: Callable[[Review], str | None] = lambda _: None
    now: datetime = field(default_factory=lambda: datetime.now(UTC))


@dataclass(frozen=True, slots=True)
class Backing:
    approvers: Sequence[str] = ()
    passed_over: Sequence[str] = ()  # a sentence for each approval that doesn't count


def signers(review: Review, trust: Trust) -> list[Reviewer]:
    """Those in whose name it is signed, whatever their dates. A spoilt note vouches for nothing."""
    keys = [trust.ci_key] if review.login else [each.key for each in trust.reviewers]
    try:
        signed = review.note.signers(filter(None, keys))
    except InputError:
        return []
    if review.login:
        return [each for each in trust.reviewers if signed and each.github == review.login.lower()]
    return [each for each in trust.reviewers if each.key in signed]


def backing_of(step: ReviewedStep, trust: Trust, approvals: Approvals) -> Backing:
    # GitHub's own word comes before the CI's: an approval may have been dismissed since it was signed for.
    reviews = [it for it in approvals.reviews if it.covers(step) and not (it.login and approvals.on_github is not None)]
    weighed = [*_of_reviews(reviews, trust, approvals), *_of_github(trust, approvals)]
    approvers = sorted({name for name, fault in weighed if fault is None})
    passed_over = [f"The review by {name} doesn't count: {fault}." for name, fault in weighed if name not in approvers]
    if strangers := _strangers(reviews, trust):
        passed_over.append(f"Reviews by keys that the trust file doesn't list don't count: {', '.join(strangers)}.")
    return Backing(approvers, [*dict.fromkeys(passed_over)])


def why_not_counted(key: VerifierKey, trust: Trust, approvals: Approvals) -> str | None:
    """Of a review that this key would sign now."""
    faults = [_fault(each, approvals.now, trust, approvals) for each in trust.reviewers if each.key == key]
    if not faults:
        return "the trust file lists no reviewer with this key"
    return None if None in faults else faults[0]


def counted_on_github(trust: Trust, approvals: Approvals) -> list[GitHubApproval]:
    return [
        approval
        for approval, reviewer in _listed_on_github(trust, approvals)
        if _fault(reviewer, approval.time, trust, approvals) is None
    ]


def _of_reviews(reviews: Iterable[Review], trust: Trust, approvals: Approvals) -> Iterator[tuple[str, str | None]]:
    for review in reviews:
        for reviewer in signers(review, trust):
            fault = _fault(reviewer, review.time or approvals.now, trust, approvals)
            yield reviewer.name, fault or approvals.why_spent(review)


def _of_github(trust: Trust, approvals: Approvals) -> Iterator[tuple[str, str | None]]:
    for approval, reviewer in _listed_on_github(trust, approvals):
        yield reviewer.name, _fault(reviewer, approval.time, trust, approvals)


def _listed_on_github(trust: Trust, approvals: Approvals) -> Iterator[tuple[GitHubApproval, Reviewer]]:
    for approval in approvals.on_github or ():
        yield from ((approval, each) for each in trust.reviewers if each.github == approval.login.lower())


def _fault(reviewer: Reviewer, time: datetime, trust: Trust, approvals: Approvals) -> str | None:
    """A signer states the time, so the key must be good now too."""
    same_person = [each for each in trust.reviewers if each.name == reviewer.name]
    if any(
        each.emails.union([f"@{each.github}"] if each.github else ()) & {*approvals.authors} for each in same_person
    ):
        return "they are an author of this change"
    if time > approvals.now + _CLOCKS_DIFFER:
        return "its time is in the future"
    if not (reviewer.is_valid_at(time) and reviewer.is_valid_at(approvals.now)):
        return "it is outside the dates that the trust file gives them"
    return None


def _strangers(reviews: Iterable[Review], trust: Trust) -> list[str]:
    """For a message only: nothing vouches for these names."""
    known = {(key.name, key.id) for key in (trust.ci_key, *(each.key for each in trust.reviewers)) if key}
    signatures = (each for review in reviews for each in review.note.signatures)
    return sorted({name for name, signature in signatures if (name, signature[:4]) not in known})
