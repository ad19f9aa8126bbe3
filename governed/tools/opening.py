"""Opens a path that the guard has resolved, without following links again.

A link that appears between the decision and the opening makes the opening fail.
"""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from governed import limits
from governed.errors import ToolError
from governed.formats.text import quoted
from governed.tools.context import Context

READ_BYTES = 2 * limits.TOOL_RESULT_BYTES + 8  # of a file or a response: enough that the guard cuts it, and says so
_BY_DESCRIPTOR = os.open in os.supports_dir_fd
_NO_LINK = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)
_FOLDER = getattr(os, "O_DIRECTORY", 0) | _NO_LINK
_PASS_THROUGH = _FOLDER | getattr(os, "O_PATH", 0)  # needs no right to list the folder


@contextmanager
def explained(context: Context, path: Path) -> Iterator[None]:
    """Turns the system's errors into the model's terms."""
    try:
        yield
    except OSError as error:
        cause = "it has become a link" if error.errno == errno.ELOOP else error.strerror
        raise ToolError(f"{quoted(shown(context, path))}: {cause}") from None


def shown(context: Context, path: Path) -> str:
    return context._require_permit().workspace.shorten(path.as_posix())


def open_file(path: Path, flags: int) -> BinaryIO:
    """A regular file only: a pipe or a device could block for ever."""
    with _parent_of(path) as (folder, name):
        descriptor = os.open(name, flags | _NO_LINK, 0o666, dir_fd=folder)
    mode = os.fstat(descriptor).st_mode
    if not stat.S_ISREG(mode):
        os.close(descriptor)
        raise OSError(errno.EINVAL, "it is a folder" if stat.S_ISDIR(mode) else "it isn't a regular file")
    return os.fdopen(descriptor, "r+b" if flags & os.O_RDWR else "wb" if flags & os.O_WRONLY else "rb")


def entries_of(path: Path) -> list[tuple[str, bool, bool]]:
    """Each entry's name, whether it is a folder, and whether it is a link."""

    def listed(folder: int | str) -> list[tuple[str, bool, bool]]:
        with os.scandir(folder) as found:
            return sorted((each.name, each.is_dir(follow_symlinks=False), each.is_symlink()) for each in found)

    with _parent_of(path) as (folder, name):
        if folder is None:
            return listed(name)
        descriptor = os.open(name, os.O_RDONLY | _FOLDER, dir_fd=folder)
    try:
        return listed(descriptor)
    finally:
        os.close(descriptor)


def make_folder(path: Path) -> bool:
    """Make one folder, whose parent exists. False if it was there already."""
    with _parent_of(path) as (folder, name):
        with suppress(FileExistsError):
            os.mkdir(name, dir_fd=folder)
            return True
        if not stat.S_ISDIR(os.stat(name, dir_fd=folder, follow_symlinks=False).st_mode):
            raise OSError(errno.EEXIST, "it exists, and isn't a folder")
    return False


@contextmanager
def _parent_of(path: Path) -> Iterator[tuple[int | None, str]]:
    if not _BY_DESCRIPTOR:  # Windows: the best that can be done is to look once more
        if path.resolve() != path:
            raise OSError(errno.ELOOP, "")
        yield None, str(path)
        return
    folder = os.open(path.anchor, _PASS_THROUGH)
    try:
        for name in path.parts[1:-1]:
            inner = os.open(name, _PASS_THROUGH, dir_fd=folder)
            os.close(folder)
            folder = inner
        yield folder, path.name or "."
    finally:
        os.close(folder)
