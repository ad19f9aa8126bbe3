"""A run's logic, from its checked input to its checked output: guardrails, routing, interceptors, and one skill."""

from __future__ import annotations

from typing import Any

from governed.agent.loop.routing import choose_skill
from governed.agent.loop.seam import AgentRun
from governed.guard.interceptors import ProceedWith, Substitute


async def perform(run: AgentRun, input: Any, skill: str | None) -> Any:
    typed = run.agent.output
    output = typed.check(await _answer(run, input, skill))
    for guardrail in run.agent.guardrails.at["check_output"]:
        match await run.intercept(guardrail, run.context(), output, "check_output"):
            case ProceedWith(changed) | Substitute(changed):
                output = typed.check(changed)
                run.replace_answer(typed.text(output))
    return output


async def _answer(run: AgentRun, input: Any, skill: str | None) -> Any:
    agent = run.agent
    for guardrail in agent.guardrails.at["check_input"]:
        match await run.intercept(guardrail, run.context(), input, "check_input"):
            case ProceedWith(changed):
                input = agent.input.check(changed)
                run.replace_input(agent.input.message(input))
            case Substitute(result):
                return result
    chosen = agent.skills[skill or await choose_skill(run, input)]
    for interceptor in agent.interceptors.before_skill:
        match await run.intercept(interceptor, run.context(chosen.name), input, "before_skill"):
            case ProceedWith(changed):
                input = agent.input.check(changed)
            case Substitute(result):
                return result
    return await chosen.strategy.perform(run, chosen, input)
