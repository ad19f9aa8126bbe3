"""OpenAI Responses. Nothing is stored with the provider: reasoning travels with the history, encrypted."""

from __future__ import annotations

from typing import Any

from governed.models.http.failures import ModelRefusal
from governed.models.images import as_data_url
from governed.models.messages import Message
from governed.models.providers.presets import filled
from governed.models.wires.draft import CUT, WHOLE, Draft, text_of
from governed.models.wires.framing import as_sent
from governed.models.wires.wire import Head, Json, Wire, arguments_text, present, woven


def head(head: Head) -> Json:
    output = {"type": "json_schema", "name": "output", "schema": head.schema, "strict": head.strict}
    tools = [
        present(type="function", name=tool.name, description=tool.description, parameters=tool.parameters, strict=False)
        for tool in head.tools
    ]
    body = present(
        model=head.model,
        stream=True,
        store=False,
        instructions=head.instructions,
        tools=tools,
        text=head.schema and {"format": output},
        temperature=head.temperature,
        max_output_tokens=head.max_tokens,
        reasoning=head.effort and {"effort": head.effort, "summary": "auto"},
        include=["reasoning.encrypted_content"] if head.reasoning or head.traits.always_reasons else None,
    )
    return body | filled(head.preset.cache if head.cache_key else {}, {"$prefix": head.cache_key})


def items(message: Message) -> list[Json]:
    if message.answers:
        return [{"type": "function_call_output", "call_id": message.answers.id, "output": message.text}]
    said: Json = {"type": "message", "role": message.role, "content": message.text}
    if message.images:
        pictures = [
            {"type": "input_image", "image_url": as_data_url(image), "detail": "auto"} for image in message.images
        ]
        said["content"] = [*pictures, {"type": "input_text", "text": message.text}]
    if message.role != "assistant":
        return [said]
    calls = [
        {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": arguments_text(call)}
        for call in message.calls
    ]
    items = woven(message, said, calls)
    phased = [item for item in items if "phase" in item]
    if phased and _text_of(phased) == message.text:
        return [item for item in items if item is not said]
    return [item for item in items if "phase" not in item]  # if there were any, a hook has changed their text


def _text_of(phased: list[Json]) -> str:
    """Commentary is no part of a final answer."""
    final = [item for item in phased if item["phase"] == "final_answer"]
    return "".join(item["content"] for item in final or phased)


def read(event: Any, draft: Draft) -> None:
    match event.get("type"):
        case "response.output_text.delta":
            draft.say(event["delta"])
        case "response.refusal.delta":
            draft.say(event["delta"])
            draft.finish = "refusal"
        case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
            draft.think(event["delta"])
        case "response.output_text.annotation.added":
            draft.cite(event["annotation"].get("url"))
        case "response.output_item.done":
            _read_item(event["item"], draft)
        case "response.completed" | "response.incomplete":
            _read_end(event["response"], event["type"] == "response.completed", draft)
        case "response.failed":
            raise ModelRefusal(event["response"].get("error") or "no reason was given")
        case kind if kind == "error" or event.get("error"):
            raise ModelRefusal(event)


def _read_item(item: Json, draft: Draft) -> None:
    if item["type"] == "function_call":
        draft.call(item.get("call_id"), item["name"], as_sent(item.get("arguments") or ""))
        if item.get("status") == "incomplete":
            draft.finish = CUT
    elif item["type"] == "message" and item.get("phase"):
        text = "".join(text_of(part.get("text")) for part in item.get("content") or ())
        draft.sign({"type": "message", "role": "assistant", "content": text, "phase": text_of(item["phase"])})
    elif item["type"] == "reasoning" and item.get("encrypted_content"):  # without it, the item can't be sent back
        draft.sign({key: item[key] for key in ("type", "id", "summary", "encrypted_content") if key in item})


def _read_end(response: Json, completed: bool, draft: Draft) -> None:
    if usage := response.get("usage"):
        draft.count(
            usage.get("input_tokens"),
            usage.get("output_tokens"),
            (usage.get("input_tokens_details") or {}).get("cached_tokens"),
            (usage.get("output_tokens_details") or {}).get("reasoning_tokens"),
        )
    phased = [block for _, block in draft.signed if "phase" in block]
    if phased and "".join(item["content"] for item in phased) == "".join(draft.text):
        draft.text = [text] if (text := _text_of(phased)) else []
    reason = (response.get("incomplete_details") or {}).get("reason") or ("completed" if completed else "incomplete")
    if (most := response.get("max_output_tokens")) and draft.usage.output_tokens >= most:
        reason = "max_output_tokens"  # Ollama calls a reply completed even when it has cut it off
    draft.end(reason, {"completed": WHOLE, "max_output_tokens": CUT})


WIRE = Wire("/responses", head, items, read, history="input", call_ids=r"[!-~]{1,64}")
