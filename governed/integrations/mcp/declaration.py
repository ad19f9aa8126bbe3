"""What is known of a server before it is reached. `McpServer` checks it, and the rest of this folder reads it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec import structs

from governed.formats.canonical import digest
from governed.integrations.endpoint import Endpoint
from governed.manifest.spec import OAuthSpec, ServerSpec
from governed.policy.policy import Policy
from governed.tools.executor import ToolServer


@dataclass(frozen=True, eq=False)
class Declaration:
    """Compared by identity, so two that look alike never share a process."""

    name: str
    command: list[str]  # empty for a remote server
    policies: Sequence[Policy]
    endpoint: Endpoint | None  # None for a local server
    is_sse: bool
    timeout: float
    lock: Path
    oauth: OAuthSpec | None = None
    instructions: str = ""  # from the lock, once that has been read

    @property
    def tokens(self) -> Path:
        return self.lock.parent / ".governed" / "oauth"

    @cached_property
    def for_compiler(self) -> ToolServer:
        if self.endpoint is None:
            spec = ServerSpec(command=self.command)
        else:
            spec = ServerSpec(**structs.asdict(self.endpoint.describe()), transport="sse" if self.is_sse else None)
        spec = structs.replace(
            spec, oauth=self.oauth, instructions=digest(self.instructions) if self.instructions else None
        )
        return ToolServer(self.name, spec, self.policies, self.instructions, [str(self.tokens)] if self.oauth else ())


@dataclass(frozen=True, slots=True)
class PinnedTool:
    """One of a server's tools, as the lock has it."""

    name: str  # in the manifest
    own_name: str  # on the server
    pin: Mapping[str, Any]
