"""`Runtime(trust=…)`: only a reviewed manifest runs, and the ledger has its reviews before its first call."""

from __future__ import annotations

import os
from datetime import UTC, datetime
from functools import partial

from governed.errors import InputError, RefusedError
from governed.ledger.recorder import Recorder
from governed.ledger.records import ManifestReviewed
from governed.manifest import Manifest
from governed.review.gate.coverage import NotReviewed, cover_for, kept_in
from governed.review.gate.reviews import FOLDER, read_reviews
from governed.review.gate.trust import Trust, with_dates_missed
from governed.review.gate.weighing import signers


class ReviewedOnly:
    """The trust file and the reviews are read once, as the runtime starts."""

    def __init__(self, trust: str | os.PathLike[str], reviews: str | os.PathLike[str] | None) -> None:
        if reviews is not None and not os.path.isdir(reviews):
            raise InputError(f"{os.fspath(reviews)} isn't a folder of reviews")
        self._trust = Trust.load_without_ceiling(trust)
        self._folder = os.path.abspath(reviews or os.path.join(os.path.dirname(trust), FOLDER))
        self._reviews = read_reviews(self._folder)
        self._admitted: set[str] = set()
        self.files = [os.path.abspath(each) for each in (trust, self._folder, self._trust.ceiling_file) if each]

    def admit(self, manifest: Manifest, recorder: Recorder) -> None:
        if manifest.hash in self._admitted:
            return
        find, now = partial(kept_in, [self._folder]), datetime.now(UTC)
        try:
            cover = cover_for(manifest, self._reviews, self._trust, now, find)
        except NotReviewed as why:
            advice = f"A reviewer runs `governed manifest approve none MANIFEST --key FILE`, for {self._folder}."
            own = (each for each in self._reviews if each.agent == manifest.name)
            signings = [(signers(each, self._trust), each.time or now) for each in own]
            message = f"{manifest.name} compiles to the manifest {manifest.hash}, {why}"
            raise RefusedError(with_dates_missed(message, signings), advice) from None
        for each in filter(None, (manifest, cover.wider)):
            recorder.store_manifest(each.hash, each.to_json)
        notes, within = [str(review.note) for review in cover.reviews], cover.wider.hash if cover.wider else None
        recorder.write(ManifestReviewed(manifest=manifest.hash, reviewers=cover.reviewers, notes=notes, within=within))
        self._admitted.add(manifest.hash)
