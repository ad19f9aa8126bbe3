"""The conversation that the steps of one graph or plan share. It stays valid whichever way their edges go."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from governed.agent import Skill
from governed.agent.loop.converse import intercept
from governed.agent.loop.seam import AgentRun
from governed.guard.interceptors import Substitute
from governed.memory.compression import Compression, compress
from governed.models.messages import Message
from governed.models.model import Model, Request


class Dialogue:
    def __init__(self, run: AgentRun, input: Any) -> None:
        self.run = run
        self.messages: list[Message] = []  # what the model sees, which compression shortens
        self.results: Sequence[Message] = ()  # of the last reply's calls, until they are sent
        self._said = run.said or run.agent._input.message(input)
        self._turn: list[Message] = []  # all that was said, for the thread
        self._scratch: dict[Any, Any] = {}
        self._steps = 0

    async def say(self, *messages: Message) -> None:
        if not self._turn:
            self.messages += await self.run.recall(self._said.text)
        self._answer_open_calls(messages)
        self._add(*(each for each in messages if each.role != "tool"))

    async def reply(self, skill: Skill, model: Model | None, tools: bool, schema: Any = None) -> Message:
        run, context = self.run, self.run.scope.context(skill.name)
        step, self._steps = self._steps, self._steps + 1
        for hook in run.agent._interceptors.before_turn:
            if isinstance(action := await intercept(run, hook, context, step, "before_turn"), Substitute):
                self._add(Message("assistant", str(action.result)))
                return self.messages[-1]
        request = Request(self.messages, await run.instructions(skill.name, skill._instructions), context=context)
        request.tools = skill._offered(context) if tools else ()
        request.output_schema, request.scratch = schema, self._scratch
        self._add((await run.ask(request, model)).message)
        return self.messages[-1]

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
        answer = Message("assistant", self.run.agent._output.text(self.run.agent._output.check(output)))
        is_said = turn[-1].role == "assistant" and turn[-1].text == answer.text
        self.run.transcript = turn if is_said else [*turn, answer]

    def _answer_open_calls(self, given: Sequence[Message]) -> None:
        results = [each for each in given if each.role == "tool"] or list(self.results)
        for call in self._turn[-1].calls if self._turn else ():
            found = next((each for each in results if each.answers == call), None)
            if found:
                results.remove(found)
            self._add(found or Message("tool", "Not run.", answers=call, is_error=True))
        self.results = ()

    def _add(self, *messages: Message) -> None:
        self.messages += messages
        self._turn += messages
