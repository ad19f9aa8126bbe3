"""AWS Bedrock Converse. botocore reads its binary event stream."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from botocore.eventstream import EventStreamBuffer, ParserError

from governed.models.http.failures import ModelRefusal
from governed.models.images import as_base64
from governed.models.messages import Message
from governed.models.wires.anthropic_messages import CALL_IDS, ENDINGS, output_limit, thinking_of
from governed.models.wires.draft import Draft, text_of
from governed.models.wires.framing import parsed
from governed.models.wires.wire import NO_TEXT, Head, Json, Wire, arguments_of, present, serialised, woven

_CACHE_POINT = {"cachePoint": {"type": "default"}}
# A history with calls in it is refused unless some tool is offered. The guard knows none by this name.
_NO_TOOL = {"name": "no_tool", "description": "Never call this.", "inputSchema": {"json": {"type": "object"}}}


def head(head: Head) -> Json:
    tools = [present(name=t.name, description=t.description, inputSchema={"json": t.parameters}) for t in head.tools]
    tools = [_NO_TOOL] if head.calls_without_tools else tools
    is_claude = "anthropic." in head.model
    thinking = thinking_of(head) if is_claude else None
    needs_limit = thinking or head.traits.output_tokens
    output = {"jsonSchema": {"name": "output", "schema": serialised(head.schema).decode()}}
    return present(
        system=head.instructions and [{"text": head.instructions}, *_cache_point(head)],
        toolConfig=tools and {"tools": [{"toolSpec": tool} for tool in tools]},
        inferenceConfig=present(
            temperature=head.temperature, maxTokens=output_limit(head) if needs_limit else head.max_tokens
        ),
        additionalModelRequestFields=present(
            thinking=thinking,
            output_config={"effort": head.effort} if thinking and not head.reasons_by_budget else None,
        ),
        outputConfig=present(
            effort=None if is_claude else head.effort,
            textFormat=head.schema and {"type": "json_schema", "structure": output},
        ),
    )


def items(message: Message) -> list[Json]:
    if message.answers:
        text = message.text if message.text.strip() else NO_TEXT
        result = {"toolUseId": message.answers.id, "content": [{"text": text}]}
        status = {"status": "error"} if message.is_error else {}
        return [{"role": "user", "content": [{"toolResult": result | status}]}]
    pictures = [
        {"image": {"format": image.media_type.removeprefix("image/"), "source": {"bytes": as_base64(image)}}}
        for image in message.images
    ]
    calls = [{"toolUse": {"toolUseId": c.id, "name": c.name, "input": arguments_of(c)}} for c in message.calls]
    content = [*pictures, *woven(message, {"text": message.text}, calls)]
    return [{"role": message.role, "content": content or [{"text": NO_TEXT}]}]


def last_item(head: Head, item: Json) -> Json:
    if head.traits.cache_points == "after_text" and "text" not in item["content"][-1]:
        return item
    return item | {"content": [*item["content"], *_cache_point(head)]}


def _cache_point(head: Head) -> list[Json]:
    return [_CACHE_POINT] if head.cache_key and head.traits.cache_points != "none" else []


class EventStream:
    """Gives each event as its name and its data."""

    def __init__(self) -> None:
        self._buffer = EventStreamBuffer()

    def feed(self, chunk: bytes) -> Iterator[Any]:
        self._buffer.add_data(chunk)
        try:
            for frame in self._buffer:
                headers = frame.headers
                if headers.get(":message-type") != "event":
                    kind = headers.get(":exception-type") or headers.get(":error-code")
                    raise ModelRefusal(
                        {"type": kind, "message": headers.get(":error-message") or parsed(frame.payload)}
                    )
                yield headers[":event-type"], parsed(frame.payload)
        except ParserError as error:
            raise ValueError("a frame is damaged") from error


def read(event: Any, draft: Draft) -> None:
    name, data = event
    match name:
        case "contentBlockStart" if call := data["start"].get("toolUse"):
            draft.open[data["contentBlockIndex"]] = draft.call(call.get("toolUseId"), call["name"])
        case "contentBlockDelta":
            _read_delta(data["delta"], data["contentBlockIndex"], draft)
        case "messageStop":
            draft.end(data["stopReason"], ENDINGS)
        case "metadata" if usage := data.get("usage"):
            cached = usage.get("cacheReadInputTokens", 0)
            input = usage["inputTokens"] + usage.get("cacheWriteInputTokens", 0) + cached
            draft.count(input, usage["outputTokens"], cached)


def _read_delta(delta: Json, index: int, draft: Draft) -> None:
    draft.say(delta.get("text"))
    if "toolUse" in delta:
        draft.open[index].arguments.append(text_of(delta["toolUse"]["input"]))
    thought = delta.get("reasoningContent") or {}
    draft.think(thought.get("text"))
    if "redactedContent" in thought:
        draft.sign({"reasoningContent": {"redactedContent": text_of(thought["redactedContent"])}})
    elif thought:
        block = draft.open.setdefault(index, {"text": ""})
        block["text"] += text_of(thought.get("text"))
        if "signature" in thought:  # models that don't sign their reasoning refuse to get it back
            if "signature" not in block:
                draft.sign({"reasoningContent": {"reasoningText": block}})
            block["signature"] = block.get("signature", "") + text_of(thought["signature"])


WIRE = Wire(
    "/model/{model}/converse-stream",
    head,
    items,
    read,
    EventStream,
    joined="content",
    call_ids=CALL_IDS,
    last_item=last_item,
)
