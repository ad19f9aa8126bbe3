"""`Manifest`: the stored object and its hash. `rulebook_of` gives the rest of the project what is inside."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping
from copy import deepcopy
from typing import Any

from governed.errors import BuildError
from governed.formats import strict_json
from governed.formats.canonical import digest
from governed.formats.node import Place
from governed.formats.text import inert, read_text
from governed.manifest.checking import GENERATE_AGAIN, check_fields, check_version_and_hash
from governed.manifest.rulebook import Rulebook
from governed.manifest.spec import SEMANTICS, VERSION
from governed.policy.policy_file import Places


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
            data["children"] = {name: rulebook_of(child).data for name, child in self.children.items()}
        self.hash = digest(data)
        self.name: str = data["name"]
        self._rulebook = Rulebook({**data, "hash": self.hash}, sources or {})

    @classmethod
    def load(cls, file: str | os.PathLike[str]) -> Manifest:
        """Read a manifest in JSON or YAML, and check its version, its fields and its hash."""
        return parse_manifest(read_text(file, "MANIFEST_BYTES"), os.fspath(file))

    def to_dict(self) -> dict[str, Any]:
        return deepcopy(dict(self._rulebook.data))

    def to_json(self) -> str:
        return json.dumps(self._rulebook.data, indent=2, sort_keys=True, ensure_ascii=False) + "\n"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Manifest) and other.hash == self.hash

    def __hash__(self) -> int:
        return hash(self.hash)

    def __repr__(self) -> str:
        return f"<Manifest {self.name} {self.hash}>"


def rulebook_of(manifest: Manifest) -> Rulebook:
    return manifest._rulebook  # noqa: SLF001


def walk(manifest: Manifest) -> Iterator[Manifest]:
    """This manifest and each one beneath it."""
    yield manifest
    for child in manifest.children.values():
        yield from walk(child)


def parse_manifest(text: str, name: str) -> Manifest:
    """From JSON or YAML. `name` is what errors call it."""
    if not text.lstrip().startswith("{"):
        from governed.formats import document

        return manifest_from_data(document.parse(text, name).data(), name)
    try:
        return manifest_from_data(strict_json.loads(text), name)
    except json.JSONDecodeError as error:
        message = f"the manifest is damaged or cut short: {error.msg}"
        raise Place(name, error.lineno).error(message, GENERATE_AGAIN) from None
    except ValueError as error:
        raise BuildError(f"{name}: the manifest is damaged: {error}", GENERATE_AGAIN) from None


def manifest_from_data(data: Any, name: str) -> Manifest:
    """From data that nobody has checked yet."""
    check_version_and_hash(data, name)
    check_fields(data, name)
    children = {
        key: manifest_from_data(each, f"{name}: {inert(key)}") for key, each in data.get("children", {}).items()
    }
    in_key_order = json.loads(json.dumps(data, sort_keys=True))
    return Manifest(in_key_order, children)


def yaml_of(manifest: Manifest) -> str:
    """Every string but a plain word is quoted, so that no reader takes one for a number."""
    import yaml

    def quoted(dumper: yaml.SafeDumper, text: str) -> yaml.Node:
        is_word = text.isascii() and text.isidentifier()
        return dumper.represent_scalar("tag:yaml.org,2002:str", text, None if is_word else '"')

    class Dumper(yaml.SafeDumper):
        pass

    Dumper.add_representer(str, quoted)
    return yaml.dump(json.loads(manifest.to_json()), Dumper=Dumper, allow_unicode=True, width=1 << 30)
