"""Files that one holder has at a time. The system frees a claim when its process is killed."""

from __future__ import annotations

import os
import sys
from contextlib import suppress


def claim(path: str, flags: int = 0) -> int | None:
    """An open descriptor, or None if someone else holds the file."""
    while True:
        descriptor = os.open(path, os.O_RDWR | os.O_APPEND | getattr(os, "O_BINARY", 0) | flags, 0o600)
        if not _try_lock(descriptor):
            os.close(descriptor)
            return None
        if os.fstat(descriptor).st_nlink:
            return descriptor
        os.close(descriptor)  # its last holder deleted it in between


if sys.platform == "win32":
    import msvcrt

    def _try_lock(descriptor: int) -> bool:
        os.lseek(descriptor, 1 << 30, os.SEEK_SET)
        try:
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        except OSError:
            return False
        return True

    def discard(path: str, descriptor: int) -> None:
        os.ftruncate(descriptor, 0)
        os.close(descriptor)
        with suppress(OSError):
            os.unlink(path)
else:
    import fcntl

    def _try_lock(descriptor: int) -> bool:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def discard(path: str, descriptor: int) -> None:
        """Delete the file, and only then give up the claim."""
        try:
            with suppress(FileNotFoundError):
                os.unlink(path)
        finally:
            os.close(descriptor)
