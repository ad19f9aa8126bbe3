"""A journal, read: what a run tree had done when it paused or its process died. docs/state.md lists the rows."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from hashlib import sha256
from typing import Any

import orjson

from governed.errors import ModelError, StateError
from governed.guard.meter import Meter
from governed.guard.outcome import Outcome
from governed.guard.tally import Tally
from governed.models.model import Reply
from governed.runtime.engine.typed_outputs import with_typed_output
from governed.runtime.state.store import VERSION, Row
from governed.tools.declaring import Tool


@dataclass(slots=True)
class PastCall:
    id: str
    tool: str
    fingerprint: str
    verdict: str = "allow"  # its first, before any approval
    started: bool = False
    labels_met: frozenset[str] = frozenset()  # as the tool worked
    outcome: Outcome | None = None  # whose output is JSON data
    output_class: str | None = None  # of what the tool returned

    def typed_outcome(self, tools: Mapping[str, Tool]) -> Outcome | None:
        return self.outcome and with_typed_output(self.outcome, self.output_class, tools)


@dataclass(slots=True)
class PastRun:
    """Each reply and call is taken out as the run comes to it again."""

    began: Row | None = None
    ended: Row | None = None
    replies: deque[Reply | ModelError] = field(default_factory=deque)
    values: dict[str, Any] = field(default_factory=dict)
    calls: dict[str, PastCall] = field(default_factory=dict)

    def take(self, fingerprints: Sequence[str]) -> list[PastCall | None]:
        """The record of each call, found by its fingerprint, since a function's calls may come in another order."""
        if not self.calls:
            return [None] * len(fingerprints)
        found = []
        for fingerprint in fingerprints:
            match = next((each for each in self.calls.values() if each.fingerprint == fingerprint), None)
            found.append(match and self.calls.pop(match.id))
        return found


class JournalState:
    def __init__(self, run: str) -> None:
        """That of a new run, which is empty."""
        self.root = run
        self.rows: list[Row] = []
        self.runs: defaultdict[str, PastRun] = defaultdict(PastRun)
        self.tally = Tally()
        self.manifest = ""  # the hash that it last ran under
        self.seconds = 0.0  # spent running

    @classmethod
    def read(cls, run: str, rows: Sequence[Row]) -> JournalState:
        past = cls(run)
        for number, row in enumerate(rows or [{}], 1):
            try:
                past.add(row)
            except (LookupError, TypeError, ValueError, ArithmeticError) as error:
                raise StateError(f"the journal of run {run} is damaged at line {number}: {error!r}") from None
        return past

    @property
    def header(self) -> Row:
        return self.rows[0]

    @property
    def ledger(self) -> str | None:
        """The folder that it last wrote to."""
        return next((row["ledger"] for row in reversed(self.rows) if "ledger" in row), None)

    def add(self, row: Row) -> None:
        run = self.runs[row["run"]]
        if (row["kind"] == "header") == bool(self.rows):
            raise ValueError("the header must come first")
        self.rows.append(row)
        match row["kind"]:
            case "header":
                if row["version"] != VERSION:
                    raise StateError(f"a newer release wrote the journal of run {row['run']}", "Upgrade Governed.")
                run.began, self.manifest = row, row["manifest"]
                self.tally.labels = frozenset(row["labels"])
            case "resumed":
                self.manifest = row["manifest"]
            case "paused":
                self.seconds += row["seconds"]
            case "began":
                run.began = row
            case "ended":
                run.ended = row
            case "reply":
                run.replies.append(Reply._from_data(row["reply"]))
            case "unanswered":
                run.replies.append(ModelError(row["error"]))
            case "value":
                run.values[row["name"]] = row["value"]
            case "orphan":
                self._count(row)
                if row["doubtful"]:
                    self.tally.unknown.add(row["digest"])
            case "waiting" | "starting" | "finished":
                self._add_call(run, row)
            case kind:
                raise ValueError(f"unknown row {kind}")

    def restore(self, run: str, meter: Meter) -> None:
        """Give a run's meter what it and its descendants had spent. Each run above restores its own."""
        for row in self.rows:
            if row["run"] == run or row["run"].startswith((f"{run}.", f"{run}-")):
                if row["kind"] == "reply":
                    meter.usage += Reply._from_data(row["reply"]).usage
                meter.spent["max_steps"] += row["kind"] in ("reply", "unanswered")
                meter.spent["max_tool_calls"] += row["kind"] in ("starting", "orphan")
        meter.spent["max_tokens"] = meter.usage.total_tokens

    def _add_call(self, run: PastRun, row: Row) -> None:
        call = run.calls.setdefault(row["call"], PastCall(row["call"], row["tool"], row["fingerprint"]))
        if row["kind"] == "waiting":
            call.verdict = "allow" if call.started else "ask"
        elif row["kind"] == "starting":
            call.started = True
            self._count(row)
        elif row["kind"] == "finished":
            call.outcome = outcome = Outcome._from_data(row["outcome"])
            call.output_class = row.get("output_class")
            call.verdict, call.labels_met = "ask" if row["asked"] else outcome.verdict, frozenset(row["labels"])
            self.tally.labels |= call.labels_met
            self.tally.trust_result(outcome)
            if outcome.status == "unknown":
                self.tally.unknown.add(row["digest"])

    def _count(self, row: Row) -> None:
        self.tally.take(row["tool"], {name: Decimal(each) for name, each in row["amounts"].items()}, row["labels"])


def fingerprint(name: object, arguments: object) -> str:
    """Tells whether a resumed run asks for the same thing again."""
    try:
        data = orjson.dumps([name, arguments], repr, orjson.OPT_SORT_KEYS)
    except orjson.JSONEncodeError:
        data = ascii(name).encode()  # the guard refuses such arguments, whatever they are
    return sha256(data).hexdigest()[:32]
