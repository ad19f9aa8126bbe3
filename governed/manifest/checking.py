"""Holds a manifest that was read from a file to its version, its hash and its fields."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

import msgspec

from governed.errors import BuildError
from governed.formats.canonical import digest
from governed.formats.node import DocumentNode
from governed.formats.text import inert
from governed.manifest.spec import SEMANTICS, VERSION, AgentSpec
from governed.policy.policy_file import read_policy
from governed.policy.policy_spec import as_data

Spec = TypeVar("Spec", bound=msgspec.Struct)

GENERATE_AGAIN = "Generate it again with `governed manifest generate`."


def check_version_and_hash(data: object, name: str) -> None:
    if not isinstance(data, dict) or "hash" not in data:
        raise BuildError(f"{name}: this isn't a manifest", "Make one with `governed manifest generate`.")
    for key, known in (("version", VERSION), ("semantics", SEMANTICS)):
        if data.get(key) != known:
            message = f"{name}: the manifest's {key} is {data.get(key)!r:.20}, and this release reads {known}"
            raise BuildError(message, "If a newer release wrote it, upgrade Governed.")
    try:
        actual = digest({key: value for key, value in data.items() if key != "hash"})
    except ValueError as error:
        raise BuildError(f"{name}: the manifest is damaged: {error}", GENERATE_AGAIN) from None
    if actual != data["hash"]:
        raise BuildError(f"{name}: the manifest's hash doesn't match its content, so it was edited", GENERATE_AGAIN)


def check_fields(data: Mapping[str, Any], name: str) -> None:
    where = f"{name}: manifest"
    for place, layer in _layers(data):
        place = f"{where}.{inert(place)}"
        normal_form, _ = read_policy(DocumentNode.of(layer, place))
        if as_data(normal_form) != layer:
            raise BuildError(f"{place}: this policy isn't in normal form", GENERATE_AGAIN)
    spec = read_exactly(data, AgentSpec, where)
    if spec.memory is not None and not isinstance(spec.memory.get("kind"), str):
        raise BuildError(f"{where}.memory: `kind` is missing", GENERATE_AGAIN)


def read_exactly(data: object, kind: type[Spec], where: str) -> Spec:
    """The record, if it holds all that the data does. A field that this release doesn't know might be a restriction."""
    if not isinstance(data, dict):
        raise BuildError(f"{where}: a {type(data).__name__} isn't valid here", GENERATE_AGAIN)
    try:
        spec = msgspec.convert(data, kind)
    except msgspec.ValidationError as error:
        raise BuildError(f"{where}: {inert(str(error))}", GENERATE_AGAIN) from None
    _refuse_dropped(data, msgspec.to_builtins(spec), where)
    return spec


def _refuse_dropped(given: object, kept: Any, where: str) -> None:
    if given == kept:
        return
    if isinstance(given, list):
        for index, item in enumerate(given):
            _refuse_dropped(item, kept[index], f"{where}[{index}]")
    elif isinstance(given, dict):
        for key, value in given.items():
            if key in kept:
                _refuse_dropped(value, kept[key], f"{where}.{inert(key)}")
            elif value is None:
                raise BuildError(f"{where}.{inert(key)}: null isn't valid here", GENERATE_AGAIN)
            else:
                raise BuildError(f"{where}: unknown field `{inert(key)}`", "If a newer release wrote it, upgrade.")


def _layers(data: Mapping[str, Any]) -> Iterator[tuple[str, object]]:
    """Each stored policy, after its place. What is of the wrong type around one is left for `read_exactly` to say."""
    owners: dict[str, object] = {"policy": data}
    for section in ("skills", "tools", "mcp"):
        if isinstance(named := data.get(section), dict):
            owners |= {f"{section}.{name}.policy": owner for name, owner in named.items()}
    for place, owner in owners.items():
        if isinstance(owner, dict) and isinstance(layers := owner.get("policy"), list):
            yield from ((f"{place}[{index}]", layer) for index, layer in enumerate(layers))
