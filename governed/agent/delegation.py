"""An agent as another agent's tool."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from governed.errors import ToolError
from governed.tools.context import Context
from governed.tools.declaring import Tool

if TYPE_CHECKING:
    from governed.agent.agent import Agent


class AgentTool(Tool):
    idempotent = True  # the child's own calls are journalled, so entering it again repeats none of them
    timeout = None

    def __init__(self, agent: Agent[Any, Any], description: str, name: str | None) -> None:
        async def run(ctx: Context, input: Any) -> Any:
            result = await ctx.run(agent, input, failure="capture")
            if result.status != "completed":
                raise ToolError(f"{agent.name} didn't finish: {result.reason}")
            return result.output

        run.__annotations__ = {"ctx": Context, "input": agent._input.hint, "return": agent._output.hint}
        self.run = run
        self.name = name or agent.name.replace(" ", "_")
        self.description = description
        self.children = (agent,)
