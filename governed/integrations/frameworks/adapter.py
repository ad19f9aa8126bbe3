"""What every adapter shares: a manifest for the framework's tools, a run, and the way from a call to the guard.

The guard lives on Governed's own event loop, so that it serves sync code, threads and any loop alike. A tool that it
allows is handed back to the loop that asked, where the tool's clients and context variables belong.
"""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from governed.agent import Agent, Budget
from governed.agent.compile.inputs import Policies
from governed.errors import BuildError, GovernedError, RefusedError
from governed.guard import Guard, Outcome
from governed.guard.outcome import text_with_request
from governed.guard.signals import HandedBack, Unanswered
from governed.integrations.foreign import ForeignTool
from governed.policy.principal import Principal
from governed.runtime import Runtime
from governed.runtime.blocking import await_apart, wait_for
from governed.runtime.default import default_runtime
from governed.runtime.engine.workspaces import PathName
from governed.tools.context import Context, permit_of
from governed.tools.marks import marks_in
from governed.tools.threads import in_thread

Arguments = dict[str, Any]


@dataclass
class _Invocation:
    """How to run the framework's own tool for the call under way."""

    invoke: Callable[[Arguments], Awaitable[Any]]
    pauses: tuple[type[Exception], ...]
    error: Exception | None = None
    hides_errors: bool = False  # so it isn't raised again, since a framework may tell it to the model
    result: Any = None


_invocation: ContextVar[_Invocation] = ContextVar("invocation")


class FrameworkTool(ForeignTool):
    timeout = None  # the framework has its own

    def __init__(self, name: str, description: str, parameters: Mapping[str, Any], code: object) -> None:
        super().__init__(name, description, parameters, is_open=_takes_any_keyword(code))
        self._source = code

    def _resources(self) -> Mapping[str, Sequence[str]]:
        try:
            return marks_in(self._shape)
        except ValueError as error:
            raise BuildError(f"tool {self.name}: {error}") from None

    def _code(self) -> Iterable[object]:
        return (self._source,)

    async def _execute(self, context: Context, arguments: Arguments) -> Any:
        if (invocation := _invocation.get(None)) is None:
            raise RefusedError(f"{self.name} runs only inside its own framework")
        try:
            invocation.result = await invocation.invoke(arguments)
            return invocation.result
        except Exception as error:
            invocation.error, invocation.hides_errors = error, permit_of(context).rules.hides_errors
            if isinstance(error, invocation.pauses):
                raise HandedBack from error
            raise


def _takes_any_keyword(code: object) -> bool:
    return inspect.isfunction(code) and inspect.getfullargspec(code).varkw is not None


class Adapter:
    """`agent` holds the manifest, for the gate. The framework's tools work only inside `run`."""

    _pauses: tuple[type[Exception], ...] = ()  # what a tool raises to hand control back to its framework
    _for_the_model: tuple[type[Exception], ...] = ()  # the framework's own kinds of `ToolError`

    def __init__(
        self,
        name: str,
        tools: Iterable[Any],
        *,
        policy: Policies = None,
        budget: Budget | None = None,
        interceptors: Sequence[object] = (),
    ) -> None:
        described = self._adopt(tools)
        self.agent: Agent = Agent(name, tools=described, policy=policy, budget=budget, interceptors=interceptors)
        self._guard: ContextVar[Guard] = ContextVar(name)
        self._has_interceptors = bool(interceptors)

    def run(
        self,
        *,
        runtime: Runtime | None = None,
        principal: Principal | None = None,
        workspace: PathName | None = None,
        input: str = "",
    ) -> GuardedRun:
        """One run in the ledger, for `with` or `async with`. `input` is what the user typed, for `from: user`."""

        async def begin(stack: AsyncExitStack) -> Guard:
            guarding = (runtime or default_runtime()).guard(
                self.agent, principal=principal, workspace=workspace, input=input
            )
            return await stack.enter_async_context(guarding)

        return GuardedRun(begin, self._guard)

    def _adopt(self, tools: Iterable[Any]) -> list[FrameworkTool]:
        """Make the guarded tools that the framework gets, and describe them."""
        raise NotImplementedError

    async def _call(
        self, tool: str, arguments: Arguments | str, invoke: Callable[[Arguments], Coroutine[Any, Any, Any]]
    ) -> Outcome:
        here = asyncio.get_running_loop()

        async def handed_back(final: Arguments) -> Any:
            return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(invoke(final), here))

        return await await_apart(self._checked(tool, arguments, _Invocation(handed_back, self._pauses)))

    def _call_sync(self, tool: str, arguments: Arguments, invoke: Callable[[Arguments], Any]) -> Outcome:
        invocation = _Invocation(lambda final: in_thread(lambda: invoke(final)), self._pauses)
        return wait_for(self._checked(tool, arguments, invocation))

    async def _checked(self, tool: str, arguments: Arguments | str, invocation: _Invocation) -> Outcome:
        """Once it is recorded, what the tool raised is raised again: frameworks retry and pause that way."""
        if (guard := self._guard.get(None)) is None:
            raise RefusedError(f"{tool} was called outside a run", "Run the agent inside `with guarded.run():`.")
        _invocation.set(invocation)
        outcome = await guard.call(tool, arguments)
        is_deliberate = isinstance(invocation.error, (GovernedError, Unanswered, *self._pauses, *self._for_the_model))
        if invocation.error and (is_deliberate or not invocation.hides_errors):
            raise invocation.error
        if outcome.status == "ok" and not isinstance(invocation.result, str) and not self._has_interceptors:
            outcome.output = invocation.result  # a large image, if it were cut as text is, would be none
        outcome.text = text_with_request(outcome)
        return outcome


class GuardedRun:
    def __init__(self, begin: Callable[[AsyncExitStack], Coroutine[Any, Any, Guard]], slot: ContextVar[Guard]) -> None:
        self._begin = begin
        self._slot = slot
        self._stack = AsyncExitStack()

    def __enter__(self) -> str:
        """The run's id."""
        return self._entered(wait_for(self._begin(self._stack)))

    def __exit__(self, *failure: Any) -> None:
        self._slot.reset(self._token)
        wait_for(self._stack.__aexit__(*failure))

    async def __aenter__(self) -> str:
        return self._entered(await await_apart(self._begin(self._stack)))

    async def __aexit__(self, *failure: Any) -> None:
        self._slot.reset(self._token)
        await await_apart(self._stack.__aexit__(*failure))

    def _entered(self, guard: Guard) -> str:
        self._token = self._slot.set(guard)
        return guard.run_id


def reply_of(outcome: Outcome) -> Any:
    """What the tool returned, or else what the model is to be told."""
    return outcome.output if outcome.ok else outcome.text
