"""The one kind of number in conditions. It is never rounded: `0.1 + 0.2 == 0.3`, and `7 / 2 == 3.5`.

Data holds `int` and `Decimal`, and arithmetic may give a `Fraction`. Python compares the three exactly.
"""

from __future__ import annotations

import math
import re
from decimal import Decimal
from fractions import Fraction

from governed import limits
from governed.policy.conditions.stops import ConditionError, Uncheckable

Exact = int | Decimal | Fraction
NUMBERS = frozenset((int, Decimal, Fraction))  # for `type(value) in NUMBERS`, which `True` isn't

_MOST_BITS = 14 * limits.NUMBER_DIGITS  # four times as many digits
_WRITTEN = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?", re.ASCII)


def rational(number: Exact) -> int | Fraction:
    return Fraction(number) if isinstance(number, Decimal) else number


def bounded(number: int | Fraction) -> int | Fraction:
    """For a result of arithmetic, which could otherwise double its length at each step."""
    if max(number.numerator.bit_length(), number.denominator.bit_length()) > _MOST_BITS:
        raise Uncheckable(f"a number {limits.over('NUMBER_DIGITS')}")
    return number.numerator if number.denominator == 1 else number


def whole(number: Exact) -> int | None:
    return int(number) if number == int(number) else None


def as_decimal(number: Exact) -> int | Decimal:
    """With no trailing zeros, so that equal numbers are written alike."""
    ratio = rational(number)
    if ratio.denominator == 1:
        return ratio.numerator
    for places in range(1, ratio.denominator.bit_length() + 1):
        if (scaled := ratio * 10**places).denominator == 1:
            return Decimal(f"{scaled.numerator}e-{places}")
    raise ConditionError("a number such as 1/3 can't be written out")


def rounded_up(number: Exact) -> Decimal:
    """For an amount that is stored. Only one such as 1/3 changes."""
    try:
        return Decimal(as_decimal(number))
    except ConditionError:
        return Decimal(f"{math.ceil(rational(number) * 10**18)}e-18")


def number_text(number: Exact) -> str:
    return format(Decimal(as_decimal(number)), "f")


def read_number(text: str) -> Decimal:
    if len(text) > limits.NUMBER_DIGITS or not _WRITTEN.fullmatch(text):
        raise ConditionError("the text isn't a number")
    return Decimal(text)
