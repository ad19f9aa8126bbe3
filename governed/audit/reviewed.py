"""Was each manifest reviewed before it ran? As at the gate, narrowing needs no review, and a review widens once."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cache
from pathlib import Path

from governed.audit.deployments import Deployment, Deployments, moment_of
from governed.audit.entry_stream import StoredManifests
from governed.audit.populations.table_rows import ManifestReviewer
from governed.errors import InputError
from governed.formats.text import read_text
from governed.ledger import Finding
from governed.ledger.checkpoints import PathName
from governed.ledger.entry import time_text
from governed.ledger.period import in_utc
from governed.ledger.records import ManifestReviewed
from governed.ledger.vouching.vouched import CLOCK_SECONDS
from governed.manifest import Manifest
from governed.review.diff.comparing import compare
from governed.review.gate.coverage import Cover, NotReviewed, cover_for, kept_in
from governed.review.gate.reviews import FOLDER, Review
from governed.review.gate.trust import Trust, with_dates_missed
from governed.review.gate.weighing import signers

# A manifest's standing, from the best to the worst.
STANDINGS = RECORDED_BEFORE, SIGNED_BEFORE, SIGNED_THEN, UNDATED, LATE, RAISED, UNREVIEWED = (
    "reviewed before use, as the ledger shows",
    "reviewed before use, by the signer's clock",
    "reviewed within minutes of its first use",
    "reviewed at an unknown time",
    "reviewed only after its first use",
    "widened again with no review",
    "not reviewed",
)
_CLOCKS_DIFFER = timedelta(seconds=CLOCK_SECONDS)


@dataclass(frozen=True, slots=True)
class JudgedManifest:
    manifest: str
    standing: str
    reviewers: Sequence[ManifestReviewer] = ()
    finding: Finding | None = None


@dataclass(slots=True)
class JudgedReviews:
    manifests: list[JudgedManifest] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


class Reviewed:
    """Reviews are in the ledger, a bundle, or `reviews/` beside the trust file or here. Signatures give them weight."""

    def __init__(
        self, trust_file: PathName, given: Sequence[PathName], bundled: Sequence[Path], stored: StoredManifests
    ) -> None:
        """`given` are files of reviewed manifests that no ledger holds."""
        self._trust = Trust.load_without_ceiling(trust_file)
        self._folders = review_folders(trust_file)
        files = [*(file for folder in self._folders for file in sorted(folder.glob("*.note"))), *bundled]
        self._reviews = {each.note: each for each in (Review.parse(read_text(file), str(file)) for file in files)}
        self._recorded: dict[Review, datetime] = {}  # when a ledger first held it
        self._given = {each.hash: each for each in map(Manifest.load, given)}
        self._stored = stored
        self._widens = cache(lambda old, new: compare(old, new).widened)

    def note(self, record: ManifestReviewed, time: str) -> None:
        for text in record.notes:
            with suppress(InputError):  # it then vouches for nothing
                review = Review.parse(text, "the ledger")
                self._recorded.setdefault(self._reviews.setdefault(review.note, review), moment_of(time))

    def judge(self, deployments: Deployments) -> JudgedReviews:
        """Each manifest by the worst of its deployments in the period, or with none there by its last one before."""
        judged = JudgedReviews()
        for history in deployments.by_agent.values():
            chosen: dict[str, tuple[bool, JudgedManifest]] = {}
            for deployment, result in self._follow(history, deployments, judged.notes):
                was_in_period, before = chosen.get(result.manifest, (False, result))
                is_worse = STANDINGS.index(result.standing) > STANDINGS.index(before.standing)
                if deployment.is_after_period:
                    continue
                if not was_in_period or (deployment.is_in_period and is_worse):
                    chosen[result.manifest] = deployment.is_in_period, result
            judged.manifests += [result for _, result in chosen.values()]
        judged.notes = [*dict.fromkeys(judged.notes)]
        return judged

    def _follow(
        self, history: Sequence[Deployment], deployments: Deployments, notes: list[str]
    ) -> Iterator[tuple[Deployment, JudgedManifest]]:
        spent: set[Review] = set()
        covers: dict[Manifest, Cover] = {}  # of each manifest that was in order when it last ran
        before: Manifest | None = None
        for deployment in history:
            manifest, last = deployment.manifest, covers.get(before) if before else None
            inherited = None
            if before and manifest in covers and deployments.ran_side_by_side(before, manifest):
                names = " and ".join(sorted(each.hash[:19] for each in (before, manifest)))
                notes += [f"{manifest.name} ran under {names} side by side."] if deployment.is_in_period else []
                inherited = covers[manifest]
            elif before and last and not self._widens(before, manifest):
                inherited = self._own_cover(deployment, spent) or covers.get(manifest)
                inherited = inherited or replace(last, wider=last.wider or before)
            elif last and _is_a_line_of_its_own(last):
                inherited = covers.get(manifest)
            try:
                cover = inherited or self._cover(deployment, [it for it in self._reviews.values() if it not in spent])
            except NotReviewed:
                yield deployment, self._unreviewed(deployment, before)
                covers.pop(manifest, None)
            else:
                yield deployment, self._timed(deployment, cover)
                covers[manifest] = cover
                spent.update(cover.reviews)
            before = manifest

    def _own_cover(self, deployment: Deployment, spent: set[Review]) -> Cover | None:
        own = [each for each in self._reviews.values() if each.is_of(deployment.manifest) and each not in spent]
        with suppress(NotReviewed):
            return self._cover_among(deployment, [each for each in own if not _is_late(each, deployment)])
        return None

    def _cover(self, deployment: Deployment, reviews: Sequence[Review]) -> Cover:
        """Its own reviews if they came in time, and else the earliest that do: the later may be another's."""
        reviews = [each for each in reviews if each.agent == deployment.manifest.name]
        timely = [each for each in reviews if not _is_late(each, deployment)]
        with suppress(NotReviewed):
            return self._cover_among(deployment, [each for each in timely if each.is_of(deployment.manifest)])
        latest = self._cover_among(deployment, reviews)
        for time in sorted({each.time or deployment.used for each in reviews}):
            with suppress(NotReviewed):
                return self._cover_among(deployment, [it for it in reviews if (it.time or deployment.used) <= time])
        return latest

    def _cover_among(self, deployment: Deployment, reviews: Sequence[Review]) -> Cover:
        return cover_for(deployment.manifest, reviews, self._trust, deployment.used, self._find)

    def _find(self, manifest_hash: str) -> Manifest | None:
        with suppress(InputError):
            return self._given.get(manifest_hash) or self._stored.get(manifest_hash)
        return kept_in(self._folders, manifest_hash)

    def _unreviewed(self, deployment: Deployment, before: Manifest | None) -> JudgedManifest:
        manifest = deployment.manifest
        try:
            self._cover_among(deployment, [*self._reviews.values()])
        except NotReviewed as why:
            own = (each for each in self._reviews.values() if each.agent == manifest.name)
            signings = [(signers(each, self._trust), each.time or deployment.used) for each in own]
            message = with_dates_missed(f"{manifest.name} ran under {manifest.hash}, {why}", signings)
            return _faulted(deployment, UNREVIEWED, message)
        change = f"{manifest.name} went from {before.hash[:19] if before else ''} to the wider {manifest.hash}"
        return _faulted(deployment, RAISED, f"{change} at {_utc(deployment.used)}, and no new review allowed that")

    def _timed(self, deployment: Deployment, cover: Cover) -> JudgedManifest:
        manifest, used = deployment.manifest, deployment.used
        reviewers = [
            ManifestReviewer(name, time_text(review.time.timestamp()) if review.time else "", review.manifest)
            for review in cover.reviews
            for name in sorted({each.name for each in signers(review, self._trust)})
        ]
        unproven = [each for each in cover.reviews if each not in self._recorded or self._recorded[each] > used]
        last = max((each.time for each in unproven if each.time), default=None)
        if last and last > used + _CLOCKS_DIFFER:
            message = f"{manifest.name} ran under {manifest.hash} at {_utc(used)}, and its review came after, at"
            return replace(_faulted(deployment, LATE, f"{message} {_utc(last)}"), reviewers=reviewers)
        if any(each.time is None for each in unproven):
            return JudgedManifest(manifest.hash, UNDATED, reviewers)
        standing = RECORDED_BEFORE if last is None else SIGNED_THEN if last > used else SIGNED_BEFORE
        return JudgedManifest(manifest.hash, standing, reviewers)


def review_folders(trust_file: PathName | None) -> list[Path]:
    folders = [Path(FOLDER), *([] if trust_file is None else [Path(trust_file).parent / FOLDER])]
    return [*{folder.resolve(): folder for folder in folders}.values()]


def _is_a_line_of_its_own(cover: Cover) -> bool:
    """Reviewed as a new agent, as a profile is, and so no successor of what ran before it."""
    return cover.wider is None and cover.reviews[0].old is None


def _is_late(review: Review, deployment: Deployment) -> bool:
    return review.time is not None and review.time > deployment.used + _CLOCKS_DIFFER


def _faulted(deployment: Deployment, standing: str, message: str) -> JudgedManifest:
    return JudgedManifest(deployment.manifest.hash, standing, (), replace(deployment.place, message=message))


def _utc(moment: datetime) -> str:
    return in_utc(moment.isoformat())
