"""Reads a tool's parameter schema: what an argument can be, and whole arguments that the tool would accept."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any

from governed.policy.facts import Scalar

Schema = Mapping[str, Any]

BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
_SCALARS = ("string", "integer", "number", "boolean")
_FORMATS = {
    "date": "2026-01-05",
    "date-time": "2026-01-05T09:30:00+00:00",
    "time": "09:30:00",
    "email": "a@example.com",
    "uuid": "00000000-0000-4000-8000-000000000000",
}


def options(schema: Any) -> list[Schema]:
    """The alternatives, each with at most one type. What isn't understood is left open."""
    if not isinstance(schema, Mapping):
        return [{}]
    if alternatives := schema.get("anyOf") or schema.get("oneOf"):
        return [option for each in alternatives for option in options(each)]
    return [{**schema, "type": kind} for kind in schema["type"]] if isinstance(schema.get("type"), list) else [schema]


def leaves(schema: Any, path: list[str]) -> Iterator[Schema]:
    """All that a rule on a dotted name may be asked to test. A missing field or a default may be anything."""
    for option in options(schema):
        if option.get("type") == "array" and "prefixItems" not in option:
            yield from leaves(option.get("items"), path)
            if not option.get("minItems"):  # rules see an empty list as null
                yield {"type": "null"}
        elif not path:
            yield {} if option.get("type") == "array" else option
        elif path[0] in option.get("properties", {}):
            yield from leaves(option["properties"][path[0]], path[1:])
            if path[0] not in option.get("required", ()):
                yield {"default": True}
        else:
            yield {}


def always_given(schema: Schema, name: str) -> bool:
    """Whether each call has exactly one value under the name."""
    for key in name.split("."):
        if schema.get("type") != "object" or key not in schema.get("required", ()):
            return False
        schema = schema.get("properties", {}).get(key, {})
    return isinstance(schema, Mapping) and all(option.get("type") in _SCALARS for option in options(schema))


def may_be(leaf: Schema, value: Scalar) -> bool:
    """False only when the type or the bounds rule it out."""
    kind = leaf.get("type")
    if isinstance(value, Decimal):
        if kind not in (None, "number", "integer") or (kind == "integer" and value != value.to_integral_value()):
            return False
        low, high, above, below = (Decimal(str(leaf[key])) if key in leaf else None for key in BOUNDS)
        within = (low is None or value >= low, high is None or value <= high)
        return all(within) and (above is None or value > above) and (below is None or value < below)
    return kind in (None, "null" if value is None else "boolean" if isinstance(value, bool) else "string")


def is_valid(leaf: Schema, value: Scalar) -> bool:
    """True only when a call could pass it."""
    if leaf.keys() & {"default", "$ref", "allOf", "pattern", "multipleOf"} or not may_be(leaf, value):
        return False
    if (listed := listed_in(leaf)) is not None:
        return any(type(each) is type(value) and each == value for each in listed)
    if not isinstance(value, str):
        return True
    if leaf.get("format") == "email":
        return bool(re.fullmatch(r"[\w.+-]*\w@\w[\w.-]*\.[a-z]+", value))
    has_form = leaf.get("format") in (None, "path", "uri") or value == _FORMATS.get(leaf["format"])
    return has_form and leaf.get("minLength", 0) <= len(value) <= leaf.get("maxLength", len(value))


def listed_in(leaf: Schema) -> list[Scalar] | None:
    listed = [leaf["const"]] if "const" in leaf else leaf.get("enum")
    if listed is None:
        return None
    is_number = leaf.get("type") in ("number", "integer")
    scalars = (each for each in listed if not isinstance(each, list | dict))
    return [Decimal(each) if is_number or type(each) is int else each for each in scalars]


def examples(leaf: Schema) -> Iterator[Scalar]:
    yield from listed_in(leaf) or ()
    yield _FORMATS.get(leaf.get("format", ""), "a" * max(leaf.get("minLength", 1), 1))
    yield Decimal(1)
    yield from (Decimal(str(leaf[key])) + step for key in BOUNDS if key in leaf for step in (0, 1, -1))
    yield from (False, None)


def arguments_with(schema: Any, chosen: Mapping[str, Scalar | list[str]], name: str = "") -> Any:
    """A valid value that has the chosen ones under their dotted names. Raises `LookupError` if none is found."""
    beneath = [
        key.removeprefix(f"{name}.").partition(".")[0] for key in chosen if not name or key.startswith(f"{name}.")
    ]
    for option in options(schema):
        try:
            if option.get("type") == "array" and "prefixItems" not in option:
                if isinstance(chosen.get(name), list):
                    return chosen[name]
                if name in chosen and chosen[name] is None and not option.get("minItems"):
                    return []
                count = max(option.get("minItems", 0), int(name in chosen or bool(beneath)))
                if count > (1 if option.get("uniqueItems") else min(option.get("maxItems", 9), 9)):
                    continue
                return [arguments_with(option.get("items"), chosen, name) for _ in range(count)]
            if name not in chosen and (option.get("type") == "object" or not name):
                return _object_with(option, chosen, name, beneath)
        except LookupError:
            continue
        if beneath and name not in chosen:  # it needs fields, and this option has none
            continue
        for value in [chosen[name]] if name in chosen else examples(option):
            if not isinstance(value, list) and is_valid(option, value):
                return value
    raise LookupError(name)


def _object_with(schema: Schema, chosen: Mapping[str, Scalar | list[str]], name: str, beneath: list[str]) -> Any:
    properties = schema.get("properties", {})
    found = {}
    for key in dict.fromkeys((*beneath, *schema.get("required", ()))):
        if (inner := properties.get(key, schema.get("additionalProperties", True))) is not False:
            found["a" if key == "*" else key] = arguments_with(inner, chosen, f"{name}.{key}" if name else key)
    return found
