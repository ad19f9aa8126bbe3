"""A journal, read: what a run tree had done when it paused or its process died."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any

import orjson

from governed.errors import ModelError
from governed.guard.meter import Spending
from governed.guard.outcome import Outcome
from governed.guard.tally import Tally
from governed.models.messages import ToolCall, Usage
from governed.models.model import Reply, reply_from_data
from governed.policy.verdict import Verdict
from governed.runtime.state.rows import (
    AttemptRow,
    CallChecked,
    CallFinished,
    CallRow,
    CallStarting,
    CallWaiting,
    ChildBegan,
    Computed,
    GaveUp,
    Header,
    ModelFailed,
    OrphanCall,
    PausedRow,
    Replied,
    Row,
    RunEnded,
    damaged,
)
from governed.runtime.state.run_states import RunState


@dataclass(frozen=True, slots=True)
class PastCall:
    id: str
    tool: str
    fingerprint: str
    verdict: Verdict = Verdict.ALLOW  # its first, before any approval
    started: bool = False
    finished: CallFinished | None = None
    outcome: Outcome | None = None  # whose output is JSON data

    def after(self, row: CallRow) -> PastCall:
        verdict, started = self.verdict, self.started or isinstance(row, CallStarting)
        if isinstance(row, CallWaiting) and not started:
            verdict = Verdict.ASK
        elif isinstance(row, CallWaiting):
            verdict = Verdict.ALLOW
        elif isinstance(row, CallFinished):
            verdict = Verdict.ASK if row.asked else row.outcome.verdict
            return PastCall(self.id, self.tool, self.fingerprint, verdict, started, row, row.outcome.restored())
        return PastCall(self.id, self.tool, self.fingerprint, verdict, started)


@dataclass(slots=True)
class PastRun:
    """Each reply and call is taken out as the run comes to it again."""

    began: Header | ChildBegan | None = None
    ended: RunEnded | None = None
    replies: deque[Reply | ModelError] = field(default_factory=deque)
    values: dict[str, Any] = field(default_factory=dict)
    calls: dict[str, PastCall] = field(default_factory=dict)
    checks: dict[str, str] = field(default_factory=dict)  # by call, the facts of its business rules

    def add(self, row: Row) -> None:
        match row:
            case Header() | ChildBegan():
                self.began = row
            case RunEnded():
                self.ended = row
            case Replied():
                self.replies.append(reply_from_data(row.reply))
            case ModelFailed():
                self.replies.append(ModelError(row.error))
            case Computed():
                self.values[row.name] = row.value
            case CallChecked():
                self.checks[row.call] = row.facts
            case CallRow():
                before = self.calls.get(row.call) or PastCall(row.call, row.tool, row.fingerprint)
                self.calls[row.call] = before.after(row)

    def forget_failure(self, error: str) -> None:
        if self.replies and isinstance(last := self.replies[-1], ModelError) and last.message == error:
            self.replies.pop()
        if self.ended and (self.ended.status, self.ended.reason) == ("failed", error):
            self.ended = None

    def take(self, fingerprint: str) -> PastCall | None:
        """A call is found by its fingerprint, since a function's calls may come in another order."""
        for call in self.calls.values():
            if call.fingerprint == fingerprint:
                return self.calls.pop(call.id)
        return None


class JournalState:
    """That of a new run has no rows."""

    def __init__(self, root: str, rows: Sequence[Row] = ()) -> None:
        self.root = root
        self.rows = rows
        self.runs: defaultdict[str, PastRun] = defaultdict(PastRun)
        for number, row in enumerate(rows, 1):
            try:
                if isinstance(row, Header) != (number == 1):
                    raise ValueError("the header must come first")
                self.runs[row.run].add(row)
                if isinstance(row, GaveUp):
                    for past in self.runs.values():
                        past.forget_failure(row.error)
            except (LookupError, TypeError, ValueError) as error:
                raise damaged(root, number, error) from None

    @property
    def header(self) -> Header:
        if not self.rows or not isinstance(first := self.rows[0], Header):
            raise damaged(self.root, 1, ValueError("the header is missing"))
        return first

    @property
    def attempts(self) -> list[tuple[AttemptRow, list[Row]]]:
        """Each stretch in one process: its first row, and all its rows."""
        found: list[tuple[AttemptRow, list[Row]]] = []
        for row in self.rows:
            if isinstance(row, AttemptRow):
                found.append((row, []))
            found[-1][1].append(row)
        return found

    @property
    def last_attempt(self) -> AttemptRow:
        return self.attempts[-1][0] if self.rows else self.header

    def state_of(self, run: str) -> RunState:
        """For the holder of the journal, who knows that nobody else is running it."""
        past = self.runs[run]
        if past.ended:
            return RunState(past.ended.status)
        if past.began is None:
            return RunState.NEW
        return RunState.PAUSED if isinstance(self.rows[-1], PausedRow) else RunState.INTERRUPTED

    def tally(self) -> Tally:
        """What the tree's calls had added up to."""
        tally = Tally()
        for row in self.rows:
            if isinstance(row, Header):
                tally.take_on(row.labels)
            if isinstance(row, CallStarting | OrphanCall):
                tally.count(row.tool, row.amounts, row.labels)
            if isinstance(row, OrphanCall) and row.doubtful:
                tally.doubt(row.digest)
            if isinstance(row, CallFinished):
                tally.take_on(row.labels)
                tally.trust_result(row.outcome.restored())
                if row.outcome.status == "unknown":
                    tally.doubt(row.digest)
        return tally

    def spending_of(self, run: str) -> Spending:
        """What a run and its descendants had spent. Each run above works out its own."""
        rows = [row for row in self.rows if row.run == run or row.run.startswith((f"{run}.", f"{run}-"))]
        usages = (reply_from_data(row.reply).usage for row in rows if isinstance(row, Replied))
        return Spending(
            steps=sum(isinstance(row, Replied | ModelFailed) for row in rows),
            tool_calls=sum(isinstance(row, CallStarting | OrphanCall) for row in rows),
            usage=sum(usages, Usage()),
            seconds=sum(row.seconds for row in rows if isinstance(row, PausedRow | GaveUp)),
        )


def fingerprint(call: ToolCall) -> str:
    """Tells whether a resumed run asks for the same thing again."""
    try:
        data = orjson.dumps([call.name, call.arguments], repr, orjson.OPT_SORT_KEYS)
    except orjson.JSONEncodeError:
        data = ascii(call.name).encode()  # the guard refuses such arguments, whatever they are
    return sha256(data).hexdigest()[:32]
