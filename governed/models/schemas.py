"""Schemas as a provider can take them: an output's in the strict subset or in words, and a tool's as one object."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

# What both OpenAI's and Anthropic's constrained decoding accept. Other keywords move to the description, and are
# checked when the answer is validated.
_AS_THEY_ARE = ("type", "enum", "const", "description")
_REBUILT = ("properties", "required", "additionalProperties", "items", "anyOf", "oneOf")
_NOT_AT_ROOT = frozenset({"anyOf", "oneOf", "allOf", "$ref", "not", "enum", "const", "if", "then", "else"})


class _Inexpressible(Exception):
    pass


def in_words(schema: Mapping[str, Any]) -> str:
    return f"Give your final answer as JSON alone, valid under this JSON Schema:\n{json.dumps(schema)}"


def strict_form(schema: Mapping[str, Any]) -> dict[str, Any] | None:
    """None for a root that isn't an object, and for open mappings, tuples, `Any` and recursion."""
    try:
        return _strict(schema) if schema.get("type") == "object" else None
    except _Inexpressible:
        return None


def _strict(schema: Any) -> dict[str, Any]:
    if not isinstance(schema, Mapping) or "prefixItems" in schema:
        raise _Inexpressible
    strict = {key: schema[key] for key in _AS_THEY_ARE if key in schema}
    if options := schema.get("anyOf") or schema.get("oneOf"):
        strict["anyOf"] = [_strict(option) for option in options]
    elif "type" not in schema or (schema["type"] == "object" and "properties" not in schema):
        raise _Inexpressible
    elif schema["type"] == "object":
        properties = {name: _strict(inner) for name, inner in schema["properties"].items()}
        strict |= {"properties": properties, "required": list(properties), "additionalProperties": False}
    elif schema["type"] == "array":
        strict["items"] = _strict(schema.get("items"))
    if rest := {key: value for key, value in schema.items() if key not in (*_AS_THEY_ARE, *_REBUILT)}:
        strict["description"] = f"{schema.get('description', '')} {json.dumps(rest)}".strip()
    return strict


def count_unions(strict: Mapping[str, Any]) -> int:
    inner = [*strict.get("properties", {}).values(), *strict.get("anyOf", ())]
    if "items" in strict:
        inner.append(strict["items"])
    is_union = "anyOf" in strict or isinstance(strict.get("type"), list)
    return is_union + sum(map(count_unions, inner))


def as_one_object(schema: Mapping[str, Any]) -> Mapping[str, Any]:
    """Providers refuse alternatives at the root of a tool's schema. The guard still validates against the real one."""
    if schema.get("type") == "object" and _NOT_AT_ROOT.isdisjoint(schema):
        return schema
    properties, required = _fields_of(schema, schema, ())
    kept = {key: value for key, value in schema.items() if key not in _NOT_AT_ROOT}
    merged = kept | {"type": "object", "properties": properties, "required": sorted(required)}
    if left_out := {key: schema[key] for key in schema if key in _NOT_AT_ROOT and key != "$ref"}:
        note = f"The arguments must also be valid under: {json.dumps(left_out)}"
        merged["description"] = f"{schema.get('description', '')} {note}".strip()
    return merged


def _fields_of(part: Any, root: Mapping[str, Any], entered: tuple[str, ...]) -> tuple[dict[str, Any], set[str]]:
    """Every property that some alternative has, and those that all of them require."""
    if not isinstance(part, Mapping):
        return {}, set()
    properties, required = dict(part.get("properties", {})), set(part.get("required", ()))
    groups = [[each] for each in part.get("allOf", ())] + [part[key] for key in ("anyOf", "oneOf") if part.get(key)]
    if (reference := part.get("$ref")) and reference not in entered:
        section, _, name = reference.removeprefix("#/").partition("/")
        groups.append([root.get(section, {}).get(name)])
        entered = (*entered, reference)
    for alternatives in groups:
        found = [_fields_of(each, root, entered) for each in alternatives]
        required |= set.intersection(*(names for _, names in found))
        for own, _ in found:
            for name, inner in own.items():
                is_same = properties.setdefault(name, inner) == inner
                properties[name] = inner if is_same else {"anyOf": [properties[name], inner]}
    return properties, required
