"""Looks for unasked calls that add up to more than a claim allows. Each is the largest that can still be made."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from functools import reduce

from governed import limits
from governed.policy.arguments import EXACT
from governed.policy.business.business_rules import Limit
from governed.policy.conditions.exact_numbers import NUMBERS, rounded_up
from governed.policy.conditions.json_data import Json
from governed.policy.conditions.syntax import Apply, Constant, Node
from governed.review.automata.alphabet import Unproven
from governed.review.claims.bounds import NO_LIMIT, Measure, most_in_a_call
from governed.review.claims.planning import CallFinder, equals
from governed.review.claims.reaches import Reach
from governed.review.claims.rehearsal import MadeCall, Move, Rehearsal, value_in

_ZERO, _ONE, _CENT = Decimal(0), Decimal(1), Decimal("0.01")


class Overspending:
    def __init__(self, finder: CallFinder, reaches: Sequence[Reach], measure: Measure, most: Decimal) -> None:
        self.total = _ZERO
        self._finder = finder
        self._reaches = reaches
        self._measure = measure
        self._most = most
        self._rehearsal = Rehearsal()
        self._first: MadeCall | None = None  # it sets the key, and opens the window
        self._moves: list[Move] = []  # each that has counted
        self._too_much: dict[Reach, Decimal] = {}  # the least amount for which no call was found

    def find(self) -> Rehearsal | None:
        """Raises `Unproven`."""
        while self.total <= self._most:
            if self._rehearsal.length >= limits.CLAIM_CALLS:
                raise Unproven(f"the number of calls that would break it {limits.over('CLAIM_CALLS')}")
            if not (done := self._again(self._rehearsal, self._moves[-1:]) or self._another() or self._later()):
                return None
            assert done.last
            self.total = EXACT.add(self.total, self._worth(done))
            self._rehearsal, self._first = done, self._first or done.last
            self._moves = [*(each for each in self._moves if each is not done.last.move), done.last.move]
        return self._rehearsal

    def _worth(self, rehearsal: Rehearsal) -> Decimal:
        """What its last call adds."""
        made, first, measure = rehearsal.last, self._first, self._measure
        if made is None or made.was_asked or not all(isinstance(it, str | int | Decimal) for it in self._key(made)):
            return _ZERO
        if first and (self._key(made) != self._key(first) or not self._is_in_the_window(made.run.now)):
            return _ZERO
        amount = _ONE if measure.amount is None else value_in(made, measure.amount)
        return max(rounded_up(amount), _ZERO) if type(amount) in NUMBERS else _ZERO

    def _counts(self, rehearsal: Rehearsal) -> bool:
        with suppress(LookupError):
            return self._worth(rehearsal) > 0
        return False

    def _key(self, made: MadeCall) -> list[Json]:
        return [value_in(made, each) for each in self._measure.per]

    def _is_in_the_window(self, now: int) -> bool:
        seconds = self._measure.seconds
        return seconds is None or self._first is None or now - self._first.run.now < seconds * 10**6

    def _again(self, start: Rehearsal, moves: Sequence[Move]) -> Rehearsal | None:
        return next(filter(None, (self._made(start, move) for move in moves)), None)

    def _made(self, start: Rehearsal, move: Move) -> Rehearsal | None:
        """In the run that is under way, or else in a new one."""
        last = start.last
        is_under_way = last and last.run is start.run and last.move.reach.root is move.reach.root
        if is_under_way and (done := self._finder.continued(start, move)) and self._counts(done):
            return done
        return self._finder.played(start, [move], self._counts)

    def _another(self) -> Rehearsal | None:
        found = filter(None, map(self._largest, self._reaches))
        return max(found, key=lambda done: (min(self._worth(done), self._needed()), -done.length), default=None)

    def _later(self) -> Rehearsal | None:
        """Once a limit's window has moved on, and the claim's hasn't."""
        run = self._rehearsal.run
        for seconds in sorted({limit.window.seconds or 0 for reach in self._reaches for limit in _limits(reach)} - {0}):
            if self._is_in_the_window(now := run.now + seconds * 10**6):
                start = self._rehearsal.in_run(replace(run, now=now, goes_on=False))
                if done := self._again(start, self._moves):
                    self._too_much.clear()
                    return done
        return None

    def _needed(self) -> Decimal:
        return EXACT.add(EXACT.subtract(self._most, self.total), 1)

    def _largest(self, reach: Reach) -> Rehearsal | None:
        for amount in self._amounts(reach):
            if amount >= self._too_much.get(reach, NO_LIMIT):
                continue
            try:
                move = self._finder.meeting(reach, [*self._conditions(reach, amount)], unasked=True)
            except Unproven:
                move = None
            if move and (done := self._made(self._rehearsal, move)):
                return done
            self._too_much[reach] = amount
        return None

    def _amounts(self, reach: Reach) -> list[Decimal]:
        """To try, the largest first: enough to break the claim, each bound in the rules, and what limits have left."""
        if self._measure.amount is None:
            return [_ONE]
        largest, business = most_in_a_call(reach.rules, self._measure.amount), reach.rules.business
        nodes = [node for clause in (business.clauses if business else ()) for node in clause.that.nodes]
        bounds = [Decimal(it.value or 0) for it in nodes if isinstance(it, Constant) and type(it.value) in NUMBERS]
        for limit in filter(self._measure.is_counted_by, _limits(reach)):
            bounds += [EXACT.subtract(limit.most, used) for _, used in self._counts_of(limit)]
        edges = {edge for bound in (largest, *bounds) for edge in (bound, EXACT.subtract(bound, 1))}
        most = min(largest, self._needed())
        return sorted((each for each in {most, *edges, _ONE, _CENT} if 0 < each <= most), reverse=True)

    def _conditions(self, reach: Reach, amount: Decimal) -> Iterator[Node]:
        """That a call is worth so much, under the claim's key, and under no key of a limit that it would pass."""
        measure = self._measure
        if measure.amount is not None:
            yield Apply("_>=_", (measure.amount, Constant(amount)), 0)
        if self._first:
            yield from map(equals, measure.per, self._key(self._first))
        else:
            yield from (Apply("_==_", (each, each), 0) for each in measure.per)
        for limit in _limits(reach):
            for key, used in self._counts_of(limit):
                share, left = limit.amount.tree if limit.amount else Constant(1), EXACT.subtract(limit.most, used)
                passes_it: Node = Apply("_>_", (share, Constant(left)), 0) if left >= 0 else Constant(True)
                is_that_key = map(equals, (each.tree for each in limit.per), key)
                yield Apply("!_", (reduce(_both, is_that_key, passes_it),), 0)

    def _counts_of(self, limit: Limit) -> Iterator[tuple[Sequence[Json], Decimal]]:
        for (counter, _), spent in self._rehearsal.spent.items():
            if counter == limit.window.counter:
                yield spent.per, spent.within(limit.window, self._rehearsal.run.now)


def _limits(reach: Reach) -> Sequence[Limit]:
    return reach.rules.business.limits if reach.rules.business else ()


def _both(first: Node, second: Node) -> Node:
    return Apply("_&&_", (first, second), 0)
