"""`PrefixGuard`: reports when the start of a request changes, which costs it the provider's cache."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from governed.models.messages import Message, extends
from governed.models.model import Model, Reply, Request, ToolSchema, Wrapper, attempt


@dataclass(frozen=True, slots=True)
class _Prefix:
    tools: Sequence[ToolSchema]
    instructions: str
    messages: list[Message]


class PrefixGuard(Wrapper):
    """Compares each request with the one before it, and a run's first with the first of the skill's previous run.

    `report` gets one sentence, which quotes none of the request. By default it is logged; raise in it to fail the run.
    """

    def __init__(self, model: Model, report: Callable[[str], object] | None = None) -> None:
        super().__init__(model)
        self._report = report or logging.getLogger("governed").warning
        self._openings: dict[tuple[str, str], _Prefix] = {}  # by agent and skill

    async def respond(self, request: Request) -> Reply:
        if not request.quiet:
            now = _Prefix(list(request.tools), "\n\n".join(request.instructions), list(request.messages))
            owner = (request.context.agent, request.context.skill) if request.context else ("", "")
            before, since = request.scratch.get(self), "the last step"
            if before is None:
                before, since = self._openings.get(owner), "the last run"
                self._openings[owner] = _Prefix(now.tools, now.instructions, [])
            request.scratch[self] = now
            if before and (change := next(_changes(before, now), None)):
                self._report(f"The prompt's prefix has changed since {since}, so the cache misses: {change}.")
        return await attempt(self._models[0], request)


def _changes(before: _Prefix, now: _Prefix) -> Iterator[str]:
    """In the order in which providers cache."""
    if before.tools != now.tools:
        names = {tool.name for tool in (*before.tools, *now.tools) if (tool in before.tools) != (tool in now.tools)}
        yield f"the tools differ in {', '.join(sorted(names)) or 'their order'}"
    if before.instructions != now.instructions:
        yield f"the instructions differ from character {_first_change(before.instructions, now.instructions)}"
    if not extends(now.messages, before.messages):
        yield f"message {_first_change(before.messages, now.messages)} was changed or dropped"


def _first_change(old: Sequence[object], new: Sequence[object]) -> int:
    """Counted from 1."""
    shared = min(len(old), len(new))
    return 1 + next((index for index in range(shared) if old[index] != new[index]), shared)
