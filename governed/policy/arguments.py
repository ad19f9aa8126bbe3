"""Rules on a tool's arguments. Every test fails on a value that it can't compare."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from decimal import Context, Decimal, InvalidOperation
from functools import cached_property
from typing import Any

from governed import limits
from governed.formats.canonical import digest
from governed.policy.facts import Scalar, Value
from governed.policy.policy_spec import TESTS, ConstraintSpec, Number
from governed.policy.verdict import Verdict

USER = "user"

# What `*` in `like` never matches: whitespace, control characters, and what separates one address from the next.
LIKE_STOPS = ",;@<>"
_LIKE_STAR = rf"[^\p{{Z}}\p{{Cc}}{LIKE_STOPS}]*"
EXACT = Context(prec=4 * limits.NUMBER_DIGITS)  # wide enough that a sum is never rounded


def name_matches(pattern: str, name: str) -> bool:
    """For names of tools and arguments, where `*` is any run of characters."""
    first, *rest = pattern.split("*")
    if not rest:
        return pattern == name
    if not name.startswith(first):
        return False
    position = len(first)
    for piece in rest[:-1]:
        if (position := name.find(piece, position)) < 0:
            return False
        position += len(piece)
    return len(name) - position >= len(rest[-1]) and name.endswith(rest[-1])


def added(total: Decimal, values: Iterable[Value]) -> Decimal:
    """A total only grows: a negative amount buys no room for a larger one."""
    for value in values:
        if isinstance(value.data, Decimal) and value.data > 0:
            total = EXACT.add(total, value.data)
    return total


def as_number(text: str) -> Decimal | None:
    try:
        number = Decimal(text)
    except InvalidOperation:
        return None
    return number if number.is_finite() else None


def spelled(value: object) -> str:
    """A value as a policy writes it: `null`, `true` and `false` are in lower case."""
    if value is None:
        return "null"
    return str(value).lower() if isinstance(value, bool) else str(value)


def _decimal(number: Number | None) -> Decimal | None:
    return None if number is None else Decimal(number)


class Constraint:
    """One mapping of tests, all of which must pass, and the verdict when one doesn't."""

    def __init__(self, data: ConstraintSpec) -> None:
        self.data = data
        self.otherwise = Verdict(data.otherwise or "deny")
        self.tests = tuple(test for test in TESTS if data.operand(test) is not None)
        self.min = _decimal(data.min)
        self.max = _decimal(data.max)
        self.max_total = _decimal(data.max_total)
        self._texts = frozenset(data.one_of or ())
        self._numbers = frozenset(map(as_number, self._texts)) - {None}
        self._words = frozenset(map(str.lower, self._texts))

    def failed(self, values: Sequence[Value], total: Decimal) -> str | None:
        """The first test that some value fails. `total` is the sum over earlier calls."""
        for test in self.tests:
            if not all(self._passes(test, value) for value in values):
                return test
        if self.max_total is not None and added(total, values) > self.max_total:
            return "max_total"
        return None

    def text_tests_passed(self, text: str) -> Iterable[str]:
        """The names under which a sealed value remembers `one_of` and `like`."""
        return (name for test, name in self._sealed_names.items() if self._passes(test, Value(text)))

    def _passes(self, test: str, value: Value) -> bool:
        if test == "equals_principal":
            return f"principal:{self.data.equals_principal}" in value.holds
        if test == "from":
            return any(f"from:{source}" in value.holds for source in self.data.from_ or ())
        if value.opaque:
            return self._sealed_names.get(test) in value.holds
        data = value.data
        if test == "one_of":
            return self._is_listed(data)
        if test == "like":
            return isinstance(data, str) and any(pattern.fullmatch(data) for pattern in self._like)
        if not isinstance(data, Decimal):
            return False
        if test == "min":
            return self.min is not None and data >= self.min
        if test == "max":
            return self.max is not None and data <= self.max
        return test == "max_total"

    def _is_listed(self, data: Scalar) -> bool:
        if isinstance(data, str):
            return data in self._texts
        if isinstance(data, Decimal):
            return data in self._numbers
        return spelled(data) in self._words

    @cached_property
    def _sealed_names(self) -> dict[str, str]:
        text_tests = [test for test in ("one_of", "like") if test in self.tests]
        return {test: f"{test}:{digest(self.data.operand(test))[7:23]}" for test in text_tests}

    @cached_property
    def _like(self) -> list[Any]:
        import re2

        split = (re.split(r"\*+", pattern) for pattern in self.data.like or ())
        return [re2.compile(_LIKE_STAR.join(map(re2.escape, literals))) for literals in split]

    def wanted(self, test: str) -> str:
        """What a value must be to pass, in the policy's own terms and with nothing of the call."""
        limit = self.data.operand(test)
        if isinstance(limit, list):
            limit = ", ".join(limit[:12]) + (", …" if len(limit) > 12 else "") or "nothing"
        return {
            "min": f"be a number of at least {limit}",
            "max": f"be a number of at most {limit}",
            "max_total": f"add up to at most {limit} over the run",
            "one_of": f"be one of: {limit}",
            "like": f"be like {limit}",
            "equals_principal": f"equal the principal's {limit}",
            "from": f"come from: {limit}",
        }[test]
