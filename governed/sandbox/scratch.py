"""A sandbox's own folder, which holds its TMPDIR, its home and its /dev/shm, and is removed afterwards."""

from __future__ import annotations

import os
import shutil
import stat
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

_BLOCK_BYTES = 512
_LEAST_BYTES = 4096  # counted for any entry, so that empty files aren't free


class Scratch:
    def __init__(self, home_files: Mapping[str, str]) -> None:
        self.root = os.path.realpath(tempfile.mkdtemp(prefix="governed-"))
        self.temporary, self.home, self.shared_memory = (f"{self.root}/{name}" for name in ("tmp", "home", "shm"))
        for folder in (self.temporary, self.home, self.shared_memory):
            os.mkdir(folder)
        for name, text in home_files.items():
            with open(f"{self.home}/{name}", "x", encoding="utf-8") as file:
                file.write(text)

    def size(self, processes: Iterable[int]) -> int:
        """With the files that these processes have removed, and still hold open."""
        found = {status.st_ino: status for status in (*self._listed(), *self._held_by(processes))}
        return sum(max(status.st_blocks * _BLOCK_BYTES, _LEAST_BYTES) for status in found.values())

    def remove(self) -> None:
        for _ in self._listed():  # which opens up each folder that the program has closed
            pass
        shutil.rmtree(self.root, ignore_errors=True)

    def _listed(self) -> Iterator[os.stat_result]:
        for _, folders, files, parent in os.fwalk(self.root):
            for name in (*folders, *files):
                with suppress(OSError):  # it has just been removed
                    status = os.lstat(name, dir_fd=parent)
                    if stat.S_ISDIR(status.st_mode) and status.st_mode & stat.S_IRWXU != stat.S_IRWXU:
                        _open_up(name, parent)
                    yield status

    def _held_by(self, processes: Iterable[int]) -> Iterator[os.stat_result]:
        for pid in processes:
            with suppress(OSError), os.scandir(f"/proc/{pid}/fd") as descriptors:
                for each in descriptors:
                    with suppress(OSError):
                        if os.readlink(each.path).startswith(f"{self.root}/"):
                            yield each.stat()


def _open_up(name: str, parent: int) -> None:
    """Through a descriptor, since the program may put a link in the folder's place."""
    folder = os.open(name, os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
    try:
        os.chmod(f"/proc/self/fd/{folder}", stat.S_IRWXU)
    finally:
        os.close(folder)
