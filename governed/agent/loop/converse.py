"""The loop of an agentic skill: ask the model, make its calls, and go on until it answers."""

from __future__ import annotations

from itertools import count
from typing import TYPE_CHECKING, Any

from governed.agent.loop.seam import AgentRun
from governed.agent.loop.typed_answers import RETRIES, correction, decoded
from governed.agent.result import Stop
from governed.errors import InputError
from governed.guard.interceptors import Deny, Hook, Proceed, ProceedWith, Substitute, consult
from governed.models.model import Request
from governed.tools.context import Context

if TYPE_CHECKING:
    from governed.agent.skills.skill import Skill


async def converse(run: AgentRun, skill: Skill, input: Any) -> Any:
    agent, context = run.agent, run.scope.context(skill.name)
    said = agent._input.message(input)
    messages = [*await run.recall(said.text), said]
    first, retries = len(messages) - 1, RETRIES
    request = Request(messages, await run.instructions(skill.name, skill._instructions), context=context)
    request.output_schema = agent._output.schema
    for step in count():
        for hook in agent._interceptors.before_turn:
            if isinstance(action := await intercept(run, hook, context, step, "before_turn"), Substitute):
                return action.result
        request.tools = skill._offered(context)
        message = (await run.ask(request)).message
        messages.append(message)
        if message.calls:
            messages += await run.answer(skill.name, message.calls)
            continue
        try:
            output = decoded(agent._output, message.text)
            break
        except InputError as error:
            messages.append(correction(error, retries))
            retries -= 1
    run.transcript = messages[first:]
    return output


async def intercept(
    run: AgentRun, hook: Hook, context: Context, subject: Any, point: str
) -> ProceedWith | Substitute | None:
    """Consult a guardrail, or an interceptor of a skill or a turn. A denial ends the run."""
    action = await consult(hook, context, subject)
    if isinstance(action, Proceed):
        return None
    fields = {"skill": context.skill, "point": point, "interceptor": hook[0], "action": type(action).__name__}
    run.scope.record("run.intercepted", fields)
    if isinstance(action, Deny):
        raise Stop(str(action.reason))
    return action
