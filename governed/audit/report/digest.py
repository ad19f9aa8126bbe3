"""What the report needs beyond the three tables, gathered in the audit's one pass over the entries."""

from __future__ import annotations

import gzip
from base64 import b64encode
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from governed.audit.entry_stream import Placed
from governed.audit.export import summary
from governed.audit.queries import labels_of
from governed.audit.recorded_runs import RecordedRun
from governed.formats.text import inert
from governed.ledger.entry import root_of
from governed.ledger.findings import describe_adoption
from governed.ledger.period import Period
from governed.ledger.records import (
    LedgerAdopted,
    LedgerKeyed,
    LedgerPruned,
    LedgerRecovered,
    LimitReleased,
    ModelCalled,
    PayloadErased,
    ToolDecided,
)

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


class Digest:
    def __init__(self, period: Period, origins: Mapping[Path, str]) -> None:
        self.entries = RowChunks()
        self.chunks_of: dict[str, tuple[int, int]] = {}  # by root run, the first and the last that hold its entries
        self.destinations: Counter[tuple[str, str, str]] = Counter()  # by labels, kind and place
        self.events: list[tuple[str, str]] = []  # what operators did to the ledgers
        self._period, self._origins = period, origins

    def observe(self, placed: Placed, run: RecordedRun | None, mark: str) -> None:
        if not self._period.holds(placed.time):
            return
        entry, record = placed.entry, placed.record
        if name := str(entry.get("run", "")):
            root, chunk = root_of(name), len(self.entries.packed)
            self.chunks_of[root] = self.chunks_of.get(root, (chunk,))[0], chunk
        kind, text = entry.get("verdict", entry.get("type")), summary(entry, record)
        time = placed.time[:23].replace("T", " ")
        self.entries.add(time, entry["seq"], self._origins[placed.folder], name, kind, text, mark)
        if event := _event_text(placed):
            self.events.append((placed.time, event))
        elif isinstance(record, ModelCalled):
            self.destinations[", ".join(record.labels), "model", record.endpoint] += 1
        elif isinstance(record, ToolDecided) and record.verdict == "allow":
            for way, place in _destinations(record, run):
                self.destinations[", ".join(labels_of(record)), way, place] += 1


def _event_text(placed: Placed) -> str:
    match record := placed.record:
        case LedgerKeyed():
            return f"The key {record.key} began to sign, from seq {record.signed}."
        case LedgerAdopted():
            return describe_adoption(placed.entry)
        case LedgerRecovered():
            return f"A writer was killed within a line. Its {record.bytes:,} bytes were moved to {record.kept_in}."
        case LedgerPruned():
            fate = "moved to an archive" if record.archived else "discarded"
            return f"The entries from seq {record.from_} to {record.to - 1} were {fate}."
        case PayloadErased():
            whose = f" of {record.principal}" if record.principal else " about one person" if record.subject else ""
            return f"The content of runs{whose} was erased: {len(record.runs):,} in all. Their entries stay."
        case LimitReleased():
            return f"{record.by} gave back the call {record.call}'s shares of its limits: {record.reason}"
    return ""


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
