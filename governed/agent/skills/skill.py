"""`Skill`: one thing that an agent can do, and the tools that it may use for it."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from governed.agent.compile.compiler import Policies, check_name, policies_of
from governed.agent.functions import Function
from governed.agent.loop.converse import converse
from governed.agent.loop.instructions import Instructions, digest_of, segments_of
from governed.agent.loop.seam import AgentRun
from governed.agent.typed import assignable, type_name
from governed.errors import BuildError
from governed.formats.canonical import digest
from governed.formats.text import prose
from governed.guard.guard import is_available
from governed.models.model import Model, ToolSchema
from governed.tools.context import Context
from governed.tools.toolset import ToolSet

if TYPE_CHECKING:
    from governed.agent.agent import Agent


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
        children: Sequence[Agent[Any, Any]] = (),
    ) -> None:
        self._name = check_name(name, "a skill")
        self._description = description or (inspect.getdoc(function) or "" if function else "")
        self._instructions = segments_of(instructions, f"skill {name}")
        self._tools = ToolSet(tools)
        self._policies = policies_of(policy)
        self._function = Function(function, f"skill {name}") if function is not None else None
        self._children = tuple(children)
        self._schemas = [each._schema for each in self._tools]
        self._varies = any(each._available for each in self._tools)

    @property
    def name(self) -> str:
        return self._name

    @property
    def description(self) -> str:
        return self._description

    def __repr__(self) -> str:
        return f"<Skill {self.name}>"

    # A skill of another kind, such as a graph, overrides these.

    async def _perform(self, run: AgentRun, input: Any) -> Any:
        if self._function:
            return await self._function(run.scope.context(self.name), input)
        return await converse(run, self, input)

    def _describe(self) -> dict[str, Any]:
        """Its entry in a manifest, without its policy and children."""
        return {
            "kind": "function" if self._function else "agentic",
            "description": digest(prose(self.description)),
            "instructions": digest_of(self._instructions),
            "tools": sorted(each.name for each in self._tools),
        }

    def _check(self, agent: Agent[Any, Any]) -> None:
        """Raise `BuildError` if it can't work in this agent."""
        if self._function:
            check_fit(f"skill {self.name}", self._function.takes, self._function.returns, agent)

    def _parts(self) -> Iterable[Skill]:
        """Skills that it alone enters, such as subgraphs. They are in the manifest, and no run is routed to them."""
        return ()

    def _models(self) -> Iterable[Model]:
        """Those that it uses besides the agent's."""
        return ()

    def _code(self) -> Iterable[object]:
        """The functions, classes and paths whose files define it, besides its tools."""
        return (*filter(callable, self._instructions), *([self._function.function] if self._function else ()))

    def _offered(self, context: Context) -> Sequence[ToolSchema]:
        """The same list each time where it can be, since models keep its serialised form."""
        if not self._varies:
            return self._schemas
        return [each._schema for each in self._tools if is_available(each, context)]


def check_fit(owner: str, takes: Any, returns: Any, agent: Agent[Any, Any]) -> None:
    input, output = agent._input.hint, agent._output.hint
    if not assignable(input, takes):
        raise BuildError(f"{owner} takes {type_name(takes)}, but the agent's input is {type_name(input)}")
    if not assignable(returns, output):
        raise BuildError(f"{owner} returns {type_name(returns)}, but the agent's output is {type_name(output)}")
