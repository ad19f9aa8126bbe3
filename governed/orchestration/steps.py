"""What a graph's nodes and a planner's actions share: their context, and the checkpoint after each."""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar, overload

import msgspec
from typing_extensions import TypeForm

from governed.agent.definition import SkillDefinition
from governed.agent.loop.typed_answers import RETRIES, correction, decoded
from governed.agent.typed import Typed
from governed.errors import InputError
from governed.models.messages import Message
from governed.orchestration.dialogue import Dialogue
from governed.policy.verdict import Verdict
from governed.tools.context import Context, Deps

T = TypeVar("T")


class StepCheckpoint(msgspec.Struct, frozen=True):
    """What the journal keeps of one step."""

    output: str
    member: int | None
    state: str
    had_effects: bool


class StepProgress:
    """One run's way through a skill that is made of steps."""

    def __init__(self, dialogue: Dialogue) -> None:
        self.dialogue = dialogue
        self.state: dict[str, Any] = {}
        self.steps = 0

    async def checkpointed(self, name: str, output: Typed, step: StepInHand, work: Callable[[], Awaitable[Any]]) -> Any:
        """Do a step, and journal its output and the state. A resumed run takes both from there.

        A step that asked a model or called a tool is entered again first, so that the journal's answers are used up
        in order, and the dialogue is rebuilt. Any other isn't run again.
        """
        is_done = False

        async def checkpoint() -> Any:
            nonlocal is_done
            value = output.check(await work())
            is_done = True
            try:
                state = json.dumps(self.state)
            except (TypeError, ValueError) as error:
                raise InputError(f"{name} left a value in ctx.state that isn't JSON data: {error}") from None
            return msgspec.to_builtins(
                StepCheckpoint(output.text(value), output.member(value), state, step.had_effects)
            )

        self.steps += 1
        stored = await self.dialogue.run.effects.once(f"step {self.steps}: {name}", checkpoint)
        kept = StepCheckpoint(**stored)
        if kept.had_effects and not is_done:
            await work()
        self.state = json.loads(kept.state)
        return output.restore(kept.output, kept.member)


class StepInHand:
    """One node or action as it runs, and what it has done through its context."""

    def __init__(self, progress: StepProgress, skill: SkillDefinition) -> None:
        self.progress = progress
        self.skill = skill
        self.had_effects = False
        self.was_denied = False

    def context(self) -> StepContext:
        plain = self.progress.dialogue.run.context(self.skill.name)
        return StepContext(**{each.name: getattr(plain, each.name) for each in fields(plain)}, _step=self)

    def note_effect(self) -> None:
        self.had_effects = True

    def note_denial(self) -> None:
        self.was_denied = True


@dataclass(slots=True, kw_only=True)
class StepContext(Context[Deps]):
    """The context of a node or an action. `call` and `run` work as they do in a skill's function."""

    _step: StepInHand = field(repr=False)

    @property
    def state(self) -> dict[str, Any]:
        """JSON data that all steps of the run share."""
        return self._step.progress.state

    @property
    def messages(self) -> Sequence[Message]:
        return tuple(self._step.progress.dialogue.messages)

    @overload
    async def ask(self, text: str) -> str: ...
    @overload
    async def ask(self, text: str, output: TypeForm[T]) -> T: ...
    async def ask(self, text: str, output: Any = str) -> Any:
        """Say something to the model, with no tool on offer, and get its answer as this type."""
        self._step.note_effect()
        dialogue, typed = self._step.progress.dialogue, Typed(output, "the model's answer")
        message, retries = Message("user", text), RETRIES
        while True:
            await dialogue.say(message)
            reply = await dialogue.reply(self._step.skill, tools=False, schema=typed.schema)
            try:
                return decoded(typed, reply.text)
            except InputError as error:
                message = correction(error, retries)
                retries -= 1

    async def call(self, tool: str, arguments: Mapping[str, Any] | str | None = None) -> Any:
        outcome = await super(StepContext, self).call(tool, arguments)  # a slotted dataclass has no bare `super()`
        if outcome.verdict is Verdict.DENY:
            self._step.note_denial()
        return outcome

    def _require_host(self) -> Any:
        self._step.note_effect()
        return super(StepContext, self)._require_host()
