"""Google's Gemini API. It caches by itself, wherever a request begins as an earlier one did."""

from __future__ import annotations

from typing import Any

from governed.models.http.failures import ModelRefusal
from governed.models.images import as_base64
from governed.models.messages import Message
from governed.models.wires.draft import CUT, GARBLED, WHOLE, Draft
from governed.models.wires.framing import as_sent
from governed.models.wires.wire import NO_TEXT, Head, Json, Wire, arguments_of, present, signed_blocks

_ENDINGS = {"STOP": WHOLE, "MAX_TOKENS": CUT, "MALFORMED_FUNCTION_CALL": GARBLED}
_UNSIGNED = {"thoughtSignature": "skip_thought_signature_validator"}  # Google's word for a call by another model


def head(head: Head) -> Json:
    functions = [present(name=t.name, description=t.description, parametersJsonSchema=t.parameters) for t in head.tools]
    amount = {"thinkingBudget": head.budget} if head.reasons_by_budget else {"thinkingLevel": str(head.effort).upper()}
    return present(
        systemInstruction=head.instructions and {"parts": [{"text": head.instructions}]},
        tools=functions and [{"functionDeclarations": functions}],
        generationConfig=present(
            temperature=head.temperature,
            maxOutputTokens=head.max_tokens,
            responseMimeType=head.schema and "application/json",
            responseJsonSchema=head.schema,
            thinkingConfig=head.reasoning and {"includeThoughts": True, **amount},
        ),
    )


def items(message: Message) -> list[Json]:
    """A signature goes back on the part that it came on: that of the call before it, or else the text."""
    if call := message.answers:
        response = {"error" if message.is_error else "output": message.text}
        answer = {"functionResponse": {"id": call.id, "name": call.name, "response": response}}
        return [{"role": "user", "parts": [answer]}]
    parts: list[Json] = [
        {"inlineData": {"mimeType": image.media_type, "data": as_base64(image)}} for image in message.images
    ]
    if message.text or not (parts or message.calls):
        parts.append({"text": message.text or NO_TEXT} | _signature(message, 0))
    for position, call in enumerate(message.calls, 1):
        signature = _signature(message, position) or (_UNSIGNED if position == 1 else {})
        parts.append({"functionCall": {"id": call.id, "name": call.name, "args": arguments_of(call)}} | signature)
    return [{"role": "model" if message.role == "assistant" else "user", "parts": parts}]


def _signature(message: Message, position: int) -> Json:
    return next(reversed(signed_blocks(message, position)), {})


def read(event: Any, draft: Draft) -> None:
    if event.get("error"):
        raise ModelRefusal(event["error"])
    if usage := event.get("usageMetadata"):
        thoughts = usage.get("thoughtsTokenCount", 0)
        output = usage.get("candidatesTokenCount", 0) + thoughts
        draft.count(usage.get("promptTokenCount"), output, usage.get("cachedContentTokenCount"), thoughts)
    draft.end((event.get("promptFeedback") or {}).get("blockReason"), {})
    for candidate in (event.get("candidates") or ())[:1]:
        for part in (candidate.get("content") or {}).get("parts") or ():
            _read_part(part, draft)
        for source in (candidate.get("citationMetadata") or {}).get("citationSources") or ():
            draft.cite(source.get("uri"))
        draft.end(candidate.get("finishReason"), _ENDINGS)


def _read_part(part: Json, draft: Draft) -> None:
    if call := part.get("functionCall"):
        draft.call(call.get("id"), call["name"], "" if call.get("args") is None else as_sent(call["args"]))
    elif part.get("thought"):
        draft.think(part.get("text"))
    else:
        draft.say(part.get("text"))
    if signature := part.get("thoughtSignature"):
        draft.signed.append((len(draft.calls) if call else 0, {"thoughtSignature": signature}))


WIRE = Wire(
    "/models/{model}:streamGenerateContent?alt=sse",
    head,
    items,
    read,
    history="contents",
    joined="parts",
    call_ids=r"[!-~]{1,128}",
    key_header=("x-goog-api-key", "{key}"),
)
