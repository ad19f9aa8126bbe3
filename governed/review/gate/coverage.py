"""Is a manifest that is to run, or that ran, reviewed? It is if reviewers signed it, or one that is no narrower."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from governed.errors import InputError
from governed.manifest import Manifest
from governed.review.diff.comparing import compare
from governed.review.gate.reviewers import names_of
from governed.review.gate.reviews import Review, kept_manifest
from governed.review.gate.trust import Trust
from governed.review.gate.weighing import signers


@dataclass(frozen=True, slots=True)
class Cover:
    """Enough reviews of one step."""

    reviews: Sequence[Review]
    reviewers: Sequence[str]
    wider: Manifest | None = None  # what they are of, if the manifest in question only fits inside that


class NotReviewed(Exception):
    """Its text goes on from the manifest's hash."""


def cover_for(
    manifest: Manifest,
    reviews: Iterable[Review],
    trust: Trust,
    used: datetime,
    find: Callable[[str], Manifest | None],
) -> Cover:
    """`find` gives a reviewed manifest by its hash. A review with no time counts as signed when it was `used`."""
    covers = _covers(manifest.name, reviews, trust, used)
    if exact := next((each for each in covers if each.reviews[0].is_of(manifest)), None):
        return exact
    if not covers:
        raise NotReviewed("and trusted reviewers signed no manifest of that agent")
    missing = 0
    for cover in covers:
        wider = next((it for review in cover.reviews if (it := find(review.manifest)) and review.is_of(it)), None)
        if wider and not compare(wider, manifest).widened:
            return Cover(cover.reviews, cover.reviewers, wider)
        missing += wider is None
    if missing:
        raise NotReviewed(f"which no reviewed manifest here covers; {missing} of them weren't given to compare with")
    raise NotReviewed("which is wider than every reviewed manifest")


def kept_in(folders: Iterable[str | os.PathLike[str]], manifest_hash: str) -> Manifest | None:
    for folder in folders:
        with suppress(InputError):
            return Manifest.load(kept_manifest(folder, manifest_hash))
    return None


def _covers(agent: str, reviews: Iterable[Review], trust: Trust, used: datetime) -> list[Cover]:
    """The latest first, since that is the likeliest to fit."""
    by_step: dict[tuple[str | None, str], dict[str, Review]] = defaultdict(dict)
    for review in sorted((it for it in reviews if it.agent == agent), key=lambda it: it.time or used, reverse=True):
        for name in names_of(each for each in signers(review, trust) if each.is_valid_at(review.time or used)):
            by_step[review.old, review.new][name] = review
    enough = (signed for signed in by_step.values() if len(signed) >= trust.threshold)
    return [Cover([*dict.fromkeys(signed.values())], sorted(signed)) for signed in enough]
