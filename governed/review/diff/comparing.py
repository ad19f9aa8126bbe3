"""Compares two manifests: field by field, and then call by call."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from governed.manifest import Manifest
from governed.manifest.manifest import rulebook_of, walk
from governed.review.diff.changes import Change, Comparison
from governed.review.diff.field_orders import AGENT
from governed.review.diff.grants import PlacedAgent, moved, widenings
from governed.review.diff.orders import FieldDifference
from governed.review.diff.renames import NO_RENAMES, Renames, under_new_names
from governed.review.rules.resources import Resources

_FIRST_TO_LAST = ("widens", "narrows", "neutral")
_NOT_A_GRANT = ("version", "semantics", "name", "skills", "tools", "interceptors")  # for a new agent, not worth a line


def compare(old: Manifest | None, new: Manifest) -> Comparison:
    """What `new` changes. With no `old`, or one of another name, it is compared with an empty manifest."""
    return compare_renamed(old if old and old.name == new.name else None, new, NO_RENAMES)


def compare_renamed(old: Manifest | None, new: Manifest, renames: Renames) -> Comparison:
    """Each part is compared with its former self. A new name widens by itself, since callers and rules go by names."""
    if old == new:
        return Comparison(())
    changes = [
        *(Change("widens", f"skills.{now}", f"renamed from {was}") for now, was in renames.skills.items()),
        *(Change("widens", f"tools.{now}", f"renamed from {was}") for now, was in renames.tools.items()),
        *widenings(PlacedAgent(old) if old else None, PlacedAgent(new), Resources(), renames),
        *_fields(under_new_names(old, renames) if old else None, rulebook_of(new).data, ""),
    ]
    if old:
        changes += [*_narrowings(old, new, renames), *_unrecorded(old, new, renames)]
        changes = changes or [Change("neutral", "policy", "written differently, and allows nothing more")]
    distinct = {(change.where, change.summary): change for change in changes}.values()
    return Comparison(tuple(sorted(distinct, key=lambda change: _FIRST_TO_LAST.index(change.effect))))


def _fields(old: Mapping[str, Any] | None, new: Mapping[str, Any], where: str) -> Iterator[Change]:
    if old is None:
        yield Change("widens", where or "name", f"{new['name']} is a new agent")
        empty = {key: new[key] for key in _NOT_A_GRANT if key in new}
        yield from (each for each in AGENT(FieldDifference(where, empty, new)) if each.effect == "widens")
    else:
        if old["name"] != new["name"]:
            yield Change("widens", "name", f"renamed from {old['name']}, so it is reviewed as a new agent")
        yield from AGENT(FieldDifference(where, {**old, "name": new["name"]}, new))
    before, after = (old or {}).get("children", {}), new.get("children", {})
    for name in sorted({*before, *after}):
        place = f"{where}.children.{name}".lstrip(".")
        if name not in after:
            yield Change("narrows", place, "removed")
        else:
            yield from _fields(before.get(name), after[name], place)


def _narrowings(old: Manifest, new: Manifest, renames: Renames) -> Iterator[Change]:
    """The proven widenings of going back."""
    for change in widenings(PlacedAgent(new), PlacedAgent(old), Resources(), renames.undone()):
        if back := change.witness:
            witness = replace(back, before=back.after, after=back.before)
            yield Change("narrows", change.where, moved(witness.skill, witness, witness.before, witness.after), witness)


def _unrecorded(old: Manifest, new: Manifest, renames: Renames) -> Iterator[Change]:
    before = _recorded(old)
    for tool, names in _recorded(new).items():
        if dropped := sorted(before.get(renames.tool(tool), set()) - names):
            yield Change("neutral", f"tools.{tool}.record", f"the ledger no longer keeps {', '.join(dropped)} in clear")


def _recorded(manifest: Manifest) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    for rules in (rules for each in walk(manifest) for rules in PlacedAgent(each).tools()):
        found.setdefault(rules.tool, set()).update(rules.recorded)
    return found
