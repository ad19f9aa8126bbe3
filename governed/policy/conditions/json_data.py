"""Values as conditions see them: JSON data, in which a number that isn't whole is a `Decimal`."""

from __future__ import annotations

import json
import math
from collections import deque
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from decimal import Decimal
from enum import Enum
from typing import Any

import msgspec

from governed import limits

Json = Any
_ENCODER = msgspec.json.Encoder(decimal_format="number", order="sorted")


def snapshot(value: object, depth: int = 0) -> Json:
    """A copy of any Python value as JSON data. A `float` or a `Decimal` stays what it is. Raises `ValueError`."""
    if depth > limits.NESTING:
        raise ValueError(f"its nesting {limits.over('NESTING')}")
    if value is None or type(value) in (str, bool, int):
        return value
    if isinstance(value, float | Decimal):
        is_finite = value.is_finite() if isinstance(value, Decimal) else math.isfinite(value)
        return value if is_finite else str(value)
    if isinstance(value, Mapping):
        return {str(snapshot(key)): snapshot(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple | deque):
        return [snapshot(item, depth + 1) for item in value]
    if isinstance(value, set | frozenset):
        return [snapshot(item, depth + 1) for item in sorted(value, key=repr)]
    return snapshot(_opened(value), depth + 1)


def _opened(value: Any) -> object:
    """One step nearer to JSON. A record is opened here, since its own JSON form would make text of its money."""
    from pydantic_core import to_jsonable_python

    if isinstance(value, Enum):
        return value.value
    if hasattr(type(value), "model_dump"):
        return value.model_dump(by_alias=True)
    if is_dataclass(value):
        return {each.name: getattr(value, each.name) for each in fields(value)}
    if reveal := getattr(value, "get_secret_value", None):
        return reveal()
    if isinstance(value, str | int):
        return str.__str__(value) if isinstance(value, str) else int(value)
    return to_jsonable_python(value, fallback=str, bytes_mode="base64")


def result_snapshot(output: object) -> Json:
    """Text that is a JSON object or list stands for that. Any other text stays text, so that an id keeps its zeros."""
    if isinstance(output, str) and output.lstrip().startswith(("{", "[")):
        try:
            return snapshot(loads(output))
        except (ValueError, RecursionError):
            return str(output)
    return snapshot(output)


def data_of(value: object) -> Json:
    """Raises `ValueError`."""
    return loads(dumps(snapshot(value)))


def dumps(data: Json) -> str:
    """One line, with its keys sorted and every digit kept."""
    return _ENCODER.encode(data).decode()


def loads(text: str) -> Json:
    """Raises `ValueError`."""
    return _DECODER.decode(text)


def _decimal(text: str) -> Decimal:
    exponent = text.lower().partition("e")[2].lstrip("+-")
    if len(text) > limits.NUMBER_DIGITS or len(exponent) > 3:
        raise ValueError(f"a number {limits.over('NUMBER_DIGITS')}")
    return Decimal(text)


_DECODER = json.JSONDecoder(parse_float=_decimal, parse_constant=str)
