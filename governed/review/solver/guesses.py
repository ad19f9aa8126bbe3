"""Operands to try, for the functions whose meaning the solver isn't told. Each is then worked out for real."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from governed.policy.conditions.operations import FUNCTIONS, as_text
from governed.policy.conditions.stops import ConditionError
from governed.policy.conditions.times import CALENDAR, SECOND, Instant

USUAL_TIME = Instant.parse("2026-01-05T09:30:00Z")
GUESSED = frozenset(
    ("matches", "lowerAscii", "upperAscii", "int", "double", "string", "timestamp", "duration", *CALENDAR)
)

_HOURS = [*range(48), *range(48, 168, 6), *range(168, 24 * 400, 24 * 13)]
_IN_A_PATTERN = (  # each with a text that it matches
    (r"\(\?[a-z]+\)|\?:|[()^$]|\\[bAz]", ""),
    (r"\\d", "1"),
    (r"\\[wS]|(?<!\\)\.", "a"),
    (r"\\s", " "),
    (r"\[\\?(.)[^\]]*\]", r"\1"),
    (r"\\?(.)\{(\d{1,2})[,\d]*\}", lambda found: found[1] * int(found[2])),
    (r"(?<!\\)[*+?]|\\", ""),
)


def guesses(function: str, operands: Sequence[Any], wanted: Any) -> list[Any]:
    """For the first operand, given what the solver took the operands and the result to be."""
    if function in CALENDAR:
        return [Instant(USUAL_TIME.nanoseconds + hours * 3_600 * SECOND) for hours in _HOURS]
    if function == "size":
        return ["a" * int(wanted)] if isinstance(operands[0], str) else []
    if function == "matches":
        return ["a", "", *_matching(str(operands[-1]))]
    found = [wanted]
    with suppress(ConditionError):
        found = [as_text(wanted), as_text(wanted).upper(), as_text(wanted).lower()]
        if function == "string":
            found.append(FUNCTIONS["double"](wanted))
    return found


def _matching(pattern: str) -> list[str]:
    """A rough try, which is right for the plain patterns of ids and addresses."""
    for part, text in _IN_A_PATTERN:
        pattern = re.sub(part, text, pattern)
    return pattern.split("|")
