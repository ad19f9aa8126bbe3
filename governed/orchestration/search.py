"""Actions, goals, and the A* search for the cheapest plan. Nothing here has an effect."""

from __future__ import annotations

import heapq
import math
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from itertools import count
from typing import Any, Generic, Literal, TypeVar

from governed import limits
from governed.agent.compile.compiler import check_name
from governed.agent.typed import Typed
from governed.errors import BuildError, InputError
from governed.guard.outcome import Outcome
from governed.models.messages import ToolCall

S = TypeVar("S")


@dataclass(frozen=True)
class Action(Generic[S]):
    """`belief` is the state that it should lead to. What it really leads to comes from one of:

    - `run`, a function of `(state)` or `(ctx, state)`;
    - `call`, the tool call to make, which no plan uses if the policy would deny it. The state is then what `observe`
      makes of the outcome: by default the belief if the call went well, and else no change.
    """

    name: str
    _: KW_ONLY
    belief: Callable[[S], S]
    precondition: Callable[[S], bool] | None = None
    cost: float | Callable[[S], float] = 1
    run: Callable[..., Any] | None = None
    call: Callable[[S], ToolCall] | None = None
    observe: Callable[[S, Outcome], S] | None = None

    def __post_init__(self) -> None:
        check_name(self.name, "an action")
        if (self.run is None) == (self.call is None):
            raise BuildError(f"action {self.name} needs either `run` or `call`")
        if self.observe and not self.call:
            raise BuildError(f"action {self.name} has `observe`, and no `call` to observe")
        if not callable(self.cost) and not _is_cost(self.cost):
            raise BuildError(f"action {self.name}: the cost must be a number from 0 up, not {self.cost!r:.40}")

    def _cost_in(self, state: S) -> float:
        if not _is_cost(cost := self.cost(state) if callable(self.cost) else self.cost):
            raise InputError(f"action {self.name}: the cost must be a number from 0 up, not {cost!r:.40}")
        return cost


@dataclass(frozen=True)
class Goal(Generic[S]):
    """`estimate` of the cost that is left speeds up the search. The plan is the cheapest if it is never too high."""

    name: str
    reached: Callable[[S], bool]
    estimate: Callable[[S], float] | None = None


@dataclass(frozen=True, slots=True)
class Plan:
    actions: tuple[str, ...] = ()
    cost: float = 0
    failure: Literal["", "dead_end", "budget"] = ""


@dataclass(order=True, frozen=True, slots=True)
class _Way:
    guess: float
    number: int  # among equals, the first found
    key: str = field(compare=False)
    plan: Plan = field(compare=False)


@dataclass(frozen=True, slots=True)
class Problem:
    """A state is known by its JSON. Each function gets a copy, so a belief may change the one that it is given."""

    states: Typed
    actions: Sequence[Action[Any]]
    goals: Sequence[Goal[Any]]

    def is_solved(self, key: str) -> bool:
        state = self.states.parse(key)
        return any(goal.reached(state) for goal in self.goals)

    def believed(self, action: Action[Any], key: str) -> str:
        return self.states.text(self.states.check(action.belief(self.states.parse(key))))

    def cheapest(self, start: str, usable: Callable[[Action[Any], str], bool], actions: int, cost: float) -> Plan:
        """Within this many actions and this cost. A dearer way to a state is kept only if it is shorter."""
        numbers, cut_short = count(1), False
        frontier = [_Way(0, 0, start, Plan())]
        best: dict[str, list[Plan]] = {start: [Plan()]}
        while frontier:
            way = heapq.heappop(frontier)
            if self.is_solved(way.key):
                return way.plan
            state = self.states.parse(way.key)
            for action in self.actions:
                if (action.precondition and not action.precondition(state)) or not usable(action, way.key):
                    continue
                plan = Plan((*way.plan.actions, action.name), way.plan.cost + action._cost_in(state))
                key = self.believed(action, way.key)
                if any(each.cost <= plan.cost and len(each.actions) <= len(plan.actions) for each in best.get(key, ())):
                    continue
                if len(plan.actions) > actions or plan.cost > cost:
                    cut_short = True
                    continue
                if (number := next(numbers)) > limits.PLAN_STATES:
                    raise InputError(f"the search for a plan {limits.over('PLAN_STATES')}", "Give goals an `estimate`.")
                best.setdefault(key, []).append(plan)
                heapq.heappush(frontier, _Way(plan.cost + self._estimate(key), number, key, plan))
        return Plan(failure="budget" if cut_short else "dead_end")

    def _estimate(self, key: str) -> float:
        return min(goal.estimate(self.states.parse(key)) if goal.estimate else 0 for goal in self.goals)


def _is_cost(cost: object) -> bool:
    return isinstance(cost, int | float) and 0 <= cost < math.inf
