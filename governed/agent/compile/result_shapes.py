"""What a tool's annotation says of its result, as conditions will see that."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from pydantic import PydanticUserError, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from governed.errors import BuildError
from governed.policy.shape import ANYTHING, Shape, shape_of
from governed.tools.signature import hints_of


class _AsConditionsSeeIt(GenerateJsonSchema):
    def decimal_schema(self, schema: Any) -> dict[str, Any]:
        return {"type": "number"}


def result_shape(function: Callable[..., Any] | None) -> Shape:
    """Only of a record. Text may stand for JSON, and other annotations say too little."""
    try:
        hint = hints_of(function, "a lookup").get("return", Any) if function else Any
        schema = TypeAdapter(hint).json_schema(mode="serialization", schema_generator=_AsConditionsSeeIt)
    except (BuildError, PydanticUserError):
        return ANYTHING
    return shape_of(schema) if schema.get("properties") else ANYTHING
