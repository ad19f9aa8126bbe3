"""Durations as people write them: 30s, 15m, 72h or 7d."""

from __future__ import annotations

import re
from datetime import timedelta

from governed.errors import InputError

DURATION = re.compile(r"([0-9]{1,10}) ?([smhd])")
UNIT_SECONDS = {"s": 1, "m": 60, "h": 3_600, "d": 86_400}


def seconds_in(duration: timedelta | str, setting: str) -> float:
    seconds = duration.total_seconds() if isinstance(duration, timedelta) else 0.0
    if isinstance(duration, str) and (found := DURATION.fullmatch(duration)):
        seconds = int(found[1]) * UNIT_SECONDS[found[2]]
    if seconds <= 0:
        raise InputError(f"{setting} must be a duration such as 30s, 15m, 72h or 7d, not {duration!r:.60}")
    return seconds
