"""Answers held calls about paths, where the policy grants what Landlock can't express.

A call that the policy allows is made here, on the resolved path and following no link. Any other call goes on to
Landlock, which grants no more than the policy. Landlock knows nothing of modes, times and owners, so those never go on.
"""

from __future__ import annotations

import errno
import os
import stat
import struct
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from governed.policy.decide import ALLOW
from governed.policy.gather import resolve
from governed.sandbox import kernel
from governed.sandbox.notices import SyscallNotice, signed
from governed.sandbox.refusals import Refusals
from governed.sandbox.survey import Survey, is_beneath
from governed.sandbox.syscalls import NUMBERS

_HERE = kernel.AT_FDCWD
_AT_NO_FOLLOW, _AT_REMOVE_FOLDER, _NO_REPLACE = 0x100, 0x200, 1
_PASSED_FLAGS = os.O_ACCMODE | os.O_CREAT | os.O_EXCL | os.O_TRUNC | os.O_APPEND | os.O_DIRECTORY | os.O_SYNC
_MOST_MOVED = 10_000  # entries of a folder that is renamed


@dataclass(frozen=True, slots=True)
class _Place:
    given: str
    resolved: str


class Files:
    def __init__(self, survey: Survey, system: Sequence[str], scratch: str, refusals: Refusals) -> None:
        self._survey = survey
        self._refusals = refusals
        self._system = frozenset(system)
        self._scratch = scratch
        self._readable = frozenset([*survey.readable, *system, scratch])
        self._writable = frozenset([*survey.writable, scratch])

    def answer(self, notice: SyscallNotice) -> None:
        """Raises `OSError` for the caller."""
        a, b, c, d, e, _ = notice.arguments
        match notice.name:
            case "open" | "openat":
                self._open(notice, *((_HERE, a, b, c) if notice.name == "open" else (a, b, c, d)))
            case "creat":
                self._open(notice, _HERE, a, os.O_CREAT | os.O_WRONLY | os.O_TRUNC, b)
            case "truncate":
                self._truncate(notice, a, b)
            case "mkdir" | "mkdirat":
                self._make_folder(notice, *((_HERE, a, b) if notice.name == "mkdir" else (a, b, c)))
            case "unlink" | "rmdir":
                self._remove(notice, _HERE, a, is_folder=notice.name == "rmdir")
            case "unlinkat":
                self._remove(notice, a, b, is_folder=bool(c & _AT_REMOVE_FOLDER))
            case "rename":
                self._rename(notice, (_HERE, a), (_HERE, b), 0)
            case "renameat" | "renameat2":
                self._rename(notice, (a, b), (c, d), signed(e) if notice.name == "renameat2" else 0)
            case "symlink" | "symlinkat":
                self._link(notice, *((a, _HERE, b) if notice.name == "symlink" else (a, b, c)))
            case "link" | "linkat":
                notice.proceed()
            case "chmod" | "fchmodat":
                self._set_mode(notice, *((_HERE, a, b) if notice.name == "chmod" else (a, b, c)))
            case "fchmod":
                self._set_mode(notice, a, 0, b)
            case "chown" | "lchown":
                self._keep_owner(notice, _HERE, a, (b, c), follow=notice.name == "chown")
            case "fchown":
                self._keep_owner(notice, a, 0, (b, c), follow=True)
            case "fchownat":
                self._keep_owner(notice, a, b, (c, d), follow=not e & _AT_NO_FOLLOW)
            case "utimensat":
                self._set_times(notice, a, b, c, d)
            case _:
                notice.fail(errno.ENOSYS)

    def _open(self, notice: SyscallNotice, folder: int, path: int, flags: int, mode: int) -> None:
        if flags & os.O_PATH or flags & os.O_TMPFILE == os.O_TMPFILE:
            return notice.proceed()
        reads = flags & os.O_ACCMODE != os.O_WRONLY
        writes = bool(flags & (os.O_ACCMODE | os.O_CREAT | os.O_TRUNC))
        if not writes and self._is_in_system(notice, path):  # most of all that a program opens
            return notice.proceed()
        place = self._place(notice, folder, path, follow=not flags & (os.O_NOFOLLOW | os.O_EXCL))
        if place is None or _is_under(place.resolved, self._writable if writes else self._readable):
            return notice.proceed()
        if (writes and not self._grants("write", place)) or (reads and not self._grants("read", place)):
            return notice.proceed()
        mode = _masked(notice, mode) if flags & os.O_CREAT else 0
        opened = kernel.open_exactly(place.resolved, flags & _PASSED_FLAGS | os.O_NONBLOCK | os.O_NOCTTY, mode)
        try:
            if stat.S_IFMT(os.fstat(opened).st_mode) not in (stat.S_IFREG, stat.S_IFDIR):
                return notice.fail(errno.EACCES)
            os.set_blocking(opened, True)
            return notice.give(opened, flags)
        finally:
            os.close(opened)

    def _truncate(self, notice: SyscallNotice, path: int, length: int) -> None:
        """Never passed on, since an older Landlock would let it through."""
        place = self._place(notice, _HERE, path, follow=True)
        if place is None or not self._grants("write", place):
            return notice.fail(errno.EACCES)
        with kernel.pinned(place.resolved) as file:
            os.truncate(f"/proc/self/fd/{file}", length)
        return notice.succeed()

    def _make_folder(self, notice: SyscallNotice, folder: int, path: int, mode: int) -> None:
        if not (place := self._ours_to_write(notice, folder, path)):
            return notice.proceed()
        with _parent(place) as (parent, name):
            os.mkdir(name, _masked(notice, mode), dir_fd=parent)
        return notice.succeed()

    def _remove(self, notice: SyscallNotice, folder: int, path: int, *, is_folder: bool) -> None:
        if not (place := self._ours_to_write(notice, folder, path)):
            return notice.proceed()
        with _parent(place) as (parent, name):
            (os.rmdir if is_folder else os.unlink)(name, dir_fd=parent)
        return notice.succeed()

    def _link(self, notice: SyscallNotice, target: int, folder: int, path: int) -> None:
        place = self._ours_to_write(notice, folder, path)
        # A link in the way of a closed path would lead whoever uses that path to files that aren't closed.
        if not place or self._survey.leads_to_closed(place.resolved, "write"):
            return notice.proceed()
        with _parent(place) as (parent, name):
            os.symlink(notice.text(target), name, dir_fd=parent)
        return notice.succeed()

    def _rename(self, notice: SyscallNotice, source: tuple[int, int], target: tuple[int, int], flags: int) -> None:
        old, new = (self._place(notice, *each, follow=False) for each in (source, target))
        if old is None or new is None or flags & ~_NO_REPLACE:
            return notice.proceed()
        if _is_under(old.resolved, self._writable) and _is_under(new.resolved, self._writable):
            return notice.proceed()
        if not self._may_move(old, new) or self._survey.leads_to_closed(new.resolved, "write"):
            return notice.fail(errno.EACCES)
        with _parent(old) as (old_parent, old_name), _parent(new) as (new_parent, new_name):
            if stat.S_ISDIR(os.lstat(old_name, dir_fd=old_parent).st_mode):
                self._check_contents(old.resolved, new.resolved)
            names = os.fsencode(old_name), os.fsencode(new_name)
            kernel.syscall(NUMBERS["renameat2"], old_parent, names[0], new_parent, names[1], flags)
        return notice.succeed()

    def _may_move(self, old: _Place, new: _Place) -> bool:
        becomes_readable = self._allows("read", new) and not self._allows("read", old)
        return self._grants("write", old) and self._grants("write", new) and not becomes_readable

    def _check_contents(self, old: str, new: str) -> None:
        """After EXDEV, `mv` copies and removes entry by entry."""
        # A Landlock rule travels with its folder, and what Landlock grants whole can change during this check.
        if _overlaps(old, self._writable):
            raise OSError(errno.EXDEV, "it is granted whole")
        readable = self._survey.read_roots
        if _overlaps(old, readable) and not is_beneath(new, readable):
            raise OSError(errno.EXDEV, "whatever came into it would be readable")
        pending, count = [old], 0
        while pending:
            with os.scandir(pending.pop()) as entries:
                for entry in entries:
                    moved = new + entry.path.removeprefix(old)
                    if not self._may_move(_Place(entry.path, entry.path), _Place(moved, moved)):
                        raise OSError(errno.EACCES, "it holds something that may not move")
                    if (count := count + 1) > _MOST_MOVED:
                        raise OSError(errno.EXDEV, "it is too large to check")
                    if entry.is_dir(follow_symlinks=False):
                        pending.append(entry.path)

    def _set_mode(self, notice: SyscallNotice, folder: int, path: int, mode: int) -> None:
        with self._changing(notice, folder, path, follow=True) as file:
            os.chmod(file, mode & 0o777)
        notice.succeed()

    def _keep_owner(self, notice: SyscallNotice, folder: int, path: int, ids: tuple[int, int], *, follow: bool) -> None:
        """No owner changes. But `tar` and `cp -p` ask for the one that a file has already."""
        with self._changing(notice, folder, path, follow=follow) as file:
            status = os.stat(file)
        if signed(ids[0]) not in (-1, status.st_uid) or signed(ids[1]) not in (-1, status.st_gid):
            raise OSError(errno.EPERM, "it would change")
        notice.succeed()

    def _set_times(self, notice: SyscallNotice, folder: int, path: int, address: int, flags: int) -> None:
        times = struct.pack("32s", notice.read(address, 32)) if address else None
        with self._changing(notice, folder, path, follow=not flags & _AT_NO_FOLLOW) as file:
            kernel.syscall(NUMBERS["utimensat"], _HERE, file.encode(), times, 0)
        notice.succeed()

    @contextmanager
    def _changing(self, notice: SyscallNotice, folder: int, path: int, *, follow: bool) -> Iterator[str]:
        place = self._place(notice, folder, path, follow=follow)
        if place is None or not self._grants("write", place):
            raise OSError(errno.EPERM, "it isn't granted")
        with kernel.pinned(place.resolved) as file:
            yield f"/proc/self/fd/{file}"

    def _ours_to_write(self, notice: SyscallNotice, folder: int, path: int) -> _Place | None:
        place = self._place(notice, folder, path, follow=False)
        if place is None or _is_under(place.resolved, self._writable):
            return None
        makes = notice.name.startswith(("mkdir", "symlink"))
        is_idle = makes == os.path.lexists(place.resolved)  # as in `mkdir -p` and `rm -f`
        is_granted = self._allows("write", place) if is_idle else self._grants("write", place)
        return place if is_granted else None

    def _is_in_system(self, notice: SyscallNotice, address: int) -> bool:
        try:
            path = notice.text(address)
        except (OSError, OverflowError):
            return False
        return ".." not in path and _is_under(path, self._system)

    def _grants(self, access: str, place: _Place) -> bool:
        """`_allows`, for what the program asked to do. A refusal that may have stopped it is noted."""
        if self._allows(access, place):
            return True
        decision = self._survey.decide(access, place.given, place.resolved)
        if decision.verdict is not ALLOW and (access == "write" or os.path.exists(place.resolved)):
            self._refusals.of_path(access, place.resolved, decision)
        return False

    def _allows(self, access: str, place: _Place) -> bool:
        return is_beneath(place.resolved, [self._scratch]) or self._survey.allows(access, place.given, place.resolved)

    def _place(self, notice: SyscallNotice, folder: int, address: int, *, follow: bool) -> _Place | None:
        """With no address, the descriptor itself is meant. None if the path is nothing that a policy could grant."""
        try:
            path = notice.text(address) if address else ""
            if address and not path:
                return None
            if path.startswith(("/proc/self/", "/dev/fd/")):
                path = f"/proc/{notice.pid}/" + path.removeprefix("/proc/self/").removeprefix("/dev/")
            if not path.startswith("/"):
                link = "cwd" if signed(folder) == _HERE else f"fd/{signed(folder)}"
                path = os.path.join(os.readlink(f"/proc/{notice.pid}/{link}"), path)
            if not path.startswith("/") or path.startswith("/dev/"):
                return None
            parent, name = os.path.split(path.rstrip("/"))
            if follow or name in ("", ".", ".."):
                return _Place(*resolve(path, self._survey.workspace))
            given, _ = resolve(path, self._survey.workspace)
            return _Place(given, os.path.join(resolve(parent, self._survey.workspace)[1], name))
        except (OSError, ValueError, OverflowError):
            return None


def _is_under(path: str, roots: frozenset[str]) -> bool:
    while path and path not in roots:
        path = path.rpartition("/")[0]
    return bool(path)


def _overlaps(path: str, roots: Iterable[str]) -> bool:
    return any(is_beneath(root, [path]) or is_beneath(path, [root]) for root in roots)


@contextmanager
def _parent(place: _Place) -> Iterator[tuple[int, str]]:
    folder, name = os.path.split(place.resolved)
    with kernel.pinned(folder) as descriptor:
        yield descriptor, name


def _masked(notice: SyscallNotice, mode: int) -> int:
    return mode & 0o777 & ~notice.octal("status", "Umask")
