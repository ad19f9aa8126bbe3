"""What the report shows, gathered in the audit's one pass over the entries."""

from __future__ import annotations

import gzip
from base64 import b64encode
from collections import Counter, deque
from contextlib import suppress
from dataclasses import dataclass, field

from governed.audit.entry_stream import MALFORMED, Entry, Placed
from governed.audit.export import arguments_text, summary
from governed.audit.queries import labels_of
from governed.audit.recorded_runs import RecordedRun
from governed.formats.text import inert
from governed.ledger.entry import root_of
from governed.manifest.manifest import rulebook_of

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
        self.entries.add(time, entry["seq"], name, entry.get("verdict", entry.get("type")), summary(entry), mark)
        with suppress(*MALFORMED):  # which the audit reports
            self._count(entry, self.runs[root_of(name)], run)

    def run_chunks(self) -> list[str]:
        chunks = RowChunks()
        for name, row in self.runs.items():
            place = row.first_chunk, row.last_chunk
            chunks.add(row.time, name, row.agent, row.principal, row.status, row.allowed, row.denied, *place)
        return chunks.finish()

    def _count(self, entry: Entry, row: RunRow, run: RecordedRun | None) -> None:
        match entry["type"]:
            case "tool.decided":
                self._count_decision(entry, row, run)
            case "model.called":
                self.destinations[", ".join(entry["labels"]), "model", str(entry["endpoint"])] += 1
            case "approval.decided":
                who = f"{entry['approver']} ({entry['authenticated_by']})"
                call = self._asked.pop(entry["call"], entry["call"])
                self.approvals.append(
                    (entry["time"][:19].replace("T", " "), call, entry["decision"], who, entry["run"])
                )
            case "run.started" | "run.resumed":
                self.manifests[str(entry["agent"]), str(entry["manifest"])] += entry["type"] == "run.started"
                if entry["parent"] is None:
                    row.agent, row.principal, row.status = entry["agent"], entry["principal"] or "", "unfinished"
            # A worker that was cut off ends late, and doesn't undo a completion.
            case "run.finished" if entry["run"] in self.runs and row.status != "completed":
                row.status = entry["status"]

    def _count_decision(self, entry: Entry, row: RunRow, run: RecordedRun | None) -> None:
        verdict, tool, facts = str(entry["verdict"]), str(entry["tool"]), entry["facts"]
        self.by_minute[str(entry["time"][:16]), verdict] += 1
        if verdict == "ask":
            self._asked[entry["call"]] = f"{tool} {arguments_text(entry)}"
        elif verdict == "deny":
            row.denied += 1
            self.denials[tool, str(entry["rule"])] += 1
        else:
            row.allowed += 1
            places = [("network", "/".join(each["url"].split("/")[:3])) for each in facts.get("urls", ())]
            written = [each["path"] for each in facts.get("paths", ()) if each["access"] == "write"]
            for folder in (path.rpartition("/")[0] for path in written):
                places.append(("file", f"{run.workspace.shorten(folder) if run else folder}/"))
            effects = rulebook_of(run.manifest).data["tools"].get(tool, {}).get("effects", ()) if run else ()
            if "commands" in facts or (effects and not places):
                places.append(("command" if "commands" in facts else "tool", tool))
            for kind, place in places:
                self.destinations[", ".join(labels_of(entry)), kind, place] += 1
