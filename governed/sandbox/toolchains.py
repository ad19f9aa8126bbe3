"""What common toolchains need in order to work in a sandbox. Nothing here lets a program reach more."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace

from governed.policy.globs import DEEP
from governed.policy.paths import PathPattern
from governed.policy.regions import denies_of
from governed.sandbox.program import Sandbox

# Each stands only where the policy passes no variable of that name. `$HOME` is the scratch home.
_VARIABLES = {
    "PYTEST_ADDOPTS": "-o 'cache_dir=$HOME/.cache/pytest'",
    "MYPY_CACHE_DIR": "$HOME/.cache/mypy",
    "RUFF_CACHE_DIR": "$HOME/.cache/ruff",
    "UV_CACHE_DIR": "$HOME/.cache/uv",
    "UV_LINK_MODE": "copy",
    "npm_config_cache": "$HOME/.npm",
    "npm_config_update_notifier": "false",
    "GIT_OPTIONAL_LOCKS": "0",  # or `git status` would try to write the index
}
# A repository's own settings come before these, and so do GIT_AUTHOR_NAME and its kin.
_GIT_SETTINGS = """\
[user]
name = Agent
email = agent@governed.invalid
[core]
excludesFile = ~/.gitignore
attributesFile = ~/.gitattributes
[maintenance]
auto = false
[gc]
auto = 0
"""
_GIT_OPTIONS_WITH_VALUES = ("-C", "-c", "--git-dir", "--work-tree", "--namespace")


def for_toolchains(argv: Sequence[str], sandbox: Sandbox) -> tuple[list[str], Sandbox]:
    """Git fails at the first file that it can't read, so it is told to pass over those that are denied."""
    denied = _denied_in_workspace(sandbox)
    quoted = ['"' + pattern.replace("\\", "\\\\").replace('"', '\\"') + '"' for pattern in denied]
    home_files = {
        ".gitconfig": _GIT_SETTINGS,
        ".gitignore": "".join(f"/{pattern}\n" for pattern in denied),
        ".gitattributes": "".join(f"{pattern} -diff\n" for pattern in quoted),
    }
    exclusions = [f":(top,exclude,glob,icase){pattern}" for pattern in denied] if _is_git_diff(argv) else []
    return [*argv, *exclusions], replace(sandbox, defaults=_VARIABLES, home_files=home_files)


def _denied_in_workspace(sandbox: Sandbox) -> list[str]:
    """As git spells them: each denied name, and all beneath it."""
    patterns = [PathPattern.parse(text, deny=True) for text in denies_of(sandbox.layers)]
    relative = [each.segments for each in patterns if each.anchor in ("workspace", "anywhere")]
    named = ["/".join(names[:-1] if names[-1:] == (DEEP,) else names) for names in relative]
    return [spelling for name in named if name and name.isprintable() for spelling in (name, f"{name}/**")]


def _is_git_diff(argv: Sequence[str]) -> bool:
    """One of a work tree, and not of two files or two blobs, which takes no list of paths."""
    if not argv or os.path.basename(argv[0]) != "git":
        return False
    words = list(argv[1:])
    while words and words[0].startswith("-"):
        del words[: 2 if words[0] in _GIT_OPTIONS_WITH_VALUES else 1]
    names_blobs = any(":" in word[1:] for word in words if not word.startswith(("-", ":")))
    return words[:1] == ["diff"] and "--no-index" not in words and not names_blobs
