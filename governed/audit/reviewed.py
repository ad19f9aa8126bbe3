"""Was each manifest that ran reviewed? It was if trusted reviewers signed its hash, or that of one no narrower."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from governed.audit.entry_stream import StoredManifests
from governed.errors import InputError
from governed.ledger.checkpoints import PathName
from governed.manifest import Manifest
from governed.review import compare
from governed.review.gate.reviews import FOLDER, approvers, read_reviews
from governed.review.gate.trust import Trust


class Reviewed:
    """Reviews are read from `reviews/` beside the trust file and in the current folder; signatures give them weight."""

    def __init__(self, trust_file: PathName, given: Sequence[PathName]) -> None:
        """`given` are files of reviewed manifests that no ledger holds."""
        self._trust = trust = Trust.load(trust_file)
        reviews = [*read_reviews(Path(trust_file).parent / FOLDER), *read_reviews()]
        steps = {review.step for review in reviews}
        self._signed = {
            (step.agent, step.new) for step in steps if len(approvers(step, reviews, trust)) >= trust.threshold
        }
        self._given = {each.hash: each for each in map(Manifest.load, given)}

    def objection(self, manifest: Manifest, stored: StoredManifests) -> str | None:
        if (manifest.name, manifest.hash) in self._signed:
            return None
        hashes = sorted(each for agent, each in self._signed if agent == manifest.name)
        known = list(self._available(hashes, stored))
        if any(not compare(each, manifest).widened for each in known):
            return None
        subject = f"{manifest.name} ran under {manifest.hash}"
        if not hashes:
            return f"{subject}, and trusted reviewers signed no manifest of that agent"
        if missing := len(hashes) - len(known):
            return f"{subject}, which no reviewed manifest here covers; {missing} of them weren't given to compare with"
        return f"{subject}, which is wider than every reviewed manifest"

    def _available(self, hashes: Sequence[str], stored: StoredManifests) -> Iterator[Manifest]:
        for each in hashes:
            try:
                yield self._given.get(each) or stored.get(each)
            except InputError:
                continue
