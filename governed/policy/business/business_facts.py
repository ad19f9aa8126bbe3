"""What business rules know of a call, what they make of it, and the form in which the ledger keeps both."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

from msgspec import Struct, field


class LookupKey(Struct, frozen=True):
    tool: str
    arguments: str | None  # a JSON object, written in one way. None stands for any that have no key of their own.


class EarlierKey(Struct, frozen=True):
    tool: str


class CountWindow(Struct, frozen=True):
    """One limit's view of a count."""

    counter: str  # a digest of the limit's name, `per` and `sum`
    seconds: int | None

    @property
    def length(self) -> float:
        return math.inf if self.seconds is None else self.seconds


class Share(Struct, frozen=True):
    """What a call would take of one limit."""

    limit: str
    window: CountWindow
    key: tuple[str, ...]  # the values of `per`
    amount: Decimal


class LockKey(Struct, frozen=True, order=True):
    name: str
    value: str


class Attested(Struct, frozen=True):
    """The guard's word, on which the auditor falls back where a value is sealed."""

    clauses: Sequence[bool]
    unchecked: str | None
    amounts: Mapping[CountWindow, Decimal]


class BusinessFacts(Struct, frozen=True, kw_only=True):
    """Values are JSON data, as `conditions.json_data` makes it."""

    now: int  # microseconds since 1970
    arguments: Any = None
    principal: Any = None
    looked_up: Mapping[LookupKey, Any] = field(default_factory=dict)
    failed: frozenset[LookupKey] = frozenset()
    earlier: Mapping[str, Any] = field(default_factory=dict)  # by tool, a list of its calls' `args` and `result`
    used: Mapping[CountWindow, Decimal] = field(default_factory=dict)
    attested: Attested | None = None


class Judgement(Struct, frozen=True, kw_only=True):
    """How far the business rules got with a call. They stop at a denial, and at a fact that they lack."""

    locks: Sequence[LockKey] = ()
    clauses: Sequence[bool] = ()  # whether each holds, in the order of the rules
    shares: Sequence[Share] = ()
    lacks: LookupKey | EarlierKey | CountWindow | None = None  # the verdict is `deny` until that is among the facts
    unchecked: str | None = None  # the rule that couldn't be worked out
    cause: str = ""  # why not, for the developer. It holds no data.
    is_attested: bool = False


class ClauseRecord(Struct, frozen=True):
    rule: str
    holds: bool


class LookupRecord(Struct, frozen=True, omit_defaults=True):
    tool: str
    number: int  # among the lookups of its call
    digest: str | None = None  # salted, of its arguments and its result. None if it failed.
    clear: str | None = None  # as JSON text, the parts that its lookup lists under `record`


class CountRecord(Struct, frozen=True, omit_defaults=True):
    limit: str
    counter: str  # the limit's digest, a colon, and a keyed digest of the values of `per`
    within: int | None
    amount: int | str
    used: int | str
    at: int | None = None  # its place in that counter, if the call took its share: microseconds since 1970


class BusinessRecord(Struct, frozen=True, kw_only=True, omit_defaults=True):
    now: int
    arguments: str  # as JSON text, those that are in clear
    clauses: Sequence[ClauseRecord] = ()
    unchecked: str | None = None
    lookups: Sequence[LookupRecord] = ()
    earlier: dict[str, Sequence[str]] = field(default_factory=dict)  # by tool, the ids of its calls
    counts: Sequence[CountRecord] = ()
    payload_digest: str | None = None
