"""A tool's entry in a manifest. It stands here, beneath `governed.manifest`, because `decide` reads it."""

from __future__ import annotations

from typing import Any

from msgspec import Struct

from governed.policy.policy_spec import Number, PolicySpec

JsonSchema = dict[str, Any]


class Enforcement(Struct, frozen=True):
    """What holds a tool to the path and network rules: "arguments", "kernel", and so on (docs/manifest.md)."""

    files: str
    network: str


class SandboxSpec(Struct, frozen=True, kw_only=True, omit_defaults=True):
    system: list[str]  # the folders that programs may read, whatever the layers say
    memory_mib: int | None = None
    processes: int | None = None  # absent: SANDBOX_PROCESSES
    scratch_mib: int | None = None  # absent: SANDBOX_SCRATCH_MIB
    held_at_start: list[str] | None = None  # the denies that hold only for files that exist when a process starts
    unsafe_unconfined: bool | None = None


class EndpointSpec(Struct, frozen=True, kw_only=True, omit_defaults=True):
    url: str
    query: str | None = None
    token_env: str | None = None
    headers_env: dict[str, str] | None = None


class ToolSpec(Struct, frozen=True, kw_only=True, omit_defaults=True):
    description: str  # a digest
    parameters: JsonSchema
    risk: str
    resources: dict[str, list[str]]  # each marked argument's marks
    enforcement: Enforcement
    effects: list[str]
    idempotent: bool
    policy: list[PolicySpec]
    timeout: Number | None = None
    sandbox: SandboxSpec | None = None
    server: str | None = None
    a2a: EndpointSpec | None = None
    children: list[str] | None = None


# Stands for a name that no manifest has.
NO_TOOL = ToolSpec(
    description="",
    parameters={},
    risk="",
    resources={},
    enforcement=Enforcement("", ""),
    effects=[],
    idempotent=False,
    policy=[],
)
