"""What a Python function's annotations say: its schema, its marked arguments, and how to validate a call."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Mapping
from decimal import Decimal
from functools import partial
from pathlib import Path, PurePath
from typing import Annotated, Any, NotRequired, cast, get_args, get_origin, get_type_hints

from pydantic_core import ValidationError, to_json
from typing_extensions import TypedDict

from governed.errors import BuildError
from governed.policy.shape import Names, shape_of
from governed.tools import schema
from governed.tools.context import Context
from governed.tools.docstrings import parse_docstring
from governed.tools.marks import check_nothing_is_hidden, is_strict, marks_in
from governed.tools.typed_dicts import for_pydantic


class InvalidArguments(Exception):
    """`str()` is for the model. `summary` repeats nothing of the call, so it is fit for the ledger."""

    def __init__(self, detail: str, summary: str | None = None) -> None:
        super().__init__(detail)
        self.summary = summary or detail


class Signature:
    def __init__(self, function: Callable[..., Any], name: str, docstring: str | None, scope: Mapping[str, Any] = {}):
        from pydantic import ConfigDict, PydanticUserError, TypeAdapter

        # What a `partial` has bound is the application's, and the model may neither see nor replace it.
        bound = function.keywords if isinstance(function, partial) else {}
        parameters = {key: each for key, each in inspect.signature(function).parameters.items() if key not in bound}
        self.description, described = parse_docstring(docstring, parameters)
        self.context_parameter: str | None = None
        hints, fields = hints_of(function, f"tool {name}", scope), {}
        for key, parameter in parameters.items():
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise BuildError(f"tool {name}: `{key}` can't be passed by name", "Give each parameter its own name.")
            if key not in hints:
                raise BuildError(f"tool {name}: `{key}` has no annotation", f"Give it a type, as in `{key}: str`.")
            if is_context(hints[key]):
                self.context_parameter = key
            else:
                fields[key] = _field(for_pydantic(hints[key]), parameter.default)
        arguments = cast(Any, TypedDict)("Arguments", fields)
        arguments.__pydantic_config__ = ConfigDict(allow_inf_nan=False)
        try:
            adapter: TypeAdapter[dict[str, Any]] = TypeAdapter(arguments)
            marked = schema.schema_of(adapter)
            self.shape = shape_of(marked)
            self.resources = marks_in(self.shape)
            check_nothing_is_hidden(self.shape, adapter.core_schema)
        except (PydanticUserError, ValueError) as error:
            raise BuildError(f"tool {name}: {str(error).splitlines()[0]}") from None
        for key, text in described.items():
            marked["properties"].get(key, {}).setdefault("description", text)
        self.parameters = schema.without_marks(marked)
        self._validator = adapter.validator
        self._is_strict = is_strict(adapter.core_schema)

    def validate(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        try:
            if self._is_strict:  # only as JSON may a strict type be sent as text
                validated = self._validator.validate_json(to_json(arguments), extra="forbid")
            else:
                validated = self._validator.validate_python(arguments, extra="forbid")
        except ValidationError as error:
            raise self._invalid(error) from None
        return cast(dict[str, Any], validated)

    def _invalid(self, error: ValidationError) -> InvalidArguments:
        known = Names(self.shape).words
        problems = error.errors(include_url=False, include_input=False)[:8]
        return InvalidArguments(
            "; ".join(f"{'.'.join(map(str, each['loc']))[:200]}: {each['msg'][:300]}" for each in problems),
            "; ".join(
                f"{'.'.join(str(part) if part in known else '?' for part in each['loc'])}: {each['type']}"
                for each in problems
            ),
        )


def is_context(hint: object) -> bool:
    kind = get_origin(hint) or hint
    return isinstance(kind, type) and issubclass(kind, Context)


def hints_of(function: Callable[..., Any], what: str, scope: Mapping[str, Any] = {}) -> dict[str, Any]:
    function = function.func if isinstance(function, partial) else function
    target = function if inspect.isroutine(function) else type(function).__call__
    try:
        return get_type_hints(target, localns=dict(scope), include_extras=True)
    except (NameError, TypeError) as error:
        raise BuildError(f"{what}: an annotation can't be read: {error}", "Import the type at module level.") from None


def calling_scope() -> dict[str, Any]:
    """The local names of the nearest caller outside this package, where postponed annotations may point."""
    frame = inspect.currentframe()
    while frame and frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == "governed":
        frame = frame.f_back
    return dict(frame.f_locals) if frame and frame.f_locals is not frame.f_globals else {}


def _field(hint: Any, default: Any) -> Any:
    from pydantic.fields import Field, FieldInfo

    if default is inspect.Parameter.empty:
        return hint
    if isinstance(default, FieldInfo):
        return Annotated[hint, default] if default.is_required() else NotRequired[Annotated[hint, default]]
    if isinstance(default, PurePath) and Path in (hint, *get_args(hint)):
        default = str(default)  # as a call would send it
    # A call can't send an infinite number, but the function may have one as its own default.
    is_exempt = default is None or (isinstance(default, float | Decimal) and not math.isfinite(default))
    return NotRequired[Annotated[hint, Field(default=default, validate_default=not is_exempt)]]
