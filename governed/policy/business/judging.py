"""The business rules' part of `decide`. It is as pure: where it lacks a fact, it names that and denies."""

from __future__ import annotations

from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from msgspec import Struct

from governed.policy.arguments import EXACT
from governed.policy.business.business_facts import (
    BusinessFacts,
    CountWindow,
    EarlierKey,
    Judgement,
    LockKey,
    LookupKey,
    Share,
)
from governed.policy.business.business_rules import BusinessRules, Clause, Limit, Lock, Part
from governed.policy.conditions.evaluating import Evaluation
from governed.policy.conditions.exact_numbers import NUMBERS, as_decimal, rounded_up
from governed.policy.conditions.json_data import dumps
from governed.policy.conditions.operations import as_text
from governed.policy.conditions.stops import ConditionError, Sealed, SealedError, Uncheckable, misfit
from governed.policy.conditions.syntax import Lookup
from governed.policy.conditions.times import Duration, Instant
from governed.policy.verdict import Verdict

_ZERO, _ONE = Decimal(0), Decimal(1)


class Objection(Struct, frozen=True):
    part: Part
    verdict: Verdict
    reason: str


class _Lacking(Exception):
    def __init__(self, fact: LookupKey | EarlierKey | CountWindow) -> None:
        self.fact = fact


def lookup_key(lookup: Lookup, values: Sequence[Any]) -> LookupKey:
    return LookupKey(lookup.tool, dumps(dict(zip(lookup.parameters, map(_sendable, values), strict=True))))


