"""Command rules: argument vectors, in which `*` is any one argument and a final `**` is all the rest."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable, Sequence

from governed.policy import globs

ONE, REST = "*", "**"
_SHELL = {"|", "||", "&", "&&", ";", ">", ">>", "<"}


def parse_command(text: str) -> tuple[str, ...]:
    """Raises `ValueError`. Quote an argument that holds a space."""
    globs.check_pattern(text)
    words = tuple(shlex.split(text))
    if not words or not words[0] or "*" in words[0] or "/" in words[0]:
        raise ValueError("it must start with a program's name, which is looked up in the system folders")
    if REST in words[:-1]:
        raise ValueError("`**` may stand only at the end")
    if any("*" in word and word not in (ONE, REST) for word in words):
        raise ValueError("`*` stands for one whole argument, not for a part of one")
    if _SHELL.intersection(words):
        raise ValueError("a command is an argument vector, so pipes and redirections have no meaning")
    return words


def pattern_for(argv: Sequence[str]) -> str:
    """A rule to suggest: the program and its subcommand, with any further arguments. Empty if there is none."""
    words = [argv[0], *(word for word in argv[1:2] if re.fullmatch(r"[a-z][a-z-]*", word))]
    if not re.fullmatch(r"[\w.+-]+", argv[0]):
        return ""
    return " ".join([*words, REST] if len(argv) > len(words) else words)


class CommandSet:
    def __init__(self, patterns: Iterable[str]) -> None:
        self.patterns = tuple(patterns)
        self.texts = frozenset(self.patterns)
        self._by_program: dict[str, list[tuple[tuple[str, ...], str]]] = {}
        for text in self.patterns:
            words = parse_command(text)
            self._by_program.setdefault(words[0], []).append((words, text))

    def match(self, argv: Sequence[str]) -> str | None:
        for words, text in self._by_program.get(argv[0], ()) if argv else ():
            fixed = words[:-1] if words[-1] == REST else words
            fits = len(argv) >= len(fixed) if words[-1] == REST else len(argv) == len(fixed)
            if fits and all(word in (ONE, argument) for word, argument in zip(fixed, argv, strict=False)):
                return text
        return None
