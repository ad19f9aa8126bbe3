"""A server's tools, and its other features, as ordinary tools under the guard."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping
from hashlib import sha256
from typing import Any

from msgspec import structs

from governed.formats.canonical import digest
from governed.integrations.extras import needing
from governed.integrations.foreign import ForeignTool
from governed.integrations.mcp.declaration import Declaration, PinnedTool
from governed.policy.policy import written
from governed.policy.tool_spec import Enforcement, ToolSpec
from governed.tools.context import Context
from governed.tools.declaring import Tool

_TEXT = {"type": "string"}
_PROMPT = {"name": _TEXT, "arguments": {"type": "object", "additionalProperties": _TEXT}}
# Each is a tool named SERVER.FEATURE, so that it is granted, restricted and recorded like any other.
FEATURES: dict[str, tuple[str, dict[str, Any], list[str]]] = {
    "list_resources": ("List the server's resources and their templates.", {}, []),
    "read_resource": ("Read one of the server's resources.", {"uri": _TEXT}, ["uri"]),
    "list_prompts": ("List the server's prompts.", {}, []),
    "get_prompt": ("Get one of the server's prompts.", _PROMPT, ["name"]),
    "sample": (
        "Let the server ask the model of a gateway's client.",
        {"max_tokens": {"type": "integer"}, "request": {"type": "object"}},
        ["max_tokens", "request"],
    ),
}


class ServerTool(ForeignTool):
    _extra = "mcp"
    _wanted: PinnedTool | str  # what is asked of the server: one of its tools, or a feature

    def __init__(self, server: Declaration, name: str, description: str, parameters: Mapping[str, Any]) -> None:
        super().__init__(name, description, parameters)
        self.server = server
        self._server = server.for_compiler
        self.timeout = server.timeout
        self.sandbox = server.endpoint is None
        self.effects = () if self.sandbox else ("network", "remote")

    def _enforcement(self) -> Enforcement:
        return Enforcement(files="remote", network="remote")  # for a local server, the compiler puts its sandbox's

    def _check_sandbox(self) -> None:
        """It is the server that is confined."""

    def _code(self) -> Iterable[object]:
        return (self.server.lock, *(written(policy).file for policy in self.server.policies))

    def _describe(self) -> ToolSpec:
        return structs.replace(super()._describe(), server=self.server.name)

    async def _execute(self, context: Context, arguments: dict[str, Any]) -> Any:
        with needing("mcp", f"The MCP server {self.server.name}"):
            from governed.integrations.mcp.calling import call

        return await call(self.server, self._wanted, context, arguments)


class LockedTool(ServerTool):
    """What the server says of its own safety lowers nothing here; it can only raise the risk."""

    def __init__(self, server: Declaration, own_name: str, pin: Mapping[str, Any]) -> None:
        super().__init__(server, name_for(server.name, own_name), pin.get("description", ""), pin["inputSchema"])
        self.own_name, self.pin = own_name, pin
        self._wanted = PinnedTool(self.name, own_name, pin)
        self.risk = "high" if pin.get("annotations", {}).get("destructiveHint") is True else "medium"

    def _describe(self) -> ToolSpec:
        """The whole pin, defaults and titles included, is under the manifest's hash."""
        pinned = digest([self.own_name, json.dumps(self.pin, sort_keys=True)])
        return structs.replace(super()._describe(), description=pinned)


class FeatureTool(ServerTool):
    def __init__(self, server: Declaration, feature: str) -> None:
        description, properties, required = FEATURES[feature]
        parameters = {"properties": properties, "required": required}
        super().__init__(server, f"{server.name}.{feature}", description, parameters)
        self.feature = self._wanted = feature


def feature_tools(server: Declaration) -> list[Tool]:
    return [FeatureTool(server, feature) for feature in FEATURES]


def name_for(server: str, own_name: str) -> str:
    """The manifest's name for a server's tool or prompt. It depends on nothing else, so it is stable."""
    legal = re.sub(r"[^A-Za-z0-9_.-]", "_", own_name)[:64]
    suffix = "" if legal == own_name else "_" + sha256(own_name.encode()).hexdigest()[:8]
    return f"{server}_{legal}{suffix}"
