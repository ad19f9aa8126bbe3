"""`Rulebook`: one manifest as the guard, the gate and the auditor read it, compiled as far as they need."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import takewhile
from typing import Any

import msgspec

from governed.errors import BuildError, InputError, suggest
from governed.formats.text import inert
from governed.manifest.spec import AgentSpec
from governed.policy.layer import Layer
from governed.policy.policy_file import Places
from governed.policy.policy_spec import PolicySpec
from governed.policy.rules import Rules

Layers = tuple[Layer, ...]
LOOKUPS = "(lookups)"  # stands where the name of a skill would, and no skill can have it


class Rulebook:
    """`data` is the object that was hashed, with its hash. `sources` is the source map, by layer name."""

    def __init__(self, data: Mapping[str, Any], sources: Mapping[str, Places]) -> None:
        self.data = data
        self.sources = sources
        self.hash: str = data["hash"]
        self.name: str = data["name"]
        self._layers: dict[str, Layers] = {}
        self._rules: dict[tuple[str | None, str, Layers], Rules] = {}

    @cached_property
    def spec(self) -> AgentSpec:
        try:
            return msgspec.convert(self.data, AgentSpec)
        except msgspec.ValidationError as error:
            raise BuildError(f"the manifest of {self.name} isn't valid: {inert(str(error))}") from None

    def layers(self, skill: str | None = None, tool: str | None = None) -> Layers:
        """The agent's layers, then the skill's, then the tool's own."""
        layers = self._compiled("policy", self.spec.policy)
        if skill in self.spec.skills:
            layers += self._skill_layers(skill)
        if tool in self.spec.tools:
            layers += self._tool_layers(tool)
        return layers

    def all_layers(self) -> Iterator[Layer]:
        """The agent's, every skill's and every tool's. A server's bound its process, and aren't among them."""
        yield from self.layers()
        for skill in self.spec.skills:
            yield from self._skill_layers(skill)
        for tool in self.spec.tools:
            yield from self._tool_layers(tool)

    def server_layers(self, name: str) -> Layers:
        """Those of an MCP server's own policy, if it has one."""
        server = (self.spec.mcp or {}).get(name)
        if server is None or server.policy is None:
            return ()
        return self._compiled(f"mcp.{name}.policy", server.policy)

    def rules(self, skill: str, tool: str, inherited: Layers = ()) -> Rules:
        """What `decide` needs for one tool under one skill. `inherited` are the layers of the runs above."""
        rules = self._rules.get((skill, tool, inherited))
        if rules is None:
            rules = self._work_out_rules(skill, tool, inherited)
            if rules.known:  # a model can invent any number of names
                self._rules[skill, tool, inherited] = rules
        return rules

    @cached_property
    def lookup_tools(self) -> list[str]:
        """Those that the guard may call for this agent's own policies."""
        return sorted({spec.tool for layer in self.all_layers() for spec in layer.data.lookups.values()})

    def lookup_rules(self, tool: str, layers: Layers = ()) -> Rules:
        """For one of `lookup_tools`, in a call under these layers. It is held to this agent's, and those above."""
        own = set(self.all_layers())
        inherited = tuple(takewhile(lambda layer: layer not in own, layers))
        if (None, tool, inherited) not in self._rules:
            self._rules[None, tool, inherited] = self._work_out_rules(None, tool, inherited)
        return self._rules[None, tool, inherited]

    def skill_for(self, tool: str, skill: str | None) -> str:
        """The skill under which to decide a call, where the caller may leave out one that is obvious."""
        skills = self.spec.skills
        if skill is not None:
            if skill not in skills:
                raise InputError(f"{self.name} has no skill `{inert(skill)}`", suggest(skill, skills))
            return skill
        holders = sorted(name for name, spec in skills.items() if tool in spec.tools)
        if len(holders) > 1:
            raise InputError(f"several skills have {tool}", f"Name one of them: {', '.join(holders)}.")
        return holders[0] if holders else min(skills, default="")

    def _work_out_rules(self, skill: str | None, tool: str, inherited: Layers) -> Rules:
        """With no skill, it is a lookup."""
        spec = self.spec.tools.get(tool)
        allowlist = self.spec.skills[skill].tools if skill in self.spec.skills else []
        layers = inherited + self.layers(skill, tool)
        server_layers = self.server_layers(spec.server) if spec and spec.server is not None else ()
        process_layers = inherited + server_layers if server_layers else layers
        if skill is None:
            return Rules(LOOKUPS, tool, spec, [tool], layers, process_layers, is_lookup=True)
        return Rules(skill, tool, spec, allowlist, layers, process_layers)

    def _skill_layers(self, skill: str) -> Layers:
        return self._compiled(f"skills.{skill}.policy", self.spec.skills[skill].policy)

    def _tool_layers(self, tool: str) -> Layers:
        return self._compiled(f"tools.{tool}.policy", self.spec.tools[tool].policy)

    def _compiled(self, where: str, policies: Sequence[PolicySpec]) -> Layers:
        """Once only, since caches further on know a layer by its identity."""
        if where not in self._layers:
            named = {f"{where}[{index}]": policy for index, policy in enumerate(policies)}
            self._layers[where] = tuple(Layer(name, policy, self.sources.get(name)) for name, policy in named.items())
        return self._layers[where]
