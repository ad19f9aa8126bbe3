"""`ForeignTool`: a tool that someone else wrote, known to us only by its name and JSON Schema."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from functools import cached_property, lru_cache
from itertools import chain, islice, repeat
from typing import Any
from urllib.parse import unquote

import re2

from governed import limits
from governed.errors import BuildError
from governed.integrations.extras import needing
from governed.models.model import ToolSchema
from governed.policy.shape import MARK_KEY, Names, shape_of
from governed.tools import schema
from governed.tools.declaring import Tool
from governed.tools.schema import Schema, mapped
from governed.tools.signature import InvalidArguments

_COMBINED = ("allOf", "anyOf", "oneOf")
_STRUCTURE = {"$ref", "properties", "patternProperties", "additionalProperties", "items", "prefixItems", *_COMBINED}


class ForeignTool(Tool):
    """Nothing is converted, so the values that rules test are the very ones that the tool is sent."""

    _foreign = True
    _extra = "frameworks"  # which brings the validator

    def __init__(self, name: str, description: str, parameters: Mapping[str, Any], is_open: bool = False) -> None:
        """An open tool takes the undeclared arguments that its schema allows."""
        self.name = name
        self.description = description
        try:
            self._parameters = _tidied(parameters, is_open)
            self._shape = shape_of(self._parameters)
            schema.normalised(self._parameters)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise BuildError(f"tool {name}: its schema can't be used: {error}") from None

    @cached_property
    def _schema(self) -> ToolSchema:
        return ToolSchema(self.name, self.description, schema.without_marks(self._parameters))

    def _resources(self) -> Mapping[str, Sequence[str]]:
        return {}

    def _code(self) -> Iterable[object]:
        return ()

    def _validate(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        arguments = dict(arguments)
        if problems := list(islice(self._validator.iter_errors(arguments), 8)):
            known = Names(self._shape).words
            detail = (f"{'.'.join(map(str, each.path))[:200]}: {each.message[:300]}" for each in problems)
            places = (".".join(part if part in known else "?" for part in each.path) for each in problems)
            summary = (f"{place}: {each.validator}" for place, each in zip(places, problems, strict=True))
            raise InvalidArguments(*("; ".join(text.lstrip(": ") for text in each) for each in (detail, summary)))
        completed: dict[str, Any] = self._with_defaults(arguments, self._parameters)
        return completed

    @cached_property
    def _validator(self) -> Any:
        with needing(self._extra, f"The tool {self.name}"):
            from jsonschema import Draft202012Validator, validators

        linear = validators.extend(Draft202012Validator, {"pattern": _pattern})  # type: ignore[no-untyped-call]
        return linear(self._parameters)

    def _with_defaults(self, value: Any, part: Any) -> Any:
        """A default that the tool filled in for itself would be a value that no rule had seen."""
        if not isinstance(part, dict) or not isinstance(value, dict | list):
            return value
        if reference := part.get("$ref"):
            return self._with_defaults(value, self._parameters["$defs"][reference.rpartition("/")[2]])
        for option in (*part.get("allOf", ()), *islice(self._fitting(value, part), 1)):
            value = self._with_defaults(value, option)
        if isinstance(value, list):
            places = chain(part.get("prefixItems", ()), repeat(part.get("items")))
            return list(map(self._with_defaults, value, places))
        properties, completed = part.get("properties", {}), dict(value)
        for key, inner in properties.items():
            if key not in completed and isinstance(inner, dict) and inner.get("default") is not None:
                completed[key] = deepcopy(inner["default"])
        others = part.get("additionalProperties")
        return {key: self._with_defaults(inner, properties.get(key, others)) for key, inner in completed.items()}

    def _fitting(self, value: Any, part: Schema) -> Iterator[Any]:
        options = (*part.get("anyOf", ()), *part.get("oneOf", ()))
        return (option for option in options if self._validator.evolve(schema=option).is_valid(value))


def _tidied(root: Mapping[str, Any], is_open: bool) -> Schema:
    """One dialect, with references written out and no room for a field that rules couldn't know of."""
    recursive: dict[str, str] = {}  # the name under `$defs` of each reference that leads back to itself
    count = 0

    def tidy(part: Schema, entered: tuple[str, ...], closing: bool = True) -> Schema:
        nonlocal count
        if (count := count + 1) > limits.DOCUMENT_NODES:
            raise ValueError(f"the number of values {limits.over('DOCUMENT_NODES')}")
        part = _modernised(part, root)
        if reference := part.pop("$ref", None):
            if reference in entered:
                return {"$ref": f"#/$defs/{recursive.setdefault(reference, f'part{len(recursive)}')}"}
            return tidy(_merged(_followed(root, reference), part), (*entered, reference), closing)
        parts = part.pop("allOf", ())  # each names only some of the fields, so none can be closed
        if closing and part.get("properties") and not parts and not part.keys() & _COMBINED:
            part.setdefault("additionalProperties", False)
        part = _with_shared_fields(mapped(part, lambda inner: tidy(inner, entered)))
        if part.get("additionalProperties") is True and _holds_mark(part.get("properties"), root):
            part["additionalProperties"] = False  # another key may be an alias of the marked field
        return part | ({"allOf": [tidy(each, entered, closing=False) for each in parts]} if parts else {})

    tidied = tidy(dict(root), ("#",))
    definitions: dict[str, Schema] = {}
    while missing := [(reference, name) for reference, name in recursive.items() if name not in definitions]:
        definitions |= {name: tidy(_followed(root, reference), (reference,)) for reference, name in missing}
    options = [option for key in _COMBINED for option in tidied.get(key, ())]
    named: Schema = {name: {} for option in options for name in option.get("properties", ())}
    others = tidied.get("additionalProperties", False) if is_open and not _holds_mark(root, root) else False
    tidied |= {"type": "object", "properties": named | tidied.get("properties", {}), "additionalProperties": others}
    return tidied | ({"$defs": definitions} if definitions else {})


