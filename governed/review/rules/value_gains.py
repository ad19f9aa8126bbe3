"""Compares the rules on one argument: intervals for numbers, automata for text, and sets for where it came from."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import chain, pairwise

from governed import limits
from governed.policy.arguments import EXACT, Constraint, as_number
from governed.policy.facts import Scalar, Value
from governed.policy.policy_spec import ConstraintSpec
from governed.review.automata.machines import Effort, Machine, shortest, text_machine
from governed.review.rules import parameters
from governed.review.rules.parameters import Schema

_NUMERIC = ("min", "max", "max_total")


@dataclass(frozen=True, slots=True)
class Sample:
    """A value, where it came from, and the total of earlier calls."""

    data: Scalar
    holds: frozenset[str] = frozenset()
    total: Decimal = Decimal(0)

    @property
    def could_hold(self) -> bool:
        """Nobody types a blank, a boolean or a null as a token, and no principal has a null."""
        if any(held.startswith("from:") for held in self.holds):
            return isinstance(self.data, Decimal) or (isinstance(self.data, str) and bool(self.data.strip()))
        return self.data is not None or not self.holds

    def passes(self, constraint: Constraint) -> bool:
        return constraint.failed([Value(self.data, self.holds)], self.total) is None


class Domain:
    """The values that a schema leaves possible and that pass all of some constraints."""

    def __init__(self, leaves: Sequence[Schema], constraints: Sequence[Constraint], effort: Effort) -> None:
        self._leaves = leaves
        self._constraints = constraints
        self._effort = effort
        attributes = {each.data.equals_principal for each in constraints} - {None}
        sources = {source for each in constraints for source in each.data.from_ or ()}
        self.holds = frozenset({f"principal:{name}" for name in attributes} | {f"from:{source}" for source in sources})

    @property
    def takes_anything(self) -> bool:
        """Whether it includes a value that no test can compare, such as a mapping or NaN."""
        plain = ("string", "integer", "boolean", "null")
        return not self._constraints and any(leaf.get("type") not in plain or "format" in leaf for leaf in self._leaves)

    def sample(self) -> Sample | None:
        """None only if there is no such value."""
        return self._best(Sample(value, self.holds) for value in self._candidates(Constraint(ConstraintSpec())))

    def escape(self, old: Constraint) -> tuple[str, Sample] | None:
        """A test of the old constraint, and a value that fails it. None only if there is none. Raises `Unproven`."""
        for test in old.tests:
            if any(each.data.operand(test) == old.data.operand(test) for each in self._constraints):
                continue
            alone = Constraint(old.data.only(test))
            holds = self.holds - {f"from:{source}" for source in alone.data.from_ or ()}
            samples: Iterator[Sample] = (Sample(value, holds) for value in self._candidates(alone))
            if alone.max_total is not None:
                samples = (each for sample in samples for each in (sample, self._after_others(sample, alone.max_total)))
            if found := self._best(sample for sample in samples if not sample.passes(alone)):
                return test, found
        return None

    def _best(self, samples: Iterator[Sample]) -> Sample | None:
        """The first that a call could have; failing that, one that can't be ruled out."""
        doubtful = None
        for sample in samples:
            self._effort.spend(1 + len(self._constraints))
            if all(map(sample.passes, self._constraints)):
                if sample.could_hold and any(parameters.is_valid(leaf, sample.data) for leaf in self._leaves):
                    return sample
                if any(parameters.may_be(leaf, sample.data) for leaf in self._leaves):
                    doubtful = doubtful or sample
        return doubtful

    def _after_others(self, sample: Sample, most: Decimal) -> Sample:
        """The same value when earlier calls have used up the old total, or as much of it as the new rules let them."""
        amount = max(sample.data, Decimal(0)) if isinstance(sample.data, Decimal) else Decimal(0)
        rooms = [EXACT.subtract(each.max_total, amount) for each in self._constraints if each.max_total is not None]
        enough = most if amount else EXACT.add(most, 1)
        return Sample(sample.data, sample.holds, max(min([enough, *rooms]), Decimal(0)))

    def _candidates(self, old: Constraint) -> Iterator[Scalar]:
        """A value of each kind that the constraints can tell apart, apart from text that passes `old`."""
        constraints = [*self._constraints, old]
        listed = [text for each in constraints for text in each.data.one_of or ()]
        natural = chain.from_iterable(map(parameters.examples, self._leaves))
        yield from (value for value in natural if value is not None)
        yield from self._numbers(constraints, listed)
        yield from listed
        if not any(test in _NUMERIC or test == "one_of" for each in self._constraints for test in each.tests):
            yield from self._texts(old)
        yield from (True, False, None)

    def _numbers(self, constraints: Sequence[Constraint], listed: Sequence[str]) -> Iterator[Decimal]:
        """Each bound, the whole numbers round it, and a number between each two of those."""
        bounds = [str(each.data.operand(test)) for each in constraints for test in _NUMERIC if test in each.tests]
        bounds += [str(leaf[key]) for leaf in self._leaves for key in parameters.BOUNDS if key in leaf]
        numbers = {number for number in map(as_number, ("0", *bounds, *listed)) if number is not None}
        points = {number for number in numbers if abs(number.adjusted()) <= limits.NUMBER_DIGITS}
        points |= {EXACT.add(point.to_integral_value(), step) for point in points for step in (-1, 0, 1)}
        yield from sorted(points, key=lambda point: (point <= 0, abs(point)))
        yield from (EXACT.divide(EXACT.add(low, high), 2) for low, high in pairwise(sorted(points)))

    def _texts(self, old: Constraint) -> Iterator[str]:
        wanted = [_machines(each.data.like, like=True) for each in self._constraints if each.data.like is not None]
        unwanted = [*_machines(old.data.like, like=True), *_machines(old.data.one_of, like=False)]
        if (text := shortest(wanted, unwanted, self._effort, is_path=False)) is not None:
            yield from [f"a{text}", f"other{text}", text] if text[:1] in ("", "@", ".") else [text]


def _machines(texts: Sequence[str] | None, *, like: bool) -> list[Machine]:
    return [text_machine(text, like=like) for text in texts or ()]
