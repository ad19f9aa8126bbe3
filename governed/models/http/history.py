"""A conversation in one wire format, of which each message is serialised once."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from governed.models.messages import Message, ToolCall, extends, signed_of
from governed.models.wires.wire import Json, Wire, serialised

_LEGAL_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,63}")  # for every provider


@lru_cache(maxsize=4096)
def alias(name: str) -> str:
    """A tool's name on the wire. It depends on nothing but the name, so it is the same in every run."""
    if _LEGAL_NAME.fullmatch(name):
        return name
    stem = re.sub(r"[^A-Za-z0-9_-]", "_", name).lstrip("0123456789_-") or "tool"
    return f"{stem[:55]}_{_digest(name)[:8]}"


class History:
    def __init__(self, wire: Wire, issuer: str, call_ids: str, *, binds: bool) -> None:
        """With `binds`, signed reasoning goes back only after the very text that it was written after."""
        self._wire = wire
        self._issuer = issuer
        self._binds = binds
        self._legal_id = re.compile(wire.call_ids or call_ids)
        self._forget()

    @property
    def has_calls(self) -> bool:
        return bool(self._ids)

    @property
    def issuer(self) -> str:
        """Names the signer of the reasoning that comes next."""
        return f"{self._issuer} {self._so_far.hexdigest()[:32]}" if self._binds else self._issuer

    def follow(self, messages: Sequence[Message], opening: bytes = b"") -> None:
        """Take in what is new. If anything earlier has changed, the instructions and tools too, start again."""
        if not extends(messages, self._seen) or (self._binds and opening != self._opening):
            self._forget(opening)
        for message in messages[len(self._seen) :]:
            for item in self._wire.items(self._fitted(message)):
                self._add(item)
            self._seen.append(message)
            self.characters += len(message.text) + sum(len(str(call.arguments)) for call in message.calls)

    def _forget(self, opening: bytes = b"") -> None:
        self._opening = opening
        self._so_far = hashlib.sha256(opening)
        self.characters = 0
        self.closed = bytearray()  # every entry but the last, each followed by a comma
        self.last: Json | None = None  # the next message may still join it
        self._seen: list[Message] = []
        self._ids: set[str] = set()
        self._unanswered: list[tuple[ToolCall, ToolCall]] = []  # each as the model made it, and as it is sent

    def _add(self, item: Json) -> None:
        if self._binds:
            self._so_far.update(serialised(item))
        key = self._wire.joined
        if self.last and key and self.last["role"] == item["role"]:
            self.last[key] += item[key]
            return
        if self.last:
            self.closed += serialised(self.last) + b","
        self.last = item

    def _fitted(self, message: Message) -> Message:
        """With names and ids that this provider accepts, and no signature that it would refuse."""
        if (signed := signed_of(message)) and signed.issuer != self.issuer:
            message = replace(message, _signed=None)
        if message.calls:
            self._unanswered = [(call, self._sent(call)) for call in message.calls]
            calls = tuple(sent for _, sent in self._unanswered)
            return message if calls == message.calls else replace(message, calls=calls)
        if answered := message.answers:
            for index, (call, _) in enumerate(self._unanswered):
                if (call.name, call.id) == (answered.name, answered.id):
                    sent = self._unanswered.pop(index)[1]
                    return message if sent is answered else replace(message, answers=sent)
            return Message("user", f"The result of {answered.name}: {message.text}")  # its call has been cut off
        return message

    def _sent(self, call: ToolCall) -> ToolCall:
        id = call.id
        while id in self._ids or not self._legal_id.fullmatch(id):
            id = _digest(f"{len(self._ids)} {id}")[:9]
        self._ids.add(id)
        name = alias(call.name)
        return call if (name, id) == (call.name, call.id) else ToolCall(name, call.arguments, id)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()
