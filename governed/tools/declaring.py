"""`Tool`, and the `@tool` decorator that makes one from a function or a method."""

from __future__ import annotations

import copy
import inspect
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from types import MethodType
from typing import Any, Generic, Literal, ParamSpec, TypedDict, TypeVar, Unpack, overload

from governed.errors import BuildError
from governed.formats.canonical import digest, exact
from governed.models.model import ToolSchema
from governed.policy.policy import Policy
from governed.policy.policy_spec import EFFECTS
from governed.policy.shape import Shape
from governed.policy.tool_spec import Enforcement, ToolSpec
from governed.tools import schema
from governed.tools.context import Context, permit_of
from governed.tools.defaults import has_factories
from governed.tools.executor import Executor, ToolServer
from governed.tools.signature import Signature, calling_scope
from governed.tools.threads import in_thread, is_async, settled

P = ParamSpec("P")
R = TypeVar("R")
Risk = Literal["low", "medium", "high"]

_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}")


class Tool:
    """Subclass this, set `name`, and write `run`, sync or async, as you would a `@tool` function."""

    name: str = ""
    description: str = ""  # by default, from the docstring
    risk: Risk = "medium"
    policy: Policy | Mapping[str, Any] | None = None  # narrows whatever the agent and the skill grant
    effects: Sequence[str] = ()  # what flows should see that the arguments don't show, such as "network"
    idempotent: bool = False  # safe to repeat when nobody knows whether it took effect
    timeout: float | None = 300  # seconds
    children: Sequence[Any] = ()  # the agents that it may start with `ctx.run`
    sandbox: bool = False  # run it in a process of its own, which the kernel holds to the policy

    run: Callable[..., Any]

    # A tool of ours that isn't a plain Python function overrides some of the rest, from which its `Executor` is made.

    _one_for_each_skill = False
    _foreign = False
    _server: ToolServer | None = None
    _available: tuple[Callable[[Context, Tool], bool], ...] = ()

    def _executor(self) -> Executor:
        return Executor(
            tool=self,
            name=self.name,
            schema=self._schema,
            shape=self._shape,
            has_factories=has_factories(self._shape),
            validate=self._validate,
            execute=self._execute,
            conditions=tuple(partial(_is_chosen, choose, self) for choose in self._available),
            function=getattr(self, "run", None),
            describe=self._describe,
            code=self._code,
            policy=self.policy,
            children=self.children,
            is_sandboxed=self.sandbox,
            is_foreign=self._foreign,
            is_one_for_each_skill=self._one_for_each_skill,
            server=self._server,
            knowledge_source=self._knowledge_source(),
        )

    @cached_property
    def _signature(self) -> Signature:
        if not callable(getattr(self, "run", None)):
            raise BuildError(f"{type(self).__name__} has no `run` method")
        return Signature(self.run, self.name, self.run.__doc__ or type(self).__doc__)

    @cached_property
    def _schema(self) -> ToolSchema:
        return ToolSchema(self.name, self.description or self._signature.description, self._signature.parameters)

    @cached_property
    def _shape(self) -> Shape:
        return self._signature.shape

    def _resources(self) -> Mapping[str, Sequence[str]]:
        return self._signature.resources

    def _enforcement(self) -> Enforcement:
        return Enforcement(files="arguments", network="arguments")

    def _knowledge_source(self) -> str | None:
        return None

    def _code(self) -> Iterable[object]:
        """The functions and classes whose source files define this tool."""
        return (type(self), self.run)

    def _validate(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments as Python values, with defaults. Raises `InvalidArguments`."""
        return self._signature.validate(arguments)

    async def _execute(self, context: Context, arguments: dict[str, Any]) -> Any:
        if self.sandbox:
            from governed.tools.isolating import run_isolated

            return await run_isolated(permit_of(context), self.run, arguments)
        if name := self._signature.context_parameter:
            arguments = {**arguments, name: context}
        if self._is_async:
            result = await self.run(**arguments)
        else:
            result = await settled(await in_thread(partial(self.run, **arguments)))
        # A generator's body runs only as it is read, which must happen before the outcome is recorded.
        if inspect.isasyncgen(result):
            return [item async for item in result]
        return await in_thread(partial(list, result)) if inspect.isgenerator(result) else result

    @cached_property
    def _is_async(self) -> bool:
        return is_async(self.run)

    def _describe(self) -> ToolSpec:
        if not _NAME.fullmatch(self.name):
            raise BuildError(f"{self.name!r} can't name a tool", "Set `name` to letters, digits, `_`, `.` and `-`.")
        if self.risk not in ("low", "medium", "high"):
            raise BuildError(f"tool {self.name}: risk must be low, medium or high, not {self.risk!r}")
        if isinstance(self.effects, str):
            raise BuildError(f"tool {self.name}: effects must be a list", f"Write effects=[{self.effects!r}].")
        if unknown := set(self.effects) - set(EFFECTS):
            raise BuildError(f"tool {self.name}: `{min(unknown)}` is no effect", f"List some of: {', '.join(EFFECTS)}.")
        if self.timeout is not None and not 0 < self.timeout < 1e9:
            raise BuildError(f"tool {self.name}: timeout must be a positive number of seconds, or None")
        if self.sandbox:
            self._check_sandbox()
        parameters = self._schema.parameters
        return ToolSpec(
            description=digest([self._schema.description, schema.descriptions(parameters)]),
            parameters=schema.normalised(parameters),
            risk=self.risk,
            resources={name: sorted(kinds) for name, kinds in self._resources().items()},
            enforcement=self._enforcement(),
            effects=sorted(set(self.effects)),
            idempotent=bool(self.idempotent),
            policy=[],
            timeout=None if self.timeout is None else exact(self.timeout),
        )

    def _check_sandbox(self) -> None:
        """Another interpreter must be able to import the function, and needs nothing of this one."""
        module = sys.modules.get(getattr(self.run, "__module__", ""))
        if not inspect.isfunction(self.run) or "<" in self.run.__qualname__ or not getattr(module, "__file__", None):
            raise BuildError(f"tool {self.name} can't be sandboxed", "Make it a function at the top level of a file.")
        if inspect.isasyncgenfunction(self.run):
            raise BuildError(f"tool {self.name} is sandboxed, so it can't be an async generator", "Return a list.")
        if self._signature.context_parameter or self.children:
            raise BuildError(f"tool {self.name} is sandboxed, so it can have no Context and no children")

    def __repr__(self) -> str:
        return f"<Tool {self.name}>"


AnyTool = TypeVar("AnyTool", bound=Tool)


def executor_of(tool: Tool) -> Executor:
    """As the tool's attributes stand now."""
    return tool._executor()  # noqa: SLF001


def copy_with(tool: AnyTool, **attributes: Any) -> AnyTool:
    twin = copy.copy(tool)
    vars(twin).pop("_schema", None)  # it holds the name
    vars(twin).update(attributes)
    return twin


def only_when(tool: Tool, available: Callable[[Context, Tool], bool]) -> Tool:
    return copy_with(tool, _available=(*vars(tool).get("_available", ()), available))


def _is_chosen(choose: Callable[[Context, Tool], bool], tool: Tool, context: Context) -> object:
    return choose(context, tool)


class ToolOptions(TypedDict, total=False):
    name: str
    description: str
    risk: Risk
    policy: Policy | Mapping[str, Any]
    effects: Sequence[str]
    idempotent: bool
    timeout: float | None
    children: Sequence[Any]
    sandbox: bool


class FunctionTool(Tool, Generic[P, R]):
    """Still callable as the plain function, which is how to unit-test it. Only the guard checks and records."""

    def __init__(self, function: Callable[P, R], options: ToolOptions, scope: Mapping[str, Any]) -> None:
        if unknown := options.keys() - ToolOptions.__annotations__.keys():
            raise BuildError(
                f"@tool has no option `{min(unknown)}`", f"It has: {', '.join(ToolOptions.__annotations__)}."
            )
        self.run = function
        named = function.func if isinstance(function, partial) and not hasattr(function, "__name__") else function
        self.name = getattr(named, "__name__", "")
        self.__doc__ = named.__doc__
        if options.get("children"):
            self.timeout = None  # a child is bounded by its budget
        vars(self).update(options)
        self._scope = scope
        self._unbound = next(iter(inspect.signature(function).parameters), "") in ("self", "cls")
        # So that a mistake is reported where it was made. A built-in tool waits until an agent uses it.
        if not self._unbound and not getattr(function, "__module__", "").startswith("governed."):
            self._describe()

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        result: R = self.run(*args, **kwargs)
        return result

    def __get__(self, instance: object, owner: type | None = None) -> FunctionTool[..., R]:
        if instance is None or not self._unbound:
            return self
        return copy_with(self, run=MethodType(self.run, instance), _unbound=False)

    @cached_property
    def _signature(self) -> Signature:
        if self._unbound:
            raise BuildError(f"tool {self.name} is a method", "Take it from an instance, not from the class.")
        return Signature(self.run, self.name, self.__doc__, vars(self).pop("_scope", {}))


@overload
def tool(function: Callable[P, R], /, **options: Unpack[ToolOptions]) -> FunctionTool[P, R]: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[Callable[P, R]], FunctionTool[P, R]]: ...
def tool(function: Callable[P, R] | None = None, /, **options: Unpack[ToolOptions]) -> Any:
    """Make a tool from a function's annotations and docstring. The options are `Tool`'s attributes."""
    if function is None:
        return partial(tool, **options)
    if not callable(function):
        raise BuildError(f"@tool takes a function, not {function!r:.40}", "To rename a tool, write @tool(name=...).")
    return FunctionTool(function, options, calling_scope())
