"""The stretch of time that an audit is about."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from governed.errors import InputError
from governed.formats.durations import DURATION, UNIT_SECONDS
from governed.formats.text import quoted


@dataclass(frozen=True, slots=True)
class Period:
    """From `since`, up to and not including `until`. Both are as entries write times, and compare as text."""

    since: str | None = None
    until: str | None = None

    def __post_init__(self) -> None:
        if self.since and self.until and self.since >= self.until:
            raise InputError("the period is empty", "--until isn't included, and must be later than --since.")

    @property
    def is_bounded(self) -> bool:
        return bool(self.since or self.until)

    def holds(self, time: str) -> bool:
        return self.meets(time, time)

    def meets(self, earliest: str, latest: str) -> bool:
        return (self.since is None or self.since <= latest) and (self.until is None or earliest < self.until)

    def covers(self, other: Period) -> bool:
        begins_first = self.since is None or (other.since is not None and self.since <= other.since)
        return begins_first and (self.until is None or (other.until is not None and other.until <= self.until))

    def __str__(self) -> str:
        since = in_utc(self.since) if self.since else "the first entry"
        return f"from {since} " + (f"until {in_utc(self.until)}" if self.until else "to the last entry")


ALL_TIME = Period()


def to_the_second(time: str) -> str:
    return time[:19].replace("T", " ")


def in_utc(time: str) -> str:
    return f"{to_the_second(time)} UTC"


def parse_time(text: str) -> str:
    """An ISO 8601 date or time, in UTC unless it says otherwise, or an age such as `90d`; as entries write times."""
    try:
        if age := DURATION.fullmatch(text):
            moment = datetime.now(UTC) - timedelta(seconds=int(age[1]) * UNIT_SECONDS[age[2]])
        else:
            moment = datetime.fromisoformat(text)
        moment = moment.astimezone(UTC) if moment.tzinfo else moment
    except (ValueError, OverflowError):
        raise InputError(f"{quoted(text, 60)} isn't a time", "Write 2026-01-05, 2026-01-05T09:30Z or 90d.") from None
    return moment.replace(tzinfo=None).isoformat(timespec="microseconds") + "Z"


def period_of(since: datetime | str | None, until: datetime | str | None) -> Period:
    ends = (each.isoformat() if isinstance(each, datetime) else each for each in (since, until))
    return Period(*(None if each is None else parse_time(each) for each in ends))
