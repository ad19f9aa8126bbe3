"""`Manifest`: the stored object, its hash, and the rules that it compiles to."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping
from copy import deepcopy
from typing import Any

from governed.errors import BuildError, InputError, suggest
from governed.formats import strict_json
from governed.formats.canonical import digest
from governed.formats.text import inert, read_text
from governed.manifest.shape import AGENT, SEMANTICS, VERSION, check_shape
from governed.policy.layer import Layer
from governed.policy.policy_file import Places
from governed.policy.rules import Rules

_AGAIN = "Generate it again with `governed manifest generate`."


class Manifest:
    """What an agent may do. Get one from `agent.manifest()` or `Manifest.load(file)`."""

    def __init__(
        self,
        fields: Mapping[str, Any],
        children: Mapping[str, Manifest] | None = None,
        sources: Mapping[str, Places] | None = None,
    ) -> None:
        """`sources` is the source map, by layer name. It stays outside the hash."""
        self.children: Mapping[str, Manifest] = dict(children or {})
        data = {**fields, "version": VERSION, "semantics": SEMANTICS}
        data.pop("hash", None)
        if self.children:
            data["children"] = {name: child._data for name, child in self.children.items()}
        self.hash = digest(data)
        self.name: str = data["name"]
        self._data: dict[str, Any] = {**data, "hash": self.hash}
        self._sources = sources or {}
        self._compiled: dict[str, tuple[Layer, ...]] = {}
        self._cache: dict[tuple[str, str, tuple[Layer, ...]], Rules] = {}

    @classmethod
    def load(cls, file: str | os.PathLike[str]) -> Manifest:
        """Read a manifest in JSON or YAML, and check its version, its fields and its hash."""
        return cls._parse(read_text(file, "MANIFEST_BYTES"), os.fspath(file))

    def to_dict(self) -> dict[str, Any]:
        return deepcopy(self._data)

    def to_json(self) -> str:
        return json.dumps(self._data, indent=2, sort_keys=True, ensure_ascii=False) + "\n"

    def _to_yaml(self) -> str:
        """Every string but a plain word is quoted, so that no reader takes one for a number."""
        import yaml

        def quoted(dumper: yaml.SafeDumper, text: str) -> yaml.Node:
            is_word = text.isascii() and text.isidentifier()
            return dumper.represent_scalar("tag:yaml.org,2002:str", text, None if is_word else '"')

        class Dumper(yaml.SafeDumper):
            pass

        Dumper.add_representer(str, quoted)
        return yaml.dump(json.loads(self.to_json()), Dumper=Dumper, allow_unicode=True, width=1 << 30)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Manifest) and other.hash == self.hash

    def __hash__(self) -> int:
        return hash(self.hash)

    def __repr__(self) -> str:
        return f"<Manifest {self.name} {self.hash}>"

    @classmethod
    def _parse(cls, text: str, name: str) -> Manifest:
        if not text.lstrip().startswith("{"):
            from governed.formats import document

            return cls._from_data(document.parse(text, name).data(), name)
        try:
            return cls._from_data(strict_json.loads(text), name)
        except json.JSONDecodeError as error:
            raise BuildError(
                f"{name}:{error.lineno}: the manifest is damaged or cut short: {error.msg}", _AGAIN
            ) from None
        except ValueError as error:
            raise BuildError(f"{name}: the manifest is damaged: {error}", _AGAIN) from None

    @classmethod
    def _from_data(cls, data: Any, name: str) -> Manifest:
        if not isinstance(data, dict) or "hash" not in data:
            raise BuildError(f"{name}: this isn't a manifest", "Make one with `governed manifest generate`.")
        for key, known in (("version", VERSION), ("semantics", SEMANTICS)):
            if data.get(key) != known:
                message = f"{name}: the manifest's {key} is {data.get(key)!r:.20}, and this release reads {known}"
                raise BuildError(message, "If a newer release wrote it, upgrade Governed.")
        try:
            actual = digest({key: value for key, value in data.items() if key != "hash"})
        except ValueError as error:
            raise BuildError(f"{name}: the manifest is damaged: {error}", _AGAIN) from None
        if actual != data["hash"]:
            raise BuildError(f"{name}: the manifest's hash doesn't match its content, so it was edited", _AGAIN)
        check_shape(data, AGENT, f"{name}: manifest")
        children = {
            key: cls._from_data(each, f"{name}: {inert(key)}") for key, each in data.get("children", {}).items()
        }
        return cls(json.loads(json.dumps(data, sort_keys=True)), children)

    def _walk(self) -> Iterator[Manifest]:
        """This manifest and each one beneath it."""
        yield self
        for child in self.children.values():
            yield from child._walk()

    def _layers(self, skill: str | None = None, tool: str | None = None) -> tuple[Layer, ...]:
        """The agent's layers, then the skill's, then the tool's own."""
        layers = self._compile("policy", self._data)
        for section, name in (("skills", skill), ("tools", tool)):
            if name in self._data[section]:
                layers += self._compile(f"{section}.{name}.policy", self._data[section][name])
        return layers

    def _server_layers(self, name: str) -> tuple[Layer, ...]:
        """Those of an MCP server's own policy, if it has one."""
        server = self._data.get("mcp", {}).get(name, {})
        return self._compile(f"mcp.{name}.policy", server) if "policy" in server else ()

    def _compile(self, where: str, owner: Mapping[str, Any]) -> tuple[Layer, ...]:
        if where not in self._compiled:
            named = ((f"{where}[{index}]", data) for index, data in enumerate(owner["policy"]))
            self._compiled[where] = tuple(Layer(name, data, self._sources.get(name)) for name, data in named)
        return self._compiled[where]

    def _rules(self, skill: str, tool: str, inherited: tuple[Layer, ...] = ()) -> Rules:
        """What `decide` needs for one tool under one skill. `inherited` are the layers of the runs above."""
        if (rules := self._cache.get((skill, tool, inherited))) is None:
            allowlist = self._data["skills"].get(skill, {}).get("tools", ())
            layers = inherited + self._layers(skill, tool)
            spec = self._data["tools"].get(tool)
            own = self._server_layers(spec["server"]) if spec and "server" in spec else ()
            rules = Rules(skill, tool, spec, allowlist, layers, own and inherited + own)
            if rules.known:  # a model can invent any number of names
                self._cache[skill, tool, inherited] = rules
        return rules

    def _skill_for(self, tool: str, skill: str | None) -> str:
        """The skill under which to decide a call, where the caller may leave out one that is obvious."""
        skills = self._data["skills"]
        if skill is not None:
            if skill not in skills:
                raise InputError(f"{self.name} has no skill `{inert(skill)}`", suggest(skill, skills))
            return skill
        holders = sorted(name for name, spec in skills.items() if tool in spec["tools"])
        if len(holders) > 1:
            raise InputError(f"several skills have {tool}", f"Name one of them: {', '.join(holders)}.")
        return str(holders[0] if holders else min(skills, default=""))
