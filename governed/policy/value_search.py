"""Finds and replaces the values under one dotted name in validated arguments, led by the tool's shape.

Where a value isn't what the shape says, the search can't tell what lies inside, and raises `ValueError`.
"""

from __future__ import annotations

import copy
from collections import deque
from collections.abc import Callable, Mapping, MutableMapping
from dataclasses import dataclass, is_dataclass
from pathlib import PurePath
from typing import Any

from governed.policy.arguments import name_matches
from governed.policy.shape import ANYTHING, Fields, Items, Leaf, Option, Recursion, Shape

_MAPPINGS = (dict, Mapping)  # the first is much quicker to tell
_COLLECTIONS = (list, tuple, set, frozenset, deque)
_PLAIN = (str, int, float, type(None))
_NO_TEXT = {"integer", "number", "boolean", "null"}
_MISFIT = "validation made something of it that its type doesn't describe"


@dataclass(slots=True)
class Found:
    value: Any  # None also for a field that is missing, and for a list or mapping that is empty
    is_declared_otherwise: bool = False  # it isn't text, and its place is for numbers or for objects


Change = Callable[[Found], Any]
_Step = tuple[tuple[str, ...], Shape]


def values_at(shape: Shape, arguments: Mapping[str, Any], name: str) -> list[Any]:
    """Each value under the name, and never none. A list stands for its items."""
    values: list[Any] = []

    def note(found: Found) -> Any:
        values.append(found.value)
        return found.value

    replace_at(shape, arguments, name, note)
    return values or [None]


def by_names(shape: Shape, value: Any) -> Any:
    """Validated arguments with each record as a mapping, under the names that the model uses."""
    if isinstance(value, _PLAIN):
        return value
    if getattr(type(value), "__pydantic_root_model__", False):
        return by_names(shape, value.root)
    options, _ = _unfolded(shape, _NameSearch((), (), lambda found: found.value))
    if isinstance(value, _COLLECTIONS):
        lists = [each for each in options if type(each) is Items]
        items = sorted(value, key=repr) if isinstance(value, set | frozenset) else value
        return [by_names(tuple(it for each in lists for it in each.at(at)), item) for at, item in enumerate(items)]
    if not (objects := [each for each in options if type(each) is Fields and _fits(each, value)]):
        return value
    declared = {key: field for each in objects for key, field in each.declared.items()}
    others = tuple(option for each in objects for option in each.others)
    held = value if isinstance(value, _MAPPINGS) else {key: _attribute(value, key) for key in declared}
    free = {key: by_names(others, item) for key, item in held.items() if key not in declared}
    return free | {it.name: by_names(it.shape, held[key]) for key, it in declared.items() if key in held}


def replace_at(shape: Shape, arguments: Mapping[str, Any], name: str, change: Change) -> Any:
    """The arguments with `change` applied to each value under the name. What is changed is copied first."""
    return _visit(shape, arguments, _NameSearch((f".{name}",), (), change))


@dataclass(slots=True)
class _NameSearch:
    """`rests` is what is left of the name: "" once it has been reached. A key may hold dots, so there can be several.

    A type that contains itself has names for one repetition. `loops` brings those back at each deeper one.
    """

    rests: tuple[str, ...]
    loops: tuple[tuple[str, str], ...]
    change: Change

    def entering(self, recursion: Recursion) -> _NameSearch:
        again = (rest for name, rest in self.loops if name == recursion.name)
        rests = tuple(dict.fromkeys((*self.rests, *again)))
        loops = dict.fromkeys((*self.loops, *((recursion.name, rest) for rest in rests if rest)))
        return _NameSearch(rests, tuple(loops), self.change)

    def past(self, name: str, *, is_free: bool) -> list[str]:
        """What is left after one field or key. Only a key that no field declares matches a `*`."""
        left = []
        for rest in self.rests:
            end = len(name) + 1
            if rest[1:end] == name and rest[end : end + 1] in ("", "."):
                left.append(rest[end:])
            elif is_free and "*" in (step := rest[1:].partition(".")[0]) and name_matches(step, name):
                left.append(rest[len(step) + 1 :])
        return left

    def missing(self) -> None:
        if self.rests:
            self.change(Found(None))


def _visit(shape: Shape, value: Any, search: _NameSearch) -> Any:
    if type(value) is str and "" in search.rests:
        return search.change(Found(value))
    if value is None or (isinstance(value, _COLLECTIONS) and not value):
        search.missing()
        return value
    if getattr(type(value), "__pydantic_root_model__", False):
        return _with_attributes(value, {"root": _visit(shape, value.root, search)})
    options, inside = _unfolded(shape, search)
    if isinstance(value, _COLLECTIONS):
        return _visit_items(options, value, inside)
    objects = [each for each in options if type(each) is Fields and _fits(each, value)]
    if "" in search.rests:
        return search.change(Found(value, bool(objects) or _is_for_numbers(options)))
    if objects or (isinstance(value, _MAPPINGS) and _is_open(options)):
        return _visit_fields(objects, _is_open(options), value, inside)
    if not _is_scalar(options, value):
        raise ValueError(_MISFIT)
    search.missing()
    return value


