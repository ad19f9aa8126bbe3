"""Anthropic Messages."""

from __future__ import annotations

from typing import Any

from governed.models.http.failures import ModelRefusal
from governed.models.images import as_base64
from governed.models.messages import Message
from governed.models.wires.draft import CUT, GARBLED, WHOLE, Draft, text_of
from governed.models.wires.framing import as_sent
from governed.models.wires.wire import NO_TEXT, Head, Json, Wire, arguments_of, present, woven

ENDINGS = {
    "end_turn": WHOLE,
    "tool_use": WHOLE,
    "stop_sequence": WHOLE,
    "max_tokens": CUT,
    "model_context_window_exceeded": CUT,
    "malformed_tool_use": GARBLED,
    "malformed_model_output": GARBLED,
}
CALL_IDS = r"[A-Za-z0-9_-]{1,64}"
CACHED = {"type": "ephemeral"}

_ANSWER_TOKENS = 8_192  # for a model whose own limit isn't known
_LEAST_BUDGET = 1_024


def output_limit(head: Head) -> int:
    """The API has no default, and a thinking budget must fit beneath it."""
    return head.max_tokens or head.traits.output_tokens or _ANSWER_TOKENS + (head.budget or 0)


def thinking_of(head: Head) -> Json | None:
    if head.budget is None:
        return None
    if not head.reasons_by_budget:
        return {"type": "adaptive"}
    budget = head.budget if head.budget < output_limit(head) else output_limit(head) // 2
    return {"type": "enabled", "budget_tokens": max(budget, _LEAST_BUDGET)}


def head(head: Head) -> Json:
    """Two cache marks: after tools and instructions, which runs share, and the one that follows the last message."""
    cached = CACHED if head.cache_key else None
    effort = None if head.reasons_by_budget else head.effort
    thinking = thinking_of(head)
    return present(
        model=head.model,
        stream=True,
        max_tokens=output_limit(head),
        system=head.instructions and [present(type="text", text=head.instructions, cache_control=cached)],
        tools=[present(name=t.name, description=t.description, input_schema=t.parameters) for t in head.tools],
        temperature=head.temperature,
        thinking=thinking and thinking | {"display": "summarized"},
        output_config=present(effort=effort, format=head.schema and {"type": "json_schema", "schema": head.schema}),
        cache_control=cached,
    )


def items(message: Message) -> list[Json]:
    if message.answers:
        result = present(type="tool_result", tool_use_id=message.answers.id, content=message.text)
        return [{"role": "user", "content": [result | ({"is_error": True} if message.is_error else {})]}]
    pictures = [
        {"type": "image", "source": {"type": "base64", "media_type": image.media_type, "data": as_base64(image)}}
        for image in message.images
    ]
    calls = [{"type": "tool_use", "id": c.id, "name": c.name, "input": arguments_of(c)} for c in message.calls]
    content = [*pictures, *woven(message, {"type": "text", "text": message.text}, calls)]
    return [{"role": message.role, "content": content or [{"type": "text", "text": NO_TEXT}]}]


def read(event: Any, draft: Draft) -> None:
    match event.get("type"):
        case "message_start":
            _count(event["message"].get("usage"), draft)
        case "content_block_start":
            draft.open[event["index"]] = _begin_block(event["content_block"], draft)
        case "content_block_delta":
            _read_delta(event["delta"], draft.open.get(event["index"]), draft)
        case "message_delta":
            _count(event.get("usage"), draft)
            draft.open["reason"] = event["delta"].get("stop_reason") or draft.open.get("reason")
        case "message_stop":
            draft.end(draft.open.get("reason"), ENDINGS)
        case kind if kind == "error" or event.get("error"):
            raise ModelRefusal(event["error"])


def _begin_block(block: Json, draft: Draft) -> Any:
    match block["type"]:
        case "text":
            draft.say(block.get("text"))
        case "tool_use":
            return draft.call(block.get("id"), block["name"], as_sent(block.get("input") or ""))
        case "thinking":
            draft.think(thought := text_of(block.get("thinking")))
            return draft.sign({"type": "thinking", "thinking": thought, "signature": text_of(block.get("signature"))})
        case "redacted_thinking":
            draft.sign({"type": "redacted_thinking", "data": text_of(block["data"])})
    return None


def _read_delta(delta: Json, block: Any, draft: Draft) -> None:
    match delta["type"]:
        case "text_delta":
            draft.say(delta["text"])
        case "input_json_delta" if block:  # there is none for the provider's own tools
            block.arguments.append(text_of(delta["partial_json"]))
        case "thinking_delta":
            draft.think(delta["thinking"])
            block["thinking"] += text_of(delta["thinking"])
        case "signature_delta":
            block["signature"] += text_of(delta["signature"])
        case "citations_delta":
            draft.cite(delta["citation"].get("url"))


def _count(usage: Json | None, draft: Draft) -> None:
    """Each figure is a running total, and `input_tokens` leaves out what the cache read or wrote."""
    known = draft.open.setdefault("usage", {})
    known |= present(**(usage or {}))
    cached = known.get("cache_read_input_tokens", 0)
    draft.count(
        known.get("input_tokens", 0) + known.get("cache_creation_input_tokens", 0) + cached,
        known.get("output_tokens"),
        cached,
        known.get("output_tokens_details", {}).get("thinking_tokens"),
    )


WIRE = Wire(
    "/messages",
    head,
    items,
    read,
    joined="content",
    call_ids=CALL_IDS,
    key_header=("x-api-key", "{key}"),
    headers=(("anthropic-version", "2023-06-01"),),
)
