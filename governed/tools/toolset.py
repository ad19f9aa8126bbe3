"""`ToolSet`: tools by name, to share between skills and to choose from."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Iterator

from governed.errors import BuildError, suggest
from governed.tools.built_in import BUILT_IN
from governed.tools.context import Context
from governed.tools.declaring import Tool, copy_with, executor_of, only_when
from governed.tools.executor import check_same
from governed.tools.threads import is_async


class ToolSet:
    """Takes tools, built-in tools' names, other sets and lists, and objects whose methods are tools."""

    def __init__(self, *members: object) -> None:
        self._tools: dict[str, Tool] = {}
        for each in _flattened(members):
            known = self._tools.setdefault(each.name, each)
            if known is not each:
                check_same(executor_of(known), executor_of(each))

    def __iter__(self) -> Iterator[Tool]:
        return iter(self._tools.values())

    def __len__(self) -> int:
        return len(self._tools)

    def __contains__(self, name: object) -> bool:
        return name in self._tools

    def __getitem__(self, name: str) -> Tool:
        if name not in self._tools:
            raise BuildError(f"no tool is named `{name}`", suggest(name, self._tools))
        return self._tools[name]

    def __add__(self, other: object) -> ToolSet:
        return ToolSet(self, other)

    def only(self, *names: str) -> ToolSet:
        return ToolSet(*(self[name] for name in names))

    def prefixed(self, prefix: str) -> ToolSet:
        return ToolSet(*(copy_with(each, name=f"{prefix}_{each.name}") for each in self))

    def when(self, available: Callable[[Context, Tool], bool]) -> ToolSet:
        """Choose at run time. The manifest lists them all; one that isn't available is neither offered nor allowed."""
        if is_async(available):
            raise BuildError(
                "`when` takes a plain function, not an async one", "Use an interceptor to await something."
            )
        return ToolSet(*(only_when(each, available) for each in self))


def _flattened(members: Iterable[object]) -> Iterator[Tool]:
    for member in members:
        if isinstance(member, Tool):
            yield member
        elif isinstance(member, str):
            if member not in BUILT_IN:
                raise BuildError(f"no built-in tool is named `{member}`", suggest(member, BUILT_IN))
            yield BUILT_IN[member]
        elif isinstance(member, type):
            raise BuildError(f"{member.__name__} is a class", f"Pass an instance: {member.__name__}().")
        elif names := [name for name, found in inspect.getmembers_static(member) if isinstance(found, Tool)]:
            yield from (getattr(member, name) for name in names)
        elif isinstance(member, Iterable):
            yield from _flattened(member)
        elif hasattr(member, "as_tool"):
            raise BuildError(f"{member!r} isn't a tool", "Pass `agent.as_tool(description)`.")
        else:
            raise BuildError(f"{getattr(member, '__name__', member)!r} isn't a tool", "Decorate it with @tool.")
