"""The conversation that the steps of one graph or plan share. It stays valid whichever way their edges go."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from governed.agent.definition import SkillDefinition
from governed.agent.loop.seam import AgentRun
from governed.memory.compression import Compression, compress
from governed.models.messages import Message
from governed.models.model import Model, Request


class Dialogue:
    def __init__(self, run: AgentRun, input: Any) -> None:
        self.run = run
        self.messages: list[Message] = []  # what the model sees, which compression shortens
        self._results: Sequence[Message] = ()  # of the last reply's calls, until they are sent
        self._said = run.said or run.agent.input.message(input)
        self._turn: list[Message] = []  # all that was said, for the thread
        self._scratch: dict[Any, Any] = {}
        self._steps = 0

    async def say(self, *messages: Message) -> None:
        if not self._turn:
            self.messages += await self.run.recall(self._said.text)
        self._answer_open_calls(messages)
        self._add(*(each for each in messages if each.role != "tool"))

    async def reply(self, skill: SkillDefinition, *, tools: bool, schema: Any = None) -> Message:
        run, context = self.run, self.run.context(skill.name)
        self._steps += 1
        if substitute := await run.before_turn(context, self._steps - 1):
            message = Message("assistant", str(substitute.result))
        else:
            instructions = await run.instructions(skill)
            offered = skill.offered(context) if tools else ()
            request = Request(self.messages, instructions, offered, schema, scratch=self._scratch, context=context)
            message = (await run.ask(request, skill.model)).message
        self._add(message)
        return message

    async def run_calls(self, skill: SkillDefinition, reply: Message) -> list[Message]:
        self._results = await self.run.answer(skill.name, reply.calls)
        return list(self._results)

    async def compress(self, compression: Compression, model: Model | None) -> None:
        """A reply whose calls are still open stays as it is, for their results to follow."""
        cut = len(self.messages) - bool(self.messages and self.messages[-1].calls)
        if cut:
            self.messages = [
                await compress(compression, self.messages[:cut], self.run.ask, model),
                *self.messages[cut:],
            ]

    def finish(self, output: Any) -> None:
        """Give the run its transcript. That begins with the user's own words, which later turns trust as theirs."""
        self._answer_open_calls(())
        turn = self._turn if self._turn[:1] == [self._said] else [self._said, *self._turn]
        answer = Message("assistant", self.run.agent.output.text(self.run.agent.output.check(output)))
        is_said = turn[-1].role == "assistant" and turn[-1].text == answer.text
        self.run.keep(turn if is_said else [*turn, answer])

    def _answer_open_calls(self, given: Sequence[Message]) -> None:
        results = [each for each in given if each.role == "tool"] or list(self._results)
        for call in self._turn[-1].calls if self._turn else ():
            found = next((each for each in results if each.answers == call), None)
            if found:
                results.remove(found)
            self._add(found or Message("tool", "Not run.", answers=call, is_error=True))
        self._results = ()

    def _add(self, *messages: Message) -> None:
        self.messages += messages
        self._turn += messages
