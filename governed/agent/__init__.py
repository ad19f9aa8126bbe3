"""Agents and skills, how they compile to a manifest, and the loop that runs them through the seam."""

from governed.agent.agent import Agent
from governed.agent.budget import Budget
from governed.agent.loop.guardrails import Guardrail
from governed.agent.loop.hooks import Hook
from governed.agent.result import Result
from governed.agent.skills.skill import Skill

__all__ = ["Agent", "Budget", "Guardrail", "Hook", "Result", "Skill"]
