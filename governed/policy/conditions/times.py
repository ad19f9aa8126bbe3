"""Timestamps and durations, to the nanosecond."""

from __future__ import annotations

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from fractions import Fraction
from zoneinfo import ZoneInfo

from msgspec import Struct

from governed.policy.conditions.exact_numbers import number_text
from governed.policy.conditions.stops import ConditionError

SECOND = 10**9
FIRST_SECOND, LAST_SECOND = -62_135_596_800, 253_402_300_799  # of the years 1 and 9999

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_RFC_3339 = re.compile(r"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(?:\.(\d{1,9}))?(Z|[-+]\d\d:\d\d)", re.ASCII)
_UNITS = {"h": 3_600 * SECOND, "m": 60 * SECOND, "s": SECOND, "ms": 10**6, "us": 10**3, "ns": 1}
_PART = re.compile(r"(\d{1,20}(?:\.\d{1,20})?)(h|ms|us|ns|m|s)", re.ASCII)
_DURATION = re.compile(rf"[-+]?(?:0|(?:{_PART.pattern}){{1,12}})", re.ASCII)
_OFFSET = re.compile(r"([-+]?)(\d\d):(\d\d)", re.ASCII)

# What each of a timestamp's methods reads, with the least and the most that it gives. CEL counts most from 0.
CALENDAR: dict[str, tuple[Callable[[datetime], int], int, int]] = {
    "getFullYear": (lambda time: time.year, 1, 9999),
    "getMonth": (lambda time: time.month - 1, 0, 11),
    "getDate": (lambda time: time.day, 1, 31),
    "getDayOfMonth": (lambda time: time.day - 1, 0, 30),
    "getDayOfYear": (lambda time: time.timetuple().tm_yday - 1, 0, 365),
    "getDayOfWeek": (lambda time: time.isoweekday() % 7, 0, 6),
    "getHours": (lambda time: time.hour, 0, 23),
    "getMinutes": (lambda time: time.minute, 0, 59),
    "getSeconds": (lambda time: time.second, 0, 59),
}
WHOLE_UNITS = {"getHours": 3_600, "getMinutes": 60, "getSeconds": 1}  # a duration's methods, with their seconds


class Instant(Struct, frozen=True, order=True):
    nanoseconds: int  # since 1970

    @classmethod
    def parse(cls, text: str) -> Instant:
        advice = "the text isn't a time such as 2026-01-05T09:30:00Z"
        if not (found := _RFC_3339.fullmatch(text)):
            raise ConditionError(advice)
        try:
            seconds = (datetime.fromisoformat(found[1] + found[3]) - _EPOCH) // timedelta(seconds=1)
        except ValueError:
            raise ConditionError(advice) from None
        return cls(cls.at_second(seconds).nanoseconds + int((found[2] or "").ljust(9, "0")))

    @classmethod
    def at_second(cls, seconds: int) -> Instant:
        if not FIRST_SECOND <= seconds <= LAST_SECOND:
            raise ConditionError("the time is outside the years 1 to 9999")
        return cls(seconds * SECOND)

    @property
    def microseconds(self) -> int:
        return self.nanoseconds // 1_000

    def in_zone(self, zone: tzinfo) -> datetime:
        try:
            return (_EPOCH + timedelta(seconds=self.nanoseconds // SECOND)).astimezone(zone)
        except OverflowError:
            raise ConditionError("the time is outside the years 1 to 9999") from None

    def __str__(self) -> str:
        fraction = f".{self.nanoseconds % SECOND:09}".rstrip("0").rstrip(".")
        return f"{self.in_zone(UTC).isoformat()[:19]}{fraction}Z"


class Duration(Struct, frozen=True, order=True):
    nanoseconds: int

    @classmethod
    def parse(cls, text: str) -> Duration:
        if not _DURATION.fullmatch(text):
            raise ConditionError("the text isn't a duration such as 90s, 1h30m or 720h; CEL has no unit for days")
        length = int(sum(Fraction(number) * _UNITS[unit] for number, unit in _PART.findall(text)))
        return cls(-length if text[0] == "-" else length)

    def __str__(self) -> str:
        return f"{number_text(Fraction(self.nanoseconds, SECOND))}s"


def zone_named(name: str) -> tzinfo:
    try:
        if offset := _OFFSET.fullmatch(name):
            ahead = timedelta(hours=int(offset[2]), minutes=int(offset[3]))
            return timezone(-ahead if offset[1] == "-" else ahead)
        return UTC if name == "UTC" else ZoneInfo(name)
    except (ValueError, LookupError, OSError):
        raise ConditionError("the text isn't a time zone such as Europe/Paris or -05:00") from None
