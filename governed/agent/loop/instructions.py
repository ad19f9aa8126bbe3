"""Instructions: segments that are fixed text, or functions of the run's context."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence

from governed.errors import BuildError, InputError
from governed.formats.canonical import digest
from governed.formats.text import prose
from governed.guard.interceptors import name_of
from governed.tools.context import Context
from governed.tools.threads import settled

Segment = str | Callable[[Context], str | Awaitable[str | None] | None] | None
Instructions = Segment | Sequence[Segment]


def segments_of(given: Instructions, owner: str) -> tuple[Segment, ...]:
    """Without the blank ones."""
    segments = given if isinstance(given, list | tuple) else (given,)
    for each in segments:
        if not (each is None or isinstance(each, str) or callable(each)):
            raise BuildError(f"{owner}: instructions must be text or functions, not {type(each).__name__}")
    return tuple(each for each in segments if callable(each) or (isinstance(each, str) and each.strip()))


def digest_of(segments: Sequence[Segment]) -> str:
    return digest([prose(each) if isinstance(each, str) else {"function": name_of(each)} for each in segments])


async def resolved(segments: Sequence[Segment], context: Context) -> list[str]:
    texts = []
    for each in segments:
        text = await settled(each(context)) if callable(each) else each
        if not isinstance(text, str | None):
            raise InputError(f"the instructions {name_of(each)} returned {type(text).__name__}, not text")
        if text and text.strip():
            texts.append(text.strip())
    return texts
