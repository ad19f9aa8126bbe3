"""`mcp.lock.json`: each server's tools as they were reviewed, so that compiling needs no server."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from msgspec import Struct

from governed.errors import BuildError
from governed.formats import strict_json
from governed.formats.durable_files import replace_file
from governed.formats.node import Place
from governed.formats.text import inert, read_text
from governed.manifest.checking import read_exactly

LOCK = "mcp.lock.json"
VERSION = 2  # which adds `instructions` and `outputSchema`. A lock that has neither is written as version 1.
AGAIN = "Run `governed mcp lock AGENT`, and review what it changes."

Pins = dict[str, dict[str, Any]]  # by the server's own name for each tool


@dataclass(frozen=True, slots=True)
class ServerOffer:
    tools: Pins
    instructions: str = ""
    left_out: Mapping[str, str] = field(default_factory=dict)  # why each tool can't be used; not kept in the lock


class _Pin(Struct, frozen=True, omit_defaults=True, rename="camel"):
    input_schema: dict[str, Any]
    description: str | None = None
    title: str | None = None
    annotations: dict[str, Any] | None = None
    output_schema: dict[str, Any] | None = None


class _PinnedServer(Struct, frozen=True, omit_defaults=True):
    tools: dict[str, _Pin]
    instructions: str | None = None


class _Lock(Struct, frozen=True):
    version: int
    servers: dict[str, _PinnedServer]


def pin_of(listed: Mapping[str, Any]) -> dict[str, Any]:
    """All of a listed tool that a model or a client is ever shown."""
    return {key: listed[key] for key in _Pin.__struct_encode_fields__ if key in listed}


def is_as_pinned(offered: Mapping[str, Any], pin: Mapping[str, Any]) -> bool:
    """An output schema that isn't pinned is shown to nobody, so it may be anything."""
    return pin == {key: value for key, value in offered.items() if key in pin or key != "outputSchema"}


def read_lock(file: Path) -> dict[str, ServerOffer]:
    if not file.exists():
        return {}
    mend = "Restore it, or delete it and run `governed mcp lock AGENT`."
    try:
        data = strict_json.loads(read_text(file, "MANIFEST_BYTES"))
    except ValueError as error:
        line = error.lineno if isinstance(error, json.JSONDecodeError) else 0
        raise Place(str(file), line).error(f"the lock is damaged: {getattr(error, 'msg', error)}", mend) from None
    if isinstance(data, dict) and data.get("version", VERSION) not in (1, VERSION):
        message = f"{file}: the lock's version is {inert(str(data['version'])[:20])}, and this release reads {VERSION}"
        raise BuildError(message, "If a newer release wrote it, upgrade Governed.")
    try:
        read_exactly(data, _Lock, f"{file}: lock")
    except BuildError as error:
        raise BuildError(error.message, mend) from None
    return {name: ServerOffer(each["tools"], each.get("instructions", "")) for name, each in data["servers"].items()}


def write_lock(file: Path, servers: Mapping[str, ServerOffer]) -> None:
    """In ASCII, so that a character that a reviewer couldn't see is spelled out."""
    written = {
        name: {"tools": offer.tools, **({"instructions": offer.instructions} if offer.instructions else {})}
        for name, offer in servers.items()
    }
    pins = [pin for offer in servers.values() for pin in offer.tools.values()]
    is_newer = any(offer.instructions for offer in servers.values()) or any("outputSchema" in pin for pin in pins)
    data = {"version": VERSION if is_newer else 1, "servers": written}
    replace_file(file, (json.dumps(data, indent=2, sort_keys=True) + "\n").encode())
