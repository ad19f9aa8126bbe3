"""The one description of a tool's arguments: what may stand at each place, and the dotted name that it goes by.

A shape is read from the tool's JSON Schema. The manifest's marks, the names that rules may use, and the search for
values in a call all come from it, so they can't disagree. The schema of a Python function also carries tags, which say
where validation puts each field.

A dotted name joins the names of fields. A list adds no name, and `*` stands for the keys that no field declares.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from governed.policy.arguments import name_matches

MARK_KEY = "x-governed"  # holds the marks of `ReadPath` and its kin
SLOT_KEY = "x-governed-slot"  # on a property: its `Slot`
CLASS_KEY = "x-governed-class"  # on an object: the class that validation makes of it
_COMBINATIONS = ("anyOf", "oneOf", "allOf")
_SCALARS = ("string", "integer", "number", "boolean")


@dataclass(frozen=True, slots=True)
class Slot:
    """Where validation puts a field."""

    key: str  # the attribute, or the key in a `dict`
    spellings: tuple[str, ...] = ()  # the other names under which a call may send it
    has_factory: bool = False  # its default is made anew for each call


@dataclass(frozen=True, slots=True)
class Leaf:
    type: str | None  # None: the schema says nothing, so a list or a mapping may stand here too
    format: str | None = None
    marks: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Items:
    first: tuple[Shape, ...]  # a tuple's places
    rest: Shape
    marks: tuple[str, ...] = ()

    def at(self, index: int) -> Shape:
        return self.first[index] if index < len(self.first) else self.rest


@dataclass(frozen=True, slots=True)
class Field:
    name: str  # as the model, the manifest and the rules know it
    slot: Slot
    shape: Shape
    is_required: bool


@dataclass(frozen=True, slots=True)
class Fields:
    kind: type | None  # None for a mapping
    declared: Mapping[str, Field]  # by their slots' keys
    others: Shape  # of the keys that no field declares; empty if there are none
    keys: Shape = ()
    steps: dict[Any, Any] = field(default_factory=dict, compare=False, repr=False)  # `value_search` remembers here


@dataclass(frozen=True, slots=True)
class Recursion:
    """A type met again inside itself."""

    name: str
    definitions: Mapping[str, Shape] = field(compare=False, repr=False)

    @property
    def shape(self) -> Shape:
        return self.definitions.get(self.name, ANYTHING)


Option = Leaf | Items | Fields | Recursion
Shape = tuple[Option, ...]  # the alternatives at one place
ANYTHING: Shape = (Leaf(None),)


def shape_of(schema: Mapping[str, Any]) -> Shape:
    """`schema` has its references written out, except those to a type that contains itself."""
    definitions: dict[str, Shape] = {}

    def read(part: Any, inherited: tuple[str, ...] = ()) -> Shape:
        if not isinstance(part, Mapping):
            return () if part is False else ANYTHING
        if reference := part.get("$ref"):
            return (Recursion(reference.rpartition("/")[2], definitions),)
        marks = tuple(sorted({*inherited, *part.get(MARK_KEY, ())}))
        combined = tuple(option for key in _COMBINATIONS for each in part.get(key, ()) for option in read(each, marks))
        declared = part.get("type", ())
        types = [declared] if isinstance(declared, str) else list(declared)
        own: list[Option] = []
        if "array" in types or part.keys() & {"items", "prefixItems"}:
            own.append(read_items(part, marks))
        if "object" in types or part.keys() & {"properties", "additionalProperties", "patternProperties"}:
            own.append(read_fields(part))
        own += [Leaf(each, part.get("format"), marks) for each in types if each not in ("array", "object")]
        if not types and not combined:
            own.append(Leaf(None, part.get("format"), marks))
        return (*own, *combined)

    def read_items(part: Mapping[str, Any], marks: tuple[str, ...]) -> Items:
        first = tuple(map(read, part.get("prefixItems", ())))
        is_full = part.get("maxItems") == len(first)
        rest = () if is_full and "items" not in part else read(part.get("items"))
        return Items(first, rest, marks=marks)

    def read_fields(part: Mapping[str, Any]) -> Fields:
        declared = {}
        for name, inner in part.get("properties", {}).items():
            tag = inner.get(SLOT_KEY) if isinstance(inner, Mapping) else None
            slot = tag if isinstance(tag, Slot) else Slot(name)
            declared[slot.key] = Field(name, slot, read(inner), name in part.get("required", ()))
        others = tuple(option for inner in part.get("patternProperties", {}).values() for option in read(inner))
        if "additionalProperties" in part:
            others += read(part["additionalProperties"])
        elif not declared and not others:
            others = ANYTHING
        kind = part.get(CLASS_KEY)
        keys = read(part["propertyNames"]) if "propertyNames" in part else ()
        return Fields(kind if isinstance(kind, type) else None, declared, others, keys)

    definitions.update({name: read(each) for name, each in schema.get("$defs", {}).items()})
    return read({"type": "object", "additionalProperties": False, **schema})


@dataclass(frozen=True, slots=True)
class Position:
    """One alternative, and how to get there."""

    names: tuple[str, ...]
    keys: tuple[str, ...]  # the same way in Python's names
    option: Option
    is_repeated: bool  # inside a type that contains itself

    @property
    def name(self) -> str:
        return ".".join(self.names)


def places(shape: Shape) -> Iterator[Position]:
    """Every alternative at every depth. A type that contains itself is entered once more, and no further."""

    def visit(
        shape: Shape, names: tuple[str, ...], keys: tuple[str, ...], entered: tuple[str, ...]
    ) -> Iterator[Position]:
        for option in shape:
            yield Position(names, keys, option, bool(entered))
            match option:
                case Recursion(name) if name not in entered:
                    yield from visit(option.shape, names, keys, (*entered, name))
                case Items(first, rest):
                    for inner in (*first, rest):
                        yield from visit(inner, names, keys, entered)
                case Fields(_, declared, others):
                    for key, each in declared.items():
                        yield from visit(each.shape or ANYTHING, (*names, each.name), (*keys, key), entered)
                    if names:
                        yield from visit(others, (*names, "*"), (*keys, "*"), entered)

    return visit(shape, (), (), ())


class Names:
    """The dotted names of a tool's arguments, and what a name in a rule stands for."""

    def __init__(self, shape: Shape) -> None:
        found = [place for place in places(shape) if place.names]
        parents = {".".join(place.names[:-1]) for place in found}
        self.all = list(dict.fromkeys(place.name for place in found))
        scalars = {each.name for each in found if isinstance(each.option, Leaf) and each.option.type in _SCALARS}
        self.leaves = [name for name in self.all if name in scalars or name not in parents]
        self._mappings = [name for name in self.all if "*" in name]

    def has(self, name: str) -> bool:
        """Whether the name exists, perhaps as a key of a mapping."""
        return name in self.all or any(name_matches(pattern, name) for pattern in self._mappings)

    def meant_by(self, pattern: str) -> list[str]:
        """A name with `*` stands for each leaf that it matches, and for the keys of a mapping that it points into."""
        if "*" not in pattern:
            return [pattern] if self.has(pattern) else []
        matched = [name for name in self.leaves if name_matches(pattern, name)]
        entered = [name for name in self._mappings if name_matches(name, pattern) and name not in matched]
        points_inside = any(name in self.leaves for name in entered) or (entered and not matched)
        return [*matched, pattern] if points_inside and pattern not in matched else matched

    @property
    def words(self) -> set[str]:
        """All that the names are made of, which an error may repeat without repeating the call."""
        return {word for name in self.all for word in name.split(".")}


def is_required(shape: Shape, name: str) -> bool:
    """Whether every call has a value under the name, unless a list or a mapping on the way is empty."""

    def holds(shape: Shape, rest: str) -> bool:
        return bool(shape) and all(option_holds(option, rest) for option in shape)

    def option_holds(option: Option, rest: str) -> bool:
        match option:
            case Leaf(kind):
                return not rest and kind == "string"
            case Items(first, others):
                return any(holds(inner, rest) for inner in (*first, others))
            case Fields(_, declared, others):
                ways = [(f".{each.name}", each.shape) for each in declared.values() if each.is_required]
                ways.append((".*", others))
                return any(
                    holds(inner, rest.removeprefix(step)) for step, inner in ways if f"{rest}.".startswith(f"{step}.")
                )
        return False

    return holds(shape, f".{name}")
