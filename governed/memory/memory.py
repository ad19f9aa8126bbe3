"""The interface that every memory has."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from governed.errors import BuildError
from governed.memory.vector_store import VectorStore
from governed.models.messages import Message
from governed.models.model import Model, Reply, Request

Ask = Callable[[Request, Model | None], Awaitable[Reply]]


@dataclass(frozen=True, slots=True)
class Conversation:
    """One thread, for one agent."""

    turns: Mapping[str, Sequence[Message]]  # by run id, oldest first. A call and its result are in the same turn.
    notes: dict[str, Any]  # JSON data of the memory's own, such as a summary. Changes are kept if the turn commits.
    ask: Ask  # through the run, so that a request is budgeted and recorded. None is the agent's model.
    vectors: VectorStore  # the runtime's own, which erasing reaches
    unfinished: Sequence[Message] = ()  # of turns that have failed since the last; told after what is recalled

    @property
    def messages(self) -> list[Message]:
        return joined(self.turns.values())


class Memory(ABC):
    """Subclass this for a memory of your own."""

    @abstractmethod
    async def recall(self, conversation: Conversation, text: str) -> Sequence[Message]:
        """The messages to put before a turn that begins with `text`."""

    def _describe(self) -> dict[str, Any]:
        """Its entry in a manifest."""
        return {"kind": type(self).__name__}

    def _models(self) -> Iterable[Model]:
        """Those that it asks besides the agent's."""
        return ()


def entry_of(memory: Memory) -> dict[str, Any]:
    return memory._describe()  # noqa: SLF001


def models_of(memory: Memory) -> Iterable[Model]:
    return memory._models()  # noqa: SLF001


def joined(turns: Iterable[Sequence[Message]]) -> list[Message]:
    return [message for turn in turns for message in turn]


def at_least(least: int, **counts: int) -> None:
    for name, count in counts.items():
        if type(count) is not int or count < least:
            raise BuildError(f"`{name}` must be a whole number from {least} up, not {count!r:.40}")
