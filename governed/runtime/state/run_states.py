"""The states of a run, and the moves between them."""

from __future__ import annotations

from enum import StrEnum
from typing import Any

from governed.agent.result import Result
from governed.errors import LedgerError, StateError


class RunState(StrEnum):
    NEW = "new"
    RUNNING = "running"
    PAUSED = "paused"  # a call waits for a person
    INTERRUPTED = "interrupted"  # its process died, or its ledger or its store failed
    COMPLETED = "completed"
    TERMINATED = "terminated"  # a budget is spent, or an interceptor said no
    FAILED = "failed"
    CANCELLED = "cancelled"


_ENDS = {RunState.COMPLETED, RunState.TERMINATED, RunState.FAILED, RunState.CANCELLED}

MOVES: dict[RunState, set[RunState]] = {
    RunState.NEW: {RunState.RUNNING},
    RunState.RUNNING: {RunState.PAUSED, RunState.INTERRUPTED, *_ENDS},
    RunState.PAUSED: {RunState.RUNNING, RunState.CANCELLED},
    RunState.INTERRUPTED: {RunState.RUNNING},
    **{end: set() for end in _ENDS},
}


def can_go_on(state: RunState) -> bool:
    """A run that can keeps its journal and its questions."""
    return RunState.RUNNING in MOVES[state]


def state_after(result: Result[Any]) -> RunState:
    """The caller is told `failed` of an interrupted run too, with the cause."""
    if isinstance(result.error, LedgerError | StateError):
        return RunState.INTERRUPTED
    return RunState(result.status)
