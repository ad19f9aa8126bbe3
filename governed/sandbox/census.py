"""Counts a sandbox's processes. `RLIMIT_NPROC` can't: it counts all of a user's, and none of root's."""

from __future__ import annotations

import os
from collections import defaultdict
from contextlib import suppress


class Census:
    """Every process that starts another asks first. Threads count too, since each takes a process id."""

    def __init__(self, most: int) -> None:
        self.most = most
        self._keeper: int | None = None
        self._at_most = 0  # there are no more than this now, so the costly count can wait until it matters

    def admits(self, parent: int) -> bool:
        """The first to ask is the keeper, to which every orphan comes."""
        if self._keeper is None:
            self._keeper = parent
        if self._at_most >= self.most:
            self._at_most = sum(self.processes().values())
        if self._at_most >= self.most:
            return False
        self._at_most += 1
        return True

    def processes(self) -> dict[int, int]:
        """The number of threads of each process beneath the keeper."""
        children: defaultdict[int | None, dict[int, int]] = defaultdict(dict)
        for name in filter(str.isdigit, os.listdir("/proc")):
            with suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as file:
                fields = file.read().rpartition(b")")[2].split()  # from the third of proc_pid_stat(5)
                children[int(fields[1])][int(name)] = int(fields[17])
        found: dict[int, int] = {}
        pending = [self._keeper]
        while pending:
            beneath = children.pop(pending.pop(), {})
            found |= beneath
            pending += beneath
        return found
