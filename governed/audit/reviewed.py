"""Was each manifest that ran reviewed?"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from governed.audit.entry_stream import StoredManifests
from governed.errors import InputError
from governed.ledger.checkpoints import PathName
from governed.ledger.records import ManifestReviewed
from governed.manifest import Manifest
from governed.review.gate.coverage import Cover, NotReviewed, cover_for, kept_in
from governed.review.gate.reviews import FOLDER, Review, read_reviews
from governed.review.gate.trust import Trust


class Reviewed:
    """Reviews are in the ledger, or in `reviews/` beside the trust file or here. Signatures give them weight."""

    def __init__(self, trust_file: PathName, given: Sequence[PathName]) -> None:
        """`given` are files of reviewed manifests that no ledger holds."""
        self._trust = Trust.load(trust_file)
        self._folders = [Path(trust_file).parent / FOLDER, Path(FOLDER)]
        self._reviews = [review for folder in self._folders for review in read_reviews(folder)]
        self._given = {each.hash: each for each in map(Manifest.load, given)}

    def note(self, record: ManifestReviewed) -> None:
        for text in record.notes:
            with suppress(InputError):  # it then vouches for nothing
                self._reviews.append(Review.parse(text, "the ledger"))

    def cover(self, manifest: Manifest, stored: StoredManifests, used: datetime) -> Cover:
        """Its reviewers, and their reviews with the time of each. Raises `NotReviewed`."""

        def find(manifest_hash: str) -> Manifest | None:
            with suppress(InputError):
                return self._given.get(manifest_hash) or stored.get(manifest_hash)
            return kept_in(self._folders, manifest_hash)

        return cover_for(manifest, self._reviews, self._trust, used, find)

    def objection(self, manifest: Manifest, stored: StoredManifests, used: datetime) -> str | None:
        try:
            self.cover(manifest, stored, used)
        except NotReviewed as why:
            return f"{manifest.name} ran under {manifest.hash}, {why}"
        return None
