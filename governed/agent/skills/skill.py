"""`Skill`: one thing that an agent can do, and the tools that it may use for it."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from governed.agent.compile.inputs import Policies, check_name, policies_of
from governed.agent.definition import AgentDefinition, AnyAgent, CompiledAgent, SkillDefinition, Strategy, compiled
from governed.agent.functions import Function
from governed.agent.loop.instructions import Instructions, segments_of
from governed.agent.loop.model_loop import ModelLoop
from governed.agent.loop.seam import AgentRun
from governed.agent.typed import assignable, type_name
from governed.errors import BuildError
from governed.models.model import Model
from governed.tools.declaring import executor_of
from governed.tools.toolset import ToolSet


class Skill:
    """The model works with `tools`, unless a `function` of `(input)` or `(ctx, input)` does the work instead.

    `policy` can only narrow the agent's. `children` are the agents that the function may start with `ctx.run`.
    """

    def __init__(
        self,
        name: str,
        *,
        description: str = "",
        instructions: Instructions = None,
        tools: object = (),
        policy: Policies = None,
        function: Callable[..., Any] | None = None,
        children: Sequence[AnyAgent] = (),
    ) -> None:
        if function and not description:
            description = inspect.getdoc(function) or ""
        self._definition = SkillDefinition(
            name=check_name(name, "a skill"),
            description=description,
            instructions=segments_of(instructions, f"skill {name}"),
            tools={each.name: executor_of(each) for each in ToolSet(tools)},
            policies=policies_of(policy),
            children=children_of(children),
            strategy=ModelLoop() if function is None else _ByFunction(Function(function, f"skill {name}")),
        )

    @property
    def name(self) -> str:
        return self._definition.name

    @property
    def description(self) -> str:
        return self._definition.description

    def __repr__(self) -> str:
        return f"<Skill {self.name}>"

    def _work_by(self, strategy: Strategy, model: Model | None = None) -> None:
        """The last step of building a skill of another kind, such as a graph."""
        if not isinstance(model, Model | None):
            raise BuildError(f"{self.name}: expected a Model, not {model!r:.60}")
        self._definition = replace(self._definition, strategy=strategy, model=model)


def definition_of(skill: Skill) -> SkillDefinition:
    return skill._definition  # noqa: SLF001


def children_of(declared: Iterable[object]) -> tuple[CompiledAgent, ...]:
    children = []
    for child in declared:
        if not isinstance(child, AnyAgent):
            raise BuildError(f"expected an Agent, not {child!r:.60}")
        children.append(compiled(child))
    return tuple(children)


def check_fit(owner: str, takes: Any, returns: Any, agent: AgentDefinition) -> None:
    input, output = agent.input.hint, agent.output.hint
    if not assignable(input, takes):
        raise BuildError(f"{owner} takes {type_name(takes)}, but the agent's input is {type_name(input)}")
    if not assignable(returns, output):
        raise BuildError(f"{owner} returns {type_name(returns)}, but the agent's output is {type_name(output)}")


class _ByFunction(Strategy):
    kind = "function"

    def __init__(self, function: Function) -> None:
        self._function = function

    async def perform(self, run: AgentRun, skill: SkillDefinition, input: Any) -> Any:
        return await self._function(run.context(skill.name), input)

    def check(self, skill: SkillDefinition, agent: AgentDefinition) -> None:
        check_fit(f"skill {skill.name}", self._function.takes, self._function.returns, agent)

    def code(self) -> Iterable[object]:
        return (self._function.function,)
