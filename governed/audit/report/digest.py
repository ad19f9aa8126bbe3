"""What the report shows, gathered in the audit's one pass over the entries."""

from __future__ import annotations

import gzip
from base64 import b64encode
from collections import Counter, deque
from dataclasses import dataclass, field

from governed.audit.entry_stream import Placed
from governed.audit.export import arguments_text, summary
from governed.audit.queries import labels_of
from governed.audit.recorded_runs import RecordedRun
from governed.formats.text import inert
from governed.ledger.entry import root_of
from governed.ledger.records import (
    ApprovalDecided,
    ModelCalled,
    Record,
    RunFinished,
    RunOpening,
    RunStarted,
    ToolDecided,
)

SHOWN = 200  # rows in a table of the summary; the search reaches every entry
_CHUNK_ROWS = 5_000


class RowChunks:
    """Rows of tab-separated text, gzipped some thousands at a time, so that a browser unpacks only what it shows."""

    def __init__(self) -> None:
        self.packed: list[str] = []
        self._rows: list[str] = []

    def add(self, *cells: object) -> None:
        texts = list(map(str, cells))
        self._rows.append("\t".join(texts if "".join(texts).isprintable() else map(inert, texts)))
        if len(self._rows) == _CHUNK_ROWS:
            self.finish()

    def finish(self) -> list[str]:
        if self._rows:
            self.packed.append(b64encode(gzip.compress("\n".join(self._rows).encode(), 5, mtime=0)).decode())
        self._rows = []
        return self.packed


@dataclass(slots=True)
class RunRow:
    time: str
    first_chunk: int
    last_chunk: int = 0
    agent: str = ""
    principal: str = ""
    status: str = "unfinished"
    allowed: int = 0
    denied: int = 0


@dataclass(slots=True)
class Digest:
    entries: RowChunks = field(default_factory=RowChunks)
    runs: dict[str, RunRow] = field(default_factory=dict)
    by_minute: Counter[tuple[str, str]] = field(default_factory=Counter)  # and by verdict
    denials: Counter[tuple[str, str]] = field(default_factory=Counter)  # by tool and rule
    approvals: deque[tuple[str, ...]] = field(default_factory=lambda: deque(maxlen=SHOWN))  # the latest
    destinations: Counter[tuple[str, str, str]] = field(default_factory=Counter)  # by labels, kind and place
    manifests: Counter[tuple[str, str]] = field(default_factory=Counter)  # runs, by agent and hash
    _asked: dict[str, str] = field(default_factory=dict)

    def observe(self, placed: Placed, run: RecordedRun | None, mark: str) -> None:
        entry = placed.entry
        name, time = str(entry.get("run", "")), str(entry.get("time", ""))[:23].replace("T", " ")
        if name:
            if (root := root_of(name)) not in self.runs:
                self.runs[root] = RunRow(time[:19], len(self.entries.packed))
            self.runs[root].last_chunk = len(self.entries.packed)
        kind = entry.get("verdict", entry.get("type"))
        self.entries.add(time, entry["seq"], name, kind, summary(entry, placed.record), mark)
        if name and placed.record and mark != "repeated":  # the audit reports an entry that has none
            self._count(placed.record, str(entry.get("time", "")), self.runs[root_of(name)], run)

    def run_chunks(self) -> list[str]:
        chunks = RowChunks()
        for name, row in self.runs.items():
            place = row.first_chunk, row.last_chunk
            chunks.add(row.time, name, row.agent, row.principal, row.status, row.allowed, row.denied, *place)
        return chunks.finish()

    def _count(self, record: Record, time: str, row: RunRow, run: RecordedRun | None) -> None:
        match record:
            case ToolDecided():
                self.by_minute[time[:16], record.verdict.value] += 1
                self._count_decision(record, row, run)
            case ModelCalled():
                self.destinations[", ".join(record.labels), "model", record.endpoint] += 1
            case ApprovalDecided():
                who = f"{record.approver} ({record.authenticated_by})"
                call = self._asked.get(record.call, record.call)
                self.approvals.append(
                    ((record.at or time)[:19].replace("T", " "), call, record.decision, who, record.run)
                )
            case RunOpening():
                self.manifests[record.agent, record.manifest] += isinstance(record, RunStarted)
                if record.parent is None:
                    tenant = f" of {record.tenant}" if record.tenant else ""
                    row.agent, row.principal, row.status = record.agent, (record.principal or "") + tenant, "unfinished"
            # A worker that was cut off ends late, and doesn't undo a completion.
            case RunFinished() if record.run in self.runs and row.status != "completed":
                row.status = record.status

    def _count_decision(self, decided: ToolDecided, row: RunRow, run: RecordedRun | None) -> None:
        if decided.verdict == "ask":
            self._asked[decided.call] = f"{decided.tool} {arguments_text(decided)}"
        elif decided.verdict == "deny":
            row.denied += 1
            self.denials[decided.tool, decided.rule] += 1
        else:
            row.allowed += 1
            for kind, place in _destinations(decided, run):
                self.destinations[", ".join(labels_of(decided)), kind, place] += 1


def _destinations(decided: ToolDecided, run: RecordedRun | None) -> list[tuple[str, str]]:
    """Where a call could send data: each kind of place, and the place."""
    facts = decided.facts
    places = [("network", "/".join(fact.url.split("/")[:3])) for fact in facts.urls]
    for fact in facts.paths:
        if fact.access == "write":
            folder = fact.path.rpartition("/")[0]
            places.append(("file", f"{run.workspace.shorten(folder) if run else folder}/"))
    tool = run.rulebook.spec.tools.get(decided.tool) if run else None
    if facts.commands:
        places.append(("command", decided.tool))
    elif tool and tool.effects and not places:
        places.append(("tool", decided.tool))
    return places
