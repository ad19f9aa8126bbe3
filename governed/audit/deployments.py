"""The order in which each agent's manifests were used, which is as much of its history as ledgers show."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from governed.audit.entry_stream import Placed
from governed.ledger.findings import Finding
from governed.ledger.period import Period
from governed.ledger.records import RunOpening, RunStarted
from governed.manifest import Manifest

_PAUSE = timedelta(days=1)  # a manifest that is back in use within this was never taken out of use


@dataclass(slots=True)
class Deployment:
    """Root runs under one manifest, with none of that agent's under another in between."""

    manifest: Manifest
    place: Finding  # of the first start in the period, or with none there of the very first
    used: datetime  # that start's time
    ended: datetime
    is_in_period: bool
    is_after_period: bool


class Deployments:
    def __init__(self, period: Period) -> None:
        self.by_agent: dict[str, list[Deployment]] = defaultdict(list)
        self._period = period
        self._last: dict[str, Deployment] = {}  # by manifest
        self._side_by_side: set[frozenset[str]] = set()

    def note(self, placed: Placed, start: RunOpening, manifest: Manifest) -> None:
        time, is_in_period = moment_of(placed.time), self._period.holds(placed.time)
        found, last = self.by_agent[manifest.name], self._last.get(manifest.hash)
        if last is None or (isinstance(start, RunStarted) and last is not found[-1]):
            self._note_order(manifest, time)
            is_after = self._period.until is not None and placed.time >= self._period.until
            last = self._last[manifest.hash] = Deployment(
                manifest, placed.finding("review", ""), time, time, is_in_period, is_after
            )
            found.append(last)
        last.ended = max(last.ended, time)
        if is_in_period and not last.is_in_period:
            last.place, last.used, last.is_in_period = placed.finding("review", ""), time, True

    def ran_side_by_side(self, one: Manifest, other: Manifest) -> bool:
        """As in a rolling deploy, a canary or two profiles: neither then replaced the other."""
        return frozenset((one.hash, other.hash)) in self._side_by_side

    def _note_order(self, manifest: Manifest, time: datetime) -> None:
        """It takes A, B, A and B again, since A, B and A is also a change that was undone."""
        match [each.manifest.hash for each in self.by_agent[manifest.name][-3:]]:
            case [first, second, third] if first == third and second == manifest.hash:
                if time - self._last[second].ended < _PAUSE:
                    self._side_by_side.add(frozenset((first, second)))


def moment_of(time: str) -> datetime:
    """One that can't be read comes before every review."""
    try:
        return datetime.fromisoformat(time).astimezone(UTC)
    except (ValueError, OverflowError):
        return datetime.fromtimestamp(0, UTC)
