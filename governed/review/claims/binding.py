"""What a claim is about: the agents and tools that it names, and its conditions, with lookups named by their tools."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property

from governed.errors import suggest
from governed.formats.text import inert
from governed.manifest import Manifest
from governed.manifest.manifest import rulebook_of, walk
from governed.policy.arguments import name_matches
from governed.policy.business.business_file import slips_at
from governed.policy.conditions.parsing import parse
from governed.policy.conditions.resolving import TAKEN_NAMES, Vocabulary
from governed.policy.conditions.syntax import Apply, ConditionSlip, Earlier, Lookup, Name, Node, Select, nodes_in
from governed.policy.tool_spec import ToolSpec
from governed.review.claims.claims_file import AnyClaim


class BoundClaim:
    """A name that matches nothing is a `BuildError`, since the claim would then hold for no reason."""

    def __init__(self, claim: AnyClaim, manifests: Sequence[Manifest]) -> None:
        self._claim = claim
        self.roots = [each for each in manifests if claim.binds(each.name)]
        self._matching("agent", claim.agents, {each.name for each in manifests})
        self.agents = [*dict.fromkeys(agent for root in self.roots for agent in walk(root))]

    def tools(self, patterns: Sequence[str]) -> set[str]:
        return self._matching("tool", patterns, self._specs.keys())

    def label(self, name: str) -> None:
        layers = (layer for agent in self.agents for layer in rulebook_of(agent).all_layers())
        self._matching("label", [name], {label for layer in layers for label in layer.data.labels})

    def condition(self, text: str, tools: Collection[str]) -> Node:
        """Each argument that it names must be one of each of these tools."""
        with slips_at(self._claim.place, f"claims.{inert(self._claim.name)}", text):
            calls = (node for node in nodes_in(parse(text)) if isinstance(node, Apply))
            lookups = {it.function: self._lookup(it) for it in calls if it.function in self._specs.keys() - TAKEN_NAMES}
            vocabulary = Vocabulary(lookups, {})
            tree = vocabulary.condition(text).tree
            vocabulary.type_of(text)
            for node in nodes_in(tree):
                self._check_names(node, tools)
            return tree

    @cached_property
    def _specs(self) -> Mapping[str, Sequence[ToolSpec]]:
        found: dict[str, list[ToolSpec]] = {}
        for agent in self.agents:
            for name, spec in rulebook_of(agent).spec.tools.items():
                found.setdefault(name, []).append(spec)
        return found

    def _lookup(self, call: Apply) -> Lookup:
        """A manifest keeps no order of arguments, so they go by name, the required ones first."""
        schema = self._specs[call.function][0].parameters
        required = schema.get("required", ())
        names = sorted(schema.get("properties", {}), key=lambda name: (name not in required, name))
        return Lookup(call.function, call.function, tuple(names[: max(len(call.operands), len(required))]))

    def _check_names(self, node: Node, tools: Collection[str]) -> None:
        match node:
            case Earlier(tool, at) if tool not in self._specs:
                raise ConditionSlip(f"no tool is named `{tool}`", at, suggest(tool, self._specs))
            case Select(Name("args"), argument, at):
                for tool in sorted(tools):
                    for known in (spec.parameters.get("properties", {}) for spec in self._specs[tool]):
                        if argument not in known:
                            raise ConditionSlip(f"{tool} has no argument `{argument}`", at, suggest(argument, known))

    def _matching(self, kind: str, patterns: Sequence[str], names: Collection[str]) -> set[str]:
        for pattern in patterns:
            if not any(name_matches(pattern, name) for name in names):
                message = f"claims.{inert(self._claim.name)}: no {kind} matches `{inert(pattern)}`"
                raise self._claim.place.error(message, suggest(pattern, names))
        return {name for name in names if any(name_matches(pattern, name) for pattern in patterns)}
