"""Tries the examples that an agent's policies keep. Nothing is run."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from governed.agent import Agent
from governed.errors import InputError, suggest
from governed.formats.text import inert
from governed.guard.ticket import INVALID
from governed.manifest.manifest import rulebook_of, walk
from governed.policy.decide import Decision
from governed.policy.examples import Example
from governed.policy.policy import written
from governed.policy.principal import Principal
from governed.runtime.dry_run.explain import explain_call


@dataclass(frozen=True, slots=True)
class ExampleResult:
    example: Example
    decision: Decision

    @property
    def passed(self) -> bool:
        return self.decision.verdict is self.example.expect


def try_examples(agent: Agent[Any, Any], workspace: str | os.PathLike[str]) -> Iterator[ExampleResult]:
    """An example in a skill's policy is tried under that skill."""
    owners = [(None, agent._policies), *((name, skill._policies) for name, skill in agent._skills.items())]
    for skill, policies in owners:
        for example in (each for policy in policies for each in written(policy).examples):
            try:
                yield ExampleResult(example, _decide(agent, example, example.skill or skill, workspace))
            except InputError as error:
                raise InputError(f"{example.place}: {error.message}", error.advice) from None


def _decide(agent: Agent[Any, Any], example: Example, skill: str | None, workspace: str | os.PathLike[str]) -> Decision:
    """A misspelt tool or argument is denied whatever the policy says, so such an example could never fail."""
    tools = {name for each in walk(agent.manifest()) for name in rulebook_of(each).data["tools"]}
    if example.tool not in tools:
        raise InputError(f"no tool is named `{inert(example.tool)}`", suggest(example.tool, tools))
    principal = None
    if example.principal is not None:
        principal = Principal.from_json(json.dumps({**example.principal, "id": str(example.principal.get("id", "u"))}))
    decision = explain_call(
        agent,
        example.tool,
        example.arguments,
        skill=skill,
        workspace=workspace,
        principal=principal,
        labels=example.labels,
        typed=example.input,
    )
    if decision.rule == "arguments" and decision.reason.startswith(INVALID):
        raise InputError(decision.reason, "Give arguments that the tool accepts, so that the policy is what decides.")
    return decision
