"""The SMT-LIB text of one problem, as it is built up. It is text because that is many times faster than Z3's objects.

A list may have any length, so a script is written in one of two ways. With an `extent`, each list that is walked has at
most that many items, and each is written out: that finds calls. With none, an index is a quantified variable, named
`?1` and so on: that proves that there are none.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum

from governed import limits
from governed.review.automata.alphabet import Unproven
from governed.review.solver.semantics import BASICS, Formula, definition, spelling, texts_in

_VARIABLE = re.compile(r"\?\d+")


class Rank(IntEnum):
    """Of a wish. The last is the first to be given up."""

    POSSIBLE = 0  # without it, the call is unlikely to be confirmed
    WANTED = 1
    ORDINARY = 2
    PLAIN = 3


class Script:
    def __init__(self, extent: int | None) -> None:
        self.extent = extent
        self.is_whole = True  # no list has been cut short
        self.wishes: dict[Formula, Rank] = {}  # these choose among calls, and rule none out
        self.texts: dict[int, str] = {}  # those that are written out, by their numbers
        self.has_characters = False  # something looks inside a text
        self._lines = [BASICS]
        self._names: dict[tuple[str, str], str] = {}
        self._facts: set[Formula] = set()
        self._depth = 0

    def new_text(self) -> str:
        """What was written since this was last asked for."""
        self.texts |= texts_in("".join(self._lines))
        for each in self.texts.values() if self.has_characters else ():
            self.assume(spelling(each))
        text, self._lines = "\n".join(self._lines), []
        return text

    def assume(self, formula: Formula, *triggers: str) -> None:
        """For each value of its variables. The solver tries it on the terms that it meets which match the triggers."""
        if variables := _variables_in(formula):
            pattern = " ".join(filter(_VARIABLE.search, triggers))
            formula = f"(forall ({' '.join(f'({each} Int)' for each in variables)}) (! {formula} :pattern ({pattern})))"
        if formula not in self._facts:
            self._facts.add(formula)
            self._lines.append(f"(assert {formula})")

    def wish(self, formula: Formula, rank: Rank) -> None:
        if not _VARIABLE.search(formula):
            self.wishes[formula] = min(rank, self.wishes.get(formula, rank))

    def unknown(self, meaning: str, sort: str = "V") -> str:
        """A name for what `meaning` says, which depends on the variables in it. One meaning has one name."""
        if (meaning, sort) not in self._names:
            variables = _variables_in(meaning)
            name = self._declare(" Int" * len(variables), sort)
            self._names[meaning, sort] = f"({name} {' '.join(variables)})" if variables else name
        return self._names[meaning, sort]

    def named(self, term: str, sort: str = "V") -> str:
        """A short name for a term, under which its value can be read."""
        if term.isalnum() and term[0] == "t":
            return term
        name = self.unknown(term, sort)
        self.assume(f"(= {name} {term})", name)
        return name

    def function(self, meaning: str, operands: list[str]) -> str:
        """A function of which nothing is known, applied."""
        if (meaning, "function") not in self._names:
            self._names[meaning, "function"] = self._declare(" V" * len(operands), "V")
        name = self._names[meaning, "function"]
        return f"({name} {' '.join(operands)})" if operands else name

    def operation(self, function: str, operands: list[str]) -> str:
        """One of `semantics.OPERATIONS`, applied."""
        if (key := (function, f"operation {len(operands)}")) not in self._names:
            self._names[key] = f"f{len(self._names)}"
            self._lines.append(definition(self._names[key], function, len(operands)))
        return f"({self._names[key]} {' '.join(operands)})"

    @contextmanager
    def any_index(self) -> Iterator[str]:
        self._depth += 1
        try:
            yield f"?{self._depth}"
        finally:
            self._depth -= 1

    def _declare(self, parameters: str, sort: str) -> str:
        if len(self._names) > limits.SOLVER_TERMS:
            raise Unproven(f"the size of its conditions {limits.over('SOLVER_TERMS')}")
        name = f"t{len(self._names)}"
        self._lines.append(f"(declare-fun {name} ({parameters}) {sort})")
        return name


def with_index(term: str, variable: str, index: str) -> str:
    return _VARIABLE.sub(lambda found: index if found[0] == variable else found[0], term)


def _variables_in(text: str) -> list[str]:
    return sorted(set(_VARIABLE.findall(text)))
