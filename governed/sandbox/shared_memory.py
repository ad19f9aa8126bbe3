"""A private /dev/shm, where POSIX semaphores and shared memory live. Each held call is made in the scratch folder."""

from __future__ import annotations

import errno
import os
import stat

from governed.sandbox import kernel
from governed.sandbox.notices import SyscallNotice

_FOLDER = "/dev/shm/"
_PASSED_FLAGS = os.O_ACCMODE | os.O_CREAT | os.O_EXCL | os.O_TRUNC
# For each call that the C library makes there, which of its arguments are paths.
_PATHS = {"open": (0,), "openat": (1,), "unlink": (0,), "unlinkat": (1,), "link": (0, 1), "linkat": (1, 3)}


class SharedMemory:
    def __init__(self, folder: str) -> None:
        self._folder = folder

    def takes(self, notice: SyscallNotice) -> bool:
        """Answers the call if it is about /dev/shm. Raises `OSError` for the caller."""
        places = _PATHS.get(notice.name, ())
        names = [_name_in(notice, notice.arguments[place]) for place in places]
        if not names or not all(names):
            return False
        with kernel.pinned(self._folder) as folder:
            if notice.name.startswith("open"):
                _open(notice, folder, names[0], notice.arguments[places[0] + 1])
                return True
            if notice.name.startswith("unlink"):
                os.unlink(names[0], dir_fd=folder)
            else:
                os.link(names[0], names[1], src_dir_fd=folder, dst_dir_fd=folder, follow_symlinks=False)
        notice.succeed()
        return True


def _name_in(notice: SyscallNotice, address: int) -> str:
    """Empty unless the path names a file right in /dev/shm."""
    try:
        path = notice.text(address)
    except (OSError, OverflowError):
        return ""
    name = path.removeprefix(_FOLDER)
    return name if path.startswith(_FOLDER) and "/" not in name and name not in (".", "..") else ""


def _open(notice: SyscallNotice, folder: int, name: str, flags: int) -> None:
    opened = os.open(name, flags & _PASSED_FLAGS | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600, dir_fd=folder)
    try:
        if not stat.S_ISREG(os.fstat(opened).st_mode):
            raise OSError(errno.EACCES, "it isn't a file")
        os.set_blocking(opened, True)
        notice.give(opened, flags)
    finally:
        os.close(opened)
