"""Compares two manifests: field by field, and then call by call."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from governed.manifest import Manifest
from governed.manifest.manifest import rulebook_of
from governed.review.diff.changes import Change, Comparison
from governed.review.diff.field_orders import AGENT
from governed.review.diff.grants import PlacedAgent, moved, widenings
from governed.review.diff.orders import FieldDifference
from governed.review.rules.resources import Resources

_FIRST_TO_LAST = ("widens", "narrows", "neutral")
_NOT_A_GRANT = ("version", "semantics", "name", "skills", "tools", "interceptors")  # for a new agent, not worth a line


def compare(old: Manifest | None, new: Manifest) -> Comparison:
    """What `new` changes. With no `old`, or one of another name, it is compared with an empty manifest."""
    if old == new:
        return Comparison(())
    if old and old.name != new.name:
        old = None
    changes = [*widenings(PlacedAgent(old) if old else None, PlacedAgent(new), Resources()), *_fields(old, new, "")]
    if old:
        changes += _narrowings(old, new)
        changes = changes or [Change("neutral", "policy", "written differently, and allows nothing more")]
    distinct = {(change.where, change.summary): change for change in changes}.values()
    return Comparison(tuple(sorted(distinct, key=lambda change: _FIRST_TO_LAST.index(change.effect))))


def _fields(old: Manifest | None, new: Manifest, where: str) -> Iterator[Change]:
    if old is None:
        yield Change("widens", where or "name", f"{new.name} is a new agent")
        empty = {key: rulebook_of(new).data[key] for key in _NOT_A_GRANT if key in rulebook_of(new).data}
        yield from (
            each for each in AGENT(FieldDifference(where, empty, rulebook_of(new).data)) if each.effect == "widens"
        )
    else:
        yield from AGENT(FieldDifference(where, rulebook_of(old).data, rulebook_of(new).data))
    before = old.children if old else {}
    for name in sorted({*before, *new.children}):
        place = f"{where}.children.{name}".lstrip(".")
        if name not in new.children:
            yield Change("narrows", place, "removed")
        elif before.get(name) != new.children[name]:
            yield from _fields(before.get(name), new.children[name], place)


def _narrowings(old: Manifest, new: Manifest) -> Iterator[Change]:
    """The proven widenings of going back."""
    for change in widenings(PlacedAgent(new), PlacedAgent(old), Resources()):
        if back := change.witness:
            witness = replace(back, before=back.after, after=back.before)
            yield Change("narrows", change.where, moved(witness.skill, witness, witness.before, witness.after), witness)
