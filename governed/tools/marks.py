"""Which arguments a tool marks as paths, URLs or commands. A mark that the guard couldn't hold is a `ValueError`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from typing import Any, get_args, get_type_hints

from governed.policy.shape import MARK_KEY, Fields, Items, Leaf, Option, Shape, places
from governed.tools.markers import Mark

_UNMARKED = {
    **dict.fromkeys(("path", "file-path", "directory-path"), "a Path with no marker; use ReadPath or WritePath"),
    "uri": "a URL with no marker; use Url",
}
_AS_IN_JSON = ("str", "int", "float", "bool", "list", "dict")
_FIELD_HOLDERS = ("typed-dict", "model-fields")

Keys = tuple[str, ...]


def marks_in(shape: Shape) -> dict[str, list[str]]:
    """The marks on each dotted name, for the manifest."""
    marks: dict[str, list[str]] = {}
    plain: set[str] = set()
    for place in places(shape):
        name, option = place.name, place.option
        if place.is_repeated and _is_resource(option):
            raise ValueError(f"`{name}` is a path or URL in a model that contains itself; use a flat list")
        if isinstance(option, Leaf | Items) and option.marks:
            if marks.setdefault(name, list(option.marks)) != list(option.marks):
                raise ValueError(f"`{name}` is marked in two ways; give each its own name")
        elif isinstance(option, Leaf) and option.format in _UNMARKED:
            raise ValueError(f"`{name}` is {_UNMARKED[option.format]}")
        elif isinstance(option, Leaf) and option.type == "string":
            plain.add(name)
        elif isinstance(option, Fields) and any(map(_is_resource, option.keys)):
            raise ValueError(f"the keys of `{name}` are paths or URLs; use a list of objects")
    if mixed := sorted(name for name in plain & marks.keys() if marks[name] != ["command"]):
        raise ValueError(f"`{mixed[0]}` is marked in one place and plain text in another; use a field for each")
    return marks


def check_nothing_is_hidden(shape: Shape, core_schema: Mapping[str, Any]) -> None:
    """Each mark that validation knows of must show in the shape, at the same place.

    One that doesn't is behind something that rewrites the schema, such as `SkipJsonSchema` or `WithJsonSchema`.
    """
    shown = {place.keys for place in places(shape) if isinstance(place.option, Leaf | Items) and place.option.marks}
    for keys, part, is_kept in _core_parts(core_schema):
        name = ".".join(keys)
        if part["type"] == "generator":
            raise ValueError(f"`{name}` is an iterator, whose items nobody can check before the call; use a list")
        if MARK_KEY in part.get("metadata", {}) and not (is_kept and keys in shown):
            raise ValueError(f"`{name}` holds a path or URL that its schema hides from the guard; use the bare type")
        if derived := _derived_mark(part):
            raise ValueError(f"`{name}.{derived}` is marked, but no call sends it; mark the field that it is made from")


def is_strict(core_schema: Mapping[str, Any]) -> bool:
    """Whether some part of it converts no Python value, as from text to a date."""
    parts = (part for _, part, _ in _core_parts(core_schema) if part["type"] not in _AS_IN_JSON)
    return any(part.get("strict") or part.get("config", {}).get("strict") for part in parts)


def _derived_mark(part: Mapping[str, Any]) -> str | None:
    """A marked attribute that the class fills in itself, where the mark would only seem to protect."""
    for computed in part.get("computed_fields", ()):
        if any(MARK_KEY in inner.get("metadata", {}) for _, inner, _ in _core_parts(computed["return_schema"])):
            return str(computed["property_name"])
    if part["type"] not in ("model", "dataclass"):
        return None
    kind = part["cls"]
    unsent = [*getattr(kind, "__private_attributes__", ())]
    if is_dataclass(kind):
        unsent += [field.name for field in fields(kind) if not field.init]
    with suppress(NameError):  # the class names a type that only type checkers import
        hints = get_type_hints(kind, include_extras=True) if unsent else {}
        return next((name for name in unsent if _holds_mark(hints.get(name))), None)
    return None


def _holds_mark(hint: object) -> bool:
    return isinstance(hint, Mark) or any(map(_holds_mark, get_args(hint)))


def _is_resource(option: Option) -> bool:
    if isinstance(option, Leaf):
        return bool(option.marks) or option.format in _UNMARKED
    return isinstance(option, Items) and bool(option.marks)


def _core_parts(root: Mapping[str, Any]) -> Iterator[tuple[Keys, Mapping[str, Any], bool]]:
    """Each part of a pydantic-core schema, the keys that lead to it, and whether the executor can reach it by them."""
    definitions = {each["ref"]: each for each in root.get("definitions", ())}

    def visit(part: Any, keys: Keys, is_kept: bool, entered: Keys) -> Iterator[tuple[Keys, Mapping[str, Any], bool]]:
        if isinstance(part, list | tuple):
            for each in part:
                yield from visit(each, keys, is_kept, entered)
        elif isinstance(part, dict) and not isinstance(part.get("type"), str):  # the choices of a tagged union
            yield from visit(list(part.values()), keys, is_kept, entered)
        elif isinstance(part, dict):
            if part["type"] == "dataclass-field":
                keys, is_kept = (*keys, part["name"]), is_kept and not part.get("init_only")
            is_kept = is_kept and not _is_secret(part)
            yield keys, part, is_kept
            if (reference := part.get("schema_ref")) and reference not in entered:
                yield from visit(definitions.get(reference), keys, is_kept, (*entered, reference))
            for key, inner in _inside(part):
                yield from visit(inner, (*keys, key) if key else keys, is_kept, entered)

    return visit(root, (), True, ())


def _inside(part: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """The schemas directly inside, each with the key that it adds to the way, if any."""
    for name, inner in part.items():
        if name == "fields" and part["type"] in _FIELD_HOLDERS:
            yield from inner.items()
        elif name == "values_schema":
            yield "*", inner
        # Extra fields are always refused, and computed ones are the tool's own code.
        elif name not in ("definitions", "metadata", "default", "config", "computed_fields", "extras_schema"):
            yield "", inner


def _is_secret(part: Mapping[str, Any]) -> bool:
    """Whether it makes a `Secret[...]`. The guard looks inside none, since the ledger holds paths and URLs in clear."""
    validator = part.get("function", {})
    function = validator.get("function") if isinstance(validator, dict) else None
    return getattr(function, "__qualname__", "").startswith("Secret.")
