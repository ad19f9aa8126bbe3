"""What a sandbox refused its program, in words that say what to grant. A program's own error seldom does."""

from __future__ import annotations

import os
from collections.abc import Iterator

from governed.formats.text import quoted
from governed.policy.decide import Decision
from governed.policy.paths import Workspace

_MOST_KEPT = 200
_MOST_TOLD = 5
# Programs try these as a matter of course, and go on without them.
_ROUTINE = ("/proc/", "/sys/", "/dev/", "/etc/", "/run/", "/var/run/")
_OPTIONAL_CACHES = ("__pycache__", ".pytest_cache", "pytest-cache-files-")
# Enough to stage and commit. Hooks and settings, which would run code outside the sandbox, stay closed.
GIT_COMMIT = (
    *(".git/index*", ".git/next-index-*", ".git/objects/**", ".git/refs/**", ".git/logs/**"),
    *(".git/*HEAD", ".git/*.lock", ".git/COMMIT_EDITMSG"),
)
NO_NETWORK = "It tried to use the network. To allow that, add each host to network.allow."
NO_LISTENING = "It tried to listen for connections, which no policy can grant."


class Refusals:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._paths: dict[tuple[str, str], Decision] = {}  # by access and resolved path, the latest last
        self._others: dict[str, None] = {}

    def of_path(self, access: str, path: str, decision: Decision) -> None:
        is_ours = path.startswith(os.path.join(self._workspace.root, ""))
        if (path.startswith(_ROUTINE) and not is_ours) or any(name in path for name in _OPTIONAL_CACHES):
            return
        self._paths.pop((access, path), None)
        self._paths[access, path] = decision
        if len(self._paths) > _MOST_KEPT:
            del self._paths[next(iter(self._paths))]

    def other(self, sentence: str) -> None:
        if len(self._others) < _MOST_TOLD:
            self._others[sentence] = None

    def advice(self) -> str:
        """The latest come first, since a program stops at the one that matters."""
        of_paths = [*dict.fromkeys(self._path_sentences())]
        more = [f"{len(of_paths) - _MOST_TOLD} earlier ones are left out."] if len(of_paths) > _MOST_TOLD else []
        return " ".join([*self._others, *of_paths[:_MOST_TOLD], *more])

    def _path_sentences(self) -> Iterator[str]:
        for (access, path), decision in reversed(self._paths.items()):
            shown = self._workspace.shorten(path)
            refused = f"The sandbox refused to {access} {quoted(shown)}."
            if decision.rule != f"filesystem.{access}":
                yield f"{refused} {decision.advice or 'It belongs to the runtime.'}"
            elif access == "write" and _is_for_a_commit(shown):
                yield f"To let git stage and commit, add {', '.join(map(quoted, GIT_COMMIT))} to filesystem.write."
            elif access == "read" and shown == path and _is_installed(path):
                yield f"{refused} If a program is installed there, add its folder to sandbox.system."
            else:
                yield f"{refused} To allow it, add {quoted(_grant_for(shown, path))} to {decision.rule}."


def _is_for_a_commit(shown: str) -> bool:
    return shown.startswith((".git/index", ".git/objects/", ".git/refs/", ".git/logs/", ".git/COMMIT_EDITMSG"))


def _is_installed(path: str) -> bool:
    return any(part in ("bin", "lib", "lib64", "node_modules", "site-packages") for part in path.split("/"))


def _grant_for(shown: str, path: str) -> str:
    """A toolchain that needs one file of its own folder needs them all."""
    names = shown.split("/")
    for depth, name in enumerate(names, 1):
        if name in (".venv", "node_modules"):
            return "/".join([*names[:depth], "**"])
    return f"{shown}/**".removeprefix("./") if os.path.isdir(path) else shown
