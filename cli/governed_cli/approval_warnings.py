"""What `manifest approve` tells a reviewer when the gate would fail a change in spite of their review."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from governed.errors import InputError
from governed.formats.notes import VerifierKey
from governed.review.gate.ruling import Pair
from governed.review.gate.weighing import why_not_counted
from governed_cli.gating import Footing, usual_trust_file


def warnings_on(
    pairs: Sequence[Pair], key: VerifierKey, base: str | None, trust_file: str | None, reviews: str
) -> list[str]:
    """A trust file that was named must be readable. One that was only found here keeps nobody from signing."""
    if (file := trust_file or usual_trust_file(base)) is None:
        return []
    try:
        return [*_warnings(pairs, key, Footing.read(base, file, reviews))]
    except InputError as error:
        if trust_file:
            raise
        return [f"the key, the ceiling and the claims weren't checked: {error.message}"]


def _warnings(pairs: Sequence[Pair], key: VerifierKey, footing: Footing) -> Iterator[str]:
    if fault := why_not_counted(key, footing.trust, footing.approvals):
        yield f"the gate won't count this review by {key.name}: {fault}"
    report = footing.report(pairs, {}, sees_all=False)
    for ruling in (each for each in report.rulings if each.excesses):
        rules = ", ".join(dict.fromkeys(change.where for change in ruling.excesses))
        yield f"{ruling.agent} ({ruling.file}) is above the ceiling, which no review can lift: {rules}"
    for answer in report.claims:
        if answer.status == "refuted":
            yield f"the claim {answer.claim.name} is refuted, which no review can override"
        elif answer.status == "unproven":
            yield f"the claim {answer.claim.name} is unproven of what you sign here: {answer.reason}"
