"""JSON schemas: the one that a model sees, and the normal form that a manifest keeps."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from governed.formats.canonical import canonical, exact
from governed.policy.shape import CLASS_KEY, MARK_KEY, SLOT_KEY

if TYPE_CHECKING:
    from pydantic import TypeAdapter

Schema = dict[str, Any]

_ONE = ("items", "additionalProperties")
_MANY = ("anyOf", "oneOf", "allOf", "prefixItems")
_NAMED = ("properties", "patternProperties", "$defs")
# The keywords that say which values are valid. Defaults are left out: they may be secrets, or paths of one machine.
_KEPT = frozenset(
    {
        "type",
        "enum",
        "const",
        "required",
        "format",
        "pattern",
        "$ref",
        "multipleOf",
        "uniqueItems",
        *_ONE,
        *_MANY,
        *_NAMED,
    }
    | {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "minLength", "maxLength", "minItems", "maxItems"}
)
_TAGS = (MARK_KEY, SLOT_KEY, CLASS_KEY)


def schema_of(adapter: TypeAdapter[Any]) -> Schema:
    """With each definition written out in place, except those that refer to themselves."""
    from governed.tools.generator import Generator

    schema = adapter.json_schema(schema_generator=Generator)
    definitions = schema.pop("$defs", {})
    recursive: dict[str, Schema] = {}

    def inline(part: Schema, entered: tuple[str, ...]) -> Schema:
        if reference := part.get("$ref"):
            name = reference.rpartition("/")[2]
            if name in entered:
                if name not in recursive:
                    recursive[name] = {}
                    recursive[name] = inline(definitions[name], (name,))
                return part
            return inline(definitions[name], (*entered, name)) | {key: part[key] for key in part if key != "$ref"}
        kept = {key: value for key, value in part.items() if key not in ("title", "discriminator")}
        if "properties" in kept:
            kept["additionalProperties"] = False
        return mapped(kept, lambda inner: inline(inner, entered))

    schema = inline(schema, ())
    return {**schema, "$defs": recursive} if recursive else schema


def without_marks(schema: Schema) -> Schema:
    """For a model. Some providers refuse the format "path"."""
    kept = {key: value for key, value in schema.items() if key not in _TAGS and (key, value) != ("format", "path")}
    if "contentSchema" in kept:
        kept["contentSchema"] = without_marks(kept["contentSchema"])
    return mapped(kept, without_marks)


def normalised(schema: Mapping[str, Any]) -> Schema:
    """For a manifest: only what decides validity, with sets sorted and no floats."""
    kept = mapped({key: value for key, value in schema.items() if key in _KEPT}, normalised)
    for key, value in kept.items():
        if key in ("anyOf", "oneOf", "allOf", "required", "enum") or (key == "type" and isinstance(value, list)):
            kept[key] = sorted(_without_floats(value), key=canonical)
        elif key not in (*_ONE, *_MANY, *_NAMED):
            kept[key] = _without_floats(value)
    return kept


def descriptions(schema: Mapping[str, Any]) -> list[tuple[str, str]]:
    """All the prose in a schema, by dotted name."""
    return sorted({(name, str(part["description"])) for name, part in _parts(schema) if "description" in part})


def _parts(schema: Any, name: str = "") -> Iterator[tuple[str, Mapping[str, Any]]]:
    if not isinstance(schema, Mapping):
        return
    yield name, schema
    for key in _MANY:
        for option in schema.get(key, ()):
            yield from _parts(option, name)
    yield from _parts(schema.get("items"), name)
    values = [schema.get("additionalProperties"), *schema.get("patternProperties", {}).values()]
    for key, inner in [*schema.get("properties", {}).items(), *(("*", value) for value in values)]:
        yield from _parts(inner, f"{name}.{key}" if name else key)


def mapped(schema: Schema, change: Any) -> Schema:
    """A copy with `change` applied to each schema directly inside."""

    def each(inner: Any) -> Any:
        return [*map(each, inner)] if isinstance(inner, list) else change(inner) if isinstance(inner, dict) else inner

    copy = dict(schema)
    for key, value in schema.items():
        if key in _ONE or key in _MANY:
            copy[key] = each(value)
        elif key in _NAMED:
            copy[key] = {name: each(inner) for name, inner in value.items()}
    return copy


def _without_floats(value: Any) -> Any:
    if isinstance(value, list):
        return [*map(_without_floats, value)]
    if isinstance(value, dict):
        return {key: _without_floats(item) for key, item in value.items()}
    return exact(value) if type(value) in (int, float) else value
