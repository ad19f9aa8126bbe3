"""Tries the examples that an agent's policies keep. Nothing is run."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass

from governed.agent.definition import AnyAgent, CompiledAgent, compiled
from governed.errors import InputError, suggest
from governed.formats.text import inert
from governed.guard.validation import invalid
from governed.policy.decide import Decision
from governed.policy.examples import Example
from governed.policy.given import principal_from
from governed.policy.policy import written
from governed.runtime.dry_run.explain import Situation, decide_in
from governed.tools.signature import InvalidArguments


@dataclass(frozen=True, slots=True)
class ExampleResult:
    example: Example
    decision: Decision

    @property
    def passed(self) -> bool:
        return self.decision.verdict is self.example.expect


def try_examples(agent: AnyAgent, workspace: str | os.PathLike[str]) -> Iterator[ExampleResult]:
    """An example in a skill's policy is tried under that skill."""
    checked = compiled(agent)
    owners = [(None, checked.policies), *((name, skill.policies) for name, skill in checked.skills.items())]
    for skill, policies in owners:
        for example in (each for policy in policies for each in written(policy).examples):
            try:
                yield ExampleResult(example, _decide(checked, example, example.skill or skill, workspace))
            except InputError as error:
                raise InputError(f"{example.place}: {error.message}", error.advice) from None


def _decide(agent: CompiledAgent, example: Example, skill: str | None, workspace: str | os.PathLike[str]) -> Decision:
    """A misspelt tool or argument is denied whatever the policy says, so such an example could never fail."""
    tools = {name for each in agent.walk() for name in each.tools}
    if example.tool not in tools:
        raise InputError(f"no tool is named `{inert(example.tool)}`", suggest(example.tool, tools))
    principal = principal_from(example.principal)
    situation = Situation(skill, workspace, principal, example.labels, example.input, example.given)
    try:
        return decide_in(situation, agent, example.tool, example.arguments)
    except InvalidArguments as error:
        advice = "Give arguments that the tool accepts, so that the policy is what decides."
        raise InputError(invalid(error).reason, advice) from None
