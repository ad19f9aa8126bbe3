"""What each operator and function gives. `FUNCTIONS` is the subset of CEL that conditions have, but for its logic."""

from __future__ import annotations

import operator
import string
from collections.abc import Callable
from fractions import Fraction
from functools import lru_cache, partial
from typing import Any

from governed.policy.conditions.exact_numbers import NUMBERS, bounded, number_text, rational, read_number, whole
from governed.policy.conditions.stops import SEALED, ConditionError, Sealed, SealedError, misfit
from governed.policy.conditions.times import CALENDAR, SECOND, WHOLE_UNITS, Duration, Instant, zone_named

_ORDERED = frozenset((str, bool, Instant, Duration))
_TO_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_TO_UPPER = str.maketrans(string.ascii_lowercase, string.ascii_uppercase)


def equal(left: Any, right: Any) -> bool:
    """Values of different kinds are never equal, so `true` isn't 1, nor is "1"."""
    kind, other = type(left), type(right)
    if kind is Sealed or other is Sealed:
        raise SealedError
    if kind is not other:
        return kind in NUMBERS and other in NUMBERS and bool(left == right)
    if kind is list:
        return len(left) == len(right) and all(map(equal, left, right))
    if kind is dict:
        return left.keys() == right.keys() and all(equal(value, right[key]) for key, value in left.items())
    return bool(left == right)


def _ordering(sign: str, compare: Callable[[Any, Any], bool]) -> Callable[[Any, Any], bool]:
    def ordered(left: Any, right: Any) -> bool:
        kind, other = type(left), type(right)
        if (kind in NUMBERS and other in NUMBERS) or (kind is other and kind in _ORDERED):
            return compare(left, right)
        raise misfit(sign, left, right)

    return ordered


def _are_numbers(left: object, right: object) -> bool:
    return type(left) in NUMBERS and type(right) in NUMBERS


def _add(left: Any, right: Any) -> Any:
    if _are_numbers(left, right):
        return bounded(rational(left) + rational(right))
    match left, right:
        case (str(), str()) | (list(), list()):
            return left + right
        case (Instant(), Duration()) | (Duration(), Instant()):
            return Instant(left.nanoseconds + right.nanoseconds)
        case Duration(), Duration():
            return Duration(left.nanoseconds + right.nanoseconds)
    raise misfit("+", left, right)


def _subtract(left: Any, right: Any) -> Any:
    match left, right:
        case (Instant(), Instant()) | (Duration(), Duration()):
            return Duration(left.nanoseconds - right.nanoseconds)
        case Instant(), Duration():
            return Instant(left.nanoseconds - right.nanoseconds)
    if _are_numbers(left, right):
        return bounded(rational(left) - rational(right))
    raise misfit("-", left, right)


def _multiply(left: Any, right: Any) -> Any:
    if not _are_numbers(left, right):
        raise misfit("*", left, right)
    return bounded(rational(left) * rational(right))


def _divide(left: Any, right: Any) -> Any:
    if not _are_numbers(left, right):
        raise misfit("/", left, right)
    if not right:
        raise ConditionError("it divides by zero")
    return bounded(Fraction(rational(left), rational(right)))


def _remainder(left: Any, right: Any) -> Any:
    """It has the sign of `left`."""
    if not _are_numbers(left, right):
        raise misfit("%", left, right)
    return bounded(rational(left) - int(_divide(left, right)) * rational(right))


def _negate(value: Any) -> Any:
    if type(value) not in NUMBERS:
        raise misfit("-", value)
    return -rational(value)


def _not(value: Any) -> bool:
    if type(value) is not bool:
        raise misfit("!", value)
    return not value


def _is_in(value: Any, holder: Any) -> bool:
    if type(holder) is list:
        return any(equal(value, item) for item in holder)
    if type(holder) is dict and type(value) is not Sealed:
        return _may_be_key(value) and value in holder
    raise misfit("in", value, holder)


def _may_be_key(value: object) -> bool:
    return type(value) is str or type(value) in NUMBERS


def _index(holder: Any, key: Any) -> Any:
    if type(holder) is list and type(key) in NUMBERS:
        if (index := whole(key)) is None or not 0 <= index < len(holder):
            raise ConditionError("a list has no item at that index")
        return holder[index]
    if type(holder) is dict and _may_be_key(key):
        if key not in holder:
            raise ConditionError("a map has no such key")
        return holder[key]
    if type(holder) is Sealed and type(key) is str:
        return holder.known.get(key, SEALED)
    raise misfit("[]", holder, key)


