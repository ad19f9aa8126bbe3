"""Path patterns: where each is anchored, and how a grant and a deny read the same text."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal
from unicodedata import normalize

from governed import limits
from governed.policy import globs
from governed.policy.globs import DEEP, GlobSet, fold
from governed.policy.path_variables import VARIABLE

# "anywhere" is matched from the workspace for a path inside it, and from the root for any other. So a deny of
# `private` doesn't close a workspace that happens to lie under /private.
Anchor = Literal["workspace", "home", "root", "anywhere"]
Names = tuple[str, ...]


@dataclass(frozen=True, slots=True)
class PathPattern:
    anchor: Anchor
    segments: Names

    @classmethod
    @lru_cache(maxsize=2 * limits.RULES)  # reading, matching and comparing all need it
    def parse(cls, text: str, *, deny: bool) -> PathPattern:
        """Raises `ValueError`. A deny reads more broadly than a grant; so does a label."""
        globs.check_pattern(text)
        text = normalize("NFC", text)
        if VARIABLE.search(text):
            return cls._with_variables(text, deny=deny)
        if "${principal" in text:
            raise ValueError("`${principal.NAME}` must be a whole name between slashes")
        if text == "~" or text.startswith("~/"):
            pattern = cls("home", globs.split(text[1:]))
        elif text[0] == "~" and "/" in text:
            raise ValueError("`~name` isn't expanded; write `~/` or the absolute path")
        elif re.match(r"\$\{|\$[A-Z_]+/|%[A-Za-z_]+%", text):
            raise ValueError("variables aren't expanded; write `~/` or the absolute path")
        elif re.match(r"/|[A-Za-z]:/", text):
            pattern = cls("root", globs.split(text))
        elif deny and text != "." and ("/" not in text or text.startswith("**/")):
            pattern = cls("anywhere", (DEEP, *globs.split(text.removeprefix("**/"))))
        else:
            pattern = cls("workspace", globs.split(text))
        return cls(pattern.anchor, globs.beneath(pattern.segments)) if deny else pattern

    @classmethod
    def _with_variables(cls, text: str, *, deny: bool) -> PathPattern:
        """Each stands as a name that is only itself. `path_variables` fills them in."""
        if deny:
            raise ValueError("only a grant can name the principal; write `*` there, to cover everyone's")
        marked = cls.parse(VARIABLE.sub("\ue000", text), deny=False)
        variables = (found[0] for found in VARIABLE.finditer(text))
        return cls(marked.anchor, tuple(next(variables, "") if it == "\ue000" else it for it in marked.segments))


class Workspace:
    """Where a run takes place. All paths are absolute, resolved, and written with `/`.

    `variables` are what each `${principal.NAME}` in a grant stands for in this run.
    """

    def __init__(
        self,
        root: str,
        home: str,
        unreadable: Iterable[str] = (),
        unwritable: Iterable[str] = (),
        variables: Iterable[tuple[str, str]] = (),
    ):
        self.variables = tuple(sorted(variables))
        self.root = root
        self.home = home
        self.unreadable = tuple(sorted(set(unreadable)))
        self.unwritable = tuple(sorted({*unwritable, *self.unreadable}))
        self._roots = names_of(root), names_of(home)
        self._folded_roots = names_of(root, folded=True), names_of(home, folded=True)
        self._protected = {"read": _by_length(self.unreadable), "write": _by_length(self.unwritable)}

    def having(self, variables: Mapping[str, str]) -> Workspace:
        return Workspace(self.root, self.home, self.unreadable, self.unwritable, variables.items())

    def locate(self, path: str, *, folded: bool) -> Location:
        names = names_of(path, folded=folded)
        workspace, home = self._folded_roots if folded else self._roots
        return (
            names,
            names[len(workspace) :] if names[: len(workspace)] == workspace else None,
            names[len(home) :] if names[: len(home)] == home else None,
        )

    def protects(self, access: str, folded: Names) -> bool:
        return any(folded[:length] in places for length, places in self._protected[access])

    def shorten(self, path: str) -> str:
        """The path as a person would write it: relative, when it is inside the workspace."""
        return "." if path == self.root else path.removeprefix(self.root.rstrip("/") + "/")


# One path as names from the root, from the workspace and from home; None where it lies outside.
Location = tuple[Names, Names | None, Names | None]


def names_of(path: str, *, folded: bool = False) -> Names:
    if not path.isascii():
        path = normalize("NFC", path)
    path = (fold(path) if folded else path).strip("/")
    return tuple(path.split("/")) if path else ()


def _by_length(paths: Iterable[str]) -> list[tuple[int, set[Names]]]:
    places: dict[int, set[Names]] = {}
    for path in paths:
        names = names_of(path, folded=True)
        places.setdefault(len(names), set()).add(names)
    return list(places.items())


class PathSet:
    """Grants, matched on a location as it is; or denies, matched on a folded one."""

    def __init__(self, patterns: Iterable[str], *, deny: bool) -> None:
        self.patterns = tuple(patterns)
        sets: dict[Anchor, GlobSet] = {}
        for text in self.patterns:
            pattern = PathPattern.parse(text, deny=deny)
            if pattern.anchor not in sets:
                sets[pattern.anchor] = GlobSet(ignore_case=deny)
            sets[pattern.anchor].add(pattern.segments, text)
        self._sets = list(sets.items())

    def match(self, location: Location) -> str | None:
        """The text of a pattern that matches, if any does."""
        from_root, from_workspace, from_home = location
        for anchor, patterns in self._sets:
            if anchor == "workspace" or (anchor == "anywhere" and from_workspace is not None):
                names = from_workspace
            else:
                names = from_home if anchor == "home" else from_root
            if names is not None and (text := patterns.match(names)):
                return text
        return None

    def missed_for_its_drive(self, path: str) -> str | None:
        """For denies: a pattern from the root that matches `C:/a` only as `/a`."""
        names = names_of(path, folded=True)
        from_root = next((patterns for anchor, patterns in self._sets if anchor == "root"), None)
        if from_root is None or not re.match("[A-Za-z]:", path) or from_root.match(names):
            return None
        return from_root.match(names[1:])
