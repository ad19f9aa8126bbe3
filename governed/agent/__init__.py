"""Agents and skills.

`agent` takes the user's arguments and makes a `definition` of them. `compile` turns that into a manifest, `loading`
reads the same arguments from a file, `skills` has the kinds of skill, and `loop` is what a run of an agent does.
"""

from governed.agent.agent import Agent
from governed.agent.budget import Budget
from governed.agent.loop.guardrails import Guardrail
from governed.agent.loop.hooks import Hook
from governed.agent.result import Result
from governed.agent.skills.skill import Skill

__all__ = ["Agent", "Budget", "Guardrail", "Hook", "Result", "Skill"]
