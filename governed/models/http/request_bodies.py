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
from governed.models.schemas import as_one_object, count_unions, in_words, strict_form
from governed.models.wires.wire import Head, Json, serialised

_OLLAMA_CONTEXT = 4_096  # in tokens, unless it is told otherwise
_ANSWER_ROOM = 1_024
_CHARACTERS_A_TOKEN = 3  # fewer than most text has, so that a prompt's size isn't underrated


class Bodies:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._wire = target.wire
        self._history = History(self._wire, target.issuer, target.preset.call_ids, binds=target.traits.binds_reasoning)
        self._offer: object = None  # the request's instructions, tools and schema
        self._offer_text = b""
        self._basis: object = None  # what the head was built from
        self.names: dict[str, str] = {}  # the manifest's name for each alias

    @property
    def issuer(self) -> str:
        """Of the reasoning in the reply to the last body."""
        return self._history.issuer

    def build(self, request: Request) -> bytes:
        history = self._history
        offer = (list(request.instructions), list(request.tools), request.output_schema)
        if offer != self._offer:
            self._offer, self._offer_text = offer, serialised(offer)
        history.follow(request.messages, self._offer_text)
        if history.last is None:
            raise ModelError("a request needs a message")
        calls_without_tools = history.has_calls and not request.tools
        context = self._context()
        if (basis := (self._offer_text, calls_without_tools, context)) != self._basis:
            self._head = self._head_of(request, calls_without_tools, context)
            self._opening = self._opening_of(self._head)
            self._basis = basis
        last = self._wire.last_item(self._head, history.last) if self._wire.last_item else history.last
        return b"".join((self._opening, history.closed, serialised(last), b"]}"))

    def _context(self) -> int | None:
        """What Ollama is told once a conversation outgrows its default. Each change makes it load the model anew."""
        target = self._target
        if target.context or target.api != "ollama":
            return target.context
        prompt = (len(self._offer_text) + self._history.characters) // _CHARACTERS_A_TOKEN
        needed = prompt + (target.max_tokens or _ANSWER_ROOM)
        return None if needed <= _OLLAMA_CONTEXT else 1 << (needed + needed // 2).bit_length()

    def _temperature(self) -> float | None:
        """Left out where the model would refuse the whole request."""
        target = self._target
        when = target.traits.temperature
        return None if when == "never" or (when == "unless_reasoning" and target.reasoning) else target.temperature

    def _head_of(self, request: Request, calls_without_tools: bool, context: int | None) -> Head:
        target = self._target
        self.names = {alias(tool.name): tool.name for tool in request.tools}
        if len(self.names) < len(request.tools):
            raise ModelError("two tools would have the same name for the provider", "Rename one.")
        tools = [
            replace(tool, name=alias(tool.name), parameters=as_one_object(tool.parameters)) for tool in request.tools
        ]
        schema, strict = self._enforceable(request)
        texts = list(request.instructions)
        if request.output_schema is not None and not strict:  # a grammar alone doesn't tell the model what is wanted
            texts.append(in_words(request.output_schema))
        instructions = "\n\n".join(filter(None, texts))
        prefix = hashlib.sha256(serialised([instructions, list(self.names)])).hexdigest()[:32]
        return Head(
            model=target.name,
            preset=target.preset,
            traits=target.traits,
            instructions=instructions,
            tools=tools,
            schema=schema,
            strict=strict,
            temperature=self._temperature(),
            context=context,
            max_tokens=target.max_tokens,
            reasoning=target.reasoning,
            cache_key=prefix if target.cache else None,
            calls_without_tools=calls_without_tools,
        )

    def _enforceable(self, request: Request) -> tuple[Mapping[str, Any] | None, bool]:
        """The schema for constrained decoding, if that can be used, and whether it is in the strict subset."""
        traits, wanted = self._target.traits, self._target.constrained
        support = traits.schemas or self._target.preset.schemas
        if request.output_schema is None or wanted is False or (support == "none" and not wanted):
            return None, False
        if support == "alone":
            return (request.output_schema if wanted or not request.tools else None), False
        strict = strict_form(request.output_schema)
        if strict and traits.most_unions and count_unions(strict) > traits.most_unions:
            return None, False
        return strict, strict is not None

    def _opening_of(self, head: Head) -> bytes:
        """The body up to the history's first entry."""
        body = _overridden(self._wire.head(head), dict.fromkeys(head.traits.refused_keys))
        body = _overridden(body, self._target.parameters)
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
