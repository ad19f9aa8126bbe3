"""The seam between an agent's logic and the world.

The logic is deterministic, and all that isn't passes through `Effects`. Running for the first time, resuming, replaying
and running on a cluster are different `Effects` under the same logic.
"""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import Any, Protocol

from governed.agent.definition import AnyAgent, CompiledAgent, SkillDefinition, compiled
from governed.agent.loop.instructions import resolved
from governed.agent.result import Pause, Result, Stop, propagate
from governed.errors import InputError
from governed.guard.interceptors import Breakdown, Callback, Deny, Proceed, ProceedWith, Substitute, consult
from governed.guard.outcome import Outcome
from governed.guard.scope import RunScope
from governed.ledger.records import RunIntercepted
from governed.memory.memory import Ask, Conversation
from governed.memory.window import NoMemory
from governed.models.messages import Message, ToolCall
from governed.models.model import Model, Reply, Request
from governed.policy.verdict import Verdict
from governed.tools.context import Context, Host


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

    async def call(self, host: Host, skill: str, calls: Sequence[ToolCall]) -> list[Outcome]:
        """Through the guard. A call that waits for a person has the verdict `ask`."""

    async def once(self, name: str, produce: Callable[[], Awaitable[Any]]) -> Any:
        """JSON data that is produced once for each name, however often the run is resumed."""

    async def child(self, agent: CompiledAgent, input: Any, origin: Origin) -> Result[Any]:
        """Raises `Pause` if the child waits for a person."""


class AgentRun:
    """One run, as its agent's logic sees it. It is also the `Host` behind each `Context`."""

    def __init__(
        self,
        agent: CompiledAgent,
        scope: RunScope,
        effects: Effects,
        open_conversation: Callable[[Ask], Conversation] | None = None,
        briefing: str = "",
    ) -> None:
        """A run has a conversation if it has a place in a thread. `briefing` is instructions from its parent."""
        self.agent = agent
        self.scope = scope
        self.effects = effects
        self.conversation = open_conversation(self.ask) if open_conversation else None
        self.transcript: list[Message] = []  # what this turn adds to the thread
        self.so_far: Callable[[], list[Message]] = list  # the same, while its model is at work
        self.said: Message | None = None  # the input, if a guardrail changed it
        self._briefing = briefing
        self._steps: dict[int, int] = {}  # by model
        self._busy: set[asyncio.Future[None]] = set()
        self._is_ending = False

    def context(self, skill: str = "") -> Context:
        return self.scope.context(self, skill)

    # Asking the model.

    async def instructions(self, skill: SkillDefinition) -> list[str]:
        """The agent's own, then the skill's, then its parent's."""
        segments = (*self.agent.instructions, *skill.instructions, *skill.server_instructions, self._briefing)
        context = self.context(skill.name)
        if not any(map(callable, segments)):
            return await resolved(segments, context)
        texts: list[str] = await self.effects.once(f"instructions of {skill.name}", lambda: resolved(segments, context))
        return texts

    async def recall(self, text: str) -> Sequence[Message]:
        """What the agent's memory brings of the thread, for a turn that begins with this text."""
        if self.conversation is None:
            return ()
        memory = self.agent.memory
        recalled = await memory.recall(self.conversation, text) if memory else self.conversation.messages
        return recalled if isinstance(memory, NoMemory) else [*recalled, *self.conversation.unfinished]

    async def ask(self, request: Request, model: Model | None = None) -> Reply:
        """`model` must be one of those in the manifest. By default it is the agent's."""
        if (model := model or self.agent.model) is None:
            raise InputError(f"{self.agent.name} has no model", "Give it one, or use it through `runtime.guard`.")
        if id(model) not in self._steps:
            self._require_listed(model)
        request.step = self._steps.get(id(model), 0)
        request.context = request.context or self.context()
        self._steps[id(model)] = request.step + 1
        return await self.effects.ask(self.agent.hooks.around(model), request)

    def _require_listed(self, model: Model) -> None:
        for each in model.endpoints():
            if each not in self.scope.rulebook.data["models"]:
                message = f"the model {each['name']} at {each['endpoint']} isn't in the manifest of {self.agent.name}"
                raise InputError(message, "Ask the agent's own model, and use a `Switch` to reach several.")

    # Calling tools.

    async def call(self, skill: str, calls: Sequence[ToolCall]) -> list[Outcome]:
        outcomes = await self.effects.call(self, skill, calls)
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
        if (hooks := self.agent.hooks).at["after_tool"]:
            return [await hooks.after_tool(self.context(skill), message) for message in told]
        return told

    async def call_from(self, context: Context, tool: str, arguments: Mapping[str, Any] | str) -> Outcome:
        if context.call_id:
            raise InputError("a tool can't call another tool", "Call both from a skill's function.")
        async with self._working():
            [outcome] = await self.call(context.skill, [ToolCall(tool, arguments)])
        return outcome

    # Running children.

    async def child(self, agent: CompiledAgent, input: Any, origin: Origin) -> Result[Any]:
        if self.conversation is None:  # the children of an ephemeral run are ephemeral too
            origin = replace(origin, ephemeral=True)
        async with self._working():
            return await self.effects.child(agent, input, origin)

    async def run_from(
        self, context: Context, tool: str | None, agent: AnyAgent, input: Any, capture: bool, ephemeral: bool
    ) -> Result[Any]:
        origin = Origin(context.skill, tool, context.call_id or None, ephemeral)
        result = await self.child(compiled(agent), input, origin)
        if not capture:
            propagate(result)
        return result

    # The user's own checks.

    async def before_turn(self, context: Context, step: int) -> Substitute | None:
        for interceptor in self.agent.interceptors.before_turn:
            if isinstance(action := await self.intercept(interceptor, context, step, "before_turn"), Substitute):
                return action
        return None

    async def intercept(
        self, callback: Callback, context: Context, subject: Any, point: str
    ) -> ProceedWith | Substitute | None:
        """Consult a guardrail, or an interceptor of a skill or a turn. A denial ends the run."""
        action = await consult(callback, context, subject)
        if isinstance(action, Proceed):
            return None
        record = RunIntercepted(
            manifest=self.scope.rulebook.hash,
            run=self.scope.run_id,
            skill=context.skill,
            point=point,
            interceptor=callback.name,
            action="Deny" if isinstance(action, Deny) else type(action).__name__,
            error=action.error_class if isinstance(action, Breakdown) else None,
        )
        self.scope.shared.recorder.write(record)
        if isinstance(action, Deny):
            raise Stop(str(action.reason))
        return action

    # What the thread will keep.

    def follow(self, messages: list[Message], start: int) -> None:
        self.so_far = lambda: messages[start:]

    def keep(self, transcript: list[Message]) -> None:
        self.transcript = transcript

    def replace_input(self, said: Message) -> None:
        self.said = said

    def replace_answer(self, text: str) -> None:
        if self.transcript:
            self.transcript[-1] = Message("assistant", text)

    # Ending.

    async def settle(self) -> None:
        """Let no more effects begin, and wait for those that have."""
        self._is_ending = True
        if self._busy:
            await asyncio.wait(self._busy)

    @asynccontextmanager
    async def _working(self) -> AsyncIterator[None]:
        """Round an effect that may be one of several at once, so that the run doesn't end with it half done."""
        if self._is_ending:
            raise asyncio.CancelledError
        done = asyncio.get_running_loop().create_future()
        self._busy.add(done)
        try:
            yield
        finally:
            self._busy.remove(done)
            done.set_result(None)
