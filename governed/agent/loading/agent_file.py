"""Reads an agent file. The files and modules that it names are relative to it."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol, TypeVar

from governed.agent.budget import read_budget
from governed.agent.compile.defining_files import declared_in
from governed.agent.loading.importing import import_object
from governed.agent.skills.knowledge import Knowledge
from governed.agent.skills.skill import Skill
from governed.agent.skills.skill_library import SkillLibrary
from governed.agent.skills.tool_skill import tool_skill
from governed.errors import BuildError, suggest, whereabouts
from governed.formats import document
from governed.formats.node import DocumentNode
from governed.formats.text import inert
from governed.memory.memory_key import read_memory
from governed.models.providers.model_key import read_model
from governed.policy.arguments import name_matches
from governed.policy.policy import Policy, policy_from_node
from governed.sandbox.settings import read_settings
from governed.tools.built_in import BUILT_IN
from governed.tools.declaring import Tool
from governed.tools.toolset import ToolSet

Readers = dict[str, Callable[[DocumentNode], Any]]
Built = TypeVar("Built")

_SOURCES = ("mcp", "a2a")


class Sources(Protocol):
    """Reads a key whose tools run elsewhere. The code for each is in a layer above, and is found as an entry point."""

    def __call__(self, node: DocumentNode, reader: Reader) -> Iterable[Tool]: ...


def read_keys(
    file: str | os.PathLike[str], profile: str | None
) -> tuple[DocumentNode, dict[str, DocumentNode], Reader]:
    """The whole file, its top-level keys under the profile, and a reader for them. Nothing is imported yet."""
    root = document.load(file)
    _refuse_other_kinds(root, os.fspath(file))
    root.require_version("agent")
    reader = Reader(Path(file))
    known = (*reader.agent_keys(), *_SOURCES)
    keys = dict(root.mapping((*known, "version", "$schema", "profiles"), required=("name",)))
    profiles = {name: node.mapping(known) for name, node in _profiles(root).items()}
    if profile is not None:
        if profile not in profiles:
            raise BuildError(f"{os.fspath(file)}: there is no profile `{inert(profile)}`", suggest(profile, profiles))
        keys |= profiles[profile]
    return root, keys, reader


def top_level_keys() -> set[str]:
    return {*Reader(Path()).agent_keys(), *_SOURCES, "profiles"}


def read_agent(file: str | os.PathLike[str], profile: str | None, build: Callable[..., Built]) -> Built:
    """`build` is `Agent`, which takes the file's keys as its arguments."""
    root, keys, reader = read_keys(file, profile)
    for key in (key for key in _SOURCES if key in keys):
        with placed(keys[key]):
            reader.offer(_sources(key)(keys[key], reader))
    arguments = _read(keys, reader.agent_keys())
    if "skill_library" in arguments:
        arguments["skills"] = [*arguments.get("skills", ()), *arguments.pop("skill_library")]
    with placed(root), declared_in(file, *_policy_files(root, reader.folder)):
        return build(**arguments, lookups=reader.offered)


def _policy_files(root: DocumentNode, folder: Path) -> list[Path]:
    """Those of every profile, since the others define the agent too."""
    variants = [each.mapping() for each in (root, *_profiles(root).values())]
    items = [item for each in variants if "policy" in each for item in each["policy"].items()]
    return [folder / item.value for item in items if isinstance(item.value, str)]


def _refuse_other_kinds(root: DocumentNode, file: str) -> None:
    """The files that lie beside an agent's are easily named in its place."""
    keys = root.mapping().keys()
    if {"hash", "semantics"} <= keys:
        raise BuildError(f"{file}: this is a manifest, not an agent file", "Name the agent that compiles to it.")
    if "name" not in keys and keys & {"filesystem", "network", "commands", "approvals", "labels", "flows"}:
        raise BuildError(f"{file}: this is a policy, not an agent file", "Name the agent whose `policy` it is.")


