"""Skills that are written as documents: the loader protocol, and the loader of `SKILL.md` folders."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import Protocol

from governed import limits
from governed.errors import BuildError
from governed.formats.node import DocumentNode, Place
from governed.formats.text import inert, read_text

_FILE_IN_ANY_CASE = "[Ss][Kk][Ii][Ll][Ll].[Mm][Dd]"
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^(?:---|\.\.\.)[ \t]*$", re.S | re.M)
_PLAIN_VALUE = re.compile(r"^([\w-]+):[ \t]+(?![\"'|>\[{\s#])(.+(?:\n[ \t]+\S.*)*)", re.M)
_TOOL = re.compile(r"[^\s,(]+(?:\([^)]*\)?)?")


@dataclass(frozen=True, slots=True)
class SkillDocument:
    """One skill of a library, as its loader gives it."""

    instructions: str
    allowed_tools: Sequence[str] | None = None  # None doesn't narrow
    resources: Mapping[str, Callable[[], str]] = field(default_factory=dict)  # what reads each one's text, by name


class SkillLoader(Protocol):
    """Serves a library's skills from somewhere other than a folder."""

    def metadata(self) -> Mapping[str, str]:
        """The description of each skill that it has, by name."""

    def load(self, name: str) -> SkillDocument:
        """Called only for the skills that are used."""


class SkillFolder:
    """A folder that holds a `SKILL.md`, or whose subfolders do."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder)
        self._files: dict[str, Path] = {}

    def metadata(self) -> Mapping[str, str]:
        if not self.folder.is_dir():
            raise BuildError(f"the skills folder {self.folder} doesn't exist")
        descriptions, self._files = {}, {}
        for file in _skill_files(self.folder):
            front = _parse(file)[0]
            keys = front.mapping(required=("description",))
            name = keys["name"].text() if "name" in keys else file.resolve().parent.name
            if self._files.setdefault(name, file) != file:
                front.fail(f"the skill {name} is also in {self._files[name]}")
            descriptions[name] = " ".join(keys["description"].text().split())
        return descriptions

    def load(self, name: str) -> SkillDocument:
        file = self._files[name]
        front, body = _parse(file)
        allowed = _allowed_tools(front)
        tools = None if allowed is None else [each for text in allowed.texts() for each in _TOOL.findall(text)]
        folder = file.absolute().parent
        others = (each for each in _text_files(folder) if each != folder / file.name)
        resources = {each.relative_to(folder).as_posix(): partial(read_text, each) for each in others}
        return SkillDocument(body, tools, resources)


def _skill_files(folder: Path) -> list[Path]:
    """The name may be in any letter case, as it may on macOS and Windows. In one folder, `SKILL.md` comes first."""
    own = sorted(file for file in folder.glob(_FILE_IN_ANY_CASE) if file.is_file())[:1]
    if own and own[0].name == "SKILL.md":
        return own
    by_folder: dict[Path, Path] = {}
    for file in sorted(folder.glob(f"*/{_FILE_IN_ANY_CASE}")):
        by_folder.setdefault(file.parent, file)
    return [*own, *by_folder.values()]


def _allowed_tools(front: DocumentNode) -> DocumentNode | None:
    """Other keys belong to other programs, and are skipped. But to skip this one would give the skill every tool."""
    found = None
    for key, value in front.mapping().items():
        letters = re.sub(r"[^a-z]", "", key.lower())
        where = value.key_place or value.place
        if letters == "allowedtools":
            if found is not None:
                raise where.error(f"`{inert(key)}` repeats `allowed-tools`", "Keep one of them.")
            found = value
        elif letters == "disallowedtools":
            raise where.error(f"`{inert(key)}` isn't supported", "List what it may use in `allowed-tools`.")
        elif get_close_matches(letters, ["allowedtools"], cutoff=0.8):
            raise where.error(f"unknown key `{inert(key)}`", "Did you mean `allowed-tools`?")
    return found


def _parse(file: Path) -> tuple[DocumentNode, str]:
    from governed.formats import document

    text = read_text(file)
    if not (found := _FRONT_MATTER.match(text)):
        raise Place(str(file), 1).error(
            "there is no front matter", "Start with `name` and `description` between `---` lines."
        )
    front = "\n" * text.count("\n", 0, found.start(1)) + found[1]
    try:
        node = document.parse(front, str(file))
    except BuildError:  # people write `description: Use when: reviewing`, and other tools accept it
        node = document.parse(_PLAIN_VALUE.sub(_quoted, front), str(file))
    return node, text[found.end() :].strip()


def _quoted(found: re.Match[str]) -> str:
    return f"{found[1]}: {json.dumps(' '.join(found[2].split()), ensure_ascii=False)}" + "\n" * found[2].count("\n")


def _text_files(folder: Path) -> Iterator[Path]:
    """The text files, apart from hidden ones, links, and what editors and Python leave behind."""
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".") and name != "__pycache__"]
        for file in (Path(parent, name) for name in files if not name.startswith(".") and not name.endswith("~")):
            if file.is_file() and not file.is_symlink() and _is_text(file):
                yield file


def _is_text(file: Path) -> bool:
    try:
        return file.stat().st_size <= limits.DOCUMENT_BYTES and "\0" not in read_text(file)
    except BuildError:
        return False
