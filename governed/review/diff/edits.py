"""What is written differently in two manifests, whatever it means. Nothing is left out, and no value is cut short."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

_ABSENT = object()
_PLAIN = re.compile(r"(?!(?:true|false|null)$)[A-Za-z_*][\w*./@-]*")
_DIGEST = re.compile(r"sha256:[0-9a-f]{64}")
_SECTIONS = ("policy", "skills", "tools", "children", "limits", "lookups", "labels")  # each part of one gets a line


@dataclass(frozen=True, slots=True)
class Edit:
    """`before` is None for what is added, and `after` for what is removed."""

    where: str
    before: str | None
    after: str | None

    def __str__(self) -> str:
        return f"{self.where}: {self.what}" if self.where else self.what

    @property
    def what(self) -> str:
        if self.before is None or self.after is None:
            return f"adds {self.after}" if self.before is None else f"drops {self.before}"
        return f"{self.before} → {self.after}"


def edits_between(old: Any, new: Any, where: str = "") -> Iterator[Edit]:
    if identical(old, new):
        return
    is_section = where.rpartition(".")[2].partition("[")[0] in _SECTIONS
    if _both_are(dict, old, new, is_section):
        old, new = (side if isinstance(side, dict) else {} for side in (old, new))
        for key in sorted({*old, *new} - ({"hash"} if _is_a_manifest(old, new) else set())):
            yield from edits_between(old.get(key, _ABSENT), new.get(key, _ABSENT), f"{where}.{key}".lstrip("."))
    elif _both_are(list, old, new, is_section):
        old, new = (side if isinstance(side, list) else [] for side in (old, new))
        yield from _of_lists(old, new, where)
    else:
        yield Edit(where, _text(old), _text(new))


def identical(old: Any, new: Any) -> bool:
    """Python's own `==` takes `true` for 1."""
    return bool(old == new) and json.dumps(old, sort_keys=True) == json.dumps(new, sort_keys=True)


def written(value: Any) -> str:
    """On one line, much as a policy has it."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{written(key)}: {written(item)}" for key, item in sorted(value.items())) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(written, value))}]"
    if not isinstance(value, str):
        return json.dumps(value)
    if _DIGEST.fullmatch(value):
        return f"(digest {value[7:23]})"
    return value if _PLAIN.fullmatch(value) else "'" + value.replace("'", "''") + "'"


def _both_are(kind: type, old: Any, new: Any, is_section: bool) -> bool:
    """A section that only one side has is opened too, unless it is empty."""
    sides = [side for side in (old, new) if side is not _ABSENT]
    return all(isinstance(side, kind) for side in sides) and (len(sides) == 2 or (is_section and bool(sides[0])))


def _is_a_manifest(old: dict[str, Any], new: dict[str, Any]) -> bool:
    return any(isinstance(side.get("semantics"), int) for side in (old, new))


def _of_lists(old: list[Any], new: list[Any], where: str) -> Iterator[Edit]:
    if _is_a_set(old) and _is_a_set(new):
        dropped, added = sorted({*old} - {*new}), sorted({*new} - {*old})
        yield Edit(where, ", ".join(map(written, dropped)) or None, ", ".join(map(written, added)) or None)
    elif not all(isinstance(item, dict) for item in (*old, *new)):
        yield Edit(where, written(old), written(new))
    else:
        is_single = max(len(old), len(new)) == 1
        while old and new and identical(old[-1], new[-1]):  # so that one new item doesn't shift all after it
            old, new = old[:-1], new[:-1]
        for index, (before, after) in enumerate(zip_longest(old, new, fillvalue=_ABSENT)):
            yield from edits_between(before, after, where if is_single else f"{where}[{index}]")


def _is_a_set(items: list[Any]) -> bool:
    return all(isinstance(item, str) for item in items) and items == sorted(set(items))


def _text(value: Any) -> str | None:
    return None if value is _ABSENT else written(value)
