"""Step 2, and the forms that a call's arguments take: as sent, as validated, and as bytes for a digest."""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from decimal import Decimal
from pathlib import PurePath
from typing import Any

import orjson
from pydantic_core import to_jsonable_python

from governed import limits
from governed.formats import strict_json
from governed.policy.decide import DENY, Decision
from governed.tools.executor import Executor
from governed.tools.signature import InvalidArguments

_OPTIONS = orjson.OPT_SORT_KEYS | orjson.OPT_NON_STR_KEYS | orjson.OPT_PASSTHROUGH_DATACLASS


def validated(executor: Executor, arguments: object) -> dict[str, Any]:
    try:
        return executor.validate(parse_arguments(arguments))
    except InvalidArguments:
        raise
    except Exception as error:  # a validator of the tool's own
        name = type(error).__name__
        raise InvalidArguments(f"{name}: {error}", f"a validator raised {name}") from None


def invalid(cause: object) -> Decision:
    return Decision(DENY, "arguments", f"The arguments aren't valid: {cause}.")


def parse_arguments(given: object) -> Mapping[str, Any]:
    """Exactly what was sent, or `InvalidArguments`. Nothing is ever repaired."""
    try:
        if isinstance(given, str):
            _check_size(len(given))
            given = strict_json.loads(given) if given.strip() else {}
        else:
            strict_json.check(given)
    except ValueError as error:
        raise InvalidArguments(f"they aren't valid JSON: {error}") from None
    if not isinstance(given, (dict, Mapping)):
        raise InvalidArguments("they aren't a JSON object")
    return given


def serialised(arguments: Mapping[str, Any]) -> bytes:
    """The same bytes for the same validated arguments, in any process."""
    try:
        data = orjson.dumps(arguments, _plain, _OPTIONS)
    except orjson.JSONEncodeError:
        raise InvalidArguments("a value has no JSON form, or is an integer past 64 bits") from None
    _check_size(len(data))
    return data


def as_data(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """A copy as JSON data, for an interceptor or an approver."""
    data: dict[str, Any] = orjson.loads(serialised(arguments))
    return data


def _check_size(size: int) -> None:
    if size > limits.TOOL_ARGUMENT_BYTES:
        raise InvalidArguments(f"their size {limits.over('TOOL_ARGUMENT_BYTES')}")


def _plain(value: Any) -> Any:
    if isinstance(value, (PurePath, Decimal)):
        return str(value)
    if getattr(type(value), "__pydantic_root_model__", False):
        return value.root
    if hasattr(type(value), "model_fields"):  # every field, including those that a model's own dump would leave out
        return {each.alias or name: getattr(value, name) for name, each in type(value).model_fields.items()}
    if is_dataclass(value):  # in the order of its fields, those that start with `_` included
        fields_of = ((each.name, getattr(value, each.name)) for each in fields(value) if hasattr(value, each.name))
        parts = {name: orjson.Fragment(orjson.dumps(inner, _plain, _OPTIONS)) for name, inner in fields_of}
        return orjson.Fragment(orjson.dumps(parts))
    if isinstance(value, tuple | deque):
        return list(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if reveal := getattr(value, "get_secret_value", None):
        return reveal()
    return to_jsonable_python(value)
