"""The guard round function tools of the OpenAI Agents SDK."""

from __future__ import annotations

import copy
import json
from collections.abc import Iterable
from typing import Any

from agents import FunctionTool, function_tool

from governed.errors import BuildError, GovernedError, ToolError
from governed.integrations.frameworks.adapter import Adapter, Arguments, FrameworkTool, reply_of
from governed.tools import schema

try:
    from agents.tool import maybe_invoke_function_tool_failure_error_function, set_function_tool_failure_error_function
except ImportError:
    raise BuildError("this adapter needs openai-agents 0.11 or later", "Run `pip install -U openai-agents`.") from None

__all__ = ["Guarded"]


class Guarded(Adapter):
    """Takes functions and `FunctionTool`s. Give the agent `tools=guarded.tools`."""

    tools: list[Any]

    def _adopt(self, tools: Iterable[Any]) -> list[FrameworkTool]:
        given = [*map(_function_tool, tools)]
        self.tools = [*map(self._guarded, given)]
        return [
            FrameworkTool(each.name, each.description, each.params_json_schema, getattr(each, "__wrapped__", None))
            for each in given
        ]

    def _guarded(self, tool: Any) -> Any:
        # The SDK turns an exception into text for the model. That must come after the ledger has seen it.
        raising = set_function_tool_failure_error_function(copy.copy(tool), None)

        async def on_invoke_tool(context: Any, sent: str) -> Any:
            async def invoke(final: Arguments) -> Any:
                return await raising.on_invoke_tool(context, json.dumps(final))

            try:
                return reply_of(await self._call(tool.name, sent, invoke))
            except Exception as error:
                is_ours = isinstance(error, GovernedError) and not isinstance(error, ToolError)
                if is_ours or not hasattr(tool.on_invoke_tool, "__agents_bind_function_tool__"):
                    raise
                told = await maybe_invoke_function_tool_failure_error_function(
                    function_tool=tool, context=context, error=error
                )
                if told is None:
                    raise
                return told

        guarded = copy.copy(tool)
        guarded.on_invoke_tool = on_invoke_tool
        guarded.params_json_schema = schema.without_marks(tool.params_json_schema)
        return guarded


def _function_tool(given: Any) -> Any:
    if isinstance(given, FunctionTool):
        return given
    if not callable(given):
        raise BuildError(f"{type(given).__name__} isn't a function tool", "A hosted tool runs where no guard can be.")
    return function_tool(given)
