"""Pydantic's schema generator, as we need it. It is apart so that pydantic loads only when a schema is built."""

from __future__ import annotations

import math
from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from governed.policy.shape import CLASS_KEY, SLOT_KEY, Slot


class Generator(GenerateJsonSchema):
    """Tags each field and class for `shape_of`, and leaves out the parts that differ between pydantic's releases."""

    def generate_inner(self, schema: Any) -> dict[str, Any]:
        generated = super().generate_inner(schema)
        slot = schema.get("metadata", {}).get(SLOT_KEY)
        return generated if slot is None else {**generated, SLOT_KEY: slot}

    def typed_dict_schema(self, schema: Any) -> dict[str, Any]:
        return super().typed_dict_schema(_with_slots(schema))

    def model_fields_schema(self, schema: Any) -> dict[str, Any]:
        return super().model_fields_schema(_with_slots(schema))

    def dataclass_args_schema(self, schema: Any) -> dict[str, Any]:
        tagged: Any = {**schema, "fields": [_with_slot(field["name"], field) for field in schema["fields"]]}
        return super().dataclass_args_schema(tagged)

    def model_schema(self, schema: Any) -> dict[str, Any]:
        generated = super().model_schema(schema)
        return generated if schema.get("root_model") else {**generated, CLASS_KEY: schema["cls"]}

    def dataclass_schema(self, schema: Any) -> dict[str, Any]:
        return {**super().dataclass_schema(schema), CLASS_KEY: schema["cls"]}

    def default_schema(self, schema: Any) -> dict[str, Any]:
        generated = super().default_schema(schema)
        if isinstance(default := generated.get("default"), float) and not math.isfinite(default):
            del generated["default"]  # JSON has no such number
        return generated

    def decimal_schema(self, schema: Any) -> dict[str, Any]:
        number = super().decimal_schema(schema)["anyOf"][0]
        return {"anyOf": [number, {"type": "string"}]}

    def emit_warning(self, kind: Any, detail: str) -> None:
        """A default that isn't JSON is simply not shown."""


def _with_slots(schema: Any) -> Any:
    return {**schema, "fields": {key: _with_slot(key, field) for key, field in schema["fields"].items()}}


def _with_slot(key: str, field: Any) -> Any:
    slot = Slot(key, _spellings(field.get("validation_alias", [])), "default_factory" in field["schema"])
    return {**field, "metadata": {**field.get("metadata", {}), SLOT_KEY: slot}}


def _spellings(alias: str | list[Any]) -> tuple[str, ...]:
    """An alias is a name, a path, or a list of paths. A path is sent under its first name."""
    if isinstance(alias, str):
        return (alias,)
    paths = alias if all(isinstance(each, list) for each in alias) else [alias]
    return tuple(path[0] for path in paths)
