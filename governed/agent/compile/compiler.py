"""Compiles an agent to its manifest."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any
from unicodedata import normalize

from msgspec import to_builtins

from governed.errors import BuildError
from governed.manifest import Manifest
from governed.policy.policy import Policy, granting, written
from governed.policy.policy_file import Data, Places
from governed.policy.policy_spec import as_data
from governed.sandbox.settings import enforcement_of, terms_of

if TYPE_CHECKING:
    from governed.agent.agent import Agent
    from governed.tools.declaring import Tool, ToolServer

OnePolicy = Policy | Mapping[str, Any] | str | os.PathLike[str]
Policies = OnePolicy | Sequence[OnePolicy] | None

_NAME = re.compile(r"\w[\w .-]{0,127}(?<![ .])")


def check_name(name: str, what: str) -> str:
    """Returns it in NFC, so that it is the same however it was saved."""
    if not isinstance(name, str) or not _NAME.fullmatch(name := normalize("NFC", name)):
        raise BuildError(f"{name!r:.60} can't name {what}", "Use letters, digits, spaces, `_`, `.` and `-`.")
    return name


def policies_of(given: Policies) -> tuple[Policy, ...]:
    if given is None:
        return ()
    if isinstance(given, Policy):
        return (given,)
    if isinstance(given, Mapping):
        return (Policy.from_dict(given),)
    if isinstance(given, str | os.PathLike):
        return (Policy.load(given),)
    if not isinstance(given, Sequence):
        raise BuildError(f"a policy must be a Policy, a mapping, a file or a list of them, not {type(given).__name__}")
    return tuple(policy for each in given for policy in policies_of(each))


def compile_agent(agent: Agent[Any, Any]) -> Manifest:
    sources: dict[str, Places] = {}

    def layers(where: str, policies: Sequence[Policy], grants: bool = False) -> list[Data]:
        sources.update({f"{where}[{index}]": written(policy).places for index, policy in enumerate(policies)})
        specs = [written(policy).spec for policy in policies]
        if grants:
            specs[0] = granting(specs[0])
        return [as_data(spec) for spec in specs]

    def entry(where: str, described: Data, policies: Sequence[Policy], children: Iterable[Agent[Any, Any]]) -> Data:
        names = sorted({child.name for child in children})
        return described | {"policy": layers(f"{where}.policy", policies)} | ({"children": names} if names else {})

    def served(server: ToolServer) -> Data:
        if not server._policies:
            return server._describe()
        return server._describe() | {"policy": layers(f"mcp.{server.name}.policy", server._policies, grants=True)}

    fields = agent._describe() | {
        "policy": layers("policy", agent._policies, agent._grants),
        "skills": {
            name: entry(f"skills.{name}", skill._describe(), skill._policies, skill._children)
            for name, skill in agent._skills.items()
        },
        "tools": {
            each.name: entry(f"tools.{each.name}", _described(agent, each), policies_of(each.policy), each.children)
            for each in agent._tools
        },
    }
    if servers := _servers_of(agent):
        fields["mcp"] = {name: served(server) for name, server in servers.items()}
    return Manifest(fields, {name: child.manifest() for name, child in agent._children.items()}, sources)


def _servers_of(agent: Agent[Any, Any]) -> dict[str, ToolServer]:
    found: dict[str, ToolServer] = {}
    for server in (each._server for each in agent._tools if each._server):
        if found.setdefault(server.name, server) is not server:
            raise BuildError(f"two different MCP servers are named {server.name}", "Rename one.")
    return found


def _described(agent: Agent[Any, Any], tool: Tool) -> Data:
    if not tool.sandbox:
        return tool._describe()
    users = [skill for skill in agent._skills.values() if tool.name in skill._tools]
    policies = [*agent._policies, *(each for skill in users for each in skill._policies), *policies_of(tool.policy)]
    if tool._server and tool._server._policies:
        policies = [*tool._server._policies]
    terms = terms_of(agent._sandbox, (written(policy).spec for policy in policies))
    timeout = {"timeout": agent._sandbox["timeout"]} if "timeout" in agent._sandbox else {}
    return (
        tool._describe() | {"sandbox": to_builtins(terms), "enforcement": to_builtins(enforcement_of(terms))} | timeout
    )
