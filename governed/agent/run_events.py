"""What happens in a run, as it happens. A child's events come through its root's stream, under the child's own id."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from governed.agent.result import Result
from governed.guard.outcome import Outcome
from governed.models.messages import ToolCall
from governed.models.model import Reply


@dataclass(frozen=True, slots=True)
class Event:
    run_id: str
    manifest: str


@dataclass(frozen=True, slots=True)
class Started(Event):
    agent: str
    input: Any
    thread: str | None
    parent: str | None  # the id of the call, or else the run, that started this one


@dataclass(frozen=True, slots=True)
class StepStarted(Event):
    """A request to a model."""

    step: int
    provider: str
    model: str


@dataclass(frozen=True, slots=True)
class TextDelta(Event):
    text: str


@dataclass(frozen=True, slots=True)
class ReasoningDelta(Event):
    text: str


@dataclass(frozen=True, slots=True)
class PartialOutput(Event):
    """A typed answer as far as it has come: JSON data that nothing has validated yet."""

    data: Any


@dataclass(frozen=True, slots=True)
class StepFinished(Event):
    step: int
    reply: Reply  # with the step's `usage`
    seq: int  # of its entry in the ledger


@dataclass(frozen=True, slots=True)
class ToolRequested(Event):
    call_id: str
    call: ToolCall


@dataclass(frozen=True, slots=True)
class ToolDenied(Event):
    outcome: Outcome


@dataclass(frozen=True, slots=True)
class ToolFinished(Event):
    outcome: Outcome


@dataclass(frozen=True, slots=True)
class Ended(Event):
    """A run's last event is one of these five."""

    result: Result[Any]


class Completed(Ended):
    __slots__ = ()


class Terminated(Ended):
    __slots__ = ()


class Paused(Ended):
    __slots__ = ()


class Failed(Ended):
    __slots__ = ()


class Cancelled(Ended):
    __slots__ = ()


def ending(result: Result[Any]) -> Ended:
    kinds = {kind.__name__.lower(): kind for kind in (Completed, Terminated, Paused, Failed, Cancelled)}
    return kinds[result.status](result.run_id, result.manifest, result)
