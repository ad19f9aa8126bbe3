"""Before Python 3.12, pydantic takes only the `TypedDict` of `typing_extensions`. This swaps one in for `typing`'s."""

from __future__ import annotations

import operator
import sys
import typing
from functools import reduce
from types import UnionType
from typing import Any, Literal, cast, get_args, get_origin, get_type_hints

from typing_extensions import TypedDict


def for_pydantic(hint: Any) -> Any:
    return hint if sys.version_info >= (3, 12) else _swapped(hint, {})


def _swapped(hint: Any, twins: dict[type, Any]) -> Any:
    if typing.is_typeddict(hint) and type(hint).__module__ == "typing":
        return twins.get(hint) or _twin_of(hint, twins)
    origin, inner = get_origin(hint), get_args(hint)
    if origin is None or origin is Literal:
        return hint
    swapped = tuple(_swapped(each, twins) for each in inner)
    if all(new is old for new, old in zip(swapped, inner, strict=True)):
        return hint
    if origin is UnionType:
        return reduce(operator.or_, swapped)
    return origin[swapped if len(swapped) > 1 else swapped[0]]


def _twin_of(original: Any, twins: dict[type, Any]) -> Any:
    """It is made before its fields are, which may contain it."""
    twin = twins[original] = cast(Any, TypedDict)(original.__name__, {})
    twin.__doc__, twin.__module__ = original.__doc__, original.__module__
    twin.__required_keys__, twin.__optional_keys__ = original.__required_keys__, original.__optional_keys__
    if config := getattr(original, "__pydantic_config__", None):
        twin.__pydantic_config__ = config
    hints = get_type_hints(original, include_extras=True)
    twin.__annotations__ = {name: _swapped(each, twins) for name, each in hints.items()}
    return twin
