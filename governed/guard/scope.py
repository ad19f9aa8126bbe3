"""One run as the guard sees it: whose it is, where it takes place, and where it is recorded."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

from governed.guard.meter import Meter
from governed.guard.tally import Tally
from governed.ledger import Ledger
from governed.ledger.ledger import recorder_of
from governed.ledger.records import record_of
from governed.manifest import Manifest
from governed.policy.layer import Layer
from governed.policy.paths import Workspace
from governed.policy.principal import Principal
from governed.tools.context import Context, Host


class Held(Protocol):
    """Something that tools keep from one call to the next, such as a connection to a server."""

    async def aclose(self) -> None: ...


@dataclass
class RunScope:
    run_id: str
    manifest: Manifest
    ledger: Ledger
    site: Workspace
    meter: Meter
    principal: Principal | None = None
    deps: Any = None
    thread: str | None = None
    proxy: str | None = None
    host: Host | None = None
    parent: Mapping[str, str] | None = None  # its `run`, `manifest` and `skill`, and the `tool` and `call` if any
    held: dict[object, Held] = field(default_factory=dict)  # until the run ends or pauses
    # These three are shared by the whole run tree, or grow down it.
    inherited: tuple[Layer, ...] = ()
    tally: Tally = field(default_factory=Tally)
    salt: bytes = field(default_factory=lambda: os.urandom(16), repr=False)

    def record(self, kind: str, fields: Mapping[str, Any]) -> int:
        return recorder_of(self.ledger).write(
            record_of({"type": kind, "manifest": self.manifest.hash, "run": self.run_id, **fields})
        )

    def record_start(self, kind: str, fields: Mapping[str, Any]) -> int:
        """`run.started` or `run.resumed`, with all that deciding again needs besides each call's facts."""
        recorder_of(self.ledger).store_manifest(self.manifest.hash, self.manifest.to_json)
        site = self.site
        return self.record(
            kind,
            {
                "agent": self.manifest.name,
                "parent": self.parent,
                "principal": self.principal and self.principal.id,
                "workspace": site.root,
                "home": site.home,
                "protected": {"read": site.unreadable, "write": site.unwritable},
                "labels": sorted(self.tally.labels),
                "sync": self.ledger.sync,
                **fields,
            },
        )

    async def release(self) -> None:
        while self.held:
            await self.held.popitem()[1].aclose()

    def context(self, skill: str = "", call_id: str = "") -> Context:
        name, workspace = self.manifest.name, self._workspace
        return Context(name, self.run_id, workspace, self.principal, self.deps, self.thread, skill, call_id, self.host)

    @cached_property
    def _workspace(self) -> Path:
        return Path(self.site.root)
