"""What a graph's nodes and a planner's actions share: their context, and the checkpoint after each."""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar, overload

from typing_extensions import TypeForm

from governed.agent import Skill
from governed.agent.loop.typed_answers import RETRIES, correction, decoded
from governed.agent.typed import Typed
from governed.errors import BuildError, InputError
from governed.models.messages import Message
from governed.models.model import Model
from governed.orchestration.dialogue import Dialogue
from governed.policy.verdict import Verdict
from governed.tools.context import Context, Deps

T = TypeVar("T")


class Stepped(Skill):
    """A skill that is made of steps, and may have a model of its own."""

    _model: Model | None = None

    def _use(self, model: Model | None) -> None:
        if not isinstance(model, Model | None):
            raise BuildError(f"{self.name}: expected a Model, not {model!r:.60}")
        self._model = model

    def _models(self) -> Iterable[Model]:
        return [self._model] if self._model else []


@dataclass(slots=True)
class StepProgress:
    """One run's way through such a skill."""

    dialogue: Dialogue
    state: dict[str, Any] = field(default_factory=dict)
    steps: int = 0

    def context(self, skill: Stepped) -> StepContext:
        plain = self.dialogue.run.scope.context(skill.name)
        return StepContext(**{each.name: getattr(plain, each.name) for each in fields(plain)}, _at=(self, skill))

    async def checkpointed(
        self, name: str, output: Typed, context: StepContext, work: Callable[[], Awaitable[Any]]
    ) -> Any:
        """Do a step, and journal its output and the state. A resumed run takes both from there.

        A step that asked a model or called a tool is entered again first, so that the journal's answers are used up
        in order, and the dialogue is rebuilt. Any other isn't run again.
        """
        is_done = False

        async def checkpoint() -> dict[str, Any]:
            nonlocal is_done
            value, is_done = output.check(await work()), True
            try:
                state = json.dumps(self.state)
            except (TypeError, ValueError) as error:
                raise InputError(f"{name} left a value in ctx.state that isn't JSON data: {error}") from None
            stored = {"output": output.text(value), "member": output.member(value)}
            return stored | {"state": state, "had_effects": context._had_effects}

        self.steps += 1
        kept = await self.dialogue.run.effects.once(f"step {self.steps}: {name}", checkpoint)
        if kept["had_effects"] and not is_done:
            await work()
        self.state = json.loads(kept["state"])
        return output.restore(kept["output"], kept["member"])


@dataclass(slots=True, kw_only=True)
class StepContext(Context[Deps]):
    """The context of a node or an action. `call` and `run` work as they do in a skill's function."""

    _at: tuple[StepProgress, Stepped] = field(repr=False)
    _had_effects: bool = field(default=False, repr=False)
    _was_denied: bool = field(default=False, repr=False)

    @property
    def state(self) -> dict[str, Any]:
        """JSON data that all steps of the run share."""
        return self._at[0].state

    @property
    def messages(self) -> Sequence[Message]:
        return tuple(self._at[0].dialogue.messages)

    @overload
    async def ask(self, text: str) -> str: ...
    @overload
    async def ask(self, text: str, output: TypeForm[T]) -> T: ...
    async def ask(self, text: str, output: Any = str) -> Any:
        """Say something to the model, with no tool on offer, and get its answer as this type."""
        (progress, skill), typed = self._at, Typed(output, "the model's answer")
        self._had_effects, message, retries = True, Message("user", text), RETRIES
        while True:
            await progress.dialogue.say(message)
            reply = await progress.dialogue.reply(skill, skill._model, tools=False, schema=typed.schema)
            try:
                return decoded(typed, reply.text)
            except InputError as error:
                message, retries = correction(error, retries), retries - 1

    async def call(self, tool: str, arguments: Mapping[str, Any] | str | None = None) -> Any:
        outcome = await Context.call(self, tool, arguments)
        self._was_denied |= outcome.verdict is Verdict.DENY
        return outcome

    def _require_host(self) -> Any:
        self._had_effects = True
        return Context._require_host(self)
