"""The trust file: who may approve a widening, how many of them it takes, and the ceiling that none can lift."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from governed.errors import InputError
from governed.formats import document
from governed.formats.node import DocumentNode
from governed.formats.notes import VerifierKey
from governed.formats.text import inert, read_text
from governed.policy.layer import Layer
from governed.policy.policy import granting
from governed.policy.policy_file import read_policy

Server = tuple[str, ...] | str  # an MCP server's command, or its URL


@dataclass(frozen=True, slots=True)
class Ceiling:
    """`models`, `mcp` and `a2a` are None when the file doesn't list them, and then restrict nothing."""

    layer: Layer
    models: frozenset[str] | None = None
    mcp: frozenset[Server] | None = None
    a2a: frozenset[str] | None = None

    @classmethod
    def from_node(cls, node: DocumentNode) -> Ceiling:
        node.require_version("ceiling")
        data, places = read_policy(node, ("version", "$schema", "examples", "models", "mcp", "a2a"))
        keys = node.mapping()
        return cls(
            Layer("ceiling", granting(data), places),
            frozenset(text.rstrip("/") for text in keys["models"].texts()) if "models" in keys else None,
            frozenset(map(_server, keys["mcp"].items())) if "mcp" in keys else None,
            frozenset(text.rstrip("/") for text in keys["a2a"].texts()) if "a2a" in keys else None,
        )


@dataclass(frozen=True, slots=True)
class Trust:
    """With no reviewers, no widening passes."""

    reviewers: Mapping[str, VerifierKey] = field(default_factory=dict)
    threshold: int = 1
    ceiling: Ceiling | None = None

    @classmethod
    def load(cls, file: str | os.PathLike[str], read: Callable[[str], str] = read_text) -> Trust:
        """`read` gives a file's text, and so can take it from a git ref. The ceiling is relative to the trust file."""
        name = os.fspath(file)
        root = document.parse(read(name), name)
        root.require_version("trust file")
        keys = root.mapping(("version", "$schema", "reviewers", "threshold", "ceiling"))
        reviewers = _reviewers(keys["reviewers"]) if "reviewers" in keys else {}
        threshold = keys["threshold"].count(least=1) if "threshold" in keys else 1
        if threshold > max(len(reviewers), 1):
            keys["threshold"].fail(f"the threshold is {threshold}, and the reviewers number {len(reviewers)}")
        if "ceiling" not in keys:
            return cls(reviewers, threshold)
        ceiling = os.path.normpath(os.path.join(os.path.dirname(name), keys["ceiling"].text()))
        return cls(reviewers, threshold, Ceiling.from_node(document.parse(read(ceiling), ceiling)))


def _reviewers(node: DocumentNode) -> dict[str, VerifierKey]:
    found: dict[str, VerifierKey] = {}
    for name, value in node.mapping().items():
        text = value.text()
        try:
            key = VerifierKey.parse(text)
        except InputError as error:
            value.fail(f"reviewer {inert(name)}: {error.message}", error.advice)
        if any(key.public == other.public for other in found.values()):
            value.fail(f"reviewer {inert(name)} has another reviewer's key", "One key counts once; list it once.")
        found[name] = key
    return found


def _server(node: DocumentNode) -> Server:
    keys = node.mapping(("command", "url"))
    if len(keys) != 1:
        node.fail("a server has either `command` or `url`")
    return keys["url"].text() if "url" in keys else tuple(keys["command"].texts())
