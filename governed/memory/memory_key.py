"""Reads the `memory:` key of an agent file."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from governed.formats.node import DocumentNode
from governed.memory.compression import Chunks, Compression, Facts, LastMessages, WholeHistory
from governed.memory.memory import Memory
from governed.memory.summarising import Summarising
from governed.memory.vector import LocalEmbedder, VectorMemory
from governed.memory.window import NoMemory, Window
from governed.models.providers.model_key import read_model


def read_memory(node: DocumentNode) -> Memory:
    """A kind's name, or a mapping of `kind` and that kind's arguments."""
    keys = {"kind": node} if isinstance(node.value, str) else node.mapping(required=("kind",))
    make, readers = _KINDS[keys["kind"].choice(_KINDS)]
    if len(keys) > 1:
        node.mapping(("kind", *readers))
    return make(**{key: read(keys[key]) for key, read in readers.items() if key in keys})


def _compression(node: DocumentNode) -> Compression:
    if isinstance(node.value, str):
        node.choice(("whole",))
        return WholeHistory()
    keys = node.mapping(("last", "chunks", "facts"))
    if len(keys) != 1:
        node.fail("expected `whole`, or one of `last`, `chunks` and `facts`")
    if "facts" in keys:
        return Facts({name: each.text() for name, each in keys["facts"].mapping().items()})
    return LastMessages(keys["last"].count(1)) if "last" in keys else Chunks(keys["chunks"].count(1))


_KINDS: dict[str, tuple[Callable[..., Memory], Mapping[str, Callable[[DocumentNode], Any]]]] = {
    "none": (NoMemory, {}),
    "window": (Window, {"turns": DocumentNode.count}),
    "summarising": (
        Summarising,
        {"after": DocumentNode.count, "keep": DocumentNode.count, "compression": _compression, "model": read_model},
    ),
    "vector": (
        VectorMemory,
        {
            "nearest": DocumentNode.count,
            "recent": DocumentNode.count,
            "embedder": lambda node: LocalEmbedder(node.text()),
        },
    ),
}
