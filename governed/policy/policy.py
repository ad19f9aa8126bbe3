"""`Policy`: a checked document, ready to become a layer of a manifest."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from governed.formats.node import DocumentNode
from governed.policy.examples import Example, read_examples
from governed.policy.policy_file import Data, Places, read_policy
from governed.policy.policy_spec import PolicySpec, as_data


@dataclass(frozen=True, slots=True)
class WrittenPolicy:
    """A policy's normal form, and what no manifest holds."""

    spec: PolicySpec
    places: Places = field(compare=False, repr=False)
    file: str | None = field(default=None, compare=False, repr=False)
    examples: tuple[Example, ...] = field(default=(), compare=False, repr=False)

    @property
    def data(self) -> Data:
        """As a manifest stores it."""
        return as_data(self.spec)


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
        return {"version": 1, **self._written.data}


def written(policy: Policy) -> WrittenPolicy:
    return policy._written  # noqa: SLF001


def policy_from_node(node: DocumentNode) -> Policy:
    """For a policy that stands inside another document."""
    return Policy(_read(node))


def _read(node: DocumentNode, file: str | None = None) -> WrittenPolicy:
    if "version" in node.mapping():
        node.require_version("policy")
    spec, places = read_policy(node, ("version", "$schema", "examples"))
    return WrittenPolicy(spec, places, file, read_examples(node))


def granting(spec: PolicySpec) -> PolicySpec:
    """The first layer spells out what it leaves ungranted, so that every stored layer reads the same way."""
    files, network = spec.filesystem, spec.network
    return replace(
        spec,
        filesystem=replace(files, read=files.read or [], write=files.write or []),
        network=replace(network, allow=network.allow or []),
        environment=spec.environment or [],
        commands=spec.commands or [],
    )
