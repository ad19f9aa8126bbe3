"""`Rehearsal`: calls taken through `decide` in order, with the counts, labels and earlier calls that they leave.

Nothing runs. What a tool returns and what a lookup finds are supposed, since a claim must hold whatever those are.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import reduce
from typing import Any

from msgspec import structs

from governed.policy.arguments import EXACT, USER, added
from governed.policy.business.business_facts import BusinessFacts, CountWindow, LookupKey, Share
from governed.policy.business.judging import lookup_key
from governed.policy.business.supposing import principal_data
from governed.policy.conditions.evaluating import Evaluation, EvaluatorMaker
from governed.policy.conditions.json_data import Json, data_of, dumps
from governed.policy.conditions.stops import ConditionError, Uncheckable
from governed.policy.conditions.syntax import Lookup, Node
from governed.policy.conditions.times import Instant
from governed.policy.decide import DENY, Decision, decide
from governed.policy.facts import CallFacts
from governed.policy.gather import gather
from governed.policy.given import principal_from
from governed.policy.path_variables import values_of
from governed.review.claims.reaches import Reach
from governed.review.diff.witnesses import WORKSPACE
from governed.review.solver.guesses import USUAL_TIME

_ZERO = Decimal(0)


@dataclass(frozen=True, slots=True)
class Move:
    """A call that a model could make, and what is supposed of the world as it does."""

    reach: Reach
    arguments: Mapping[str, Any]
    given: Mapping[str, Any]  # as a witness has it: what the run had best be like
    looked_up: Mapping[LookupKey, Json]
    failed: frozenset[LookupKey]
    result: Json = None


@dataclass(frozen=True, eq=False)
class RehearsedRun:
    principal: Mapping[str, Any] | None
    typed: str
    now: int  # microseconds since 1970
    goes_on: bool  # in the thread of the run before


@dataclass(frozen=True, slots=True)
class MadeCall:
    move: Move
    run: RehearsedRun
    facts: CallFacts
    decision: Decision
    before: MadeCall | None

    @property
    def was_asked(self) -> bool:
        return any(not each.confirms for each in self.decision.asks)


@dataclass(frozen=True, slots=True)
class Spent:
    """One count of one limit."""

    per: Sequence[Json]
    by_time: Mapping[int, Decimal]

    def within(self, window: CountWindow, now: int) -> Decimal:
        amounts = (amount for time, amount in self.by_time.items() if now - time < window.length * 10**6)
        return reduce(EXACT.add, amounts, _ZERO)


@dataclass(frozen=True, slots=True)
class Rehearsal:
    """Each step gives a new one, so a search can go back."""

    run: RehearsedRun = field(default_factory=lambda: RehearsedRun(None, "", USUAL_TIME.microseconds, False))
    last: MadeCall | None = None
    length: int = 0
    spent: Mapping[tuple[str, tuple[str, ...]], Spent] = field(default_factory=dict)  # by counter and key
    calls: Mapping[str, int] = field(default_factory=dict)
    totals: Mapping[tuple[str, str], Decimal] = field(default_factory=dict)
    sources: Mapping[str, Sequence[str]] = field(default_factory=dict)
    labels: frozenset[str] = frozenset()

    def in_run(self, run: RehearsedRun) -> Rehearsal:
        labels = self.labels if run.goes_on else frozenset()
        return Rehearsal(run, self.last, self.length, self.spent, sources={USER: [run.typed]}, labels=labels)

    def history(self) -> Iterator[MadeCall]:
        """The latest first."""
        made = self.last
        while made:
            yield made
            made = made.before

    def after(self, move: Move) -> Rehearsal | None:
        """None if the call is denied. One that asks is approved."""
        rules, most = move.reach.rules, move.reach.most_calls
        if most is not None and sum(self.calls.values()) >= most:
            return None
        facts = self._facts(move)
        decision = decide(rules, facts)
        shares = decision.judgement.shares if decision.judgement else ()
        if shares and facts.business:
            used = {share.window: self._used(share) for share in shares}
            facts = structs.replace(facts, business=structs.replace(facts.business, used=used))
            decision = decide(rules, facts)
        if decision.verdict is DENY:
            return None
        made = MadeCall(move, self.run, facts, decision, self.last)
        totals = {(rules.tool, name): added(total, facts.values[name]) for name, total in facts.totals.items()}
        said = {rules.tool: [*self.sources.get(rules.tool, ()), _text(move.result)]} if rules.is_source else {}
        return replace(
            self,
            last=made,
            length=self.length + 1,
            spent={**self.spent, **self._charged(made, shares)},
            calls={**self.calls, rules.tool: facts.calls + 1},
            totals={**self.totals, **totals},
            sources={**self.sources, **said},
            labels=self.labels | decision.labels,
        )

    def _facts(self, move: Move) -> CallFacts:
        rules, principal = move.reach.rules, principal_from(self.run.principal)
        variables = values_of(principal, {name for layer in rules.layers for name in layer.path_variables})
        facts, seen = gather(rules, dict(move.arguments), WORKSPACE.having(variables), principal, self.sources)
        business = BusinessFacts(
            now=self.run.now,
            arguments=data_of(seen),
            principal=principal_data(principal),
            looked_up=move.looked_up,
            failed=move.failed,
            earlier={tool: _calls_to(tool, self.last, self.run) for tool in rules.business.earlier}
            if rules.business
            else {},
        )
        totals = {name: self.totals.get((rules.tool, name), _ZERO) for name in rules.totalled}
        calls = self.calls.get(rules.tool, 0)
        return structs.replace(facts, business=business, calls=calls, totals=totals, labels=self.labels)

    def _used(self, share: Share) -> Decimal:
        spent = self.spent.get((share.window.counter, share.key))
        return spent.within(share.window, self.run.now) if spent else _ZERO

    def _charged(self, made: MadeCall, shares: Sequence[Share]) -> dict[tuple[str, tuple[str, ...]], Spent]:
        """Two limits that share a count charge it once."""
        business, now, charged = made.move.reach.rules.business, self.run.now, {}
        for limit, share in zip(business.limits if business else (), shares, strict=True):
            key = share.window.counter, share.key
            spent = self.spent.get(key) or Spent([value_in(made, each.tree) for each in limit.per], {})
            total = EXACT.add(spent.by_time.get(now, _ZERO), share.amount)
            charged[key] = Spent(spent.per, {**spent.by_time, now: total})
        return charged


def value_in(made: MadeCall, node: Node) -> Json:
    """None if it can't be worked out. Raises `LookupError` for a lookup of which nothing was supposed."""
    try:
        return EvaluatorMaker().make(node)(_AsItWasMade(made))
    except (ConditionError, Uncheckable):
        return None


class _AsItWasMade(Evaluation):
    def __init__(self, made: MadeCall) -> None:
        known, labels = made.facts.business, sorted(made.facts.labels)
        assert known
        now = Instant(known.now * 1_000)
        super().__init__({"args": known.arguments, "principal": known.principal, "now": now, "labels": labels})
        self._made = made

    def look_up(self, lookup: Lookup, values: list[Any]) -> Any:
        if (key := lookup_key(lookup, values)) in self._made.move.failed:
            raise Uncheckable("the lookup failed")
        return self._made.move.looked_up[key]

    def earlier(self, tool: str) -> Any:
        return _calls_to(tool, self._made.before, self._made.run)


def _calls_to(tool: str, made: MadeCall | None, run: RehearsedRun) -> list[Json]:
    """From that call back, as far as the run's thread goes. The oldest comes first."""
    found = []
    while made and (made.run is run or run.goes_on):
        if made.move.reach.rules.tool == tool and made.facts.business:
            found.append({"args": made.facts.business.arguments, "result": data_of(made.move.result)})
        run, made = made.run, made.before
    return found[::-1]


def _text(result: Json) -> str:
    return result if isinstance(result, str) else dumps(data_of(result))
