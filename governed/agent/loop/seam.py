"""The seam between an agent's logic and the world.

The logic is deterministic, and all that isn't passes through `Effects`. Running for the first time, resuming, replaying
and running on a cluster are different `Effects` under the same logic.
"""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Protocol

from governed.agent.loop.instructions import Segment, resolved
from governed.agent.result import Pause, Result, Stop
from governed.errors import InputError
from governed.guard.outcome import Outcome
from governed.guard.scope import RunScope
from governed.manifest.manifest import rulebook_of
from governed.memory.memory import Conversation
from governed.models.messages import Message, ToolCall
from governed.models.model import Model, Reply, Request
from governed.policy.verdict import Verdict
from governed.tools.context import Context

if TYPE_CHECKING:
    from governed.agent.agent import Agent
    from governed.agent.run_events import Event


@dataclass(frozen=True, slots=True)
class Origin:
    """Where in its parent a child starts, which decides the layers that it inherits."""

    skill: str
    tool: str | None = None
    call: str | None = None
    ephemeral: bool = False  # it sees nothing of the thread, and leaves nothing in it
    briefing: str = ""  # instructions, to follow its own


class Effects(Protocol):
    async def ask(self, model: Model, request: Request) -> Reply:
        """Raises `Stop` if the budget is spent."""

    async def call(self, skill: str, calls: Sequence[ToolCall]) -> list[Outcome]:
        """Through the guard. A call that waits for a person has the verdict `ask`."""

    async def once(self, name: str, produce: Callable[[], Awaitable[Any]]) -> Any:
        """JSON data that is produced once for each name, however often the run is resumed."""

    async def child(self, agent: Agent[Any, Any], input: Any, origin: Origin) -> Result[Any]:
        """Raises `Pause` if the child waits for a person."""


@dataclass
class AgentRun:
    """One run, as its agent's logic sees it. It is also the `Host` behind each `Context`."""

    agent: Agent[Any, Any]
    scope: RunScope
    effects: Effects
    emit: Callable[[Event], None] | None = None  # None when nobody listens, so that no event is built
    conversation: Conversation | None = None  # the thread's earlier turns
    transcript: list[Message] = field(default_factory=list)  # what this turn adds to the thread
    said: Message | None = None  # the input, if a guardrail changed it
    briefing: str = ""  # instructions from its parent
    _steps: dict[int, int] = field(default_factory=dict)  # by model
    _busy: set[asyncio.Future[None]] = field(default_factory=set)
    _ending: bool = False

    async def ask(self, request: Request, model: Model | None = None) -> Reply:
        """`model` must be one of those in the manifest. By default it is the agent's."""
        if (model := model or self.agent._model) is None:
            raise InputError(f"{self.agent.name} has no model", "Give it one, or use it through `runtime.guard`.")
        if id(model) not in self._steps:
            self._require_listed(model)
        request.step = self._steps.get(id(model), 0)
        self._steps[id(model)] = request.step + 1
        request.context = request.context or self.scope.context()
        return await self.effects.ask(self.agent._hooks.around(model), request)

    def _require_listed(self, model: Model) -> None:
        for each in model.endpoints():
            if each not in rulebook_of(self.scope.manifest).data["models"]:
                message = f"the model {each['name']} at {each['endpoint']} isn't in the manifest of {self.agent.name}"
                raise InputError(message, "Ask the agent's own model, and use a `Switch` to reach several.")

    async def call(self, skill: str, calls: Sequence[ToolCall]) -> list[Outcome]:
        outcomes = await self.effects.call(skill, calls)
        for outcome in outcomes:
            if outcome.verdict is Verdict.ASK:
                raise Pause
        for outcome in outcomes:
            if outcome.rule.startswith("budget."):
                raise Stop(outcome.reason)
        return outcomes

    async def answer(self, skill: str, calls: Sequence[ToolCall]) -> list[Message]:
        """Make a model's calls, and return the messages that tell it what came of them."""
        outcomes = zip(calls, await self.call(skill, calls), strict=True)
        told = [Message("tool", outcome.text, answers=call, is_error=not outcome.ok) for call, outcome in outcomes]
        if (hooks := self.agent._hooks).at["after_tool"]:
            return [await hooks.after_tool(self.scope.context(skill), message) for message in told]
        return told

    async def instructions(self, skill: str, segments: Sequence[Segment]) -> list[str]:
        """The agent's own, then these, then its parent's."""
        segments = (*self.agent._instructions, *segments, self.briefing)
        context = self.scope.context(skill)
        if not any(map(callable, segments)):
            return await resolved(segments, context)
        texts: list[str] = await self.effects.once(f"instructions of {skill}", lambda: resolved(segments, context))
        return texts

    async def recall(self, text: str) -> Sequence[Message]:
        """What the agent's memory brings of the thread, for a turn that begins with this text."""
        if self.conversation is None:
            return ()
        memory = self.agent._memory
        return await memory.recall(self.conversation, text) if memory else self.conversation.messages

    async def call_from(self, context: Context, tool: str, arguments: Mapping[str, Any] | str) -> Outcome:
        if context.call_id:
            raise InputError("a tool can't call another tool", "Call both from a skill's function.")
        async with self.working():
            return (await self.call(context.skill, [ToolCall(tool, arguments)]))[0]

    async def run_from(self, context: Context, agent: Any, input: Any, capture: bool, ephemeral: bool) -> Result[Any]:
        tool = context._permit.rules.tool if context._permit else None
        result = await self.child(agent, input, Origin(context.skill, tool, context.call_id or None, ephemeral))
        if not capture:
            result._propagate()
        return result

    async def child(self, agent: Agent[Any, Any], input: Any, origin: Origin) -> Result[Any]:
        if self.conversation is None:  # the children of an ephemeral run are ephemeral too
            origin = replace(origin, ephemeral=True)
        async with self.working():
            return await self.effects.child(agent, input, origin)

    @asynccontextmanager
    async def working(self) -> AsyncIterator[None]:
        """Round an effect that may be one of several at once, so that the run doesn't end with it half done."""
        if self._ending:
            raise asyncio.CancelledError
        done = asyncio.get_running_loop().create_future()
        self._busy.add(done)
        try:
            yield
        finally:
            self._busy.remove(done)
            done.set_result(None)

    async def settle(self) -> None:
        """Let no more effects begin, and wait for those that have."""
        self._ending = True
        if self._busy:
            await asyncio.wait(self._busy)
