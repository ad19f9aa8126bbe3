"""Gemini and Claude as Vertex AI serves them: the makers' own formats, at other paths and with small differences."""

from __future__ import annotations

from dataclasses import replace

from governed.models.messages import Message
from governed.models.wires import anthropic_messages, gemini
from governed.models.wires.wire import Head, Json


def claude_head(head: Head) -> Json:
    """The model is named in the path, and the cache mark must stand on a block."""
    body = {key: value for key, value in anthropic_messages.head(head).items() if key not in ("model", "cache_control")}
    return body | {"anthropic_version": "vertex-2023-10-16"}


def claude_last_item(head: Head, item: Json) -> Json:
    *earlier, last = item["content"]
    if not head.cache_key or item["role"] != "user":
        return item
    return item | {"content": [*earlier, last | {"cache_control": anthropic_messages.CACHED}]}


def gemini_items(message: Message) -> list[Json]:
    """Vertex pairs a call with its result by their order, and some of its versions refuse an `id`."""
    items = gemini.items(message)
    for part in items[0]["parts"]:
        for key in part.keys() & {"functionCall", "functionResponse"}:
            del part[key]["id"]
    return items


WIRES = {
    "gemini": replace(gemini.WIRE, path=f"/publishers/google{gemini.WIRE.path}", items=gemini_items),
    "messages": replace(
        anthropic_messages.WIRE,
        path="/publishers/anthropic/models/{model}:streamRawPredict",
        head=claude_head,
        last_item=claude_last_item,
    ),
}
