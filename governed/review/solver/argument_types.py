"""What a tool's schema says of its arguments, for the solver; and a call that the solver found, made valid."""

from __future__ import annotations

from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from governed.review.rules.parameters import BOUNDS, Schema, arguments_with, is_valid, listed_in, options
from governed.review.solver.semantics import Formula, all_of, any_of, literal, real

ABSENT = object()  # under a key that a condition asks for, and that isn't there

_TESTS = {"string": "is-Text", "integer": "whole", "number": "is-Num", "boolean": "is-Truth", "null": "is-Null"}
_TESTS |= {"array": "is-Items", "object": "is-Fields"}
_SIGNS = dict(zip(BOUNDS, (">=", "<=", ">", "<"), strict=True))
_NOT_FINITE = ("nan", "inf", "-inf")  # conditions see these as text


def may_be(schema: Schema, value: str) -> Formula:
    """True of whatever validation lets through."""
    kinds = [option.get("type") for option in options(schema)]
    odd = [f"(= {value} {literal(text)})" for text in _NOT_FINITE if "number" in kinds]
    return any_of(*(_meets(option, value) for option in options(schema)), *odd)


def is_usual(schema: Schema, value: str) -> Formula:
    return any_of(*(_meets(option, value) for option in _usual_options(schema)))


def field_schema(schema: Schema, name: str) -> tuple[Schema, bool]:
    """And whether validation holds it to that. A default may be anything."""
    records = [option for option in options(schema) if option.get("type") in ("object", None)]
    if len(records) != 1 or name not in records[0].get("properties", {}):
        return {}, False
    inner = records[0]["properties"][name]
    return inner if isinstance(inner, Mapping) else {}, name in records[0].get("required", ())


def item_schema(schema: Schema) -> Schema:
    kinds = [option for option in options(schema) if option.get("type") != "null"]
    is_plain = len(kinds) == 1 and kinds[0].get("type") == "array" and "prefixItems" not in kinds[0]
    return kinds[0]["items"] if is_plain and isinstance(kinds[0].get("items"), Mapping) else {}


def fitted(schema: Any, value: Any) -> Any:
    """With an example in place of each part that is missing or isn't valid. Raises `LookupError`."""
    for option in _usual_options(schema):
        kind = option.get("type")
        if isinstance(value, dict) and kind in ("object", None):
            return _fitted_record(option, value)
        if isinstance(value, list) and kind in ("array", None) and not option.keys() & {"prefixItems", "uniqueItems"}:
            if option.get("minItems", 0) <= len(value) <= option.get("maxItems", len(value)):
                return [fitted(option.get("items"), item) for item in value]
        elif isinstance(value, str | bool | Decimal | None) and is_valid(option, value):
            return value
    return arguments_with(schema, {}, "value")


def _fitted_record(schema: Schema, value: dict[str, Any]) -> dict[str, Any]:
    """An optional field that a condition reads is given, since the tool's default for it isn't known here."""
    declared, others = schema.get("properties", {}), schema.get("additionalProperties", True)
    found = {}
    for key in dict.fromkeys((*value, *schema.get("required", ()))):
        item = value.get(key, ABSENT)
        if key in declared or (others is not False and item is not ABSENT):
            found[key] = fitted(declared.get(key, others), item)
    return found


def _usual_options(schema: Any) -> list[Schema]:
    """Where a number or text will do, it is money, and conditions see a number."""
    is_money = any(option.get("type") == "number" for option in options(schema))
    return [option for option in options(schema) if not (is_money and option.get("type") == "string")]


def _meets(option: Schema, value: str) -> Formula:
    if (kind := option.get("type")) not in _TESTS:
        return f"(not (failed {value}))"
    tests = [f"({_TESTS[kind]} {value})"]
    if kind in ("integer", "number"):
        bounds = ((sign, Decimal(str(option[key]))) for key, sign in _SIGNS.items() if key in option)
        tests += [f"({sign} (num {value}) {real(bound)})" for sign, bound in bounds]
    if kind == "string" and (listed := listed_in(option)):
        tests.append(any_of(*(f"(= {value} {literal(each)})" for each in listed)))
    return all_of(*tests)