def _unfolded(shape: Shape, search: _NameSearch) -> tuple[Shape, _NameSearch]:
    if Recursion not in map(type, shape):
        return shape, search
    options: list[Option] = []
    entered = set()
    pending = list(shape)
    while pending:
        if not isinstance(option := pending.pop(), Recursion):
            options.append(option)
        elif option.name not in entered:
            entered.add(option.name)
            pending += option.shape
            search = search.entering(option)
    return tuple(options), search


def _visit_items(options: Shape, value: Any, search: _NameSearch) -> Any:
    lists = [each for each in options if type(each) is Items]
    beside = ANYTHING if _is_open(options) else ()
    items = []
    for index, item in enumerate(value):
        declared = tuple(option for each in lists for option in each.at(index))
        items.append(_visit((*declared, *beside) if declared else options, item, search))
    if all(new is old for new, old in zip(items, value, strict=True)):
        return value
    if isinstance(value, deque):
        return deque(items, value.maxlen)
    return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)  # `_fields`: a named tuple


def _visit_fields(objects: list[Fields], is_open: bool, value: Any, search: _NameSearch) -> Any:
    is_mapping = isinstance(value, _MAPPINGS)
    keys = value if is_mapping else dict.fromkeys(key for each in objects for key in each.declared)
    changed = {}
    is_found = False
    for key in keys:
        rests, shape = _remembered_step(objects, is_open, key, search)
        is_found |= bool(rests)
        if rests or search.loops:
            child = value[key] if is_mapping else _attribute(value, key)
            changed[key] = _visit(shape, child, _NameSearch(rests, search.loops, search.change))
    if not is_found:
        search.missing()
    return _with_keys(value, changed) if is_mapping else _with_attributes(value, changed)


def _remembered_step(objects: list[Fields], is_open: bool, key: Any, search: _NameSearch) -> _Step:
    """Only for declared keys, of which there are few."""
    if is_open or len(objects) != 1 or key not in objects[0].declared:
        return _step(objects, is_open, key, search)
    known = objects[0].steps
    if (step := known.get((key, search.rests))) is None:
        step = known[key, search.rests] = _step(objects, is_open, key, search)
    return step


def _step(objects: list[Fields], is_open: bool, key: Any, search: _NameSearch) -> _Step:
    """What is left of the name beneath one key, and what may stand there."""
    rests: list[str] = []
    declared: Shape = ()
    free: Shape = ANYTHING if is_open else ()
    for each in objects:
        if field := each.declared.get(key):
            rests += search.past(field.name, is_free=False)
            declared += field.shape or ANYTHING
        else:
            free += each.others
    if free or not declared:
        rests += search.past(str(getattr(key, "value", key)), is_free=True)  # an enum's key is sent as its value
    return tuple(dict.fromkeys(rests)), (declared + free) or ANYTHING


def _fits(fields: Fields, value: Any) -> bool:
    if fields.kind is not None:
        return isinstance(value, fields.kind)
    return isinstance(value, _MAPPINGS) and all(
        key in value for key, each in fields.declared.items() if each.is_required
    )


def _is_open(options: Shape) -> bool:
    return any(type(each) is Leaf and each.type is None for each in options)


def _is_for_numbers(options: Shape) -> bool:
    types = {each.type for each in options if type(each) is Leaf} - {None}
    return bool(types) and types <= _NO_TEXT


def _is_scalar(options: Shape, value: Any) -> bool:
    """Whether some alternative explains a value that has no fields."""
    types = {each.type for each in options if type(each) is Leaf}
    if isinstance(value, str | PurePath):
        return not types.isdisjoint(("string", None))
    if isinstance(value, _PLAIN):
        return bool(types - {"null"})
    has_fields = isinstance(value, _MAPPINGS) or is_dataclass(value) or hasattr(type(value), "model_fields")
    return not has_fields and bool(types - {"null", None})


def _attribute(value: Any, key: str) -> Any:
    try:
        return getattr(value, key)
    except AttributeError:
        raise ValueError(_MISFIT) from None


def _with_keys(mapping: Mapping[Any, Any], changed: dict[Any, Any]) -> Any:
    if all(mapping[key] is child for key, child in changed.items()):
        return mapping
    if type(mapping) is dict:
        return mapping | changed
    twin = copy.copy(mapping) if isinstance(mapping, MutableMapping) else dict(mapping)
    for key, child in changed.items():
        twin[key] = child
    return twin


def _with_attributes(value: Any, changed: dict[str, Any]) -> Any:
    if all(getattr(value, key) is child for key, child in changed.items()):
        return value
    twin = copy.copy(value)
    for key, child in changed.items():
        object.__setattr__(twin, key, child)  # a frozen model too: this is our own copy
    return twin
