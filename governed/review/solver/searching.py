"""`search`: finds a call that meets a problem and that its caller confirms, or proves that none meets it.

Work is bounded in Z3's own steps and never in seconds, so one version of Z3 gives one answer on any machine.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, TypeVar

import z3

from governed import limits
from governed.policy.conditions.operations import FUNCTIONS
from governed.policy.conditions.stops import ConditionError
from governed.review.automata.alphabet import Unproven
from governed.review.rules.parameters import Schema
from governed.review.solver.guesses import guesses
from governed.review.solver.problem import CallProblem
from governed.review.solver.semantics import Formula, any_of, literal
from governed.review.solver.worlds import Failure, Holder, SolverAnswer, World

T = TypeVar("T")

_EXTENTS = (2, None, 5, 24)  # short lists show most differences. None is the proof for lists of any length.
_ROUNDS_OF_GUESSES = 4
# Quantified facts are tried only on their triggers: along a long chain of names, but not without end.
_SETTINGS = {"auto_config": False, "mbqi": False, "qi.eager_threshold": 100.0, "qi.max_instances": 30_000}


def search(parameters: Schema, pose: Callable[[CallProblem], None], confirm: Callable[[World], T | None]) -> T | None:
    """What `confirm` made of the first world that it took. None only if there is no such call. Raises `Unproven`.

    `pose` says what is supposed of a call to a tool with these parameters. It may be asked several times.
    """
    doubt = "the solver could neither find such a call nor rule it out"
    for extent in _EXTENTS:
        pose(problem := CallProblem(parameters, extent))
        attempt = _SolverRun(problem)
        for world in attempt.worlds():
            if (found := confirm(world)) is not None:
                return found
        if attempt.is_impossible and (problem.script.is_whole or extent is None):
            return None
        if attempt.is_exhausted:
            doubt = f"the solver's work {limits.over('SOLVER_STEPS')}"
        if problem.script.is_whole or (extent and extent > _EXTENTS[0] and not attempt.is_impossible):
            break
    raise Unproven(doubt)


class _SolverRun:
    def __init__(self, problem: CallProblem) -> None:
        self.is_impossible = False
        self.is_exhausted = False
        self._problem = problem
        self._context = z3.Context()  # its own, so that no earlier question bears on the answer
        self._solver = z3.SimpleSolver(ctx=self._context)
        self._solver.set(**_SETTINGS)
        self._steps_left = limits.SOLVER_STEPS

    def worlds(self) -> Iterator[World]:
        guessed: list[Formula] = []
        for _ in range(_ROUNDS_OF_GUESSES):
            result = self._check([])
            self.is_impossible = result == z3.unsat
            if result != z3.sat or self._problem.script.extent is None:
                return
            answer = SolverAnswer(self._best_model([*guessed, *self._problem.wishes()]), self._problem)
            with suppress(ValueError):
                yield answer.world()
            if not (guessed := self._corrections(answer)):
                return

    def _check(self, switches: list[Any]) -> Any:
        self._solver.from_string(self._problem.script.new_text())
        self._solver.set("rlimit", max(self._steps_left, 1))
        result = self._solver.check(*switches)
        self._steps_left = limits.SOLVER_STEPS - self._solver.statistics().get_key_value("rlimit count")
        self.is_exhausted = result == z3.unknown and self._steps_left <= 0
        return result

    def _best_model(self, wishes: list[Formula]) -> Any:
        """Of wishes that can't all come true, the last is given up."""
        model = self._solver.model()
        names = [self._problem.script.named(each, "Bool") for each in wishes]
        switches = {name: z3.Bool(name, self._context) for name in names}
        while (result := self._check([*switches.values()])) == z3.unsat:
            clash = {each.decl().name() for each in self._solver.unsat_core()}
            del switches[next(name for name in reversed(switches) if name in clash)]
        return self._solver.model() if result == z3.sat else model

    def _corrections(self, answer: SolverAnswer) -> list[Formula]:
        """Tells the solver some true results of the functions that it doesn't understand, and wishes for those."""
        wishes, was_wrong = [], False
        for each in self._problem.translator.applications.values():
            first, *rest = operands = [*map(answer.value, each.operands)]
            if not isinstance(each.function, str) or any(isinstance(it, Failure | Holder) for it in operands):
                continue
            wanted = answer.value(each.result)
            was_wrong |= self._teach(each.function, operands) != wanted
            tried = [] if isinstance(wanted, Failure) else guesses(each.function, operands, wanted)
            for guess in tried:
                self._teach(each.function, [guess, *rest])
            wishes.append(any_of(*(f"(= {each.operands[0]} {literal(guess)})" for guess in (*tried, first))))
        return wishes if was_wrong else []

    def _teach(self, function: str, operands: list[Any]) -> Any:
        try:
            result = FUNCTIONS[function](*operands)
        except (ConditionError, OverflowError):
            result = Failure.ERROR
        script, told = self._problem.script, result.value if isinstance(result, Failure) else literal(result)
        script.assume(f"(= {script.operation(function, [*map(literal, operands)])} {told})")
        return result
