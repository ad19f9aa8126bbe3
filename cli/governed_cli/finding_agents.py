"""Every agent of a repository, and where the manifest of each belongs. No code of the repository is run."""

from __future__ import annotations

import os
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from pathspec import GitIgnoreSpec

from governed.agent.loading.agent_file import top_level_keys
from governed.errors import InputError
from governed.formats import document
from governed.formats.node import DocumentNode
from governed.formats.notes import holds_private_key
from governed.formats.text import read_text
from governed.review.gate.sources import files_in_git

SUFFIXES = (".yaml", ".yml", ".json")
_MANIFEST_KEYS = {"hash", "semantics"}
_SETTINGS = "pyproject.toml"


@dataclass(frozen=True, slots=True)
class FoundAgent:
    reference: str  # a file, or module:attribute
    profile: str | None
    manifest: str

    def __str__(self) -> str:
        return f"{self.reference} --profile {self.profile}" if self.profile else self.reference


@dataclass(frozen=True, slots=True)
class Inventory:
    agents: Sequence[FoundAgent]
    other_manifests: Sequence[str]  # to which none of them compiles
    private_keys: Sequence[str]  # that git tracks


def take_inventory(exclude: Sequence[str]) -> Inventory:
    """Of the files that git tracks, and those that `git add` would."""
    excluded = GitIgnoreSpec.from_lines(exclude)
    python, folder = _settings()
    agents = [FoundAgent(each, None, _beneath(folder or "manifests", _python_name(each))) for each in python]
    manifests = []
    for file in files_in_git("--cached", "--others", "--exclude-standard"):
        if file.lower().endswith(SUFFIXES) and not excluded.match_file(file):
            keys = _keys_of(file)
            if keys.keys() >= _MANIFEST_KEYS:
                manifests.append(file)
            elif _is_an_agent(keys):
                agents += _profiles_of(file, keys, folder)
    _refuse_clashes(agents)
    tracked = (file for file in files_in_git("--cached") if not excluded.match_file(file))
    others = sorted({*manifests} - {each.manifest for each in agents})
    return Inventory(agents, others, [file for file in tracked if holds_private_key(Path(file))])


def is_a_manifest(file: str) -> bool:
    return _keys_of(file).keys() >= _MANIFEST_KEYS


def _settings() -> tuple[list[str], str | None]:
    """The Python agents, and the folder of all manifests."""
    try:
        project = tomllib.loads(read_text(_SETTINGS)) if os.path.isfile(_SETTINGS) else {}
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{_SETTINGS}: {error}") from None
    node = DocumentNode.of(project.get("tool", {}).get("governed"), f"{_SETTINGS}: tool.governed")
    keys = node.mapping(("agents", "manifests"))
    folder = PurePosixPath(keys["manifests"].text()) if "manifests" in keys else None
    if folder and (folder.is_absolute() or ".." in folder.parts):
        keys["manifests"].fail("name a folder beneath this one")
    return keys["agents"].texts() if "agents" in keys else [], str(folder) if folder else None


def _keys_of(file: str) -> Mapping[str, DocumentNode]:
    """Nothing for a file that our reader refuses, since no agent could be loaded from it."""
    try:
        return document.load(file).mapping()
    except InputError:
        return {}


def _is_an_agent(keys: Mapping[str, DocumentNode]) -> bool:
    """Other programs' files have a `name` and a `version` too, and keys that no agent has."""
    own = keys.keys() - {"name", "version", "$schema"}
    return {"name", "version"} <= keys.keys() and bool(own) and own <= top_level_keys()


def _profiles_of(file: str, keys: Mapping[str, DocumentNode], folder: str | None) -> Iterator[FoundAgent]:
    path = PurePosixPath(file)
    stem = None if path.stem == "agent" else path.stem
    for profile in (None, *(keys["profiles"].mapping() if "profiles" in keys else ())):
        if folder:
            yield FoundAgent(file, profile, _beneath(folder, keys["name"].text(), profile))
        else:
            yield FoundAgent(file, profile, _beneath(path.parent, stem, "manifest", profile))


def _python_name(reference: str) -> str:
    """`billing` for app.billing:agent or app/billing.py:agent, and `billing.clerk` for app.billing:clerk."""
    module, _, attribute = reference.rpartition(":")
    if not module:
        raise InputError(f"{_SETTINGS}: tool.governed.agents: write {reference} as module:attribute")
    stem = re.split(r"[./]", module.removesuffix(".py"))[-1]
    return stem if attribute == "agent" else f"{stem}.{attribute}"


def _beneath(folder: str | PurePosixPath, *words: str | None) -> str:
    name = ".".join(re.sub(r"[^\w.-]", "_", word) for word in words if word)
    return str(PurePosixPath(folder, f"{name}.json"))


def _refuse_clashes(agents: Sequence[FoundAgent]) -> None:
    seen: dict[str, FoundAgent] = {}
    for agent in agents:
        if (other := seen.setdefault(agent.manifest.lower(), agent)) is not agent:
            advice = "Rename one, or list it under `exclude` in the trust file."
            raise InputError(f"{other} and {agent} would both have the manifest {agent.manifest}", advice)
