"""A tool as a skill: the run's input is the call's arguments, and no model is asked."""

from __future__ import annotations

from typing import Any

from pydantic_core import to_jsonable_python

from governed.agent.compile.compiler import Policies
from governed.agent.result import Stop
from governed.agent.skills.skill import Skill
from governed.errors import BuildError, ToolError
from governed.policy.verdict import Verdict
from governed.tools.context import Context
from governed.tools.toolset import ToolSet


def tool_skill(name: str, tool: object, *, description: str = "", policy: Policies = None, **others: Any) -> Skill:
    """Text is JSON, unless the tool needs just one argument and that is text."""
    if len(tools := ToolSet(tool)) != 1 or others:
        raise BuildError(f"skill {name}: `tool` takes one tool, with only a `description` and a `policy` beside it")
    (only,) = tools
    schema = only._schema.parameters
    required = schema.get("required", ())
    takes_text = len(required) == 1 and schema["properties"].get(required[0], {}).get("type") == "string"

    async def call(ctx: Context, input: Any) -> Any:
        arguments = {required[0]: input} if takes_text and isinstance(input, str) else to_jsonable_python(input)
        outcome = await ctx.call(only.name, arguments)
        if outcome.verdict is Verdict.DENY:
            raise Stop(outcome.reason)
        if not outcome.ok:
            raise ToolError(outcome.text)
        return outcome.text

    description = description or only._schema.description or name
    return Skill(name, description=description, function=call, tools=tools, policy=policy)
