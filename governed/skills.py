"""Skills from `SKILL.md` folders or from loaders of your own, and knowledge that a model loads when it needs it."""

from governed.agent.skills.knowledge import Knowledge
from governed.agent.skills.skill_files import SkillDocument, SkillLoader
from governed.agent.skills.skill_library import SkillLibrary

__all__ = ["Knowledge", "SkillDocument", "SkillLibrary", "SkillLoader"]
