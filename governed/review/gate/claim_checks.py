"""Holds a change to the base's claims, and to those that it would add."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from governed.errors import InputError
from governed.manifest import Manifest
from governed.manifest.manifest import rulebook_of, walk
from governed.policy.arguments import name_matches
from governed.review.claims.answers import ClaimAnswer
from governed.review.claims.claims_file import AnyClaim, NeverClaim
from governed.review.gate.ruling import Ruling


def check_claims(
    standing: Sequence[AnyClaim], proposed: Sequence[AnyClaim], rulings: Sequence[Ruling]
) -> Iterator[ClaimAnswer]:
    """A false claim that was merged would stop every later change, so the proposed ones must hold too."""
    manifests = [ruling.step.new for ruling in rulings if ruling.step]
    for claim in standing:
        renamed = {now: was for it in rulings if claim.binds(it.agent) for now, was in it.renames.tools.items()}
        escaping = {now: was for now, was in renamed.items() if _names(claim, was) and not _names(claim, now)}
        answer = _answer(_following(claim, escaping, manifests), manifests)
        kept = [each for each in proposed if each.name == claim.name]
        for now, was in escaping.items():
            if answer.status == "proven" and not any(_names(each, now) for each in kept):
                reason = f"{was} is now {now}; add that name to the claim in this change"
                answer = ClaimAnswer(claim, "unproven", reason, of_this_change=True)
        yield answer
    for claim in (each for each in proposed if each not in standing):
        answer = _answer(replace(claim, name=f"{claim.name} (proposed)"), manifests)
        yield replace(answer, of_this_change=True)


def is_about(claim: AnyClaim, manifests: Sequence[Manifest]) -> bool:
    """For a command that sees only some of the agents."""
    books = [rulebook_of(agent) for each in manifests if claim.binds(each.name) for agent in walk(each)]
    if isinstance(claim, NeverClaim):
        return any(claim.label in layer.data.labels for book in books for layer in book.all_layers())
    return any(_names(claim, tool) for book in books for tool in book.spec.tools)


def _answer(claim: AnyClaim, manifests: Sequence[Manifest]) -> ClaimAnswer:
    from governed.review.claims.proving import prove

    try:
        return prove(claim, manifests)
    except InputError as error:
        return ClaimAnswer(claim, "unproven", f"{error.message}. {error.advice}".strip())


def _names(claim: AnyClaim, tool: str) -> bool:
    return not isinstance(claim, NeverClaim) and any(name_matches(pattern, tool) for pattern in claim.tools)


def _following(claim: AnyClaim, escaping: dict[str, str], manifests: Sequence[Manifest]) -> AnyClaim:
    """The same claim, of the tools under their new names."""
    if isinstance(claim, NeverClaim) or not escaping:
        return claim
    tools = [tool for each in manifests for agent in walk(each) for tool in rulebook_of(agent).spec.tools]
    still_used = [pattern for pattern in claim.tools if any(name_matches(pattern, tool) for tool in tools)]
    return replace(claim, tools=[*still_used, *escaping])