def _merged(target: Schema, beside: Schema) -> Schema:
    """What a reference leads to, with the keywords that stand beside the reference."""
    if "properties" in target and "properties" in beside:
        beside = beside | {"properties": target["properties"] | beside["properties"]}
    return target | beside


def _with_shared_fields(part: Schema) -> Schema:
    """Fields that stand beside some alternatives belong to each, so closing an alternative must leave them room."""
    shared: Schema = {name: {} for name in part.get("properties", ())}

    def widened(option: Any) -> Any:
        is_closed = isinstance(option, dict) and option.get("additionalProperties") is False
        return option | {"properties": shared | option.get("properties", {})} if is_closed else option

    return part | {key: [*map(widened, part[key])] for key in ("anyOf", "oneOf") if shared and key in part}


def _holds_mark(part: Any, root: Mapping[str, Any]) -> bool:
    pending, entered = [part], set()
    while pending:
        part = pending.pop()
        if isinstance(part, list):
            pending += part
        elif isinstance(part, dict):
            if MARK_KEY in part:
                return True
            pending += part.values()
            if isinstance(reference := part.get("$ref"), str) and reference not in entered:
                entered.add(reference)
                with suppress(ValueError, LookupError):  # nothing that we keep follows it either
                    pending.append(_followed(root, reference))
    return False


def _modernised(part: Schema, root: Mapping[str, Any]) -> Schema:
    """Without the keywords that could lead the validator to a reference or a pattern that we haven't seen."""
    dropped = {"$schema", "$id", "$defs", "definitions", "$dynamicRef", "title", "discriminator", "propertyNames"}
    dropped |= {"not", "if", "then", "else", "contains", "dependentSchemas"}
    dropped |= {"unevaluatedItems", "unevaluatedProperties"}
    kept = {key: value for key, value in part.items() if key not in dropped}
    if isinstance(kept.get("items"), list):  # a tuple, as drafts before 2020 wrote it
        kept["prefixItems"] = kept.pop("items")
        if isinstance(kept.get("additionalItems"), dict):
            kept["items"] = kept.pop("additionalItems")
    if _holds_mark([part.get(key) for key in (*dropped - {"$defs", "definitions"}, "contentSchema")], root):
        raise ValueError("a path or URL stands where the guard can't find it, such as in a mapping's keys")
    if patterned := kept.pop("patternProperties", None):
        kept["additionalProperties"] = _under_other_keys([*patterned.values()], kept.get("additionalProperties"))
    for key in ("exclusiveMinimum", "exclusiveMaximum", "required"):
        if isinstance(kept.get(key), bool):
            del kept[key]
    return kept


def _under_other_keys(patterned: list[Any], additional: Any) -> Any:
    """Patterns for keys aren't run, but rules must still know the fields and marks beneath them."""
    is_plain = (
        each is True or (isinstance(each, dict) and each.keys().isdisjoint(_STRUCTURE | {MARK_KEY}))
        for each in (*patterned, additional or True)
    )
    if all(is_plain):
        return True
    return {"anyOf": [*patterned, additional] if additional else patterned}


def _followed(root: Mapping[str, Any], reference: str) -> Schema:
    if reference != "#" and not reference.startswith("#/"):
        raise ValueError("it refers to another document")
    found: Any = root
    for step in unquote(reference).split("/")[1:]:
        found = found[int(step) if isinstance(found, list) else step.replace("~1", "/").replace("~0", "~")]
    return dict(found)


def _pattern(_: Any, pattern: str, value: Any, __: Any) -> Iterator[Exception]:
    from jsonschema import ValidationError

    # To RE2, `\w` and its kin are ASCII. The tool's own validator may know every script, and has the last word.
    if not isinstance(value, str) or (not value.isascii() and re2.search(r"\\[bBdDsSwW]", pattern)):
        return
    if (compiled := _linear(pattern)) and not compiled.search(value):
        yield ValidationError(f"it doesn't match {pattern}")


@lru_cache(maxsize=1024)
def _linear(pattern: str) -> Any:
    """None for a pattern that needs backtracking, which is left to the tool itself."""
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error:
        return None
