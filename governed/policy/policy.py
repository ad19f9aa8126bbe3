"""`Policy`: a checked document, ready to become a layer of a manifest."""

from __future__ import annotations

import os
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

from governed.formats.node import DocumentNode
from governed.policy.examples import Example, read_examples
from governed.policy.policy_file import Data, Places, read_policy


@dataclass(frozen=True, slots=True)
class WrittenPolicy:
    """A policy's normal form, as the plain data that a manifest hashes, and what no manifest holds."""

    data: Data
    places: Places = field(compare=False, repr=False)
    file: str | None = field(default=None, compare=False, repr=False)
    examples: tuple[Example, ...] = field(default=(), compare=False, repr=False)


@dataclass(frozen=True, slots=True)
class Policy:
    """What may be done. No path, host, variable or command is granted unless it stands here."""

    _written: WrittenPolicy

    @classmethod
    def load(cls, file: str | os.PathLike[str]) -> Policy:
        """Read a YAML or JSON file."""
        from governed.formats import document

        node = document.load(file)
        node.require_version("policy")
        return cls(_read(node, os.path.abspath(file)))

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Policy:
        """Read the same keys from Python data."""
        return cls(_read(DocumentNode.of(data, "policy")))

    def to_dict(self) -> dict[str, Any]:
        """The normal form, which `from_dict` reads back."""
        return {"version": 1, **deepcopy(self._written.data)}


def written(policy: Policy) -> WrittenPolicy:
    return policy._written


def policy_from_node(node: DocumentNode) -> Policy:
    """For a policy that stands inside another document."""
    return Policy(_read(node))


def _read(node: DocumentNode, file: str | None = None) -> WrittenPolicy:
    if "version" in node.mapping():
        node.require_version("policy")
    data, places = read_policy(node, ("version", "$schema", "examples"))
    return WrittenPolicy(data, places, file, read_examples(node))


def granting(data: Data) -> Data:
    """The first layer spells out what it leaves ungranted, so that every stored layer reads the same way."""
    return {
        "environment": [],
        "commands": [],
        **data,
        "filesystem": {"read": [], "write": [], **data.get("filesystem", {})},
        "network": {"allow": [], **data.get("network", {})},
    }
