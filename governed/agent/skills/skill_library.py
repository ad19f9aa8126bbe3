"""`SkillLibrary`: turns loaders' documents into skills. Nothing in a document is ever run."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Annotated

from pydantic import Field

from governed.agent.compile.inputs import Policies, policies_of
from governed.agent.loop.model_loop import ModelLoop
from governed.agent.skills.allowed_tools import allowed_by
from governed.agent.skills.skill import Skill
from governed.agent.skills.skill_files import SkillDocument, SkillFolder, SkillLoader
from governed.errors import BuildError, ToolError, suggest
from governed.formats.canonical import digest
from governed.formats.text import prose, quoted
from governed.tools.declaring import Tool
from governed.tools.toolset import ToolSet

_PAGE_LINES, _PAGE_CHARACTERS = 400, 16_000


class SkillLibrary:
    """List it among an agent's `skills`. Each source is a folder or a `SkillLoader`.

    `use` names the skills to enable, in order; by default all. Each gets `tools`, less any that its own
    `allowed-tools` leaves out, and is narrowed by `policy`.
    """

    def __init__(
        self,
        *sources: SkillLoader | str | os.PathLike[str],
        use: Sequence[str] | None = None,
        tools: object = (),
        policy: Policies = None,
    ) -> None:
        self._loaders = [SkillFolder(each) if isinstance(each, str | os.PathLike) else each for each in sources]
        self._use = [use] if isinstance(use, str) else use
        self._tools = ToolSet(tools)
        self._policy = policy

    def prepare(self) -> list[Skill]:
        """Load and check the skills now, rather than when an agent is built. It is done once."""
        return list(self._skills)

    def __iter__(self) -> Iterator[Skill]:
        return iter(self._skills)

    @cached_property
    def _skills(self) -> list[Skill]:
        known: dict[str, tuple[SkillLoader, str]] = {}
        for loader in self._loaders:
            for name, description in loader.metadata().items():
                if name in known:
                    raise BuildError(f"two sources have a skill named {name}")
                known[name] = loader, description
        if not known:
            raise BuildError("no skill was found", "Each skill is a folder with a SKILL.md.")
        skills: list[Skill] = []
        for name in sorted(known) if self._use is None else dict.fromkeys(self._use):
            if name not in known:
                raise BuildError(f"no skill is named {quoted(name)}", suggest(name, known))
            loader, description = known[name]
            skills.append(_LoadedSkill(name, description, loader, self._tools, self._policy))
        return skills


class _LoadedSkill(Skill):
    def __init__(self, name: str, description: str, loader: SkillLoader, tools: ToolSet, policy: Policies) -> None:
        document = loader.load(name)
        reader = _ResourceReader(document.resources)
        allowed = list(tools)
        if document.allowed_tools is not None:
            wanted = allowed_by(document.allowed_tools)
            allowed = [each for each in allowed if each.name in wanted.names]
            if wanted.commands and any(each.name == "run_command" for each in allowed):
                policy = [*policies_of(policy), {"commands": wanted.commands}]
        instructions = [document.instructions, _listing(document)]
        own = [reader] if document.resources else []
        super().__init__(name, description=description, instructions=instructions, tools=allowed + own, policy=policy)
        content = digest([prose(description), prose(document.instructions), reader.digests])
        folder = Path(os.path.abspath(loader.folder)) if isinstance(loader, SkillFolder) else None
        self._work_by(_FromDocument(content, folder))


class _FromDocument(ModelLoop):
    def __init__(self, content_digest: str, folder: Path | None) -> None:
        self.digest = content_digest
        self._folder = folder

    def code(self) -> Iterable[object]:
        return (self._folder,)


def _listing(document: SkillDocument) -> str:
    names = ", ".join(sorted(document.resources))
    return names and f"This skill has these resources, which {_ResourceReader.name} can read: {names}"


class _ResourceReader(Tool):
    name = "read_skill_resource"
    risk = "low"
    idempotent = True
    _one_for_each_skill = True

    def __init__(self, resources: Mapping[str, Callable[[], str]]) -> None:
        self._readers = dict(resources)
        self.digests = {name: digest(read()) for name, read in resources.items()}

    def run(self, resource: str, line: Annotated[int, Field(ge=1)] = 1, column: Annotated[int, Field(ge=1)] = 1) -> str:
        """Read part of one of this skill's resources. If there is more, the last line says where to go on."""
        if (name := resource.removeprefix("./")) not in self._readers:
            raise ToolError(f"This skill has no such resource. {suggest(name, self._readers)}")
        if digest(text := self._readers[name]()) != self.digests[name]:
            raise ToolError(f"{name} has changed since the manifest was made.")
        lines = text.split("\n")
        if line > len(lines) or column > len(lines[line - 1]) + 1:
            raise ToolError(f"That is past the end of the line or of {name}, which has {len(lines)} lines.")
        start = sum(len(each) + 1 for each in lines[: line - 1]) + column - 1
        most = sum(len(each) + 1 for each in lines[: line - 1 + _PAGE_LINES])
        end = min(start + _PAGE_CHARACTERS, most)
        if end >= len(text):
            return text[start:]
        line, column = text.count("\n", 0, end) + 1, end - text.rfind("\n", 0, end)
        return f"{text[start:end]}\n[go on at line {line}, column {column}]"
