"""`CallProblem`: what is supposed of one call, in formulas about its conditions and limits."""

from __future__ import annotations

from collections.abc import Iterator

from governed.policy.business.business_facts import CountWindow
from governed.policy.business.business_rules import Clause, Limit, Lock, Part
from governed.policy.conditions.resolving import Condition
from governed.policy.verdict import Verdict
from governed.review.rules.business_gains import binds
from governed.review.rules.parameters import Schema
from governed.review.solver.guesses import USUAL_TIME
from governed.review.solver.script import Rank, Script
from governed.review.solver.semantics import Formula, all_of, literal, real
from governed.review.solver.terms import Terms
from governed.review.solver.translating import Translator

_TEN_YEARS = 3_650 * 86_400 * 10**9


class CallProblem:
    """`parameters` is the schema of the call's tool. `search` makes one, and has its caller pose it."""

    def __init__(self, parameters: Schema, extent: int | None) -> None:
        self.script = Script(extent)
        self.terms = Terms(self.script)
        self.translator = Translator(self.terms, parameters)
        self.counts: dict[CountWindow, str] = {}

    def assume(self, formula: Formula) -> None:
        self.script.assume(formula)

    def prefer(self, formula: Formula) -> None:
        """Among the calls that meet all that is assumed. What is preferred first is given up last."""
        self.script.wish(formula, Rank.WANTED)

    def value(self, condition: Condition) -> str:
        """A term of the sort `V`."""
        return self.translator.term(condition.tree, {}).text

    def field(self, root: str, name: str) -> str:
        """Of `args` or `principal`, as a term of the sort `V`."""
        return self.terms.entry(self.translator.roots[root], literal(name), name).text

    def holds(self, condition: Condition) -> Formula:
        return f"(yes {self.value(condition)})"

    def lets_through(self, part: Part, verdict: Verdict) -> Formula:
        """That this lock, clause or limit leaves a call at least this verdict."""
        match part:
            case Lock():  # a list of keys will do too, and its items aren't looked at here
                return f"(or (is-key {self.value(part.value)}) (is-Items {self.value(part.value)}))"
            case Clause():
                return self.holds(part.that) if binds(part, verdict) else f"(is-Truth {self.value(part.that)})"
        tests = [f"(is-key {self.value(each)})" for each in part.per]
        tests += [f"(is-Num {self.value(part.amount)})"] if part.amount else []
        fits = f"(<= (+ {self.used(part)} {self.share(part)}) {real(part.most)})"
        return all_of(*tests, *([fits] if binds(part, verdict) else []))

    def share(self, limit: Limit) -> str:
        """What the call would take of the limit, of the sort `Real`."""
        if limit.amount is None:
            return "1.0"
        amount = f"(num {self.value(limit.amount)})"
        return f"(ite (< {amount} 0.0) 0.0 {amount})"

    def used(self, limit: Limit) -> str:
        """What other calls have taken of it, of the sort `Real`. A longer window of one count holds no less."""
        window = limit.window
        if window not in self.counts:
            name = self.script.unknown(f"used {window}", "Real")
            self.assume(f"(<= 0.0 {name})" if limit.amount else f"(and (<= 0.0 {name}) (is_int {name}))")
            for other, used in self.counts.items():
                if other.counter == window.counter:
                    self.assume(f"({'<=' if window.length < other.length else '>='} {name} {used})")
            self.script.wish(f"(is_int {name})", Rank.ORDINARY)
            self.script.wish(f"(= {name} 0.0)", Rank.PLAIN)
            self.counts[window] = name
        return self.counts[window]

    def wishes(self) -> list[Formula]:
        """All of them, the first to be given up last."""
        for formula, rank in self._plain_data():
            self.script.wish(formula, rank)
        return sorted(self.script.wishes, key=self.script.wishes.__getitem__)

    def _plain_data(self) -> Iterator[tuple[Formula, Rank]]:
        """So that a person can read it: records of their own, whole numbers, and no more than is needed."""
        holders = {holder for holder, _ in self.terms.parts} | self.terms.sizes.keys()
        yield f"(= {self.translator.roots['now']} {literal(USUAL_TIME)})", Rank.ORDINARY
        yield f"(= {self.terms.size(self.translator.roots['labels'])} 0)", Rank.ORDINARY
        for size in self.terms.sizes.values():
            yield f"(<= {size} 100)", Rank.POSSIBLE
            yield f"(<= {size} 1)", Rank.PLAIN
        for number, name in enumerate(self.terms.data):
            is_cents = f"(=> (is-Num {name}) (is_int (* 100.0 (num {name}))))"
            yield f"(and (not (is-Time {name})) (not (is-Span {name})) {is_cents})", Rank.POSSIBLE
            if name in holders:
                yield f"(=> (is-Fields {name}) (= (fields {name}) {number}))", Rank.PLAIN
            else:
                is_plain = f"(=> (is-Num {name}) (and (whole {name}) (>= (num {name}) 0.0)))"
                yield f"(and (or (failed {name}) (is-key {name})) {is_plain})", Rank.PLAIN
        for each in self.translator.applications.values():
            if each.function == "timestamp":
                time, usual = f"(time {each.result})", USUAL_TIME.nanoseconds
                is_near = f"(and (= (mod {time} 1000000000) 0) (< (abs (- {time} {usual})) {_TEN_YEARS}))"
                yield f"(=> (is-Time {each.result}) {is_near})", Rank.ORDINARY
