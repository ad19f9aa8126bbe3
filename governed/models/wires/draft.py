"""A reply as it arrives. Each format's `read` writes to one."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from governed.models.messages import Message, Signed, ToolCall, Usage
from governed.models.model import OnDelta

# What `Draft.finish` may be, besides the provider's own word for a reply that it withheld or couldn't complete.
WHOLE = "whole"
CUT = "cut"
GARBLED = "garbled"  # the server couldn't read the model's call


@dataclass(slots=True)
class DraftCall:
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)


@dataclass(slots=True)
class Draft:
    on_delta: OnDelta | None = None
    text: list[str] = field(default_factory=list)
    reasoning: list[str] = field(default_factory=list)
    calls: list[DraftCall] = field(default_factory=list)
    signed: list[tuple[int, dict[str, Any]]] = field(default_factory=list)  # see `Signed.blocks`
    citations: dict[str, None] = field(default_factory=dict)
    usage: Usage = field(default_factory=Usage)
    finish: str | None = None
    open: dict[Any, Any] = field(default_factory=dict)  # the format's own notes, such as blocks by index

    @property
    def has_output(self) -> bool:
        return bool(self.text or self.reasoning or self.calls)

    def say(self, text: Any) -> None:
        if text := text_of(text):
            self.text.append(text)
            if self.on_delta:
                self.on_delta("text", text)

    def think(self, text: Any) -> None:
        if text := text_of(text):
            self.reasoning.append(text)
            if self.on_delta:
                self.on_delta("reasoning", text)

    def call(self, id: Any, name: Any, arguments: str = "") -> DraftCall:
        self.calls.append(call := DraftCall(text_of(id), text_of(name), [arguments]))
        return call

    def sign(self, block: dict[str, Any]) -> dict[str, Any]:
        self.signed.append((len(self.calls), block))
        return block

    def cite(self, url: Any) -> None:
        if url := text_of(url):
            self.citations[url] = None

    def count(self, input: Any, output: Any, cached: Any = 0, reasoning: Any = 0) -> None:
        counts = [each or 0 for each in (input, output, cached, reasoning)]
        if not all(type(each) is int and 0 <= each < 2**40 for each in counts):  # a negative one would refill a budget
            raise ValueError("a token count isn't a whole number")
        self.usage = Usage(*counts)

    def end(self, reason: Any, meanings: Mapping[str, str]) -> None:
        """A later word doesn't undo a bad ending."""
        if reason and self.finish in (None, WHOLE):
            self.finish = meanings.get(reason, text_of(reason))

    def message(self, issuer: str, names: Mapping[str, str]) -> Message:
        """`names` gives the manifest's name for each alias."""
        return Message(
            "assistant",
            "".join(self.text),
            tuple(ToolCall(names.get(call.name, call.name), "".join(call.arguments), call.id) for call in self.calls),
            reasoning="".join(self.reasoning),
            citations=tuple(self.citations),
            _signed=Signed(issuer, [list(pair) for pair in self.signed]) if self.signed else None,
        )


def text_of(value: Any) -> str:
    if value is None:
        return ""
    if not isinstance(value, str):
        raise TypeError("expected text")
    return value if value.isascii() else value.encode(errors="replace").decode()
