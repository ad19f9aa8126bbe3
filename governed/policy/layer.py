"""One policy in normal form, compiled for matching, and what a stack of them says of variables and approvals."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

from msgspec import Struct

from governed.formats.node import Place
from governed.policy.arguments import name_matches
from governed.policy.commands import CommandSet
from governed.policy.network import UrlSet
from governed.policy.paths import PathSet

_DEFAULT_EXPIRY = "259200s"  # 72 hours


class Layer:
    """A grant that is None is one about which this layer says nothing.

    Each matcher is built when a decision first needs it: the gate reads many layers, and decides under few.
    """

    def __init__(self, name: str, data: Mapping[str, Any], places: Mapping[str, Place] | None = None) -> None:
        self.name = name  # where it stands in its manifest, such as "skills.answer.policy[0]"
        self.data = data
        self.places = places or {}
        self.path_labels = [
            (label, PathSet(sources["paths"], deny=True))
            for label, sources in data.get("labels", {}).items()
            if sources.get("paths")
        ]
        self._tools: Mapping[str, Any] = data.get("tools", {})
        self._tool_patterns = [name for name in self._tools if "*" in name]
        self.sources = frozenset(  # whose words `from:` trusts
            source
            for rule in self._tools.values()
            for constraints in rule.get("arguments", {}).values()
            for constraint in constraints
            for source in constraint.get("from", ())
        )

    @cached_property
    def path_grants(self) -> dict[str, PathSet]:
        files = self.data.get("filesystem", {})
        return {key: PathSet(files[key], deny=False) for key in ("read", "write") if key in files}

    @cached_property
    def path_denies(self) -> PathSet | None:
        files = self.data.get("filesystem", {})
        return PathSet(files["deny"], deny=True) if "deny" in files else None

    @cached_property
    def url_grants(self) -> UrlSet | None:
        network = self.data.get("network", {})
        return UrlSet(network["allow"], deny=False) if "allow" in network else None

    @cached_property
    def url_denies(self) -> UrlSet | None:
        network = self.data.get("network", {})
        return UrlSet(network["deny"], deny=True) if "deny" in network else None

    @cached_property
    def commands(self) -> CommandSet | None:
        return CommandSet(self.data["commands"]) if "commands" in self.data else None

    def tool_rules(self, tool: str) -> list[tuple[str, Mapping[str, Any]]]:
        """Each rule that applies to the tool, under the name that it was written with."""
        names = [tool] if tool in self._tools else []
        names += [pattern for pattern in self._tool_patterns if name_matches(pattern, tool)]
        return [(name, self._tools[name]) for name in names]

    def place(self, rule: str) -> Place | None:
        """Where the rule was written; failing that, the nearest key above it. None without a source map."""
        key = rule if rule in self.places else rule.partition(" ")[0]
        while key and key not in self.places:
            key = key.rpartition(".")[0]
        return self.places.get(key)


def variables_of(layers: Iterable[Layer]) -> set[str]:
    """Those that a child process inherits: each layer that speaks of variables must list them."""
    lists = [set(layer.data["environment"]) for layer in layers if "environment" in layer.data]
    return set.intersection(*lists) if lists else set()


def approvals_of(layers: Iterable[Layer]) -> list[Mapping[str, Any]]:
    """Each layer's `approvals`, and never none. Only the first may list keys, or a narrowing layer could add one."""
    return [layer.data.get("approvals", {}) for layer in layers] or [{}]


def approval_seconds(layers: Iterable[Layer]) -> int:
    """How long a request for approval lasts. The first layer sets that, and the others can only shorten it."""
    first, *others = approvals_of(layers)
    expiries = [first.get("expires", _DEFAULT_EXPIRY), *(each["expires"] for each in others if "expires" in each)]
    return min(int(each.removesuffix("s")) for each in expiries)


class ApprovalTerms(Struct, frozen=True):
    """What a stack of layers asks of an approval, as the plain data that a stored request holds."""

    seconds: int
    required: list[dict[str, list[str]]]  # each layer's `by`; an approver must meet them all
    keys: list[dict[str, Any]]  # each with its `key` and `attributes`


def approval_terms(layers: Sequence[Layer]) -> ApprovalTerms:
    sections = approvals_of(layers)
    required = [section["by"] for section in sections if "by" in section]
    return ApprovalTerms(approval_seconds(layers), required, sections[0].get("keys", []))
