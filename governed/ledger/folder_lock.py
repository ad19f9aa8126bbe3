"""The lock that processes take in turn to append. The system releases it when its holder is killed."""

from __future__ import annotations

import os
import sys
from functools import partial
from pathlib import Path


class FolderLock:
    """The file's length counts the segments begun, so a writer sees for free that another has begun one."""

    def __init__(self, folder: Path, name: str = "lock") -> None:
        self._descriptor = os.open(folder / name, os.O_RDWR | os.O_CREAT, 0o660)
        self._take = partial(_lock, self._descriptor, _TAKE)
        self.release = partial(_lock, self._descriptor, _RELEASE)

    def acquire(self) -> int:
        """Wait for the lock, and return the count."""
        self._take()
        return os.lseek(self._descriptor, 0, os.SEEK_END)

    def is_free(self) -> bool:
        try:
            _lock(self._descriptor, _TRY)
        except BlockingIOError:
            return False
        self.release()
        return True

    def count_segment(self) -> int:
        count = os.lseek(self._descriptor, 0, os.SEEK_END) + 1
        os.ftruncate(self._descriptor, count)
        return count

    def close(self) -> None:
        os.close(self._descriptor)

    def __enter__(self) -> None:
        """For a lock that is taken once."""
        self.acquire()

    def __exit__(self, *_: object) -> None:
        self.release()  # closing alone wouldn't, if a child was forked meanwhile
        self.close()


if sys.platform == "win32":
    import errno
    import msvcrt
    import time

    _TAKE, _TRY, _RELEASE = msvcrt.LK_LOCK, msvcrt.LK_NBLCK, msvcrt.LK_UNLCK

    def _lock(descriptor: int, operation: int) -> None:
        """The system's own wait tries once a second, and gives up after ten."""
        os.lseek(descriptor, 1 << 30, os.SEEK_SET)
        while True:
            try:
                return msvcrt.locking(descriptor, _TRY if operation == _TAKE else operation, 1)
            except OSError as error:
                if operation == _RELEASE or error.errno not in (errno.EACCES, 0):  # Wine gives no number
                    raise
                if operation == _TRY:
                    raise BlockingIOError from None
            time.sleep(0.001)
else:
    import fcntl

    _lock, _TAKE, _TRY, _RELEASE = fcntl.flock, fcntl.LOCK_EX, fcntl.LOCK_EX | fcntl.LOCK_NB, fcntl.LOCK_UN
