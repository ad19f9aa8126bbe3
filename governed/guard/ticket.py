"""One call on its way through the guard, and the forms that its arguments take."""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from decimal import Decimal
from pathlib import PurePath
from typing import Any

import orjson
from pydantic_core import to_jsonable_python

from governed import limits
from governed.formats import strict_json
from governed.guard.interceptors import Substitute
from governed.guard.outcome import Outcome
from governed.policy.decide import DENY, Decision
from governed.policy.facts import CallFacts
from governed.policy.rules import Rules
from governed.tools.declaring import Tool
from governed.tools.signature import InvalidArguments

INVALID = "The arguments aren't valid"
_OPTIONS = orjson.OPT_SORT_KEYS | orjson.OPT_NON_STR_KEYS | orjson.OPT_PASSTHROUGH_DATACLASS


@dataclass(slots=True)
class Ticket:
    id: str
    rules: Rules
    sent: object = None  # the arguments, before any check
    executor: Tool = field(init=False)
    validated: dict[str, Any] = field(init=False)  # after step 3
    arguments: dict[str, Any] = field(init=False)  # after step 4: with paths resolved, as the executor gets them
    facts: CallFacts = field(init=False)
    decision: Decision = field(init=False)
    outcome: Outcome = field(init=False)
    amounts: Mapping[str, Decimal] = field(init=False)  # what it adds to each total
    digest: str = ""
    substitute: Substitute | None = None
    interrupted: bool = False  # an earlier process started this very call, and recorded no outcome
    asked: bool = False  # the policy wanted approval for it
    labels_met: frozenset[str] = frozenset()  # those that the tool took on as it worked
    owes_outcome: bool = False  # allowed, and `tool.finished` isn't written yet
    started: bool = False


def validated(executor: Tool, arguments: object) -> dict[str, Any]:
    try:
        return executor._validate(parse_arguments(arguments))
    except InvalidArguments:
        raise
    except Exception as error:  # a validator of the tool's own
        raise InvalidArguments(
            f"{type(error).__name__}: {error}", f"a validator raised {type(error).__name__}"
        ) from None


def invalid(cause: object) -> Decision:
    return Decision(DENY, "arguments", f"{INVALID}: {cause}.")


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
