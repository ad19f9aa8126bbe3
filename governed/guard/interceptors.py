"""Interceptors: your own checks before a skill, a turn and a tool call. Policy comes after them."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from governed.errors import BuildError
from governed.guard.breakdowns import log_breakdown
from governed.models.messages import ToolCall
from governed.tools.context import Context
from governed.tools.threads import in_thread, is_async, settled


@dataclass(frozen=True, slots=True)
class Proceed:
    """Go on unchanged. Returning None says the same."""


@dataclass(frozen=True, slots=True)
class ProceedWith:
    """Go on with these arguments, or for a skill with this input. They are validated again."""

    arguments: Any


@dataclass(frozen=True, slots=True)
class Deny:
    """The model is told the reason. The ledger names only the interceptor, since the reason may quote the call."""

    reason: str


@dataclass(frozen=True, slots=True)
class Substitute:
    """Use this result instead of running. A tool's call must still be allowed by the policy."""

    result: Any


Action = Proceed | ProceedWith | Deny | Substitute
Answer = Action | Awaitable[Action | None] | None


@dataclass(frozen=True, slots=True)
class Breakdown(Deny):
    """It broke down, which denies."""

    error_class: str


class Interceptor:
    """Override any of these, async, or sync to run on a thread. A function serves as `before_tool`. Raising denies."""

    def before_skill(self, ctx: Context, input: Any) -> Answer:
        return None

    def before_turn(self, ctx: Context, step: int) -> Answer:
        """Before each request to the model. `Substitute` gives the final answer; `ProceedWith` has no meaning."""
        return None

    def before_tool(self, ctx: Context, call: ToolCall) -> Answer:
        return None


class Callback(NamedTuple):
    """One method of the user's, under the name that the manifest gives its owner."""

    name: str
    function: Callable[..., Any]


class Points:
    """Objects that override some methods of `kind`, in order, sorted by the point at which they act."""

    def __init__(self, members: Iterable[object], kind: type, function_as: str | None = None) -> None:
        self.members = tuple(members)
        self.at: dict[str, list[Callback]] = {name: [] for name in vars(kind) if name[0] != "_"}
        self.names: list[str] = []  # for the manifest, each with its points, so that dropping one shows
        for member in self.members:
            if isinstance(member, type):
                raise BuildError(f"the {kind.__name__.lower()} {member.__name__} is a class", "Pass an instance.")
            hooks = {
                point: getattr(member, point)
                for point in self.at
                if hasattr(member, point) and getattr(type(member), point, None) is not getattr(kind, point)
            }
            if not hooks and function_as and callable(member):
                hooks = {function_as: member}
            if not hooks:
                *others, last = self.at
                raise BuildError(f"{name_of(member)} has no {', '.join(others)} or {last} method")
            for point, hook in hooks.items():
                self.at[point].append(Callback(name_of(member), hook))
            self.names.append(f"{name_of(member)}({', '.join(hooks)})")


class Interceptors(Points):
    def __init__(self, members: Iterable[object] = ()) -> None:
        super().__init__(members, Interceptor, "before_tool")
        self.before_skill = self.at["before_skill"]
        self.before_turn = self.at["before_turn"]
        self.before_tool = self.at["before_tool"]


def name_of(code: object) -> str:
    """Without the module, which is `__main__` in one process and something else in the next."""
    return str(getattr(code, "__qualname__", type(code).__qualname__)).rpartition("<locals>.")[2]


async def consult(callback: Callback, context: Context, subject: Any) -> Action:
    name, function = callback
    try:
        call = partial(function, context, subject)
        action = await settled(call() if is_async(function) else await in_thread(call))
    except Exception as error:
        log_breakdown(f"in run {context.run_id}, the interceptor {name}", error)
        return Breakdown(f"The interceptor {name} failed.", type(error).__name__)
    if action is None or action is Proceed:
        return Proceed()
    if not isinstance(action, Action):
        return Breakdown(f"The interceptor {name} returned {type(action).__name__}, which is no action.", "TypeError")
    return action
