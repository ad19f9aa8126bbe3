"""Finds the skills and tools that have gone, and come back under another name."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from governed.formats.canonical import digest
from governed.manifest import Manifest
from governed.manifest.manifest import rulebook_of, walk
from governed.manifest.spec import SkillSpec
from governed.policy.tool_spec import ToolSpec

Spec = TypeVar("Spec")

_UNDESCRIBED = digest(["", []])


@dataclass(frozen=True, slots=True)
class Renames:
    """The former name, by the present one."""

    skills: Mapping[str, str] = field(default_factory=dict)
    tools: Mapping[str, str] = field(default_factory=dict)

    def skill(self, name: str) -> str:
        return self.skills.get(name, name)

    def tool(self, name: str) -> str:
        return self.tools.get(name, name)

    def undone(self) -> Renames:
        return Renames(*({old: new for new, old in each.items()} for each in (self.skills, self.tools)))


NO_RENAMES = Renames()


def renames_between(old: Manifest, new: Manifest) -> Renames:
    """Tools are matched in the agent and its children together, and skills in the agent alone."""
    tools = _matched(_all_tools(old), _all_tools(new), _tools_alike)

    def skills_alike(before: SkillSpec, after: SkillSpec) -> float:
        shared = _overlap(before.tools, [tools.get(name, name) for name in after.tools])
        same_words = (before.description, before.instructions) == (after.description, after.instructions)
        return shared + same_words if before.kind == after.kind and shared >= 0.5 else 0

    return Renames(_matched(rulebook_of(old).spec.skills, rulebook_of(new).spec.skills, skills_alike), tools)


def under_new_names(old: Manifest, renames: Renames) -> dict[str, Any]:
    """Its data, to compare field by field with the new manifest's."""
    present = renames.undone()

    def renamed(value: Any, key: str) -> Any:
        if isinstance(value, dict) and key != "parameters":
            rename = present.tool if key == "tools" else str
            return {rename(name): renamed(item, "" if key == "tools" else name) for name, item in value.items()}
        if isinstance(value, list) and key == "tools":
            return sorted(map(present.tool, value))
        return [renamed(item, key) for item in value] if isinstance(value, list) else value

    data: dict[str, Any] = renamed(old.to_dict(), "") if renames.tools else old.to_dict()
    return data | {"skills": {present.skill(name): skill for name, skill in data["skills"].items()}}


def _all_tools(manifest: Manifest) -> dict[str, ToolSpec]:
    return {name: spec for each in walk(manifest) for name, spec in rulebook_of(each).spec.tools.items()}


def _matched(old: Mapping[str, Spec], new: Mapping[str, Spec], alike: Callable[[Spec, Spec], float]) -> dict[str, str]:
    pairs = [
        (alike(old[was], new[now]), now, was) for was in old.keys() - new.keys() for now in new.keys() - old.keys()
    ]
    found: dict[str, str] = {}
    for likeness, now, was in sorted(pairs, reverse=True):
        if likeness and now not in found and was not in found.values():
            found[now] = was
    return found


def _tools_alike(old: ToolSpec, new: ToolSpec) -> float:
    """They have one description, or most of their arguments. One argument in common says too little."""
    before, after = (each.parameters.get("properties", {}).keys() for each in (old, new))
    same_words = old.description == new.description and (old.description != _UNDESCRIBED or before == after)
    shared = _overlap(before, after)
    return shared + same_words if same_words or (shared >= 0.5 and len(before & after) > 1) else 0


def _overlap(first: Collection[str], second: Collection[str]) -> float:
    return len({*first} & {*second}) / len({*first, *second}) if first or second else 1
