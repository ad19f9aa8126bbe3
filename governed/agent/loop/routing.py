"""Chooses the skill for a run, by the agent's router or else by its model."""

from __future__ import annotations

from typing import Any

from governed.agent.loop.seam import AgentRun
from governed.errors import InputError, ModelError, suggest
from governed.formats.text import quoted
from governed.models.messages import Message
from governed.models.model import Request
from governed.tools.threads import settled


async def choose_skill(run: AgentRun, input: Any) -> str:
    agent = run.agent
    if len(agent._routes) == 1:
        return next(iter(agent._routes))
    if agent._router is None:
        return await _by_model(run, agent._input.message(input).text)
    router = agent._router

    async def route() -> str:
        name = await settled(router(run.scope.context(), input))
        if not isinstance(name, str) or name not in agent._routes:
            raise InputError(
                f"the router chose {quoted(str(name))}, which is no skill", suggest(str(name), agent._routes)
            )
        return name

    return str(await run.effects.once("skill", route))


async def _by_model(run: AgentRun, text: str) -> str:
    skills = run.agent._routes
    menu = "\n".join(f"- {name}: {skill.description}" for name, skill in skills.items())
    instructions = f"Choose the one skill that best suits the user's request. Answer with its name alone.\n{menu}"
    recent = [each for each in run.conversation.messages if each.role == "user"][-3:] if run.conversation else []
    answer = (await run.ask(Request([*recent, Message("user", text)], [instructions], quiet=True))).message.text
    words = {word.strip("`*\"'.,:;!()[]{}").casefold() for word in answer.split()}
    named = [name for name in skills if name.casefold() in words]
    if len(named) != 1:
        advice = "Give each skill a clear description, or give the agent a `router`."
        raise ModelError(f"the model didn't choose one skill, but said {quoted(answer, 80)}", advice)
    return named[0]
