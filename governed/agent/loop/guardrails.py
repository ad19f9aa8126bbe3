"""Guardrails: your own checks on what goes into a run and what comes out of it."""

from __future__ import annotations

from typing import Any

from governed.agent.loop.converse import intercept
from governed.agent.loop.seam import AgentRun
from governed.guard.interceptors import Answer, ProceedWith, Substitute
from governed.models.messages import Message
from governed.tools.context import Context


class Guardrail:
    """Override either, sync or async, and answer as an interceptor does. One that raises denies.

    `Deny` ends the run, `ProceedWith` goes on with another value, and `Substitute` gives the run's output.
    """

    def check_input(self, ctx: Context, input: Any) -> Answer:
        """Before any model sees the input."""
        return None

    def check_output(self, ctx: Context, output: Any) -> Answer:
        """Before anyone sees the output. So that this holds, none of the run's text is streamed."""
        return None


async def checked_output(run: AgentRun, output: Any) -> Any:
    """A changed output replaces the model's answer in the thread too."""
    typed = run.agent._output
    for hook in run.agent._guardrails.at["check_output"]:
        match await intercept(run, hook, run.scope.context(), output, "check_output"):
            case ProceedWith(changed) | Substitute(changed):
                output = typed.check(changed)
                if run.transcript:
                    run.transcript[-1] = Message("assistant", typed.text(output))
    return output
