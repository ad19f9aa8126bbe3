"""One policy in normal form, compiled for matching, and what a stack of them says of variables and approvals."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any

from msgspec import Struct

from governed.formats.node import Place
from governed.policy.arguments import name_matches
from governed.policy.commands import CommandSet
from governed.policy.network import UrlSet
from governed.policy.path_variables import filled, variables_in
from governed.policy.paths import PathSet, Workspace
from governed.policy.policy_spec import ApproverKey, Attributes, PolicySpec, ToolRuleSpec, as_data

_DEFAULT_EXPIRY = "259200s"  # 72 hours


class Layer:
    """A grant that is None is one about which this layer says nothing.

    Each matcher is built when a decision first needs it: the gate reads many layers, and decides under few.
    """

    def __init__(self, name: str, data: PolicySpec, places: Mapping[str, Place] | None = None) -> None:
        self.name = name  # where it stands in its manifest, such as "skills.answer.policy[0]"
        self.data = data
        self.places = places or {}
        self.path_labels = [
            (name, PathSet(label.paths, deny=True)) for name, label in data.labels.items() if label.paths
        ]
        self.sources = frozenset(_trusted_sources(data))
        self._tool_patterns = [name for name in data.tools if "*" in name]

    def path_grants(self, workspace: Workspace) -> dict[str, PathSet]:
        """By access, with the workspace's variables filled in."""
        return _filled_grants(self, workspace.variables) if self.path_variables else self._plain_grants

    @cached_property
    def path_variables(self) -> set[str]:
        return variables_in([*(self.data.filesystem.read or ()), *(self.data.filesystem.write or ())])

    @cached_property
    def has_business_rules(self) -> bool:
        return bool(self.data.limits) or any(rule.require or rule.lock for rule in self.data.tools.values())

    @cached_property
    def _plain_grants(self) -> dict[str, PathSet]:
        grants = {access: self.data.filesystem.grants(access) for access in ("read", "write")}
        return {access: PathSet(patterns, deny=False) for access, patterns in grants.items() if patterns is not None}

    @cached_property
    def path_denies(self) -> PathSet | None:
        patterns = self.data.filesystem.deny
        return PathSet(patterns, deny=True) if patterns else None

    @cached_property
    def url_grants(self) -> UrlSet | None:
        patterns = self.data.network.allow
        return None if patterns is None else UrlSet(patterns, deny=False)

    @cached_property
    def url_denies(self) -> UrlSet | None:
        patterns = self.data.network.deny
        return UrlSet(patterns, deny=True) if patterns else None

    @cached_property
    def commands(self) -> CommandSet | None:
        patterns = self.data.commands
        return None if patterns is None else CommandSet(patterns)

    def tool_rules(self, tool: str) -> list[tuple[str, ToolRuleSpec]]:
        """Each rule that applies to the tool, under the name that it was written with."""
        names = [tool] if tool in self.data.tools else []
        names += [pattern for pattern in self._tool_patterns if name_matches(pattern, tool)]
        return [(name, self.data.tools[name]) for name in names]

    def place(self, rule: str) -> Place | None:
        """Where the rule was written; failing that, the nearest key above it. None without a source map."""
        key = rule if rule in self.places else rule.partition(" ")[0]
        while key and key not in self.places:
            key = key.rpartition(".")[0]
        return self.places.get(key)


@lru_cache(maxsize=1_024)
def _filled_grants(layer: Layer, variables: tuple[tuple[str, str], ...]) -> dict[str, PathSet]:
    grants = {access: layer.data.filesystem.grants(access) for access in ("read", "write")}
    values = dict(variables)
    return {access: PathSet(filled(each, values), deny=False) for access, each in grants.items() if each is not None}


def _trusted_sources(policy: PolicySpec) -> Iterator[str]:
    """Those whose words some `from:` trusts."""
    for rule in policy.tools.values():
        for constraints in (rule.arguments or {}).values():
            for constraint in constraints:
                yield from constraint.from_ or ()


def variables_of(layers: Iterable[Layer]) -> set[str]:
    """Those that a child process inherits: each layer that speaks of variables must list them."""
    lists = [set(layer.data.environment) for layer in layers if layer.data.environment is not None]
    return set.intersection(*lists) if lists else set()


def approval_seconds(layers: Sequence[Layer]) -> int:
    """How long a request for approval lasts. The first layer sets that, and the others can only shorten it."""
    first = layers[0].data.approvals.expires if layers else None
    expiries = [first or _DEFAULT_EXPIRY, *(layer.data.approvals.expires for layer in layers[1:])]
    return min(int(each.removesuffix("s")) for each in expiries if each)


def required_attributes(layers: Iterable[Layer]) -> list[Attributes]:
    """Each layer's `by`. An approver must meet them all."""
    return [layer.data.approvals.by for layer in layers if layer.data.approvals.by is not None]


def approver_keys(layers: Sequence[Layer]) -> list[ApproverKey]:
    """Only the first layer may list keys, or a narrowing layer could add one."""
    return (layers[0].data.approvals.keys or []) if layers else []


class ApprovalTerms(Struct, frozen=True):
    """What a stack of layers asks of an approval, as the plain data that a stored request holds."""

    seconds: int
    required: list[Attributes]
    keys: list[dict[str, Any]]  # each with its `key` and `attributes`


def approval_terms(layers: Sequence[Layer]) -> ApprovalTerms:
    keys = [as_data(key) for key in approver_keys(layers)]
    return ApprovalTerms(approval_seconds(layers), required_attributes(layers), keys)