class Reader:
    def __init__(self, file: Path) -> None:
        self.file = file
        self.folder = file.parent
        self.offered = ToolSet()  # by MCP servers and remote agents

    def offer(self, tools: Iterable[Tool]) -> None:
        self.offered += list(tools)

    def agent_keys(self) -> Readers:
        """How to read each key. All but `skill_library` are arguments of `Agent`."""
        return {
            "name": DocumentNode.text,
            "instructions": DocumentNode.texts,
            "model": read_model,
            "proxy": DocumentNode.text,
            "sandbox": read_settings,
            "policy": self.policies,
            "budget": read_budget,
            "skills": self.skills,
            "tools": self.tools,
            "interceptors": self.codes,
            "hooks": self.codes,
            "guardrails": self.codes,
            "listeners": self.codes,
            "input": self.code,
            "output": self.code,
            "router": self.code,
            "memory": self.memory,
            "skill_library": self.library,
        }

    def skills(self, node: DocumentNode) -> list[Skill]:
        readers: Readers = {
            "description": DocumentNode.text,
            "instructions": DocumentNode.texts,
            "tools": self.tools,
            "policy": self.policies,
            "function": self.code,
            "tool": self.tools,
            "children": self.codes,
        }
        skills = []
        for name, skill in node.mapping().items():
            with placed(skill):
                arguments = _read(skill.mapping(readers), readers)
                skills.append(tool_skill(name, **arguments) if "tool" in arguments else Skill(name, **arguments))
        return skills

    def library(self, node: DocumentNode) -> list[Skill]:
        readers: Readers = {
            "from": DocumentNode.texts,
            "use": DocumentNode.texts,
            "tools": self.tools,
            "policy": self.policies,
        }
        arguments = _read(node.mapping(readers, required=("from",)), readers)
        with placed(node):
            return SkillLibrary(*(self.folder / name for name in arguments.pop("from")), **arguments).prepare()

    def tools(self, node: DocumentNode) -> list[ToolSet]:
        found = []
        for item in node.items():
            with placed(item):
                if isinstance(item.value, dict):
                    found.append(ToolSet(self.knowledge(item)))
                else:
                    found.append(ToolSet(self.code(item)) if ":" in item.text() else self.named(item.text()))
        return found

    def named(self, pattern: str) -> ToolSet:
        """A built-in tool, or those on offer under a name in which `*` is any text."""
        if matched := [each for each in self.offered if name_matches(pattern, each.name)]:
            return ToolSet(matched)
        if self.offered and pattern not in BUILT_IN:
            known = [*BUILT_IN, *(each.name for each in self.offered)]
            raise BuildError(f"no tool is named `{inert(pattern)}`", suggest(pattern, known))
        return ToolSet(pattern)

    def knowledge(self, node: DocumentNode) -> Knowledge:
        keys = node.mapping(("knowledge", "description", "text", "file"), required=("knowledge", "description"))
        if ("text" in keys) == ("file" in keys):
            node.fail("knowledge needs either `text` or `file`")
        content = keys["text"].text() if "text" in keys else self.folder / keys["file"].text()
        with declared_in(self.file):
            return Knowledge(keys["knowledge"].text(), keys["description"].text(), content)

    def memory(self, node: DocumentNode) -> Any:
        with placed(node):
            return self.code(node) if isinstance(node.value, str) and ":" in node.value else read_memory(node)

    def policies(self, node: DocumentNode) -> list[Policy]:
        found = []
        for item in node.items():
            if not isinstance(item.value, str):
                found.append(policy_from_node(item))
            elif (file := self.folder / item.value).is_file():
                found.append(Policy.load(file))
            else:
                item.fail(
                    f"the policy file {inert(str(file))} doesn't exist", "Its name is relative to the agent file."
                )
        return found

    def codes(self, node: DocumentNode) -> list[Any]:
        return [self.code(item) for item in node.items()]

    def code(self, node: DocumentNode) -> Any:
        with placed(node):
            return import_object(node.text(), self.folder)


def _profiles(root: DocumentNode) -> dict[str, DocumentNode]:
    return keys["profiles"].mapping() if "profiles" in (keys := root.mapping()) else {}


def _sources(key: str) -> Sources:
    from importlib.metadata import entry_points

    for entry in entry_points(group="governed.sources", name=key):
        if entry.dist and entry.dist.name == "governed-runtime":
            read: Sources = entry.load()
            return read
    raise BuildError(f"`{key}` works only once Governed is installed", "Run `pip install .` in a checkout of it.")


def _read(keys: dict[str, DocumentNode], readers: Readers) -> dict[str, Any]:
    return {key: read(keys[key]) for key, read in readers.items() if key in keys}


@contextmanager
def placed(node: DocumentNode) -> Iterator[None]:
    """Gives the node's place to an error that has none of its own."""
    try:
        yield
    except BuildError as error:
        if whereabouts(error).line:
            raise
        raise (node.key_place or node.place).error(error.message, error.advice) from error.__cause__
