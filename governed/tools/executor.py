"""`Executor`: a tool as the compiler and the guard know it. `executor_of` in `declaring` makes one from a `Tool`."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from governed.errors import BuildError
from governed.manifest.spec import ServerSpec
from governed.models.model import ToolSchema
from governed.policy.policy import Policy
from governed.policy.shape import Shape
from governed.policy.tool_spec import ToolSpec
from governed.tools.context import Context


@dataclass(frozen=True, slots=True, eq=False)
class ToolServer:
    """An MCP server, as far as the compiler needs to know one."""

    name: str
    spec: ServerSpec  # without its policy
    policies: Sequence[Policy]  # what its process may reach; with none, what the tool's own layers allow
    instructions: str = ""  # its words to a model that has its tools, as they were locked
    secrets: Sequence[str] = ()  # the paths that hold its tokens


@dataclass(frozen=True, slots=True, eq=False)
class Executor:
    tool: object  # which it was made from
    name: str
    schema: ToolSchema  # what the model sees
    shape: Shape  # where its marks and values are
    has_factories: bool  # some default is made anew for each call
    validate: Callable[[Mapping[str, Any]], dict[str, Any]]  # raises `InvalidArguments`
    execute: Callable[[Context, dict[str, Any]], Coroutine[Any, Any, Any]]
    conditions: tuple[Callable[[Context], object], ...]  # from `ToolSet.when`
    function: Callable[..., Any] | None  # if it is written in Python

    # The rest is for the compiler.
    describe: Callable[[], ToolSpec]  # without its policy, its children and its sandbox
    code: Callable[[], Iterable[object]]  # the functions, classes and paths whose files define it
    policy: Policy | Mapping[str, Any] | None
    children: Sequence[Any]
    is_sandboxed: bool
    is_foreign: bool  # someone else wrote it, so the policy must mark what looks like a path or URL
    is_one_for_each_skill: bool  # its instances share a name and a manifest entry
    server: ToolServer | None
    knowledge_source: str | None  # where its text comes from, since no `filesystem` grant covers that

    def is_available(self, context: Context) -> bool:
        try:
            answers = (condition(context) for condition in self.conditions)
            return all(answer and not inspect.isawaitable(answer) for answer in answers)  # a coroutine is truthy
        except Exception:
            return False


def by_name(executors: Iterable[Executor]) -> dict[str, Executor]:
    found: dict[str, Executor] = {}
    for executor in executors:
        check_same(found.setdefault(executor.name, executor), executor)
    return found


def check_same(one: Executor, other: Executor) -> None:
    """Two of one name must be one tool. They needn't be one object: a method is a new tool at each look-up."""
    if one.tool is other.tool or (one.is_one_for_each_skill and type(one.tool) is type(other.tool)):
        return
    is_same_code = one.function is not None and one.function == other.function and one.server is other.server
    if not (is_same_code and one.policy == other.policy and one.describe() == other.describe()):
        raise BuildError(f"two different tools are named {one.name}", "Rename one with @tool(name=...).")
