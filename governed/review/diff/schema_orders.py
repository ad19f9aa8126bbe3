"""The order of a tool's `parameters`. A tighter bound or a shorter list of values narrows, and anything else widens."""

from __future__ import annotations

import json
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from governed.policy.arguments import as_number
from governed.review.diff.changes import Change, Effect
from governed.review.diff.edits import Edit, edits_between, identical, written
from governed.review.diff.orders import FieldDifference

_UPPER = ("maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties")
_LOWER = ("minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties")
_NULL = {"type": "null"}

Found = tuple[Effect, str]


def parameters_order(found: FieldDifference) -> Iterator[Change]:
    is_plain = '"$ref"' not in json.dumps(found.new)  # a part that is referred to may stand under a `not`
    for effect, summary in _of_schemas(found.old, found.new, ""):
        yield found.change(effect if is_plain else "widens", summary)


def _of_schemas(old: Any, new: Any, name: str) -> Iterator[Found]:
    if identical(old, new):
        return
    if not (isinstance(old, dict) and isinstance(new, dict)):
        yield "widens", str(Edit(name, written(old), written(new)))
        return
    for key in sorted(old.keys() | new.keys()):
        before, after = old.get(key), new.get(key)
        if key in old and key in new and identical(before, after):
            continue
        if key == "properties" and isinstance(before, dict) and isinstance(after, dict):
            yield from _of_properties(before, after, name)
        elif key == "items" and before and after:
            yield from _of_schemas(before, after, name)
        elif key == "anyOf" and _besides_null(before) and _besides_null(after):
            yield from _of_schemas(_besides_null(before), _besides_null(after), name)
        else:
            was, now = ({key: side[key]} if key in side else {} for side in (old, new))
            told = "; ".join(map(str, edits_between(was, now)))
            yield "narrows" if _is_tighter(key, before, after) else "widens", f"for {name}, {told}" if name else told


def _of_properties(old: dict[str, Any], new: dict[str, Any], above: str) -> Iterator[Found]:
    for key in sorted(old.keys() | new.keys()):
        name = f"{above}.{key}" if above else key
        if key not in old:
            yield "widens", f"adds the argument {name}: {written(new[key])}"
        elif key not in new:
            yield "widens", f"drops the argument {name}"
        else:
            yield from _of_schemas(old[key], new[key], name)


def _besides_null(options: Any) -> Any:
    """The one other option of an optional value."""
    is_optional = isinstance(options, list) and len(options) == 2 and options.count(_NULL) == 1
    return options[1 - options.index(_NULL)] if is_optional else None


def _is_tighter(key: str, old: Any, new: Any) -> bool:
    if key == "enum":
        are_lists = isinstance(old, list) and isinstance(new, list)
        return are_lists and {*map(json.dumps, new)} <= {*map(json.dumps, old)}
    if key not in (*_UPPER, *_LOWER) or (bound := _number(new)) is None:
        return False
    if (was := _number(old)) is None:
        return old is None
    return bound <= was if key in _UPPER else bound >= was


def _number(value: Any) -> Decimal | None:
    return as_number(str(value)) if isinstance(value, int | str) else None
