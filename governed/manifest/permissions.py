"""A manifest without its prose. A review is of this, so that a new prompt doesn't void it."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

from governed.formats.canonical import digest
from governed.manifest.manifest import Manifest

Data = dict[str, Any]


@lru_cache(maxsize=256)
def permissions_digest(manifest: Manifest) -> str:
    """Reviews hold it, so it may never change."""
    return digest({"permissions": _without_prose(manifest.to_dict())})


def is_local(tool: Data) -> bool:
    """A local tool's description is reviewed with its code. A server's is someone else's words to the model."""
    is_ours = set(tool["enforcement"].values()) == {"arguments"} or "sandbox" in tool
    return is_ours and "remote" not in tool["effects"] and "server" not in tool


def _without_prose(agent: Data) -> Data:
    _drop(agent, "hash", "instructions")
    for skill in agent["skills"].values():
        _drop(skill, "description", "instructions", "digest")
    for tool in filter(is_local, agent["tools"].values()):
        _drop(tool, "description")
    for owner in (agent, *agent["skills"].values(), *agent["tools"].values()):
        for policy in owner["policy"]:
            clauses = [clause for rule in policy.get("tools", {}).values() for clause in rule.get("require", ())]
            for rule in (*clauses, *policy.get("limits", {}).values()):
                _drop(rule, "say")
    for child in agent.get("children", {}).values():
        _without_prose(child)
    return agent


def _drop(data: Data, *keys: str) -> None:
    for key in keys:
        data.pop(key, None)
