"""The guard round LangChain's tools, which LangGraph uses too."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from importlib import import_module
from importlib.util import find_spec
from types import SimpleNamespace
from typing import Annotated, Any, get_args, get_origin, get_type_hints

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool, InjectedToolArg, Tool, ToolException
from langchain_core.tools import tool as as_tool
from langchain_core.utils.pydantic import get_fields

from governed.errors import ToolError
from governed.guard import Outcome
from governed.integrations.frameworks.adapter import Adapter, Arguments, FrameworkTool, reply_of

__all__ = ["Guarded"]

_RUNTIMES = (import_module("langgraph.prebuilt").ToolRuntime,) if find_spec("langgraph") else ()

# What LangChain answers when a handler is just `True`.
_HANDLERS: dict[str, Callable[[Exception], Any]] = {
    "handle_tool_error": lambda error: error.args[0] if error.args else "Tool execution error",
    "handle_validation_error": lambda _: "Tool input validation error",
}


class Guarded(Adapter):
    """Takes functions and `BaseTool`s. Give `create_agent`, `ToolNode` or `bind_tools` the list `guarded.tools`."""

    tools: list[Any]
    _pauses = (import_module("langgraph.errors").GraphBubbleUp,) if find_spec("langgraph") else ()
    _for_the_model = (ToolException,)

    def _adopt(self, tools: Iterable[Any]) -> list[FrameworkTool]:
        given = [each if isinstance(each, BaseTool) else as_tool(each) for each in tools]
        self.tools = [*map(self._guarded, given)]
        return [FrameworkTool(each.name, each.description, _parameters(each), _code(each)) for each in given]

    def _guarded(self, tool: Any) -> Any:
        """A copy that keeps the tool's schema and signature, from which LangGraph learns what to inject."""
        adapter, names = self, list(_parameters(tool).get("properties", ()))
        declared = () if isinstance(tool.args_schema, dict) else get_fields(tool.get_input_schema())
        injected = {*declared, *_injected_parameters(tool)} - {*names}

        class GuardedTool(type(tool)):  # type: ignore[misc]
            def run(self, tool_input: Any, *positional: Any, **options: Any) -> Any:
                call = _ToolInput(tool, tool_input, names, injected, options)

                def invoke(final: Arguments) -> Any:
                    return call.keep(call.tool.run(call.input_with(final), *positional, **options))

                try:
                    return call.reply(adapter._call_sync(tool.name, call.sent, invoke))
                except HandledError as error:
                    return error.result

            async def arun(self, tool_input: Any, *positional: Any, **options: Any) -> Any:
                call = _ToolInput(tool, tool_input, names, injected, options)

                async def invoke(final: Arguments) -> Any:
                    return call.keep(await call.tool.arun(call.input_with(final), *positional, **options))

                try:
                    return call.reply(await adapter._call(tool.name, call.sent, invoke))
                except HandledError as error:
                    return error.result

        guarded = tool.model_copy()
        object.__setattr__(guarded, "__class__", GuardedTool)
        return guarded


class HandledError(ToolError):
    """The tool failed, and has made a result of that for the model."""

    def __init__(self, result: Any) -> None:
        super().__init__(str(result.content if isinstance(result, ToolMessage) else result))
        self.result = result


class _ToolInput:
    """Keeps what the application injected, and the message round a result, apart from what the guard sees."""

    def __init__(self, tool: Any, given: Any, names: list[str], injected: set[str], options: dict[str, Any]) -> None:
        self._is_bare = isinstance(given, str)  # the one argument, without its name
        arguments = {(names or ["input"])[0]: given} if self._is_bare else given
        self.sent = {key: value for key, value in arguments.items() if key not in injected}
        self._injected = {key: value for key, value in arguments.items() if key in injected}
        self._name, self._id = tool.name, options.get("tool_call_id")
        self._message: Any = None
        self._was_handled = False
        # With no id there is no message to bear a status, so only the tool's handlers know of an error.
        handlers = {} if self._id else {name: self._noting(tool, name) for name in _HANDLERS if getattr(tool, name)}
        self.tool = tool.model_copy(update=handlers) if handlers else tool

    def input_with(self, final: Arguments) -> Any:
        return final[next(iter(self.sent))] if self._is_bare else final | self._injected

    def keep(self, result: Any) -> Any:
        if self._was_handled or (isinstance(result, ToolMessage) and result.status == "error"):
            raise HandledError(result)
        if not isinstance(result, ToolMessage):
            return result
        self._message = result
        return result.content

    def reply(self, outcome: Outcome) -> Any:
        if outcome.status == "ok" and self._message is not None:
            return self._message.model_copy(update={"content": outcome.output})
        if outcome.status == "ok" or self._id is None:
            return reply_of(outcome)
        status = "success" if outcome.ok else "error"
        return ToolMessage(outcome.text, tool_call_id=self._id, name=self._name, status=status)

    def _noting(self, tool: Any, name: str) -> Callable[[Exception], Any]:
        handler = getattr(tool, name)

        def handle(error: Exception) -> Any:
            self._was_handled = True
            if handler is True:
                return _HANDLERS[name](error)
            return handler if isinstance(handler, str) else handler(error)

        return handle


def _parameters(tool: Any) -> dict[str, Any]:
    if isinstance(tool, Tool) and tool.args_schema is None:  # the oldest kind, which takes one string
        return {"type": "object", "properties": {name: {"type": "string"} for name in (*tool.args, "__arg1")}}
    declared = tool.tool_call_schema
    return declared if isinstance(declared, dict) else dict(declared.model_json_schema())


def _injected_parameters(tool: Any) -> set[str]:
    """Those of its function that the application fills in. A schema of the tool's own needn't list them."""
    code: Any = _code(tool)
    # `_run` and `_arun` are the methods that LangChain documents for a subclass to write.
    functions = [getattr(tool, name) for name in ("_run", "_arun")] if code is tool else [code]
    return {
        name
        for function in functions
        for name, parameter in inspect.signature(function).parameters.items()
        if _is_injected(_resolved(parameter.annotation, function))
    }


def _resolved(annotation: Any, function: Any) -> Any:
    """One at a time, since another parameter's type may exist only for a type checker."""
    function = inspect.unwrap(getattr(function, "func", function))  # that of a `partial`
    holder = SimpleNamespace(__annotations__={"it": annotation})
    try:
        return get_type_hints(holder, getattr(function, "__globals__", {}), include_extras=True)["it"]
    except (NameError, AttributeError, SyntaxError, TypeError):
        return None


def _is_injected(hint: Any) -> bool:
    marks = get_args(hint)[1:] if get_origin(hint) is Annotated else [get_origin(hint) or hint]
    kinds = [mark if isinstance(mark, type) else type(mark) for mark in marks]
    return any(issubclass(kind, (InjectedToolArg, *_RUNTIMES)) for kind in kinds)


def _code(tool: Any) -> object:
    return getattr(tool, "func", None) or getattr(tool, "coroutine", None) or tool