class Judge(Evaluation):
    """For one decision: locks, then clauses in their order, then limits, as far as the first denial."""

    __slots__ = ("_clauses", "_facts", "_is_attested", "_locks", "_objections", "_rules", "_shares", "_tool")

    def __init__(self, rules: BusinessRules, tool: str, facts: BusinessFacts, labels: frozenset[str]) -> None:
        now = Instant(facts.now * 1_000)
        super().__init__({"args": facts.arguments, "principal": facts.principal, "now": now, "labels": sorted(labels)})
        self._rules = rules
        self._tool = tool
        self._facts = facts
        self._locks: list[LockKey] = []
        self._clauses: list[bool] = []
        self._shares: list[Share] = []
        self._objections: list[Objection] = []
        self._is_attested = False

    def judge(self) -> tuple[Judgement, list[Objection]]:
        rules = self._rules
        part: Part
        try:
            for part in rules.locks:
                self._note_lock(part)
            for part in rules.clauses:
                if not self._holds(part) and self._object(part, part.otherwise, self._unmet(part)):
                    return self._ended()
            for part in rules.limits:
                self._shares.append(self._share(part))
            for part, share in zip(rules.limits, self._shares, strict=True):
                if not self._fits(part, share) and self._object(part, part.otherwise, self._exceeded(part)):
                    break
        except _Lacking as lacking:
            self._object(
                part, Verdict.DENY, f"{self._tool} couldn't be checked: {part.rule} needs a fact that is missing."
            )
            return self._ended(lacks=lacking.fact)
        except (ConditionError, Uncheckable) as error:
            # An error's own words could tell the model that a record lacks a field.
            why = str(error) if isinstance(error, Uncheckable) else f"{_quoted(part)} can't be worked out for this call"
            self._object(part, Verdict.DENY, f"{self._tool} couldn't be checked: {why}.")
            return self._ended(unchecked=part.rule, cause=str(error))
        return self._ended()

    def look_up(self, lookup: Lookup, values: list[Any]) -> Any:
        facts, any_key = self._facts, LookupKey(lookup.tool, None)
        self.spend_on(values)
        key = any_key if facts.attested else lookup_key(lookup, values)
        for each in (key, any_key):
            if each in facts.looked_up:
                return facts.looked_up[each]
            if each in facts.failed:
                raise Uncheckable(f"the lookup {lookup.name} failed")
        raise SealedError if self.has_passed_sealed else _Lacking(key)

    def earlier(self, tool: str) -> Any:
        if tool not in self._facts.earlier:
            raise SealedError if self.has_passed_sealed else _Lacking(EarlierKey(tool))
        return self._facts.earlier[tool]

    def _note_lock(self, lock: Lock) -> None:
        self._heed_attested_error(lock)
        try:
            value = lock.value.evaluate(self)
            self._locks += [LockKey(lock.name, _key_text(each)) for each in (value if type(value) is list else [value])]
        except SealedError:
            self._is_attested = True

    def _holds(self, clause: Clause) -> bool:
        attested = self._facts.attested
        if attested:
            self._heed_attested_error(clause)
        try:
            holds = clause.that.evaluate(self)
            if type(holds) is not bool:
                raise misfit("require", holds)
        except SealedError:
            if not attested or len(attested.clauses) <= len(self._clauses):
                raise
            holds, self._is_attested = attested.clauses[len(self._clauses)], True
        self._clauses.append(holds)
        return holds

    def _share(self, limit: Limit) -> Share:
        self._heed_attested_error(limit)
        try:
            key = tuple(_key_text(each.evaluate(self)) for each in limit.per)
        except SealedError:
            key, self._is_attested = (), True
        return Share(limit.name, limit.window, key, self._amount(limit))

    def _amount(self, limit: Limit) -> Decimal:
        if limit.amount is None:
            return _ONE
        try:
            if type(amount := limit.amount.evaluate(self)) not in NUMBERS:
                raise misfit("sum", amount)
        except SealedError:
            if not self._facts.attested or limit.window not in self._facts.attested.amounts:
                raise
            amount, self._is_attested = self._facts.attested.amounts[limit.window], True
        return max(rounded_up(amount), _ZERO)

    def _fits(self, limit: Limit, share: Share) -> bool:
        if limit.window not in self._facts.used:
            raise _Lacking(limit.window)
        return EXACT.add(self._facts.used[limit.window], share.amount) <= limit.most

    def _heed_attested_error(self, part: Part) -> None:
        """A sealed value may really have been missing, so the guard's word for an error stands. It is a denial."""
        if self._facts.attested and self._facts.attested.unchecked == part.rule:
            self._is_attested = True
            raise Uncheckable("the guard couldn't work it out")

    def _unmet(self, clause: Clause) -> str:
        start = "Without approval, " if clause.otherwise is Verdict.ASK else ""
        return clause.say or f"{start}{self._tool} requires that {clause.that}."

    def _exceeded(self, limit: Limit) -> str:
        start = "Without approval, the" if limit.otherwise is Verdict.ASK else "The"
        return limit.say or f"{start} limit {limit.name} allows {limit.terms}."

    def _object(self, part: Part, verdict: Verdict, reason: str) -> bool:
        """Whether that ends the matter."""
        self._objections.append(Objection(part, verdict, reason))
        return verdict is Verdict.DENY

    def _ended(self, **how: Any) -> tuple[Judgement, list[Objection]]:
        judgement = Judgement(
            locks=self._locks, clauses=self._clauses, shares=self._shares, is_attested=self._is_attested, **how
        )
        return judgement, self._objections


def _quoted(part: Part) -> str:
    return f"`{part.that}`" if isinstance(part, Clause) else part.rule


def _key_text(value: object) -> str:
    """An id is the same whether it is written as a number or as text."""
    if type(value) not in (str, bool, *NUMBERS):
        raise misfit("a key", value)
    return as_text(value)


def _sendable(value: Any) -> Any:
    """As JSON data, written in one way."""
    if type(value) is list:
        return [*map(_sendable, value)]
    if type(value) is dict:
        return {str(key): _sendable(item) for key, item in value.items()}
    if type(value) is Sealed:
        raise SealedError
    if type(value) in (Instant, Duration):
        return str(value)
    return as_decimal(value) if type(value) in NUMBERS else value
