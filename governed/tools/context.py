"""`Context`: what your code can know about the run, and ask of it. The model never sees it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Literal, Protocol

from typing_extensions import TypeVar

from governed.errors import InputError
from governed.policy.decide import Decision
from governed.policy.facts import UrlFact
from governed.policy.paths import Workspace
from governed.policy.principal import Principal
from governed.policy.rules import Rules

if TYPE_CHECKING:
    from governed.sandbox.process import Sandbox

Deps = TypeVar("Deps", default=Any)


class Held(Protocol):
    """Something that tools keep from one call to the next, such as a connection to a server."""

    async def aclose(self) -> None: ...


class Permit(Protocol):
    """What the guard allowed one call, for a tool of ours that meets more paths or URLs as it works."""

    rules: Rules
    workspace: Workspace
    proxy: str | None
    held: dict[object, Held]  # closed when the run ends or pauses
    public_only: bool  # the present URL's host may not resolve to a private address
    advice: str  # the tool sets this, to tell the developer what its process would need to be granted

    def may_read(self, path: str) -> bool:
        """Decide one more resolved path, and take its labels if it is allowed."""

    async def follow(self, url: str, method: str) -> str:
        """Decide and record a redirect. Returns the URL to request, or raises `ToolError`."""

    def flow_against(self, effect: str) -> Decision | None:
        """The flow, if any, that forbids an effect to this call's process, under the labels that the run has by now."""

    async def admit(self, url: UrlFact) -> Decision:
        """Decide and record one connection of this call's process."""

    def sandbox(self) -> tuple[Sandbox, str]:
        """What a process of this call may reach, and a note on what a flow has taken from that."""


class Host(Protocol):
    """The run, as far as a context reaches it."""

    async def call_from(self, context: Context, tool: str, arguments: Mapping[str, Any] | str) -> Any: ...

    async def run_from(
        self, context: Context, tool: str | None, agent: Any, input: Any, capture: bool, ephemeral: bool
    ) -> Any: ...


@dataclass(slots=True)
class Context(Generic[Deps]):
    """What a tool, a skill's function or an interceptor is told of its run. The model never sees it."""

    agent: str
    run_id: str
    workspace: Path
    principal: Principal | None
    deps: Deps
    thread: str | None = None
    skill: str = ""
    call_id: str = ""  # in a tool: the same on every attempt at one call, so it serves as an idempotency key
    _host: Host | None = field(default=None, repr=False)
    _permit: Permit | None = field(default=None, repr=False)
    # In a tool: what the guard checked, by the lookup's name and then its argument, or the tuple of several.
    looked_up: Mapping[str, Mapping[Any, Any]] = field(default_factory=dict, repr=False)

    async def call(self, tool: str, arguments: Mapping[str, Any] | str | None = None) -> Any:
        """From a skill's function: call one of the skill's tools through the guard, and get the `Outcome`."""
        return await self._require_host().call_from(self, tool, arguments or {})

    async def run(
        self, agent: Any, input: Any, *, failure: Literal["propagate", "capture"] = "propagate", ephemeral: bool = False
    ) -> Any:
        """Run one of the declared `children`, and get its `Result`. It never has more than this run has."""
        if failure not in ("propagate", "capture"):
            raise InputError(f'failure must be "propagate" or "capture", not {failure!r}')
        tool = self._permit.rules.tool if self._permit else None
        return await self._require_host().run_from(self, tool, agent, input, failure == "capture", ephemeral)

    def _require_host(self) -> Host:
        if self._host is None:
            raise InputError("this context belongs to no run")
        return self._host


def permit_of(context: Context) -> Permit:
    if (permit := context._permit) is None:  # noqa: SLF001
        raise InputError("a built-in tool runs only through the guard")
    return permit
