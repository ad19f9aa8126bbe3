"""A `SKILL.md`'s `allowed-tools`, which is often written with the names of Claude Code's tools."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from governed.policy.commands import parse_command

_OURS = {
    "Read": ("read_file",),
    "Grep": ("search_files",),
    "Glob": ("list_directory",),
    "LS": ("list_directory",),
    "Write": ("write_file", "create_directories"),
    "Edit": ("edit_file",),
    "MultiEdit": ("edit_file",),
    "Bash": ("run_command",),
    "WebFetch": ("fetch",),
}


@dataclass(frozen=True, slots=True)
class AllowedTools:
    names: frozenset[str]
    commands: Sequence[str] | None  # what `run_command` is narrowed to, if it is


def allowed_by(written: Sequence[str]) -> AllowedTools:
    """A restriction that has no equal here, such as `Read(./src/**)`, allows nothing."""
    names = set(written)
    for name in written:
        names.update(_OURS.get(name, ()))
        if served := re.fullmatch(r"mcp__(.+?)__(.+)", name):
            names.add(f"{served[1]}_{served[2]}")
    commands = [pattern for name in written if (pattern := _command_in(name))]
    if "run_command" in names or not commands:
        return AllowedTools(frozenset(names), None)
    return AllowedTools(frozenset({*names, "run_command"}), commands)


def _command_in(name: str) -> str | None:
    """`Bash(git diff:*)` and `Bash(git diff *)` are our `git diff **`."""
    if found := re.fullmatch(r"Bash\(([^*]+?)([: ]\*)?\)", name):
        pattern = f"{found[1]} **" if found[2] else found[1]
        with suppress(ValueError):
            parse_command(pattern)
            return pattern
    return None
