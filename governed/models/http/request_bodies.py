"""Builds the bodies of one run's requests to one model, and redoes only the part that has changed."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from governed.errors import ModelError
from governed.models.http.history import History, alias
from governed.models.model import Request
from governed.models.providers.target import Target
from governed.models.schemas import in_words, strict_form
from governed.models.wires.wire import Head, Json, serialised


class Bodies:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._wire = target.wire
        self._history = History(self._wire, target.issuer, target.preset.call_ids)
        self._basis: object = None  # what the head was built from
        self.names: dict[str, str] = {}  # the manifest's name for each alias

    def build(self, request: Request) -> bytes:
        history = self._history
        history.follow(request.messages)
        if history.last is None:
            raise ModelError("a request needs a message")
        calls_without_tools = history.has_calls and not request.tools
        basis = (list(request.instructions), list(request.tools), request.output_schema, calls_without_tools)
        if basis != self._basis:
            self._head = self._head_of(request, calls_without_tools)
            self._opening = self._opening_of(self._head)
            self._basis = basis
        last = self._wire.last_item(self._head, history.last) if self._wire.last_item else history.last
        return b"".join((self._opening, history.closed, serialised(last), b"]}"))

    def _head_of(self, request: Request, calls_without_tools: bool) -> Head:
        target = self._target
        self.names = {alias(tool.name): tool.name for tool in request.tools}
        if len(self.names) < len(request.tools):
            raise ModelError("two tools would have the same name for the provider", "Rename one.")
        tools = [replace(tool, name=alias(tool.name)) for tool in request.tools]
        schema, strict = self._enforceable(request)
        texts = list(request.instructions)
        if request.output_schema is not None and not strict:  # a grammar alone doesn't tell the model what is wanted
            texts.append(in_words(request.output_schema))
        instructions = "\n\n".join(filter(None, texts))
        prefix = hashlib.sha256(serialised([instructions, list(self.names)])).hexdigest()[:32]
        return Head(
            model=target.name,
            preset=target.preset,
            instructions=instructions,
            tools=tools,
            schema=schema,
            strict=strict,
            temperature=target.temperature,
            max_tokens=target.max_tokens,
            reasoning=target.reasoning,
            cache_key=prefix if target.cache else None,
            calls_without_tools=calls_without_tools,
        )

    def _enforceable(self, request: Request) -> tuple[Mapping[str, Any] | None, bool]:
        """The schema for constrained decoding, if that can be used, and whether it is in the strict subset."""
        support, wanted = self._target.preset.schemas, self._target.constrained
        if request.output_schema is None or wanted is False or (support == "none" and not wanted):
            return None, False
        if support == "alone":
            return (request.output_schema if wanted or not request.tools else None), False
        strict = strict_form(request.output_schema)
        return strict, strict is not None

    def _opening_of(self, head: Head) -> bytes:
        """The body up to the history's first entry."""
        body = _overridden(self._wire.head(head), self._target.parameters)
        first = body.pop(self._wire.history, [])
        body[self._wire.history] = first  # last of the keys, so that the list can be left open
        return serialised(body).removesuffix(b"]}") + (b"," if first else b"")


def _overridden(defaults: Json, given: Mapping[str, Any]) -> Json:
    """Mappings are merged at every depth, and None removes a key."""
    merged = dict(defaults)
    for key, value in given.items():
        if value is None:
            merged.pop(key, None)
        elif isinstance(value, Mapping) and isinstance(merged.get(key), dict):
            merged[key] = _overridden(merged[key], value)
        else:
            merged[key] = value
    return merged
