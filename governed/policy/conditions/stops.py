"""The ways in which working a condition out can stop. No message holds any of the data."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any


class ConditionError(Exception):
    """A missing field, a wrong type, or the like. As in CEL, `false && error` is false, whichever stands first."""


class SealedError(ConditionError):
    """The result depends on a value that the ledger has sealed."""


class Uncheckable(Exception):
    """A lookup failed, or there is too much work. No other part of the condition makes up for that."""


class Sealed:
    """For the auditor: a value of which nothing is known, or a map of which only some keys are."""

    __slots__ = ("known",)

    def __init__(self, known: Mapping[str, Any]) -> None:
        self.known = known


SEALED = Sealed({})


def misfit(what: str, *operands: object) -> ConditionError:
    """For an operation that can't take these values."""
    if any(type(each) is Sealed for each in operands):
        return SealedError()
    return ConditionError(f"`{what}` doesn't work on {' and '.join(map(_kind_of, operands))}")


def _kind_of(value: object) -> str:
    kinds = {"NoneType": "null", "bool": "true or false", "str": "text", "list": "a list", "dict": "a map"}
    kinds |= {"Instant": "a timestamp", "Duration": "a duration"}
    return kinds.get(type(value).__name__, "a number")
