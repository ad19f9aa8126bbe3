"""`InlineTools`: tool calls as tagged text, for a model that refuses native ones."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from governed.models.messages import Message, ToolCall, extends
from governed.models.model import Model, OnDelta, Reply, Request, ToolSchema, Wrapper, attempt
from governed.models.schemas import in_words
from governed.models.wires.framing import FAITHFUL, as_sent
from governed.models.wires.wire import arguments_of, serialised

_OPEN, _CLOSE = "<tool_call>", "</tool_call>"
_SPACE = re.compile(r"\s*")
_NAME = re.compile(r'"name"\s*:\s*"([\w.-]{1,128})"')
_TAG = re.compile(r"<(?=/?tool_(call|response))", re.I)


class InlineTools(Wrapper):
    """The calls that it finds are like any others, and go through the guard."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)

    async def respond(self, request: Request) -> Reply:
        inner = replace(request, messages=self._rewritten(request), tools=())
        if not request.tools:
            return await attempt(self._models[0], inner)
        inner.instructions = [*request.instructions, _menu(request.tools)]
        if request.output_schema is not None:  # constrained decoding would leave no way to write a call
            inner.instructions, inner.output_schema = [*inner.instructions, in_words(request.output_schema)], None
        inner.on_delta = shown = request.on_delta and _UntilCall(request.on_delta)
        reply = await attempt(self._models[0], inner)
        if shown:
            shown.finish()
        text, tag, rest = reply.message.text.partition(_OPEN)
        if not tag:
            return reply
        return replace(reply, message=replace(reply.message, text=text, calls=_calls_in(tag + rest)))

    def _rewritten(self, request: Request) -> list[Message]:
        seen, rewritten = request.scratch.get(self, ([], []))
        if not extends(request.messages, seen):
            seen, rewritten = [], []
        new = request.messages[len(seen) :]
        seen += new
        rewritten += map(_as_text, new)
        request.scratch[self] = seen, rewritten
        return list(rewritten)


class _UntilCall:
    """Passes text on up to the first call, holding back what may be the start of its tag."""

    def __init__(self, on_delta: OnDelta) -> None:
        self._on_delta = on_delta
        self._held: str | None = ""  # None once a call has begun

    def __call__(self, channel: Literal["text", "reasoning"], text: str) -> None:
        if channel != "text":
            self._on_delta(channel, text)
        elif self._held is not None:
            text, tag, _ = (self._held + text).partition(_OPEN)
            before, bracket, after = text.rpartition("<")
            self._held = None if tag else ""
            if not tag and bracket and _OPEN.startswith(bracket + after):
                text, self._held = before, bracket + after
            if text:
                self._on_delta("text", text)

    def finish(self) -> None:
        if self._held:
            self._on_delta("text", self._held)


def _menu(tools: Sequence[ToolSchema]) -> str:
    described = ({"name": tool.name, "description": tool.description, "parameters": tool.parameters} for tool in tools)
    return "\n".join(
        [
            "You can call these tools:",
            *(serialised(each).decode() for each in described),
            "To call one, write this and stop. The result comes back in <tool_response> tags.",
            _written(ToolCall("NAME", {"ARGUMENT": "VALUE"})),
        ]
    )


def _written(call: ToolCall) -> str:
    return f"{_OPEN}\n{json.dumps({'name': call.name, 'arguments': arguments_of(call)}, default=str)}\n{_CLOSE}"


def _as_text(message: Message) -> Message:
    if message.answers:  # a result stays text: it can't close its tag and speak as the user
        return Message("user", f"<tool_response>\n{_TAG.sub('&lt;', message.text)}\n</tool_response>")
    if message.calls:
        return replace(message, text=message.text + "\n".join(map(_written, message.calls)), calls=())
    return message


def _calls_in(text: str) -> tuple[ToolCall, ...]:
    """Nothing is repaired. A broken call keeps its tag as its arguments, so the guard refuses and records it."""
    calls: list[ToolCall] = []
    start = 0
    while (start := text.find(_OPEN, start)) >= 0:
        try:
            call, start = _call_at(text, start + len(_OPEN))
        except (ValueError, RecursionError):
            name = _NAME.search(text, start)
            return (*calls, ToolCall(name[1] if name else "tool_call", text[start:]))
        calls.append(call)
    return tuple(calls)


def _call_at(text: str, start: int) -> tuple[ToolCall, int]:
    data, end = FAITHFUL.raw_decode(text, _after_space(text, start))
    keys = sorted(key for key, _ in data.items()) if isinstance(data, dict) else None
    if keys not in (["name"], ["arguments", "name"]) or not isinstance(data["name"], str):
        raise ValueError("not a call")
    if not text.startswith(_CLOSE, _after_space(text, end)):
        raise ValueError("not closed")
    return ToolCall(data["name"], as_sent(data.get("arguments", ""))), end


def _after_space(text: str, start: int) -> int:
    space = _SPACE.match(text, start)
    return space.end() if space else start
