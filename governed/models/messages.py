"""A conversation in no provider's terms, and the JSON in which threads and journals keep it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from governed.models.images import Image, as_base64, from_base64


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A model's request. `arguments` may be the JSON text exactly as it came; only the guard parses it."""

    name: str
    arguments: Mapping[str, Any] | str = field(default_factory=dict)
    id: str = ""  # the provider's, which pairs a result with its call. The ledger uses ids of its own.


@dataclass(frozen=True, slots=True)
class Signed:
    """Reasoning in a provider's own form, which goes back unchanged to the model that wrote it and to no other."""

    issuer: str
    blocks: Sequence[Sequence[Any]]  # pairs: how many of the message's calls came before the block, and the block


@dataclass(frozen=True, slots=True)
class Message:
    """One message of a conversation."""

    role: Literal["user", "assistant", "tool"]
    text: str = ""
    calls: tuple[ToolCall, ...] = ()  # what an assistant asks for
    answers: ToolCall | None = None  # the call whose result a tool message holds
    is_error: bool = False
    images: tuple[Image, ...] = ()  # a user's
    reasoning: str = ""
    citations: tuple[str, ...] = ()  # URLs
    _signed: Signed | None = field(default=None, repr=False)


@dataclass(frozen=True, slots=True)
class Usage:
    """Tokens. `cached_tokens` is a part of `input_tokens`, and `reasoning_tokens` a part of `output_tokens`."""

    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    reasoning_tokens: int = 0

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: Usage) -> Usage:
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cached_tokens + other.cached_tokens,
            self.reasoning_tokens + other.reasoning_tokens,
        )


def signed_of(message: Message) -> Signed | None:
    return message._signed  # noqa: SLF001


def extends(messages: Sequence[Message], earlier: list[Message]) -> bool:
    """Whether `messages` begins with `earlier`. Lists compare identity first, so this reads no text as a rule."""
    return list(messages[: len(earlier)]) == earlier


def message_to_data(message: Message) -> dict[str, Any]:
    data: dict[str, Any] = {"role": message.role, "text": message.text}
    if message.calls:
        data["calls"] = [{"name": call.name, "arguments": call.arguments, "id": call.id} for call in message.calls]
    if message.answers:
        data["answers"] = {"name": message.answers.name, "id": message.answers.id}
    if message.is_error:
        data["is_error"] = True
    if message.images:
        data["images"] = [as_base64(image) for image in message.images]
    if message.reasoning:
        data["reasoning"] = message.reasoning
    if message.citations:
        data["citations"] = list(message.citations)
    if signed := signed_of(message):
        data["signed"] = {"issuer": signed.issuer, "blocks": signed.blocks}
    return data


def message_from_data(data: Mapping[str, Any]) -> Message:
    return Message(
        data["role"],
        data["text"],
        tuple(ToolCall(**call) for call in data.get("calls", ())),
        ToolCall(**data["answers"]) if "answers" in data else None,
        data.get("is_error", False),
        tuple(map(from_base64, data.get("images", ()))),
        data.get("reasoning", ""),
        tuple(data.get("citations", ())),
        Signed(**data["signed"]) if "signed" in data else None,
    )


def usage_to_data(usage: Usage) -> dict[str, int]:
    return {
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens,
        "cached_tokens": usage.cached_tokens,
        "reasoning_tokens": usage.reasoning_tokens,
    }
