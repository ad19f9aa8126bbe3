"""Compiles an agent's definition to its manifest."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import fields
from typing import Any
from urllib.parse import urlsplit

import msgspec

from governed.agent.budget import spec_of
from governed.agent.compile.checks import check_marks, check_rules
from governed.agent.compile.inputs import policies_of
from governed.agent.compile.lookup_tools import named_as_in_manifest
from governed.agent.definition import AgentDefinition, CompiledAgent, SkillDefinition, compiled
from governed.agent.loop.instructions import digest_of
from governed.agent.typed import Typed
from governed.errors import BuildError
from governed.formats.canonical import canonical, digest
from governed.formats.text import prose
from governed.guard.interceptors import name_of
from governed.manifest import Manifest
from governed.manifest.spec import SkillSpec
from governed.memory.memory import entry_of
from governed.policy.layer import Layer
from governed.policy.policy import Policy, granting, written
from governed.policy.policy_file import Data, Places
from governed.policy.policy_spec import as_data
from governed.policy.tool_spec import ToolSpec
from governed.sandbox.settings import enforcement_of, terms_of
from governed.tools import schema
from governed.tools.executor import Executor, ToolServer


def compile_agent(agent: AgentDefinition) -> CompiledAgent:
    """Raises `BuildError` if the definition can't work."""
    for skill in agent.routes.values():
        skill.strategy.check(skill, agent)
    manifest = _ManifestWriter(agent).manifest()
    check_rules(manifest, {name: each.function for name, each in {**agent.lookups, **agent.tools}.items()})
    check_marks(manifest, {name for name, executor in agent.tools.items() if executor.is_foreign})
    return CompiledAgent(**{each.name: getattr(agent, each.name) for each in fields(agent)}, manifest=manifest)


class _ManifestWriter:
    """Lays the records out as the data that is hashed, and notes where each layer was written."""

    def __init__(self, agent: AgentDefinition) -> None:
        self._agent = agent
        self._sources: dict[str, Places] = {}

    def manifest(self) -> Manifest:
        agent = self._agent
        endpoints = {canonical(each): each for model in agent.models() for each in model.endpoints()}
        always = {
            "name": agent.name,
            "instructions": digest_of(agent.instructions),
            "models": [endpoints[key] for key in sorted(endpoints)],
            "budget": msgspec.to_builtins(spec_of(agent.budget)),
            "interceptors": agent.interceptors.names,
            "policy": self._layers("policy", agent.policies, grants=agent.grants),
            "skills": {name: self._skill(skill) for name, skill in agent.skills.items()},
            "tools": {name: self._tool(executor) for name, executor in agent.tools.items()},
        }
        # These are left out unless they are used, so that adding one to Governed changes no existing hash.
        knowledge = {name: each.knowledge_source for name, each in agent.tools.items() if each.knowledge_source}
        if_used = {
            "proxy": agent.proxy and _without_credentials(agent.proxy),
            "input": _schema_of(agent.input),
            "output": _schema_of(agent.output),
            "hooks": agent.hooks.names or None,
            "guardrails": agent.guardrails.names or None,
            "listeners": sorted(map(name_of, agent.listeners)) or None,
            "router": agent.router and name_of(agent.router),
            "knowledge": knowledge or None,
            "memory": agent.memory and entry_of(agent.memory),
            "mcp": {name: self._server(server) for name, server in _servers_of(agent).items()} or None,
        }
        data = always | {key: value for key, value in if_used.items() if value is not None}
        return Manifest(data, {name: child.manifest for name, child in agent.children.items()}, self._sources)

    def _skill(self, skill: SkillDefinition) -> Data:
        spec = SkillSpec(
            kind=skill.strategy.kind,
            description=digest(prose(skill.description)),
            instructions=digest_of(skill.instructions),
            tools=sorted(skill.tools),
            policy=[],
            children=_names(skill.children),
            digest=skill.strategy.digest,
            structure=skill.strategy.structure,
        )
        return self._with_layers(spec, f"skills.{skill.name}", skill.policies)

    def _tool(self, executor: Executor) -> Data:
        spec = msgspec.structs.replace(executor.describe(), children=_names(map(compiled, executor.children)))
        if executor.is_sandboxed:
            spec = self._with_sandbox(spec, executor)
        return self._with_layers(spec, f"tools.{executor.name}", policies_of(executor.policy))

    def _with_sandbox(self, spec: ToolSpec, executor: Executor) -> ToolSpec:
        agent = self._agent
        if executor.server and executor.server.policies:
            policies = [*executor.server.policies]
        else:
            users = [skill for skill in agent.skills.values() if executor.name in skill.tools]
            of_skills = [policy for skill in users for policy in skill.policies]
            policies = [*agent.policies, *of_skills, *policies_of(executor.policy)]
        terms = terms_of(agent.sandbox, (written(policy).spec for policy in policies))
        timeout = agent.sandbox.get("timeout", spec.timeout)
        return msgspec.structs.replace(spec, sandbox=terms, enforcement=enforcement_of(terms), timeout=timeout)

    def _server(self, server: ToolServer) -> Data:
        data: Data = msgspec.to_builtins(server.spec)
        if any(Layer("", written(policy).spec).has_business_rules for policy in server.policies):
            message = f"the policy of the server {server.name} bounds its process, so it can't have business rules"
            raise BuildError(message, "Move them to the agent's policy.")
        if server.policies:
            data["policy"] = self._layers(f"mcp.{server.name}.policy", server.policies, grants=True)
        return data

    def _with_layers(self, spec: SkillSpec | ToolSpec, where: str, policies: Sequence[Policy]) -> Data:
        data: Data = msgspec.to_builtins(spec)
        return data | {"policy": self._layers(f"{where}.policy", policies, grants=False)}

    def _layers(self, where: str, policies: Sequence[Policy], *, grants: bool) -> list[Data]:
        layers = []
        for index, policy in enumerate(map(written, policies)):
            self._sources[f"{where}[{index}]"] = policy.places
            spec = named_as_in_manifest(policy.spec, self._agent.lookups)
            layers.append(as_data(granting(spec) if grants and index == 0 else spec))
        return layers


def _names(children: Iterable[CompiledAgent]) -> list[str] | None:
    return sorted({child.name for child in children}) or None


def _schema_of(typed: Typed) -> dict[str, Any] | None:
    return None if typed.schema is None else schema.normalised(typed.schema)


def _servers_of(agent: AgentDefinition) -> dict[str, ToolServer]:
    found: dict[str, ToolServer] = {}
    for server in (each.server for each in agent.tools.values() if each.server):
        if found.setdefault(server.name, server) is not server:
            raise BuildError(f"two different MCP servers are named {server.name}", "Rename one.")
    return found


def _without_credentials(proxy: str) -> str:
    try:
        parts = urlsplit(proxy)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return f"{parts.scheme}://{parts.netloc.rpartition('@')[2].lower()}"
    except ValueError:
        pass
    raise BuildError("the proxy isn't an HTTP or HTTPS URL", "Write it as http://host:port.")
