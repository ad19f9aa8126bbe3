"""Where runs take place, with the paths there that no policy can grant."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any
from weakref import WeakKeyDictionary

from governed.agent import Agent
from governed.errors import InputError
from governed.policy.gather import real, workspace_at
from governed.policy.paths import Workspace

FOLDER = ".governed"


class Workspaces:
    def __init__(self, unreadable: Iterable[str], unwritable: Iterable[str]) -> None:
        self._unreadable = [os.path.abspath(FOLDER), *unreadable]
        self._unwritable = list(unwritable)
        self._last: WeakKeyDictionary[Agent[Any, Any], Workspace] = WeakKeyDictionary()

    def site(self, agent: Agent[Any, Any], workspace: str | os.PathLike[str]) -> Workspace:
        folder = real(os.path.expanduser(workspace))
        if not os.path.isdir(folder):
            raise InputError(f"the workspace {os.fspath(workspace)} isn't a folder")
        if (site := self._last.get(agent)) is None or site.root != folder:
            unreadable = [*self._unreadable, os.path.join(folder, FOLDER)]
            site = self._last[agent] = workspace_at(folder, unreadable, [*self._unwritable, *agent._own_files])
        return site
