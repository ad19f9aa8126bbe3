"""The fields of a manifest, and the check that one read from a file has them. docs/manifest.md describes each.

To add a field, add it here and give it an order in `governed.review`. A field that doesn't apply is left out, so that
adding one changes no existing hash.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from governed.errors import BuildError
from governed.formats.node import DocumentNode
from governed.formats.text import inert
from governed.policy.policy_file import read_policy

VERSION = 1  # of the format
SEMANTICS = 1  # of `decide`
_AGAIN = "Generate the manifest again."

# A shape is a type, a tuple of alternatives, a list of one shape, or a mapping. In a mapping, "*" is any key, and a key
# that ends in "?" may be absent.
LAYER = object()
MANIFEST = object()
NUMBER = (int, str)  # see `canonical.exact`

MODEL: dict[str, Any] = {"provider": str, "name": str, "endpoint": str, "api_key_env?": str, "parameters?": str}
BUDGET: dict[str, Any] = {"max_steps?": int, "max_tool_calls?": int, "max_tokens?": int, "max_seconds?": NUMBER}
SKILL: dict[str, Any] = {
    "kind": str,
    "description": str,
    "instructions": str,
    "tools": [str],
    "policy": [LAYER],
    "children?": [str],
    "digest?": str,
    "structure?": dict,
}
SANDBOX: dict[str, Any] = {"system": [str], "memory_mib?": int, "held_at_start?": [str], "unsafe_unconfined?": bool}
ENDPOINT: dict[str, Any] = {"url": str, "query?": str, "token_env?": str, "headers_env?": {"*": str}}
SERVER: dict[str, Any] = {
    "command?": [str],
    "policy?": [LAYER],
    "transport?": str,
    **{f"{key.rstrip('?')}?": shape for key, shape in ENDPOINT.items()},
}
TOOL: dict[str, Any] = {
    "description": str,
    "parameters": dict,
    "risk": str,
    "resources": {"*": [str]},
    "enforcement": {"files": str, "network": str},
    "effects": [str],
    "idempotent": bool,
    "policy": [LAYER],
    "timeout?": NUMBER,
    "sandbox?": SANDBOX,
    "server?": str,
    "a2a?": ENDPOINT,
    "children?": [str],
}
AGENT: dict[str, Any] = {
    "version": int,
    "semantics": int,
    "hash": str,
    "name": str,
    "instructions": str,
    "models": [MODEL],
    "budget": BUDGET,
    "policy": [LAYER],
    "skills": {"*": SKILL},
    "tools": {"*": TOOL},
    "interceptors": [str],
    "hooks?": [str],
    "guardrails?": [str],
    "listeners?": [str],
    "proxy?": str,
    "input?": dict,
    "output?": dict,
    "router?": str,
    "memory?": {"kind": str, "*": (int, str)},
    "mcp?": {"*": SERVER},
    "knowledge?": {"*": str},
    "children?": {"*": MANIFEST},
}


def check_shape(value: Any, shape: Any, where: str) -> None:
    if shape is LAYER:
        if read_policy(DocumentNode.of(value, where))[0] != value:
            raise BuildError(f"{where}: this policy isn't in normal form", _AGAIN)
    elif isinstance(shape, list):
        check_shape(value, list, where)
        for index, item in enumerate(value):
            check_shape(item, shape[0], f"{where}[{index}]")
    elif isinstance(shape, Mapping):
        check_shape(value, dict, where)
        for key in shape:
            if key[-1] not in "?*" and key not in value:
                raise BuildError(f"{where}: `{key}` is missing", _AGAIN)
        known = {key.removesuffix("?"): inner for key, inner in shape.items()}
        for key, item in value.items():
            if (inner := known.get(key, known.get("*"))) is None:
                raise BuildError(f"{where}: unknown field `{inert(key)}`", "If a newer release wrote it, upgrade.")
            check_shape(item, inner, f"{where}.{inert(key)}")
    elif shape is MANIFEST:
        check_shape(value, dict, where)  # the rest is checked when it is read as a manifest of its own
    elif type(value) not in (shape if isinstance(shape, tuple) else (shape,)):
        raise BuildError(f"{where}: a {type(value).__name__} isn't valid here", _AGAIN)
