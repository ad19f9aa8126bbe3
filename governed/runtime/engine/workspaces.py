"""Where runs take place, with the paths there that no policy can grant."""

from __future__ import annotations

import os
from collections.abc import Iterable
from weakref import WeakKeyDictionary

from governed.agent.definition import CompiledAgent
from governed.errors import InputError
from governed.policy.gather import real, workspace_at
from governed.policy.path_variables import values_of
from governed.policy.paths import Workspace
from governed.policy.principal import Principal
from governed.runtime.state.choosing import FOLDER

PathName = str | os.PathLike[str]


class Workspaces:
    def __init__(self, default: PathName, unreadable: Iterable[str] = (), unwritable: Iterable[str] = ()) -> None:
        self._default = default
        self._unreadable = [os.path.abspath(FOLDER), *unreadable]
        self._unwritable = list(unwritable)
        self._last: WeakKeyDictionary[CompiledAgent, Workspace] = WeakKeyDictionary()

    def protect(self, file: PathName) -> None:
        """No tool of a run that starts from now on may write it."""
        self._unwritable.append(os.path.abspath(file))
        self._last.clear()

    def for_run(
        self, agent: CompiledAgent, folder: PathName | None = None, principal: Principal | None = None
    ) -> Workspace:
        folder = folder or self._default
        root = real(os.path.expanduser(folder))
        if not os.path.isdir(root):
            raise InputError(f"the workspace {os.fspath(folder)} isn't a folder")
        workspace = self._last.get(agent)
        if workspace is None or workspace.root != root:
            unreadable = [*self._unreadable, os.path.join(root, FOLDER), *agent.secrets]
            workspace = self._last[agent] = workspace_at(root, unreadable, [*self._unwritable, *agent.own_files])
        return workspace.having(values_of(principal, agent.path_variables)) if agent.path_variables else workspace
