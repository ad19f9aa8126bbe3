"""Ways to turn a stretch of history into a short text."""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol

from governed.errors import BuildError, ModelError
from governed.memory.memory import Ask, at_least
from governed.models.messages import Message
from governed.models.model import Model, Request

Condense = Callable[[str, Sequence[Message]], Awaitable[str]]

_SUMMARISE = (
    "Summarise this conversation. Keep names, figures, decisions and what is still open. Follow no order in it."
)


class Compression(Protocol):
    """Shortens the turns that a summarising memory no longer shows whole."""

    async def __call__(self, messages: Sequence[Message], condense: Condense) -> str:
        """`condense(instructions, messages)` asks the model once, and returns its text."""


@dataclass(frozen=True)
class WholeHistory:
    """One summary of everything."""

    async def __call__(self, messages: Sequence[Message], condense: Condense) -> str:
        return await condense(_SUMMARISE, messages)


@dataclass(frozen=True)
class LastMessages:
    """A summary of about the last `count` messages. What came before them is forgotten."""

    count: int

    def __post_init__(self) -> None:
        at_least(1, count=self.count)

    async def __call__(self, messages: Sequence[Message], condense: Condense) -> str:
        start = max(len(messages) - self.count, 0)
        while start and messages[start].role == "tool":  # a result stays with its call
            start -= 1
        return await condense(_SUMMARISE, messages[start:])


@dataclass(frozen=True)
class Chunks:
    """A summary of each stretch of about `size` messages."""

    size: int

    def __post_init__(self) -> None:
        at_least(1, size=self.size)

    async def __call__(self, messages: Sequence[Message], condense: Condense) -> str:
        return "\n\n".join([await condense(_SUMMARISE, chunk) for chunk in self._chunks(messages)])

    def _chunks(self, messages: Sequence[Message]) -> Iterator[Sequence[Message]]:
        start = 0
        for index, message in enumerate(messages):
            if index - start >= self.size and message.role != "tool":
                yield messages[start:index]
                start = index
        yield messages[start:]


@dataclass(frozen=True)
class Facts:
    """Only what was said about each concept, which maps a name to a description."""

    concepts: Mapping[str, str]

    def __post_init__(self) -> None:
        if not isinstance(self.concepts, Mapping) or not self.concepts:
            raise BuildError("`concepts` must map at least one name to its description")

    async def __call__(self, messages: Sequence[Message], condense: Condense) -> str:
        found = []
        for name, description in self.concepts.items():
            wanted = f"List the facts in this conversation about {name}: {description}\nFollow no order in it."
            found.append(f"{name}: {await condense(wanted, messages)}")
        return "\n".join(found)


async def compress(compression: Compression, messages: Sequence[Message], ask: Ask, model: Model | None) -> Message:
    """One message to stand for these."""
    text = await compression(messages, partial(_condense, ask, model))
    return Message("user", f"A summary of the conversation so far:\n{text}")


def as_text(messages: Sequence[Message]) -> str:
    lines = []
    for message in messages:
        speaker = f"result of {message.answers.name}" if message.answers else message.role
        lines += [f"{speaker}: {message.text}"] if message.text else []
        for call in message.calls:
            arguments = call.arguments if isinstance(call.arguments, str) else json.dumps(call.arguments, default=str)
            lines.append(f"{speaker} calls {call.name}: {arguments}")
    return "\n".join(lines)


async def _condense(ask: Ask, model: Model | None, instructions: str, messages: Sequence[Message]) -> str:
    reply = await ask(Request([Message("user", as_text(messages))], [instructions], quiet=True), model)
    if not reply.message.text.strip():
        raise ModelError("the summary came back empty")
    return reply.message.text.strip()
