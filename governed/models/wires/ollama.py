"""Ollama's own API."""

from __future__ import annotations

from typing import Any

from governed.models.http.failures import ModelRefusal
from governed.models.images import as_base64
from governed.models.messages import Message
from governed.models.wires.draft import CUT, WHOLE, Draft
from governed.models.wires.framing import JsonLines, as_sent
from governed.models.wires.wire import Head, Json, Wire, arguments_of, function_tools, present, signed_blocks

_ENDINGS = {"stop": WHOLE, "length": CUT}


def head(head: Head) -> Json:
    return present(
        model=head.model,
        stream=True,
        messages=head.instructions and [{"role": "system", "content": head.instructions}],
        tools=function_tools(head.tools),
        format=head.schema,
        think=head.effort or False,
        truncate=False,  # by default a full context silently loses its oldest messages
        options=present(temperature=head.temperature, num_predict=head.max_tokens, num_ctx=head.context),
    )


def items(message: Message) -> list[Json]:
    item: Json = {"role": message.role, "content": message.text}
    if message.answers:
        item |= {"tool_name": message.answers.name, "tool_call_id": message.answers.id}
    calls = [
        {"id": call.id, "function": {"name": call.name, "arguments": arguments_of(call)}} for call in message.calls
    ]
    for block in signed_blocks(message, 0):
        item |= block
    return [item | present(images=[as_base64(image) for image in message.images], tool_calls=calls)]


def read(event: Any, draft: Draft) -> None:
    if event.get("error"):
        raise ModelRefusal(event["error"])
    message = event.get("message") or {}
    draft.think(message.get("thinking"))
    draft.say(message.get("content"))
    for call in message.get("tool_calls") or ():
        arguments = call["function"].get("arguments")
        draft.call(call.get("id"), call["function"]["name"], "" if arguments is None else as_sent(arguments))
    if event.get("done"):
        draft.count(event.get("prompt_eval_count"), event.get("eval_count"))
        draft.end(event.get("done_reason") or "stop", _ENDINGS)
        draft.signed = [(0, {"thinking": "".join(draft.reasoning)})] if draft.reasoning else []


WIRE = Wire("/api/chat", head, items, read, JsonLines)
