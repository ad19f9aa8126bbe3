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
    """Something that happened in a run. Streams and listeners get these."""

    run_id: str
    manifest: str


@dataclass(frozen=True, slots=True)
class Started(Event):
    """The run began, or went on."""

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
    """A piece of the model's text."""

    text: str


@dataclass(frozen=True, slots=True)
class ReasoningDelta(Event):
    """A piece of the model's reasoning."""

    text: str


@dataclass(frozen=True, slots=True)
class PartialOutput(Event):
    """A typed answer as far as it has come: JSON data that nothing has validated yet."""

    data: Any


@dataclass(frozen=True, slots=True)
class StepFinished(Event):
    """The model has replied."""

    step: int
    reply: Reply  # with the step's `usage`
    seq: int  # of its entry in the ledger


@dataclass(frozen=True, slots=True)
class ToolRequested(Event):
    """A call was asked for. Nothing in it has been checked yet."""

    call_id: str
    call: ToolCall


@dataclass(frozen=True, slots=True)
class ToolDenied(Event):
    """A call was denied, and didn't run."""

    outcome: Outcome


@dataclass(frozen=True, slots=True)
class ToolFinished(Event):
    """A call that was allowed has its outcome."""

    outcome: Outcome


@dataclass(frozen=True, slots=True)
class Ended(Event):
    """A run's last event is one of these five."""

    result: Result[Any]


class Completed(Ended):
    """The run gave its output."""

    __slots__ = ()


class Terminated(Ended):
    """A budget is spent, or an interceptor or guardrail said no."""

    __slots__ = ()


class Paused(Ended):
    """A call waits for a person."""

    __slots__ = ()


class Failed(Ended):
    """The model, the ledger, the state or your code raised."""

    __slots__ = ()


class Cancelled(Ended):
    """The run was cancelled."""

    __slots__ = ()


def ending(result: Result[Any]) -> Ended:
    kinds = {kind.__name__.lower(): kind for kind in (Completed, Terminated, Paused, Failed, Cancelled)}
    return kinds[result.status](result.run_id, result.manifest, result)
