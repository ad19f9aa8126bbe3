"""What a sandboxed program may reach, and what its caller holds while it runs."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

from governed import limits
from governed.policy.layer import Layer, variables_of
from governed.policy.paths import Workspace
from governed.policy.tool_spec import SandboxSpec
from governed.sandbox.settings import search_path

if TYPE_CHECKING:
    from governed.sandbox.proxy import Admit


@dataclass(frozen=True, slots=True)
class Sandbox:
    """All that a program may reach. It starts in the workspace."""

    layers: tuple[Layer, ...]
    workspace: Workspace
    terms: SandboxSpec  # from the manifest; see `settings.terms_of`
    admit: Admit | None = None  # without it there is no network, whatever the layers grant
    may_write: bool = True
    proxy: str | None = None  # the agent's, through which every connection must then go
    code: Sequence[str] = ()  # the program's own files and folders, which are read-only like the system's
    variables: Mapping[str, str] = field(default_factory=dict)  # set besides those that the layers pass on
    defaults: Mapping[str, str] = field(default_factory=dict)  # for those that they don't; `$HOME` is the scratch home
    home_files: Mapping[str, str] = field(default_factory=dict)  # the text of each file that the scratch home has

    def environment(self) -> dict[str, str]:
        passed = {name: os.environ[name] for name in sorted(variables_of(self.layers)) if name in os.environ}
        return {"PATH": os.pathsep.join(search_path(self.terms)), **passed, **self.variables}


@dataclass(frozen=True, slots=True)
class Process:
    stdin: asyncio.StreamWriter
    stdout: asyncio.StreamReader  # a line may be as long as `LINE_BYTES`
    stderr: asyncio.StreamReader
    wait: Wait
    advice: Callable[[], str] = str  # what the sandbox has refused it so far, and what to grant
    stopped: Callable[[], str] = str  # why the sandbox ended it, if it did


class Wait(Protocol):
    async def __call__(self) -> int:
        """The exit status, or minus a signal's number. By then all that the program started has been killed."""


LINE_BYTES = limits.MODEL_REPLY_BYTES
