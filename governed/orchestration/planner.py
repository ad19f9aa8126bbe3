"""`Planner`: a skill that plans its way to a goal, takes one action, sees what came of it, and plans again."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, Literal

from typing_extensions import TypeForm

from governed.agent import Agent
from governed.agent.compile.compiler import Policies
from governed.agent.functions import Function
from governed.agent.loop.instructions import Instructions
from governed.agent.loop.seam import AgentRun
from governed.agent.result import Stop
from governed.agent.skills.skill import check_fit
from governed.agent.typed import Typed
from governed.errors import BuildError
from governed.formats.canonical import exact
from governed.guard.preview import preview
from governed.manifest.manifest import rulebook_of
from governed.memory.memory import at_least
from governed.models.model import Model
from governed.orchestration.dialogue import Dialogue
from governed.orchestration.search import Action, Goal, Problem, S
from governed.orchestration.steps import StepContext, Stepped, StepProgress
from governed.policy.verdict import Verdict
from governed.tools.threads import in_thread

_WHY = {
    "dead_end": "no action that it may take leads to a goal",
    "cycle": "its actions keep leading back to the same state",
    "budget": "no plan fits what is left of its budget",
}


@dataclass(frozen=True)
class Stuck(Generic[S]):
    reason: Literal["dead_end", "cycle", "budget"]
    state: S
    done: tuple[str, ...]  # the actions so far
    denied: tuple[str, ...]  # those that it had to plan round


class Planner(Stepped, Generic[S]):
    """List it among the `skills` of an agent whose input and output are the `state` type.

    One action is tried at most `max_repeats` times from one state. When no plan is left, `on_stuck` gets a `Stuck`,
    and returns a state to go on from, or None to end the run as terminated.
    """

    def __init__(
        self,
        name: str,
        state: TypeForm[S],
        actions: Sequence[Action[S]],
        goals: Sequence[Goal[S]],
        *,
        on_stuck: Callable[..., Any] | None = None,
        max_actions: int = 50,
        max_cost: float | None = None,
        max_tokens: int | None = None,
        max_repeats: int = 2,
        description: str = "",
        instructions: Instructions = None,
        tools: object = (),
        policy: Policies = None,
        model: Model | None = None,
        children: Sequence[Agent[Any, Any]] = (),
    ) -> None:
        super().__init__(
            name, description=description, instructions=instructions, tools=tools, policy=policy, children=children
        )
        self._use(model)
        for members, kind in ((actions, Action), (goals, Goal)):
            if not members or not all(isinstance(each, kind) for each in members):
                raise BuildError(f"planner {name} needs a list of at least one {kind.__name__}")
        self._actions = {action.name: action for action in actions}
        if len(self._actions) < len(actions):
            raise BuildError(f"planner {name}: two actions have one name", "Rename one.")
        at_least(1, max_actions=max_actions, max_repeats=max_repeats)
        at_least(0, max_tokens=max_tokens or 0)
        if max_cost is not None and not 0 <= max_cost < math.inf:
            raise BuildError(f"planner {name}: max_cost must be a number from 0 up, or None")
        bounds = {
            "max_actions": max_actions,
            "max_cost": max_cost,
            "max_tokens": max_tokens,
            "max_repeats": max_repeats,
        }
        self._bounds: dict[str, Any] = {key: bound for key, bound in bounds.items() if bound is not None}
        self._problem = Problem(Typed(state, f"the state of {name}"), tuple(actions), tuple(goals))
        self._runs = {each.name: Function(each.run, f"action {each.name}") for each in actions if each.run}
        self._on_stuck = Function(on_stuck, f"planner {name}: on_stuck") if on_stuck else None
        self._rescued = Typed(self._problem.states.hint | None, f"what on_stuck of {name} returned")

    async def _perform(self, run: AgentRun, input: Any) -> Any:
        return await _Pursuit(self, run, input).pursue()

    def _check(self, agent: Agent[Any, Any]) -> None:
        check_fit(f"planner {self.name}", self._problem.states.hint, self._problem.states.hint, agent)

    def _describe(self) -> dict[str, Any]:
        structure = {
            "actions": sorted(self._actions),
            "goals": sorted(goal.name for goal in self._problem.goals),
            "bounds": {key: exact(bound) for key, bound in self._bounds.items()},
        }
        return super()._describe() | {"kind": "planner", "structure": structure}

    def _code(self) -> Iterable[object]:
        parts = (*self._problem.actions, *self._problem.goals)
        functions = [value for part in parts for value in vars(part).values() if callable(value)]
        return (*super()._code(), *functions, self._on_stuck and self._on_stuck.function)


class _Pursuit:
    """One run of a planner."""

    def __init__(self, planner: Planner[Any], run: AgentRun, input: Any) -> None:
        self._planner, self._problem, self._run = planner, planner._problem, run
        self._states, self._bounds = planner._problem.states, planner._bounds
        self._progress = StepProgress(Dialogue(run, input))
        self._key = self._states.text(self._states.check(input))  # the present state
        self._done: list[str] = []
        self._cost = 0.0
        self._tried: Counter[tuple[str, str]] = Counter()  # by action and state
        self._denied: set[str] = set()  # actions whose calls the guard has refused
        self._stuck_in: set[str] = set()

    async def pursue(self) -> Any:
        while not self._problem.is_solved(self._key):
            # A plan depends on counts and labels, which a resumed run has as they were at its end. So it is journalled.
            plan = await self._run.effects.once(f"plan {self._progress.steps}", self._plan)
            if plan["failure"]:
                await self._get_unstuck(plan["failure"], plan["denied"])
            else:
                await self._take(self._planner._actions[plan["actions"][0]])
        state = self._states.parse(self._key)
        self._progress.dialogue.finish(state)
        return state

    async def _plan(self) -> dict[str, Any]:
        scope, denied, repeated = self._run.scope, set(self._denied), set()

        def usable(action: Action[Any], key: str) -> bool:
            if self._tried[action.name, key] >= self._bounds["max_repeats"]:
                repeated.add(action.name)
            elif action.name in self._denied or self._would_be_denied(action, key):
                denied.add(action.name)
            else:
                return True
            return False

        has_tokens = scope.meter.usage.total_tokens < self._bounds.get("max_tokens", math.inf)
        actions = self._bounds["max_actions"] - self._progress.steps if has_tokens else 0
        cost = self._bounds.get("max_cost", math.inf) - self._cost
        plan = await in_thread(partial(self._problem.cheapest, self._key, usable, actions, cost))
        failure = "cycle" if plan.failure == "dead_end" and repeated else plan.failure
        made = {"actions": [*plan.actions], "failure": failure, "denied": sorted(denied)}
        scope.record("run.planned", {"skill": self._planner.name, **made})
        return made

    def _would_be_denied(self, action: Action[Any], key: str) -> bool:
        if action.call is None:
            return False
        call, scope, skill = action.call(self._states.parse(key)), self._run.scope, self._planner.name
        rules, tools = (
            rulebook_of(scope.manifest).rules(skill, call.name, scope.inherited),
            self._run.agent._executors[skill],
        )
        return preview(rules, tools, call.arguments, scope.site, scope.principal, scope.tally).verdict is Verdict.DENY

    async def _take(self, action: Action[Any]) -> None:
        before, context = self._key, self._progress.context(self._planner)
        self._tried[action.name, before] += 1
        self._cost += action._cost_in(self._states.parse(before))
        self._done.append(action.name)
        work = partial(self._result_of, action, context)
        state = await self._progress.checkpointed(f"action {action.name}", self._states, context, work)
        self._key = self._states.text(state)
        if context._was_denied and self._key != self._problem.believed(action, before):
            self._denied.add(action.name)

    async def _result_of(self, action: Action[Any], context: StepContext) -> Any:
        if action.call is None:
            return await self._planner._runs[action.name](context, self._states.parse(self._key))
        call, state = action.call(self._states.parse(self._key)), self._states.parse(self._key)
        outcome = await context.call(call.name, call.arguments)
        if action.observe:
            return action.observe(state, outcome)
        return action.belief(state) if outcome.ok else state

    async def _get_unstuck(self, reason: Any, denied: Sequence[str]) -> None:
        """The handler is asked once about each state, and counts as an action, so that it can't go on for ever."""
        handler, progress, state = self._planner._on_stuck, self._progress, None
        if handler and self._key not in self._stuck_in and progress.steps <= self._bounds["max_actions"]:
            self._stuck_in.add(self._key)
            stuck = Stuck(reason, self._states.parse(self._key), tuple(self._done), tuple(denied))
            context = progress.context(self._planner)
            state = await progress.checkpointed(
                "on_stuck", self._planner._rescued, context, partial(handler, context, stuck)
            )
        if state is None:
            barred = f" The policy denies: {', '.join(denied)}." if denied else ""
            raise Stop(f"The planner {self._planner.name} is stuck: {_WHY[reason]}.{barred}")
        self._key = self._states.text(state)
