"""Orders: each says, for one kind of field, which way a difference goes. `fields` gives one to every field."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from governed.review.diff.changes import Change, Effect
from governed.review.diff.edits import edits_between, identical


@dataclass(frozen=True, slots=True)
class FieldDifference:
    """Two values of one field. None stands for absent."""

    where: str
    old: Any
    new: Any
    owner: FieldDifference | None = None

    def at(self, key: str) -> FieldDifference:
        where = f"{self.where}.{key}" if self.where else key
        return FieldDifference(where, (self.old or {}).get(key), (self.new or {}).get(key), self)

    def parts(self) -> Iterator[tuple[str, FieldDifference]]:
        """The keys under which two mappings differ."""
        for key in sorted({*(self.old or ()), *(self.new or ())}):
            if not identical((part := self.at(key)).old, part.new):
                yield key, part

    def change(self, effect: Effect, summary: str = "") -> Change:
        if not summary and self.old is None:
            summary = f"now {shown(self.new)}"
        elif not summary and self.new is None:
            summary = f"was {shown(self.old)}, now absent"
        elif not summary and isinstance(self.old, dict | list):
            summary = "; ".join(map(str, edits_between(self.old, self.new)))
        elif not summary:
            is_digest = str(self.new).startswith("sha256:")
            summary = "changed" if is_digest else f"was {shown(self.old)}, now {shown(self.new)}"
        return Change(effect, self.where, summary)


Order = Callable[[FieldDifference], Iterable[Change]]  # called only when the two values differ


def shown(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, sort_keys=True)


def neutral(found: FieldDifference) -> Iterator[Change]:
    """It has no bearing on what the agent may do."""
    yield found.change("neutral")


def fixed(found: FieldDifference) -> Iterator[Change]:
    """No value is safer than another, so any change widens."""
    yield found.change("widens")


def grant(found: FieldDifference) -> Iterator[Change]:
    """Dropping it narrows, and any other change widens."""
    yield found.change("widens" if found.new else "narrows")


def limit(found: FieldDifference) -> Iterator[Change]:
    """A number: less is narrower, and absent is no limit."""
    old, new = (Decimal("Infinity" if value is None else value) for value in (found.old, found.new))
    yield found.change("widens" if new > old else "narrows")


def limit_with_default(default: int) -> Order:
    """A number: less is narrower, and absent is `default`. To drop one also drops what only a stated one holds."""

    def order(found: FieldDifference) -> Iterator[Change]:
        is_wider = found.new is None or found.new > (default if found.old is None else found.old)
        yield found.change("widens" if is_wider else "narrows")

    return order


def elsewhere(found: FieldDifference) -> Iterable[Change]:
    """`comparing` and `calls` judge it by what it does to calls."""
    return ()


def members(key: Callable[[Any], Any] | None = None) -> Order:
    """A list that is a set. Members with the same `key` count as the same."""

    def order(found: FieldDifference) -> Iterator[Change]:
        old, new = (
            {json.dumps(value, sort_keys=True): value for value in (map(key, side) if key else side)}
            for side in (found.old or (), found.new or ())
        )
        yield from (found.change("widens", f"adds {shown(new[name])}") for name in new if name not in old)
        yield from (found.change("narrows", f"drops {shown(old[name])}") for name in old if name not in new)
        if old.keys() == new.keys():
            yield found.change("neutral")

    return order


@dataclass(frozen=True, slots=True)
class Record:
    """A mapping with an order for each key; "*" is any other key. A key with no order widens."""

    orders: Mapping[str, Order]

    def __call__(self, found: FieldDifference) -> Iterator[Change]:
        for key, part in found.parts():
            yield from self.orders.get(key, self.orders.get("*", fixed))(part)


@dataclass(frozen=True, slots=True)
class Optional:
    """Something that comes and goes as a whole, and has `order` while it is on both sides."""

    order: Order
    added: Effect = "widens"
    removed: Effect = "narrows"

    def __call__(self, found: FieldDifference) -> Iterable[Change]:
        if found.old is None:
            return [found.change(self.added, "added")]
        return [found.change(self.removed, "removed")] if found.new is None else self.order(found)


def each(order: Order, added: Effect = "widens") -> Order:
    """A mapping from names to things of one kind."""
    return Record({"*": Optional(order, added)})
