"""All that `decide` knows about a call, and the form in which the ledger keeps it.

`CallFacts.from_record(facts.record(...))` gets the same verdict as `facts`, although it holds none of the call's text.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from decimal import Decimal
from hashlib import sha256

from msgspec import UNSET, Struct, UnsetType, field

from governed.formats.canonical import exact
from governed.policy.business.business_facts import BusinessFacts, BusinessRecord
from governed.policy.network import Address
from governed.policy.paths import Workspace

Scalar = str | Decimal | bool | None
ACCESS = {"read_path": "read", "write_path": "write"}  # by an argument's mark
_NONE: frozenset[str] = frozenset()


class PathFact(Struct, frozen=True):
    argument: str
    access: str  # "read" or "write"
    given: str  # absolute, with no link followed
    resolved: str


class UrlFact(Struct, frozen=True):
    argument: str
    method: str | None  # None when the tool doesn't say
    address: Address


class Value(Struct, frozen=True):
    """One value that a rule tests.

    `holds` names the tests that it passed while facts were gathered. `decide` relies on those names for what it can't
    work out itself: who the principal is, where a value came from, and any test of text that the ledger has sealed.
    """

    data: Scalar
    holds: frozenset[str] = _NONE
    opaque: bool = False  # sealed in the ledger, or of a type that no rule can compare


class PathRecord(Struct, frozen=True, omit_defaults=True):
    argument: str
    access: str
    path: str  # resolved
    given: str | None = None  # if that differs


class UrlRecord(Struct, frozen=True):
    argument: str
    method: str | None
    url: str  # without query or credentials


class ValueRecord(Struct, frozen=True, omit_defaults=True):
    """It has one of `number`, `value` and `digest`."""

    number: int | str | None = None  # see `canonical.exact`
    value: str | bool | UnsetType | None = UNSET
    digest: str | None = None
    holds: Sequence[str] = ()


class FactsRecord(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """`CallFacts` as the ledger keeps them."""

    paths: Sequence[PathRecord] = ()
    urls: Sequence[UrlRecord] = ()
    commands: Sequence[ValueRecord] = ()
    values: dict[str, Sequence[ValueRecord]] = field(default_factory=dict)
    totals: dict[str, int | str] = field(default_factory=dict)
    labels: Sequence[str] = ()
    empty: Sequence[str] = ()
    unusable: str = ""
    calls: int = 0
    repeats_unknown: bool = False
    approved: bool = False
    business: BusinessRecord | None = None


class CallFacts(Struct, frozen=True):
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
    business: BusinessFacts | None = None  # `business.disclosure` records and restores these

    def record(
        self, salt: bytes, in_clear: Collection[str] = (), business: BusinessRecord | None = None
    ) -> FactsRecord:
        """Text is sealed, except in the arguments named `in_clear`."""
        values: dict[str, Sequence[ValueRecord]] = {}
        for name, found in self.values.items():
            values[name] = [_value_record(value, salt, name in in_clear) for value in found]
        return FactsRecord(
            paths=tuple(map(_path_record, self.paths)),
            urls=tuple(map(_url_record, self.urls)),
            commands=tuple(_value_record(command, salt, in_clear=False) for command in self.commands),
            values=values,
            totals={name: exact(total) for name, total in self.totals.items()},
            labels=tuple(sorted(self.labels)),
            empty=self.empty,
            unusable=self.unusable,
            calls=self.calls,
            repeats_unknown=self.repeats_unknown,
            approved=self.approved,
            business=business,
        )

    @classmethod
    def from_record(cls, record: FactsRecord, workspace: Workspace) -> CallFacts:
        return cls(
            workspace,
            paths=tuple(map(_recorded_path, record.paths)),
            urls=tuple(map(_recorded_url, record.urls)),
            commands=tuple(map(_recorded_value, record.commands)),
            values={name: tuple(map(_recorded_value, found)) for name, found in record.values.items()},
            unusable=record.unusable,
            calls=record.calls,
            totals={name: Decimal(total) for name, total in record.totals.items()},
            labels=frozenset(record.labels),
            repeats_unknown=record.repeats_unknown,
            approved=record.approved,
            empty=tuple(record.empty),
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


def _path_record(fact: PathFact) -> PathRecord:
    given = None if fact.given == fact.resolved else fact.given
    return PathRecord(fact.argument, fact.access, fact.resolved, given)


def _recorded_path(record: PathRecord) -> PathFact:
    given = record.path if record.given is None else record.given
    return PathFact(record.argument, record.access, given, record.path)


def _url_record(fact: UrlFact) -> UrlRecord:
    return UrlRecord(fact.argument, fact.method, str(fact.address))


def _recorded_url(record: UrlRecord) -> UrlFact:
    address, _ = Address.parse(record.url)
    return UrlFact(record.argument, record.method, address)


def _value_record(value: Value, salt: bytes, in_clear: bool) -> ValueRecord:
    holds = tuple(sorted(value.holds))
    if value.opaque or (isinstance(value.data, str) and not in_clear):
        return ValueRecord(digest=salted(salt, str(value.data).encode()), holds=holds)
    if isinstance(value.data, Decimal):
        return ValueRecord(number=exact(value.data), holds=holds)
    return ValueRecord(value=value.data, holds=holds)


def _recorded_value(record: ValueRecord) -> Value:
    holds = frozenset(record.holds)
    if record.digest is not None:
        return Value(None, holds, opaque=True)
    if record.number is not None:
        return Value(Decimal(record.number), holds)
    if record.value is UNSET:
        raise ValueError("a value has no `number`, `value` or `digest`")
    return Value(record.value, holds)