def _size(value: Any) -> int:
    if type(value) not in (str, list, dict):
        raise misfit("size", value)
    return len(value)


def _sum(values: Any) -> Any:
    if type(values) is not list:
        raise misfit("sum", values)
    for each in values:
        if type(each) not in NUMBERS:
            raise misfit("sum", each)
    total = 0
    for each in values:
        total = _add(total, each)
    return total


def _indexes(values: Any) -> list[int]:
    if type(values) is not list:
        raise misfit("indexes", values)
    return list(range(len(values)))


def _on_texts(name: str, work: Callable[..., Any]) -> Callable[..., Any]:
    def checked(*texts: Any) -> Any:
        for each in texts:
            if type(each) is not str:
                raise misfit(name, *texts)
        return work(*texts)

    return checked


@lru_cache(maxsize=256)
def regex(pattern: str) -> Any:
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error:
        raise ConditionError("the pattern isn't one that RE2 reads") from None


def _as_int(value: Any) -> int:
    if type(value) is Instant:
        return value.nanoseconds // SECOND
    if type(value) is str:
        if (number := whole(read_number(value))) is None:
            raise ConditionError("the text isn't a whole number")
        return number
    if type(value) not in NUMBERS:
        raise misfit("int", value)
    return int(value)


def _as_number(value: Any) -> Any:
    if type(value) is str:
        return read_number(value)
    if type(value) not in NUMBERS:
        raise misfit("double", value)
    return value


def as_text(value: Any) -> str:
    if type(value) in NUMBERS:
        return number_text(value)
    if type(value) is bool:
        return str(value).lower()
    if type(value) not in (str, Instant, Duration):
        raise misfit("string", value)
    return str(value)


def _as_instant(value: Any) -> Instant:
    if type(value) is str:
        return Instant.parse(value)
    if type(value) in NUMBERS and (seconds := whole(value)) is not None:
        return Instant.at_second(seconds)
    if type(value) is not Instant:
        raise misfit("timestamp", value)
    return value


def _as_duration(value: Any) -> Duration:
    if type(value) is str:
        return Duration.parse(value)
    if type(value) is not Duration:
        raise misfit("duration", value)
    return value


def _part_of_time(name: str, time: Any, *zone: Any) -> int:
    if type(time) is Duration and name in WHOLE_UNITS and not zone:
        return int(Fraction(time.nanoseconds, WHOLE_UNITS[name] * SECOND))
    if type(time) is not Instant or any(type(each) is not str for each in zone):
        raise misfit(name, time, *zone)
    read, _, _ = CALENDAR[name]
    return read(time.in_zone(zone_named(zone[0] if zone else "UTC")))


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "_==_": equal,
    "_!=_": lambda left, right: not equal(left, right),
    "_<_": _ordering("<", operator.lt),
    "_<=_": _ordering("<=", operator.le),
    "_>_": _ordering(">", operator.gt),
    "_>=_": _ordering(">=", operator.ge),
    "_+_": _add,
    "_-_": _subtract,
    "_*_": _multiply,
    "_/_": _divide,
    "_%_": _remainder,
    "-_": _negate,
    "!_": _not,
    "@in": _is_in,
    "_[_]": _index,
    "size": _size,
    "sum": _sum,
    "indexes": _indexes,
    "startsWith": _on_texts("startsWith", str.startswith),
    "endsWith": _on_texts("endsWith", str.endswith),
    "contains": _on_texts("contains", operator.contains),
    "matches": _on_texts("matches", lambda text, pattern: regex(pattern).search(text) is not None),
    "lowerAscii": _on_texts("lowerAscii", lambda text: text.translate(_TO_LOWER)),
    "upperAscii": _on_texts("upperAscii", lambda text: text.translate(_TO_UPPER)),
    "int": _as_int,
    "double": _as_number,
    "string": as_text,
    "timestamp": _as_instant,
    "duration": _as_duration,
    "dyn": lambda value: value,
    **{name: partial(_part_of_time, name) for name in CALENDAR},
}
LOGIC = ("_&&_", "_||_", "_?_:_")  # these may leave an operand out
