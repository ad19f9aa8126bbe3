"""How a run ended, and the signals that end one early."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Literal

from typing_extensions import TypeVar

from governed.errors import GovernedError
from governed.guard.approvals import ApprovalRequest
from governed.guard.signals import EndRun, Fail
from governed.models.messages import Usage

Out = TypeVar("Out", default=str, covariant=True)
Status = Literal["completed", "terminated", "paused", "failed", "cancelled"]


class Pause(EndRun):
    """A call waits for a person."""


class Stop(EndRun):
    """A budget is spent, or an interceptor said no. Its one argument is the reason."""


@dataclass(frozen=True, slots=True)
class Result(Generic[Out]):
    """How a run ended, or that it has paused."""

    run_id: str
    status: Status
    output: Out | None = None  # when completed
    usage: Usage = field(default_factory=Usage)  # children's included
    reason: str = ""  # why it didn't complete
    error: Exception | None = None  # when failed
    approvals: Sequence[ApprovalRequest] = ()  # when paused
    agent: str = ""
    manifest: str = ""
    thread: str | None = None
    turn: int | None = None  # its place in the thread, counted from 1, once it is committed


def propagate(child: Result[Any]) -> None:
    """End the run above in the way that its child ended, unless that completed."""
    if child.status == "terminated":
        raise Stop(child.reason)
    if child.status != "completed":
        raise Fail(child.error or GovernedError(f"{child.agent} failed: {child.reason}"))
