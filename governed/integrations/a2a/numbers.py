"""A2A's data parts hold every number as a double, so a large integer has no exact form in one."""

from __future__ import annotations

from typing import Any

_LARGEST_EXACT = 2**53 - 1


def has_inexact(data: Any) -> bool:
    if isinstance(data, dict | list):
        return any(map(has_inexact, data.values() if isinstance(data, dict) else data))
    return _is_inexact(data)


def with_inexact_named(data: Any) -> Any:
    """For a model, which would take a rounded id for a real one."""
    if isinstance(data, dict):
        return {key: with_inexact_named(each) for key, each in data.items()}
    if isinstance(data, list):
        return [*map(with_inexact_named, data)]
    return f"[about {data:.6e}: too large to arrive exactly]" if _is_inexact(data) else data


def _is_inexact(value: object) -> bool:
    return isinstance(value, int | float) and abs(value) > _LARGEST_EXACT
