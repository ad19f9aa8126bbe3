"""`World`: a call and all that its conditions see, read out of the solver's answer."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from itertools import count
from typing import Any

import z3

from governed.policy.business.business_facts import CountWindow
from governed.policy.conditions.exact_numbers import rounded_up
from governed.policy.conditions.json_data import Json
from governed.policy.conditions.syntax import Lookup
from governed.policy.conditions.times import Duration, Instant
from governed.review.solver.argument_types import ABSENT
from governed.review.solver.problem import CallProblem

_DEEPEST, _LONGEST = 8, 2_000  # of data. The solver may put a list inside itself.


class Failure(Enum):
    ERROR = "Err"
    FATAL = "Fatal"


@dataclass(frozen=True, slots=True)
class Holder:
    """A list or a map, as the solver has it."""

    is_list: bool
    number: int


@dataclass(frozen=True, slots=True)
class _TextNumber:
    number: int


@dataclass(frozen=True, slots=True)
class LookupResult:
    lookup: Lookup
    operands: Sequence[Json]
    has_failed: bool
    result: Json


@dataclass(frozen=True, slots=True)
class World:
    """Its numbers are `Decimal`. Only `decide` can say that it is what the solver took it for."""

    arguments: dict[str, Any]  # only those that a condition reads; see `argument_types.fitted`
    principal: dict[str, Json]
    labels: list[Json]
    now: Instant
    lookups: Sequence[LookupResult]
    earlier: Mapping[str, list[Json]]
    used: Mapping[CountWindow, Decimal]


class SolverAnswer:
    def __init__(self, model: Any, problem: CallProblem) -> None:
        self._model = model
        self._problem = problem
        self._constants = {each.name(): each for each in model.decls()}
        self._texts = dict(problem.script.texts)  # by their numbers
        written = set("".join(self._texts.values()))
        for name, characters in problem.terms.spellings.items():
            if isinstance(text := self._constant(name), _TextNumber):
                self._texts.setdefault(text.number, _readable(self._constant(characters), written))
        self._values: dict[str, Any] = {}
        self._sizes = {self.value(name): self.value(size) for name, size in problem.terms.sizes.items()}
        self._parts: dict[Holder, dict[Any, Any]] = defaultdict(dict)
        for (name, key), part in problem.terms.parts.items():
            holder, found = self.value(name), self.value(part)
            if isinstance(holder, Holder) and not (holder.is_list and isinstance(found, Failure)):
                self._parts[holder][self.value(key)] = found

    def value(self, name: str) -> Any:
        if name not in self._values:
            value = self._constant(name)
            self._values[name] = self._text(value.number) if isinstance(value, _TextNumber) else value
        return self._values[name]

    def _constant(self, name: str) -> Any:
        return _read(self._model[self._constants[name]]) if name in self._constants else 0

    def _text(self, number: int) -> str:
        """A short word, if all that matters is that it differs from the others."""
        if number not in self._texts:
            words = (f"{letter}{turn or ''}" for turn in count() for letter in "abcdefgh")
            self._texts[number] = next(word for word in words if word not in self._texts.values())
        return self._texts[number]

    def world(self) -> World:
        """Raises `ValueError`."""
        problem, roots = self._problem, self._problem.translator.roots

        def data(name: str) -> Json:
            return _without_absent(self._data(self.value(name), 0))

        arguments = self._data(self.value(roots["args"].text), 0)
        lookups = [
            LookupResult(
                it.function, [*map(data, it.operands)], self.value(it.result) is Failure.FATAL, data(it.result)
            )
            for it in problem.translator.applications.values()
            if isinstance(it.function, Lookup) and not any(isinstance(self.value(at), Failure) for at in it.operands)
        ]
        return World(
            arguments=arguments,
            principal=data(roots["principal"].text),
            labels=data(roots["labels"].text),
            now=self.value(roots["now"].text),
            lookups=lookups,
            earlier={tool: data(calls.text) for tool, calls in problem.translator.earlier.items()},
            used={window: rounded_up(self.value(name)) for window, name in problem.counts.items()},
        )

    def _data(self, value: Any, depth: int) -> Any:
        if isinstance(value, Fraction):
            return rounded_up(value)
        if not isinstance(value, Holder) or depth > _DEEPEST:
            return value if isinstance(value, bool | str) else ABSENT if isinstance(value, Failure) else None
        parts, size = self._parts[value], self._sizes.get(value, 0)
        if size > _LONGEST:
            raise ValueError("the data is too large to show")
        if value.is_list:
            return [self._data(parts.get(index), depth + 1) for index in range(size)]
        found = {key: self._data(it, depth + 1) for key, it in parts.items() if isinstance(key, str)}
        return found | {f"other{number}": None for number in range(size - len(_without_absent(found)))}


def _readable(text: str, written: set[str]) -> str:
    """Where any character will do, the solver takes one that can't be printed."""
    return "".join(each if each.isprintable() or each in written else "x" for each in text)


def _without_absent(value: Any) -> Json:
    if isinstance(value, dict):
        return {key: _without_absent(item) for key, item in value.items() if item is not ABSENT}
    return [*map(_without_absent, value)] if isinstance(value, list) else None if value is ABSENT else value


def _read(value: Any) -> Any:
    if isinstance(value, z3.ArithRef):
        return _number(value)
    if isinstance(value, z3.SeqRef):
        return re.sub(r"\\u\{(\w+)\}", lambda found: chr(int(found[1], 16)), value.as_string())
    match value.decl().name():
        case "Truth":
            return z3.is_true(value.arg(0))
        case "Num":
            return _number(value.arg(0))
        case "Text":
            return _TextNumber(value.arg(0).as_long())
        case "Time" | "Span" as kind:
            return (Instant if kind == "Time" else Duration)(value.arg(0).as_long())
        case "Items" | "Fields" as kind:
            return Holder(kind == "Items", value.arg(0).as_long())
        case "Err" | "Fatal" as kind:
            return Failure(kind)
    return None


def _number(value: Any) -> int | Fraction:
    if isinstance(value, z3.IntNumRef):
        return int(value.as_long())
    return Fraction((value.approx() if isinstance(value, z3.AlgebraicNumRef) else value).as_string())
