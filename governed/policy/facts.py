"""All that `decide` knows about a call, and the form in which the ledger keeps it.

`Facts.from_record(facts.record(...))` gets the same verdict as `facts`, although it holds none of the call's text.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from hashlib import sha256
from typing import Any

from governed.formats.canonical import exact
from governed.policy.network import Address
from governed.policy.paths import Workspace

Scalar = str | Decimal | bool | None
ACCESS = {"read_path": "read", "write_path": "write"}  # by an argument's mark
_NONE: frozenset[str] = frozenset()


@dataclass(slots=True)
class PathFact:
    argument: str
    access: str  # "read" or "write"
    given: str  # absolute, with no link followed
    resolved: str


@dataclass(slots=True)
class UrlFact:
    argument: str
    method: str | None  # None when the tool doesn't say
    address: Address


@dataclass(slots=True)
class Value:
    """One value that a rule tests.

    `holds` names the tests that it passed while facts were gathered. `decide` relies on those names for what it can't
    work out itself: who the principal is, where a value came from, and any test of text that the ledger has sealed.
    """

    data: Scalar
    holds: frozenset[str] = _NONE
    opaque: bool = False  # sealed in the ledger, or of a type that no rule can compare


@dataclass(slots=True)
class CallFacts:
    workspace: Workspace
    paths: tuple[PathFact, ...] = ()
    urls: tuple[UrlFact, ...] = ()
    commands: tuple[Value, ...] = ()  # each an argument vector, which `holds` the patterns that it matches
    values: Mapping[str, tuple[Value, ...]] = field(default_factory=dict)
    unusable: str = ""  # why a path or URL couldn't become a fact
    calls: int = 0  # earlier calls of this tool in the run tree
    totals: Mapping[str, Decimal] = field(default_factory=dict)  # by argument, over those calls
    labels: frozenset[str] = _NONE
    repeats_unknown: bool = False  # the same call was made before, and nobody knows whether it took effect
    approved: bool = False
    empty: tuple[str, ...] = ()  # the required arguments that held no path or URL, as an empty list doesn't

    def record(self, salt: bytes, in_clear: Collection[str] = ()) -> dict[str, Any]:
        """What differs from the defaults. Text is sealed, except in the arguments named `in_clear`."""
        record: dict[str, Any] = {}
        if self.paths:
            record["paths"] = [
                {"argument": fact.argument, "access": fact.access, "path": fact.resolved}
                | ({} if fact.given == fact.resolved else {"given": fact.given})
                for fact in self.paths
            ]
        if self.urls:
            record["urls"] = [
                {"argument": fact.argument, "method": fact.method, "url": str(fact.address)} for fact in self.urls
            ]
        if self.commands:
            record["commands"] = [_value_record(value, salt, False) for value in self.commands]
        if self.values:
            record["values"] = {
                name: [_value_record(value, salt, name in in_clear) for value in values]
                for name, values in self.values.items()
            }
        if self.totals:
            record["totals"] = {name: exact(total) for name, total in self.totals.items()}
        if self.labels:
            record["labels"] = sorted(self.labels)
        if self.empty:
            record["empty"] = list(self.empty)
        for name in ("unusable", "calls", "repeats_unknown", "approved"):
            if value := getattr(self, name):
                record[name] = value
        return record

    @classmethod
    def from_record(cls, record: Mapping[str, Any], workspace: Workspace) -> CallFacts:
        return cls(
            workspace,
            tuple(
                PathFact(item["argument"], item["access"], item.get("given", item["path"]), item["path"])
                for item in record.get("paths", ())
            ),
            tuple(
                UrlFact(item["argument"], item["method"], Address.parse(item["url"])[0])
                for item in record.get("urls", ())
            ),
            tuple(map(_recorded_value, record.get("commands", ()))),
            {name: tuple(map(_recorded_value, items)) for name, items in record.get("values", {}).items()},
            record.get("unusable", ""),
            record.get("calls", 0),
            {name: Decimal(total) for name, total in record.get("totals", {}).items()},
            frozenset(record.get("labels", ())),
            record.get("repeats_unknown", False),
            record.get("approved", False),
            tuple(record.get("empty", ())),
        )

    @property
    def attested(self) -> bool:
        """Whether a verdict on these facts rests on the guard's word for some test."""
        values = (value for values in self.values.values() for value in values)
        return bool(self.commands) or any(
            value.opaque or any(test.startswith(("from:", "principal:")) for test in value.holds) for value in values
        )


def salted(salt: bytes, data: bytes) -> str:
    return sha256(salt + data).hexdigest()


def _value_record(value: Value, salt: bytes, in_clear: bool) -> dict[str, Any]:
    record: dict[str, Any]
    if value.opaque or (isinstance(value.data, str) and not in_clear):
        record = {"digest": salted(salt, str(value.data).encode())}
    else:
        record = {"number": exact(value.data)} if isinstance(value.data, Decimal) else {"value": value.data}
    if value.holds:
        record["holds"] = sorted(value.holds)
    return record


def _recorded_value(record: Mapping[str, Any]) -> Value:
    holds = frozenset(record.get("holds", ()))
    if "digest" in record:
        return Value(None, holds, opaque=True)
    return Value(Decimal(record["number"]) if "number" in record else record["value"], holds)
