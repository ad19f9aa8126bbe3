"""An agent as another agent's tool."""

from __future__ import annotations

from typing import Any

from governed.agent.definition import AnyAgent, compiled
from governed.errors import ToolError
from governed.tools.context import Context
from governed.tools.declaring import Tool


class AgentTool(Tool):
    idempotent = True  # the child's own calls are journalled, so entering it again repeats none of them
    timeout = None

    def __init__(self, agent: AnyAgent, description: str, name: str | None) -> None:
        child = compiled(agent)

        async def run(ctx: Context, input: Any) -> Any:
            result = await ctx.run(agent, input, failure="capture")
            if result.status != "completed":
                raise ToolError(f"{child.name} didn't finish: {result.reason}")
            return result.output

        run.__annotations__ = {"ctx": Context, "input": child.input.hint, "return": child.output.hint}
        self.run = run
        self.name = name or child.name.replace(" ", "_")
        self.description = description
        self.children = (agent,)
