"""The loop of an agentic skill: ask the model, make its calls, and go on until it answers."""

from __future__ import annotations

from itertools import count
from typing import Any

from governed.agent.definition import SkillDefinition, Strategy
from governed.agent.loop.seam import AgentRun
from governed.agent.loop.typed_answers import RETRIES, correction, decoded
from governed.errors import InputError
from governed.models.model import Request


class ModelLoop(Strategy):
    kind = "agentic"

    async def perform(self, run: AgentRun, skill: SkillDefinition, input: Any) -> Any:
        agent, context = run.agent, run.context(skill.name)
        said = agent.input.message(input)
        earlier = await run.recall(said.text)
        messages = [*earlier, said]
        request = Request(messages, await run.instructions(skill), output_schema=agent.output.schema, context=context)
        run.follow(messages, len(earlier))
        retries = RETRIES
        for step in count():
            if substitute := await run.before_turn(context, step):
                return substitute.result
            request.tools = skill.offered(context)
            message = (await run.ask(request)).message
            messages.append(message)
            if message.calls:
                messages += await run.answer(skill.name, message.calls)
                continue
            try:
                output = decoded(agent.output, message.text)
                break
            except InputError as error:
                messages.append(correction(error, retries))
                retries -= 1
        run.keep(messages[len(earlier) :])
        return output
