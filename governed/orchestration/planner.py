"""`Planner`: a skill that plans its way to a goal, takes one action, sees what came of it, and plans again."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, Generic, Literal

from msgspec import Struct, structs
from typing_extensions import TypeForm

from governed.agent import Agent, Skill
from governed.agent.compile.inputs import Policies
from governed.agent.definition import AgentDefinition, SkillDefinition, Strategy
from governed.agent.functions import Function
from governed.agent.loop.instructions import Instructions
from governed.agent.loop.seam import AgentRun
from governed.agent.result import Stop
from governed.agent.skills.skill import check_fit
from governed.agent.typed import Typed
from governed.errors import BuildError
from governed.formats.canonical import exact
from governed.guard.preview import preview
from governed.ledger.records import RunPlanned
from governed.memory.memory import at_least
from governed.models.model import Model
from governed.orchestration.dialogue import Dialogue
from governed.orchestration.search import Action, Goal, Problem, S, cost_of
from governed.orchestration.steps import StepContext, StepInHand, StepProgress
from governed.policy.verdict import Verdict
from governed.tools.signature import InvalidArguments
from governed.tools.threads import in_thread

_WHY = {
    "dead_end": "no action that it may take leads to a goal",
    "cycle": "its actions keep leading back to the same state",
    "budget": "no plan fits what is left of its budget",
}


@dataclass(frozen=True)
class Stuck(Generic[S]):
    """Why a planner found no plan."""

    reason: Literal["dead_end", "cycle", "budget"]
    state: S
    done: tuple[str, ...]  # the actions so far
    denied: tuple[str, ...]  # those that it had to plan round


class Planner(Skill, Generic[S]):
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
        for members, kind in ((actions, Action), (goals, Goal)):
            if not members or not all(isinstance(each, kind) for each in members):
                raise BuildError(f"planner {name} needs a list of at least one {kind.__name__}")
        if len({action.name for action in actions}) < len(actions):
            raise BuildError(f"planner {name}: two actions have one name", "Rename one.")
        at_least(1, max_actions=max_actions, max_repeats=max_repeats)
        at_least(0, max_tokens=max_tokens or 0)
        if max_cost is not None and not 0 <= max_cost < math.inf:
            raise BuildError(f"planner {name}: max_cost must be a number from 0 up, or None")
        problem = Problem(Typed(state, f"the state of {name}"), tuple(actions), tuple(goals))
        bounds = Bounds(max_actions, max_cost, max_tokens, max_repeats)
        self._work_by(Planning(name, problem, bounds, on_stuck), model)


@dataclass(frozen=True, slots=True)
class Bounds:
    max_actions: int
    max_cost: float | None
    max_tokens: int | None
    max_repeats: int


class NextPlan(Struct, frozen=True):
    """What the journal keeps of one search."""

    actions: list[str]
    failure: Any  # a reason of `Stuck`, if no plan was found
    denied: list[str]


class Planning(Strategy):
    kind = "planner"

    def __init__(self, name: str, problem: Problem, bounds: Bounds, on_stuck: Callable[..., Any] | None) -> None:
        self.problem = problem
        self.bounds = bounds
        self.actions = {action.name: action for action in problem.actions}
        self.functions = {each.name: Function(each.run, f"action {each.name}") for each in problem.actions if each.run}
        self.on_stuck = Function(on_stuck, f"planner {name}: on_stuck") if on_stuck else None
        self.rescued = Typed(problem.states.hint | None, f"what on_stuck of {name} returned")
        self.structure = {
            "actions": sorted(self.actions),
            "goals": sorted(goal.name for goal in problem.goals),
            "bounds": {key: exact(bound) for key, bound in asdict(bounds).items() if bound is not None},
        }

    async def perform(self, run: AgentRun, skill: SkillDefinition, input: Any) -> Any:
        return await _Pursuit(self, skill, run, input).pursue()

    def check(self, skill: SkillDefinition, agent: AgentDefinition) -> None:
        check_fit(f"planner {skill.name}", self.problem.states.hint, self.problem.states.hint, agent)

    def code(self) -> Iterable[object]:
        parts = (*self.problem.actions, *self.problem.goals)
        functions = [value for part in parts for value in vars(part).values() if callable(value)]
        return (*functions, self.on_stuck and self.on_stuck.function)


class _Pursuit:
    """One run of a planner."""

    def __init__(self, planning: Planning, skill: SkillDefinition, run: AgentRun, input: Any) -> None:
        self._planning = planning
        self._problem = planning.problem
        self._states = planning.problem.states
        self._bounds = planning.bounds
        self._skill = skill
        self._run = run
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
            plan = NextPlan(**await self._run.effects.once(f"plan {self._progress.steps}", self._plan))
            if plan.failure:
                await self._get_unstuck(plan.failure, plan.denied)
            else:
                await self._take(self._planning.actions[plan.actions[0]])
        state = self._states.parse(self._key)
        self._progress.dialogue.finish(state)
        return state

    async def _plan(self) -> dict[str, Any]:
        scope, denied, repeated = self._run.scope, set(self._denied), set()

        def usable(action: Action[Any], key: str) -> bool:
            if self._tried[action.name, key] >= self._bounds.max_repeats:
                repeated.add(action.name)
            elif action.name in self._denied or self._would_be_denied(action, key):
                denied.add(action.name)
            else:
                return True
            return False

        bounds = self._bounds
        has_tokens = bounds.max_tokens is None or scope.meter.spent.usage.total_tokens < bounds.max_tokens
        actions_left = bounds.max_actions - self._progress.steps if has_tokens else 0
        cost_left = math.inf if bounds.max_cost is None else bounds.max_cost - self._cost
        plan = await in_thread(partial(self._problem.cheapest, self._key, usable, actions_left, cost_left))
        failure = "cycle" if plan.failure == "dead_end" and repeated else plan.failure
        made = structs.asdict(NextPlan([*plan.actions], failure, sorted(denied)))
        record = RunPlanned(manifest=scope.rulebook.hash, run=scope.run_id, skill=self._skill.name, **made)
        scope.shared.recorder.write(record)
        return made

    def _would_be_denied(self, action: Action[Any], key: str) -> bool:
        if action.call is None:
            return False
        call, shared = action.call(self._states.parse(key)), self._run.scope.shared
        rules = self._run.scope.rules(self._skill.name, call.name)
        try:
            decision = preview(
                rules, self._skill.tools, call.arguments, shared.workspace, shared.principal, shared.tally
            )
        except InvalidArguments:
            return True
        return decision.verdict is Verdict.DENY

    async def _take(self, action: Action[Any]) -> None:
        before, step = self._key, StepInHand(self._progress, self._skill)
        self._tried[action.name, before] += 1
        self._cost += cost_of(action, self._states.parse(before))
        self._done.append(action.name)
        work = partial(self._result_of, action, step.context())
        state = await self._progress.checkpointed(f"action {action.name}", self._states, step, work)
        self._key = self._states.text(state)
        if step.was_denied and self._key != self._problem.believed(action, before):
            self._denied.add(action.name)

    async def _result_of(self, action: Action[Any], context: StepContext) -> Any:
        if action.call is None:
            return await self._planning.functions[action.name](context, self._states.parse(self._key))
        call, state = action.call(self._states.parse(self._key)), self._states.parse(self._key)
        outcome = await context.call(call.name, call.arguments)
        if action.observe:
            return action.observe(state, outcome)
        return action.belief(state) if outcome.ok else state

    async def _get_unstuck(self, reason: Any, denied: Sequence[str]) -> None:
        """The handler is asked once about each state, and counts as an action, so that it can't go on for ever."""
        handler, progress, state = self._planning.on_stuck, self._progress, None
        if handler and self._key not in self._stuck_in and progress.steps <= self._bounds.max_actions:
            self._stuck_in.add(self._key)
            stuck = Stuck(reason, self._states.parse(self._key), tuple(self._done), tuple(denied))
            step = StepInHand(progress, self._skill)
            work = partial(handler, step.context(), stuck)
            state = await progress.checkpointed("on_stuck", self._planning.rescued, step, work)
        if state is None:
            barred = f" The policy denies: {', '.join(denied)}." if denied else ""
            raise Stop(f"The planner {self._skill.name} is stuck: {_WHY[reason]}.{barred}")
        self._key = self._states.text(state)
