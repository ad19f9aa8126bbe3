"""A run as the guard sees it: whose it is, where it takes place, and where it is recorded."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from governed.guard.meter import Meter
from governed.guard.tally import Tally
from governed.ledger.recorder import Recorder
from governed.ledger.records import Parent
from governed.manifest.rulebook import Rulebook
from governed.policy.layer import Layer
from governed.policy.paths import Workspace
from governed.policy.principal import Principal, owner_of
from governed.policy.rules import Rules
from governed.tools.context import Context, Held, Host, Permit


@dataclass(frozen=True)
class SharedRunContext:
    """What a root run shares with all its children."""

    recorder: Recorder
    workspace: Workspace
    principal: Principal | None
    deps: Any
    thread: str | None
    tally: Tally
    salt: bytes = field(repr=False)  # of every digest in the tree's entries

    @property
    def principal_id(self) -> str | None:
        return self.principal.id if self.principal else None

    @property
    def tenant(self) -> str | None:
        return self.principal.tenant if self.principal else None

    @property
    def owner(self) -> str:
        return owner_of(self.principal)

    @cached_property
    def folder(self) -> Path:
        return Path(self.workspace.root)


@dataclass(frozen=True, slots=True)
class RunScope:
    run_id: str
    rulebook: Rulebook  # the manifest, compiled
    shared: SharedRunContext
    meter: Meter
    proxy: str | None = None
    parent: Parent | None = None
    inherited: tuple[Layer, ...] = ()  # the layers of the runs above
    above: RunScope | None = None  # the parent's
    held: dict[object, Held] = field(default_factory=dict)  # until the run ends or pauses

    def rules(self, skill: str, tool: str) -> Rules:
        return self.rulebook.rules(skill, tool, self.inherited)

    def context(
        self,
        host: Host,
        skill: str = "",
        call_id: str = "",
        permit: Permit | None = None,
        looked_up: Mapping[str, Any] | None = None,
    ) -> Context:
        shared = self.shared
        return Context(
            agent=self.rulebook.name,
            run_id=self.run_id,
            workspace=shared.folder,
            principal=shared.principal,
            deps=shared.deps,
            thread=shared.thread,
            skill=skill,
            call_id=call_id,
            _host=host,
            _permit=permit,
            looked_up=looked_up or {},
        )

    async def release(self) -> None:
        while self.held:
            _, resource = self.held.popitem()
            await resource.aclose()
