"""OpenAI Chat Completions, and the dialects of it that other providers speak."""

from __future__ import annotations

from typing import Any

from governed.models.http.failures import ModelRefusal
from governed.models.images import as_data_url
from governed.models.messages import Message
from governed.models.providers.presets import filled
from governed.models.wires.draft import CUT, GARBLED, WHOLE, Draft, DraftCall, text_of
from governed.models.wires.framing import as_sent
from governed.models.wires.wire import NO_TEXT, Head, Json, Wire, arguments_text, function_tools, present, signed_blocks

_ENDINGS = {"stop": WHOLE, "tool_calls": WHOLE, "eos": WHOLE, "length": CUT, "model_length": CUT}
_ENDINGS |= dict.fromkeys(("malformed_function_call", "function_call_filter: MALFORMED_FUNCTION_CALL"), GARBLED)


def head(head: Head) -> Json:
    preset = head.preset
    output = {"name": "output", "schema": head.schema, "strict": head.strict}
    body = present(
        model=head.model,
        stream=True,
        messages=head.instructions and [{"role": "system", "content": head.instructions}],
        tools=function_tools(head.tools),
        response_format=head.schema and {"type": "json_schema", "json_schema": output},
        temperature=head.temperature,
        **{preset.max_tokens_key: head.max_tokens},
    )
    own = head.traits.reasoning_on if head.reasoning else head.traits.reasoning_off
    usual = preset.reasoning_on if head.reasoning else preset.reasoning_off
    dialect = {
        **preset.always,
        **(usual if own is None else own),
        **(preset.cache if head.cache_key else {}),
    }
    return body | filled(dialect, {"$effort": head.effort, "$budget": head.budget, "$prefix": head.cache_key})


def items(message: Message) -> list[Json]:
    if message.answers:
        return [{"role": "tool", "tool_call_id": message.answers.id, "content": message.text}]
    item: Json = {"role": message.role, "content": message.text}
    if message.images:
        pictures = [{"type": "image_url", "image_url": {"url": as_data_url(image)}} for image in message.images]
        item["content"] = [*pictures, {"type": "text", "text": message.text}]
    if message.calls:
        item["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments_text(call)}}
            for call in message.calls
        ]
        for position, sent in enumerate(item["tool_calls"], 1):
            for block in signed_blocks(message, position):
                sent.update(block)
    elif message.role == "assistant" and not message.text:
        item["content"] = NO_TEXT
    for block in signed_blocks(message, 0):
        item |= block
    return [item]


def read(event: Any, draft: Draft) -> None:
    if event.get("error"):
        raise ModelRefusal(event["error"])
    if usage := event.get("usage"):
        cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
        draft.count(
            usage.get("prompt_tokens"),
            usage.get("completion_tokens"),
            cached or usage.get("prompt_cache_hit_tokens") or usage.get("cached_tokens"),
            (usage.get("completion_tokens_details") or {}).get("reasoning_tokens"),
        )
    for url in event.get("citations") or ():
        draft.cite(url)
    for choice in (event.get("choices") or ())[:1]:
        if choice.get("error"):
            raise ModelRefusal(choice["error"])
        _read_delta((choice["delta"] if "delta" in choice else choice.get("message")) or {}, draft)
        draft.end(choice.get("finish_reason"), _ENDINGS)
        if draft.finish:
            _keep_reasoning(draft)


def _read_delta(delta: Json, draft: Draft) -> None:
    draft.think(delta.get("reasoning_content") or delta.get("reasoning"))
    if delta.get("reasoning_content") is not None:
        draft.open["wants_reasoning_back"] = True
    if details := delta.get("reasoning_details"):
        draft.open.setdefault("details", []).extend(details)
    if isinstance(content := delta.get("content"), list):  # Mistral's
        for part in content:
            for thought in part.get("thinking") or ():
                draft.think(thought.get("text"))
            draft.say(part.get("text"))
    else:
        draft.say(content)
    if refusal := delta.get("refusal"):
        draft.say(refusal)
        draft.finish = "refusal"
    for note in delta.get("annotations") or ():
        draft.cite((note.get("url_citation") or {}).get("url"))
    for part in delta.get("tool_calls") or ():
        function = part.get("function") or {}
        call = _call_for(part, draft)
        call.name = call.name or text_of(function.get("name"))
        if extra := part.get("extra_content"):
            position = next(place for place, each in enumerate(draft.calls, 1) if each is call)
            draft.open.setdefault("extras", {})[position] = {"extra_content": extra}
        if function.get("arguments") is not None:
            call.arguments.append(as_sent(function["arguments"]))


def _call_for(part: Json, draft: Draft) -> DraftCall:
    """By index, else by id, else the last. Some servers give every call the index 0, so a new id is a new call."""
    index, id = part.get("index"), part.get("id")
    call: DraftCall | None
    if index is not None:
        call = draft.open.get(("index", index))
    elif id:
        call = draft.open.get(("id", id))
    else:
        is_named = (part.get("function") or {}).get("name")
        call = draft.calls[-1] if draft.calls and not (is_named and draft.calls[-1].name) else None
    if call is None or (id and call.id and id != call.id):
        call = draft.call(id, None)
    call.id = call.id or text_of(id)
    draft.open["index", index] = draft.open["id", id] = call
    return call


def _keep_reasoning(draft: Draft) -> None:
    """DeepSeek and Kimi want `reasoning_content` back, OpenRouter `reasoning_details`, and Gemini `extra_content`."""
    block = present(reasoning_details=draft.open.get("details"))
    if draft.open.get("wants_reasoning_back"):
        block["reasoning_content"] = "".join(draft.reasoning)
    draft.signed = [(0, block)] if block else []
    draft.signed += draft.open.get("extras", {}).items()


WIRE = Wire("/chat/completions", head, items, read)
