"""Finds a typed answer in a model's text. This leniency is for final answers, and never for a tool's arguments."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from governed.agent.typed import Typed
from governed.errors import InputError, ModelError
from governed.models.messages import Message

RETRIES = 2  # times that a model is shown its error and asked again

_FENCED = re.compile(r"```[A-Za-z]*\s([^`]*)```")
_OPENING = re.compile(r"[{\[]")
_MOST_CANDIDATES = 64
_DECODER = json.JSONDecoder()


def decoded(output: Typed, text: str) -> Any:
    """The whole text, or else the last JSON in it that fits. Raises the error of the longest that doesn't."""
    try:
        return output.parse(text)
    except InputError as error:
        problem, longest = error, 0
    text = text.rpartition("</think>")[2]
    for candidate in reversed([text.strip(), *_FENCED.findall(text), *_embedded(text)]):
        try:
            return output.parse(candidate)
        except InputError as error:
            if len(candidate) > longest and candidate != text.strip():
                problem, longest = error, len(candidate)
    raise problem


def correction(error: InputError, retries: int) -> Message:
    """Shows the model its error. With no retries left, this raises."""
    if not retries:
        advice = f"The model was shown its error {RETRIES} times. Try a simpler type or a stronger model."
        raise ModelError(error.message, advice) from None
    return Message("user", f"That can't be used: {error.message}. Answer again, with JSON alone.")


def _embedded(text: str) -> Iterator[str]:
    """Outermost values only: a part of a broken answer isn't an answer."""
    end = 0
    for _ in range(_MOST_CANDIDATES):
        if (opening := _OPENING.search(text, end)) is None:
            return
        try:
            end = _DECODER.raw_decode(text, opening.start())[1]
        except (ValueError, RecursionError):
            end = _after_brackets(text, opening.start())
        yield text[opening.start() : end]


def _after_brackets(text: str, start: int) -> int:
    depth = 0
    for found in re.finditer(r'"(?:[^"\\]|\\.)*+"?|[{}\[\]]', text[start:]):
        depth += (found[0] in "{[") - (found[0] in "}]")
        if depth == 0:
            return start + found.end()
    return len(text)


class Partial:
    """Reads an answer that is still arriving."""

    def __init__(self) -> None:
        self._text = ""
        self._read = 0
        self._last: Any = None

    def add(self, text: str) -> Any:
        """The JSON data so far, or None if there is nothing new."""
        self._text += text
        if len(self._text) - self._read < self._read // 256:  # so that a long answer costs linear time
            return None
        self._read = len(self._text)
        if opening := _OPENING.search(self._text):
            with suppress(ValueError):
                data = from_json(self._text[opening.start() :], allow_partial="trailing-strings")
                if data != self._last:
                    self._last = data
                    return data
        return None
