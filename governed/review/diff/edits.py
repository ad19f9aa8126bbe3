"""What is written differently in two manifests, whatever it means. Nothing is left out, and no value is cut short."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from governed.policy.business.business_rules import period_text

_ABSENT = object()
_PLAIN = re.compile(r"(?!(?:true|false|null)$)[A-Za-z_*][\w*./@-]*")
_DIGEST = re.compile(r"sha256:[0-9a-f]{64}")
_SECTIONS = ("policy", "skills", "tools", "children", "limits", "lookups", "labels")  # each part of one gets a line
_SORTED = re.compile(
    r"(^|\.)(flows|approvals\.keys|arguments\..+)$"
)  # lists whose order in a manifest isn't the author's
_DEFAULTS = {"count": 1, "otherwise": "deny"}  # which a manifest leaves out
_SECONDS = re.compile(r"([1-9]\d{0,15})s")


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
            yield from edits_between(*_values(key, old, new, where), f"{where}.{key}".lstrip("."))
    elif _both_are(list, old, new, is_section):
        old, new = (side if isinstance(side, list) else [] for side in (old, new))
        yield from _of_lists(old, new, where)
    else:
        key = where.rpartition(".")[2]
        yield Edit(where, *(None if side is _ABSENT else _written_under(key, side) for side in (old, new)))


def identical(old: Any, new: Any) -> bool:
    """Python's own `==` takes `true` for 1."""
    return bool(old == new) and json.dumps(old, sort_keys=True) == json.dumps(new, sort_keys=True)


def written(value: Any) -> str:
    """On one line, much as a policy has it."""
    if isinstance(value, dict):
        return (
            "{" + ", ".join(f"{written(key)}: {_written_under(key, item)}" for key, item in sorted(value.items())) + "}"
        )
    if isinstance(value, list):
        return f"[{', '.join(map(written, value))}]"
    if not isinstance(value, str):
        return json.dumps(value)
    if _DIGEST.fullmatch(value):
        return f"(digest {value[7:23]})"
    return value if _PLAIN.fullmatch(value) else "'" + value.replace("'", "''") + "'"


def _written_under(key: str, value: Any) -> str:
    if key in ("within", "expires") and isinstance(value, str) and (found := _SECONDS.fullmatch(value)):
        return period_text(int(found[1]))
    return _type_text(value) if key in ("parameters", "input", "output") else written(value)


def _type_text(schema: Any) -> str:
    """A JSON schema as a signature, such as `(to: string, copies?: integer)`. What that can't say follows it."""
    if not isinstance(schema, dict):
        return written(schema)
    rest, kind = dict(schema), schema.get("type")
    fields, required = schema.get("properties"), schema.get("required", [])
    if kind == "object" and isinstance(fields, dict) and isinstance(required, list) and _is_a_set(required):
        parts = [f"{written(name)}{'?' * (name not in required)}: {_type_text(it)}" for name, it in fields.items()]
        if rest.get("additionalProperties") is False:
            del rest["additionalProperties"]
        else:
            parts.append("…")
        text, told = (
            f"({', '.join(parts)})",
            ["type", "properties", *(["required"] if {*required} <= {*fields} else ())],
        )
    elif kind == "array" and "items" in schema:
        text, told = f"[{_type_text(schema['items'])}]", ["type", "items"]
    elif isinstance(kind, str):
        text, told = kind if kind == "null" else written(kind), ["type"]
    elif len(schema) == 1 and isinstance(schema.get("anyOf"), list) and len(schema["anyOf"]) > 1:
        return " or ".join(map(_type_text, schema["anyOf"]))
    else:
        return written(schema)
    rest = {key: value for key, value in rest.items() if key not in told}
    return f"{text} {written(rest)}" if rest else text


def _values(key: str, old: dict[str, Any], new: dict[str, Any], where: str) -> tuple[Any, Any]:
    """A key that one side leaves out has its default there."""
    is_a_rule = "policy" in where and not re.search(r"\.(parameters|arguments|tools|limits|attributes)$", where)
    default = _DEFAULTS.get(key, _ABSENT) if is_a_rule else _ABSENT
    if any(isinstance(side.get(key), dict | list) or side.get(key) == default for side in (old, new)):
        default = _ABSENT
    return old.get(key, default), new.get(key, default)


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
    elif _SORTED.search(where) and max(len(old), len(new)) > 1:
        yield from _of_unordered(old, new, where)
    else:
        is_single = max(len(old), len(new)) == 1
        while old and new and identical(old[-1], new[-1]):  # so that one new item doesn't shift all after it
            old, new = old[:-1], new[:-1]
        for index, (before, after) in enumerate(zip_longest(old, new, fillvalue=_ABSENT)):
            yield from edits_between(before, after, where if is_single else f"{where}[{index}]")


def _of_unordered(old: list[dict[str, Any]], new: list[dict[str, Any]], where: str) -> Iterator[Edit]:
    """An edit can move an item, so each is paired with the one most like it, and is named by what it keeps."""
    before, after = ({written(item): item for item in side} for side in (old, new))
    dropped = {text: item for text, item in before.items() if text not in after}
    added = {text: item for text, item in after.items() if text not in before}
    if not (dropped or added):
        yield Edit(where, written(old), written(new))
    likeness = {(was, now): _likeness(dropped[was], added[now]) for was in dropped for now in added}
    for was, now in sorted(likeness, key=likeness.__getitem__, reverse=True):
        if was in dropped and now in added and any(likeness[was, now]):
            first, second = dropped.pop(was), added.pop(now)
            kept = _shared(first, second)
            yield from edits_between(first, second, f"{where}[{written(kept)[1:-1]}]" if kept else where)
    yield from (Edit(where, text, None) for text in dropped)
    yield from (Edit(where, None, text) for text in added)


def _likeness(old: dict[str, Any], new: dict[str, Any]) -> tuple[int, float]:
    return len(_shared(old, new)), len(old.keys() & new.keys()) / max(len(old.keys() | new.keys()), 1)


def _shared(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in old.items() if key in new and identical(value, new[key])}


def _is_a_set(items: list[Any]) -> bool:
    return all(isinstance(item, str) for item in items) and items == sorted(set(items))
