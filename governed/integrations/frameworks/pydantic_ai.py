"""The guard round a pydantic-ai toolset."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

from pydantic_ai import ApprovalRequired, CallDeferred, ModelRetry
from pydantic_ai.toolsets import FunctionToolset, WrapperToolset
from pydantic_core import SchemaValidator, core_schema

from governed.guard import Outcome
from governed.guard.signals import Unanswered
from governed.integrations.frameworks.adapter import Adapter, Arguments, FrameworkTool, reply_of

__all__ = ["Guarded"]

_AS_SENT = SchemaValidator(core_schema.dict_schema())


class Guarded(Adapter):
    """Takes functions and `pydantic_ai.Tool`s, or a `FunctionToolset`. Give the agent `toolsets=[guarded.toolset]`."""

    toolset: Any
    _pauses = (ApprovalRequired, CallDeferred)
    _for_the_model = (ModelRetry,)

    def _adopt(self, tools: Iterable[Any]) -> list[FrameworkTool]:
        wrapped: Any = tools if isinstance(tools, FunctionToolset) else FunctionToolset(list(tools))
        self.toolset = _Toolset(wrapped, self._call)  # type: ignore[call-arg, arg-type, unused-ignore]
        return [
            FrameworkTool(name, each.description or "", each.tool_def.parameters_json_schema, each.function)
            for name, each in wrapped.tools.items()
        ]


@dataclass
class _Toolset(WrapperToolset):  # type: ignore[misc]
    through_guard: Callable[..., Awaitable[Outcome]]

    async def get_tools(self, ctx: Any) -> dict[str, Any]:
        """The guard sees the arguments as the model sent them, and so records malformed calls too."""
        return {name: _unvalidated(tool) for name, tool in (await self.wrapped.get_tools(ctx)).items()}

    async def call_tool(self, name: str, tool_args: Arguments, ctx: Any, tool: Any) -> Any:
        validator = tool.toolset.tools[getattr(tool, "original_name", name)].function_schema.validator

        async def invoke(final: Arguments) -> Any:
            typed = validator.validate_python(final, context=ctx.validation_context)
            try:
                return await self.wrapped.call_tool(name, typed, ctx, tool)
            except ModelRetry as retry:
                if isinstance(retry.__context__, TimeoutError):  # how the framework reports its own timeout
                    raise Unanswered(str(retry)) from retry
                raise

        try:
            return reply_of(await self.through_guard(name, tool_args, invoke))
        except Unanswered as error:
            raise error.__cause__ or error from None


def _unvalidated(tool: Any) -> Any:
    if not getattr(tool, "args_validator_func", None):  # which older versions lack
        return replace(tool, args_validator=_AS_SENT)

    def check(ctx: Any, /, **sent: Any) -> Any:
        return tool.args_validator_func(
            ctx, **tool.args_validator.validate_python(sent, context=ctx.validation_context)
        )

    return replace(tool, args_validator=_AS_SENT, args_validator_func=check)
