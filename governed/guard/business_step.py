"""The guard's way to all that business rules need. `business.inquiry` is what stands behind it."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from typing import Any, Protocol

from msgspec.structs import replace

from governed.guard.scope import RunScope
from governed.guard.stages import Assessment, DecidedCall, FinishedCall, PendingCall
from governed.policy.business.business_facts import BusinessFacts
from governed.policy.shape import Shape
from governed.policy.value_search import by_names
from governed.tools.context import Host

Assess = Callable[[BusinessFacts], Awaitable[Assessment]]  # which waits, if at all, before it decides


class BusinessStep(Protocol):
    async def assess(self, scope: RunScope, host: Host, call: PendingCall, assess: Assess) -> Assessment:
        """Step 4, again with each fact that it lacks. The call then holds its locks and shares until `release`."""

    def starting(self, call: DecidedCall) -> Mapping[str, Mapping[Any, Any]]:
        """Its `ctx.looked_up`. From now on it keeps its shares, unless it turns out to have had no effect."""

    async def finished(self, call: FinishedCall) -> FinishedCall: ...

    async def release(self, call: str) -> None: ...


def in_turns(calls: Sequence[PendingCall]) -> Iterator[list[PendingCall]]:
    """A call with business rules goes alone, so that it is decided on what the calls before it have done."""
    together: list[PendingCall] = []
    for call in calls:
        if call.rules.business:
            yield from filter(None, (together, [call]))
            together = []
        else:
            together.append(call)
    yield from filter(None, [together])


def with_arguments(known: BusinessFacts, shape: Shape, arguments: Mapping[str, Any]) -> BusinessFacts:
    from governed.policy.conditions.json_data import data_of

    return replace(known, arguments=data_of(by_names(shape, arguments)))
