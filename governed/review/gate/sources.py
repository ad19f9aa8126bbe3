"""Where the gate reads from: the files on disk, or those of a git ref, which a pull request can't edit."""

from __future__ import annotations

import os
import subprocess
from pathlib import Path, PurePath
from typing import NoReturn, Protocol

from governed import limits
from governed.errors import InputError
from governed.formats.text import decode, inert, read_text
from governed.manifest import Manifest
from governed.manifest.manifest import parse_manifest

_SUFFIXES = (".json", ".yaml", ".yml")
_FETCH = "Fetch it with `git fetch origin BRANCH`; on GitHub, give actions/checkout `fetch-depth: 0`."


class Source(Protocol):
    def read(self, path: str, limit: str = "DOCUMENT_BYTES") -> str: ...

    def files(self, path: str) -> list[str]:
        """All beneath a folder, relative to it. A file gives `["."]`, and what doesn't exist gives nothing."""

    def name(self, path: str) -> str:
        """For messages."""


class Disk:
    def read(self, path: str, limit: str = "DOCUMENT_BYTES") -> str:
        return read_text(path, limit)

    def files(self, path: str) -> list[str]:
        if not os.path.isdir(path):
            return ["."] if os.path.lexists(path) else []
        found = []
        for parent, folders, files in os.walk(path, onerror=_refuse_unlisted):
            for each in (Path(parent, name) for name in folders):
                if each.is_symlink():
                    advice = "Put the files here instead."
                    raise InputError(f"{each}: the gate doesn't follow a link to a folder", advice)
            found += [Path(parent, name).relative_to(path).as_posix() for name in files]
        return found

    def name(self, path: str) -> str:
        return path


def _refuse_unlisted(error: OSError) -> NoReturn:
    """To skip the folder would pass its agents as removed."""
    raise InputError(f"{error.filename}: the folder can't be listed: {error.strerror}")


class GitRef:
    """Paths are as they would be given on disk. No link is followed, since the links on disk are the author's."""

    def __init__(self, ref: str) -> None:
        self._ref = ref
        top = run_git("rev-parse", "--show-toplevel")
        if top.returncode:
            raise InputError(f"--base needs a git repository: {_complaint(top)}", "Run this inside the checkout.")
        self.top = os.fsdecode(top.stdout).rstrip("\n")
        commit = _resolve(ref, warn_if_ambiguous=True)
        if commit.returncode or not ref:
            raise InputError(f"the git ref `{inert(ref)}` can't be read; the clone may be shallow", _FETCH)
        if _is_ambiguous(ref, commit):  # git would prefer a tag, which anyone who can push can make
            advice = "Give its full name, such as refs/remotes/origin/main, or a commit's hash."
            raise InputError(f"several git refs are named `{inert(ref)}`", advice)
        self.commit = commit.stdout.decode().strip()

    def read(self, path: str, limit: str = "DOCUMENT_BYTES") -> str:
        entry = self._entries(path).get(".")
        if entry is None or not entry[0].startswith("100"):
            raise InputError(f"{self.name(path)}: there is no such file", "A link or a submodule doesn't count.")
        if int(self.output("cat-file", "-s", entry[1])) > getattr(limits, limit):
            raise InputError(f"{self.name(path)}: the file {limits.over(limit)}")
        return decode(self.output("cat-file", "blob", entry[1]), self.name(path))

    def files(self, path: str) -> list[str]:
        return list(self._entries(path))

    def name(self, path: str) -> str:
        return f"{self._ref}:{path}"

    def changed_files(self) -> list[str]:
        """Beneath the current folder: those that git tracks on either side, and that differ on disk."""
        listed = self.output("diff", "--name-only", "--no-renames", "--relative", "-z", self.commit, "--")
        return [os.fsdecode(name) for name in listed.split(b"\0") if name]

    def _entries(self, path: str) -> dict[str, tuple[str, str]]:
        """The mode and the object of each file at or beneath the path."""
        inside = PurePath(os.path.relpath(path, self.top))
        if inside.parts[:1] == ("..",):
            raise InputError(f"{path} is outside the repository", "With --base, name a file that git tracks.")
        entries = {}
        for line in self.output("ls-tree", "-rz", "--full-tree", self.commit, "--", inside.as_posix()).split(b"\0"):
            if line:
                details, _, name = os.fsdecode(line).partition("\t")
                mode, _, identifier = details.split()
                entries[PurePath(name).relative_to(inside).as_posix()] = mode, identifier
        return entries

    def output(self, *arguments: str) -> bytes:
        if (done := run_git(*arguments)).returncode:
            raise InputError(f"the git ref `{inert(self._ref)}` can't be read: {_complaint(done)}", _FETCH)
        return done.stdout


def files_in_git(*options: str) -> list[str]:
    """Beneath the current folder, and on disk. `options` are those of `git ls-files`."""
    if (done := run_git("ls-files", "-z", *options)).returncode:
        raise InputError(f"the gate needs a git repository: {_complaint(done)}", "Run this inside one, or `git init`.")
    return sorted({name for name in map(os.fsdecode, done.stdout.split(b"\0")) if os.path.isfile(name)})


def manifests_at(source: Source, path: str) -> dict[str, Manifest]:
    """A file's manifest under ".", or a folder's by their names in it. Each JSON or YAML file there must be one."""
    found = {}
    for name in source.files(path):
        if name == "." or name.lower().endswith(_SUFFIXES):
            file = os.path.normpath(os.path.join(path, name))
            found[name] = parse_manifest(source.read(file, "MANIFEST_BYTES"), source.name(file))
    return found


def _resolve(ref: str, *, warn_if_ambiguous: bool) -> subprocess.CompletedProcess[bytes]:
    setting = f"core.warnAmbiguousRefs={str(warn_if_ambiguous).lower()}"
    return run_git("-c", setting, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")


def _is_ambiguous(ref: str, warned: subprocess.CompletedProcess[bytes]) -> bool:
    """Git gives no status for this, only a warning. Whatever its words, it is what turning the warning off removes."""
    return warned.stderr.count(b"\n") > _resolve(ref, warn_if_ambiguous=False).stderr.count(b"\n")


def run_git(*arguments: str) -> subprocess.CompletedProcess[bytes]:
    command = ["git", "--no-replace-objects", "--literal-pathspecs", *arguments]
    in_english = {**os.environ, "LC_ALL": "C"}
    try:
        return subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, env=in_english, check=False)
    except FileNotFoundError:
        raise InputError("the gate needs git, which isn't installed") from None


def _complaint(done: subprocess.CompletedProcess[bytes]) -> str:
    return inert(done.stderr.decode(errors="replace").strip().partition("\n")[0])
