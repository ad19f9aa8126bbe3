"""What a wire format is made of, and the pieces that several formats build their requests from."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import orjson

from governed.models.messages import Message, ToolCall, signed_of
from governed.models.model import ToolSchema
from governed.models.providers.presets import Preset
from governed.models.providers.traits import Traits
from governed.models.wires.draft import Draft
from governed.models.wires.framing import Framing, ServerEvents

Json = dict[str, Any]
NO_TEXT = "(empty)"  # for the APIs that refuse an empty message
EFFORTS = {"low": 1_024, "medium": 8_192, "high": 24_576}  # each with the budget that stands for it


@dataclass(frozen=True, slots=True)
class Head:
    """All of a request but its history. It seldom changes within a run."""

    model: str
    preset: Preset
    traits: Traits
    instructions: str
    tools: Sequence[ToolSchema]  # under their aliases
    schema: Mapping[str, Any] | None  # for constrained decoding
    strict: bool  # the schema is in the strict subset
    temperature: float | None
    max_tokens: int | None
    context: int | None  # in tokens, for the server that has to be told
    reasoning: str | int | None
    cache_key: str | None  # None with caching off
    calls_without_tools: bool  # the history holds calls, though no tool is offered now

    @property
    def effort(self) -> str | None:
        if not isinstance(budget := self.reasoning, int):
            return budget
        return min(EFFORTS, key=lambda effort: abs(EFFORTS[effort] - budget))

    @property
    def budget(self) -> int | None:
        return EFFORTS[self.reasoning] if isinstance(self.reasoning, str) else self.reasoning

    @property
    def reasons_by_budget(self) -> bool:
        """Whether reasoning is asked for as a number of tokens, and not as an effort."""
        if self.traits.reasoning_as == "either":
            return isinstance(self.reasoning, int)
        return self.traits.reasoning_as == "budget" and self.reasoning is not None


@dataclass(frozen=True, slots=True)
class Wire:
    path: str  # after the base URL. `{model}` is the model's name.
    head: Callable[[Head], Json]
    items: Callable[[Message], list[Json]]  # a message, as entries of the history
    read: Callable[[Any, Draft], None]  # one event of the stream
    framing: Callable[[], Framing] = ServerEvents
    history: str = "messages"  # the history's key. What `head` puts there comes first.
    joined: str | None = None  # entries of one role in a row become one, by joining the lists under this key
    call_ids: str | None = None  # a pattern. By default, the preset's.
    key_header: tuple[str, str] = ("authorization", "Bearer {key}")
    headers: tuple[tuple[str, str], ...] = ()
    last_item: Callable[[Head, Json], Json] | None = None  # marks the end of what is to be cached


def present(**fields: Any) -> Json:
    """Without those that are None or empty. Zero and False stay."""
    return {key: value for key, value in fields.items() if value or isinstance(value, int | float)}


def arguments_of(call: ToolCall) -> Mapping[str, Any]:
    """For the history only. Servers refuse one with broken arguments, and the call's result says what was wrong."""
    if not isinstance(call.arguments, str):
        return call.arguments
    try:
        arguments = orjson.loads(call.arguments)
    except ValueError:
        return {}
    return arguments if isinstance(arguments, dict) else {}


def arguments_text(call: ToolCall) -> str:
    arguments = arguments_of(call)
    return call.arguments if arguments and isinstance(call.arguments, str) else serialised(arguments).decode()


def signed_blocks(message: Message, position: int) -> list[Json]:
    signed = signed_of(message)
    return [block for place, block in signed.blocks if place == position] if signed else []


def woven(message: Message, text: Json, calls: Sequence[Json]) -> list[Json]:
    """An assistant's text and calls, with its signed reasoning where it stood among them."""
    blocks = [*signed_blocks(message, 0), *([text] if message.text.strip() else [])]
    for position, call in enumerate(calls, 1):
        blocks += [call, *signed_blocks(message, position)]
    return blocks


def function_tools(tools: Sequence[ToolSchema]) -> list[Json]:
    return [
        {"type": "function", "function": present(name=t.name, description=t.description, parameters=t.parameters)}
        for t in tools
    ]


def serialised(value: Any) -> bytes:
    try:
        return orjson.dumps(value, _plain)
    except orjson.JSONEncodeError:  # a lone surrogate or a huge integer
        import json

        return json.dumps(value, ensure_ascii=False, default=_plain).encode(errors="replace")


def _plain(value: object) -> object:
    return dict(value) if isinstance(value, Mapping) else str(value)
