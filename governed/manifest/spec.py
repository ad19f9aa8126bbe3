"""The fields of a manifest, as records. docs/manifest.md describes each, and a tool's are in `policy.tool_spec`.

To add a field, add it here and give it an order in `review/diff/field_orders.py`. Let it default to None: it is then
left out where it doesn't apply, and changes no existing hash.
"""

from __future__ import annotations

from typing import Any

from msgspec import Struct

from governed.policy.policy_spec import Number, PolicySpec
from governed.policy.tool_spec import JsonSchema, ToolSpec

VERSION = 1  # of the format
SEMANTICS = 1  # of `decide`


class ModelSpec(Struct, frozen=True, kw_only=True, omit_defaults=True):
    provider: str
    name: str
    endpoint: str
    api_key_env: str | None = None
    token_file: str | None = None
    parameters: str | None = None  # a digest


class BudgetSpec(Struct, frozen=True, kw_only=True, omit_defaults=True):
    max_steps: int | None = None
    max_tool_calls: int | None = None
    max_tokens: int | None = None
    max_seconds: Number | None = None


class SkillSpec(Struct, frozen=True, kw_only=True, omit_defaults=True):
    kind: str
    description: str
    instructions: str
    tools: list[str]
    policy: list[PolicySpec]
    children: list[str] | None = None
    digest: str | None = None
    structure: dict[str, Any] | None = None  # each kind of composition has its own


class OAuthSpec(Struct, frozen=True, kw_only=True, omit_defaults=True):
    grant: str | None = None  # absent: a person signs in
    issuer: str | None = None
    client_id: str | None = None
    client_secret_env: str | None = None
    client_metadata_url: str | None = None
    scopes: list[str] | None = None  # absent: those that the server asks for


class ServerSpec(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """An MCP server, which has a `command` or a `url`."""

    command: list[str] | None = None
    policy: list[PolicySpec] | None = None
    transport: str | None = None
    url: str | None = None
    query: str | None = None
    token_env: str | None = None
    headers_env: dict[str, str] | None = None
    oauth: OAuthSpec | None = None
    instructions: str | None = None  # a digest


class AgentSpec(Struct, frozen=True, kw_only=True, omit_defaults=True):
    version: int
    semantics: int
    hash: str
    name: str
    instructions: str
    models: list[ModelSpec]
    budget: BudgetSpec
    policy: list[PolicySpec]
    skills: dict[str, SkillSpec]
    tools: dict[str, ToolSpec]
    interceptors: list[str]
    hooks: list[str] | None = None
    guardrails: list[str] | None = None
    listeners: list[str] | None = None
    proxy: str | None = None
    input: JsonSchema | None = None
    output: JsonSchema | None = None
    router: str | None = None
    memory: dict[str, int | str] | None = None  # its `kind`, and the settings of that kind
    mcp: dict[str, ServerSpec] | None = None
    knowledge: dict[str, str] | None = None
    children: dict[str, AgentSpec] | None = None
