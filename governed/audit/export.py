"""Entries for people and for other programs: a line of text, a line of JSON, or a row of a spreadsheet."""

from __future__ import annotations

import csv
import json
import re
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import TextIO

from governed.audit.entry_stream import STARTS, Entry, readable
from governed.audit.queries import labels_of, recorded_arguments
from governed.formats.text import inert
from governed.ledger.checkpoints import PathName
from governed.ledger.entry import root_of
from governed.ledger.records import (
    ApprovalAsked,
    ApprovalDecided,
    ApprovalMoved,
    HaltSet,
    ModelCalled,
    Record,
    RunFinished,
    RunOpening,
    ToolDecided,
    ToolEnded,
    ToolLate,
    ToolShadowed,
)

COLUMNS = (
    *("seq", "time", "type", "run", "agent", "principal", "call", "skill", "tool", "verdict", "rule", "reason"),
    *("arguments", "labels", "status", "decision", "approver", "authenticated_by", "endpoint", "manifest", "hash"),
    "tenant",
)
_ANSWER_WORDS = {"approve": "approved by", "reject": "rejected by", "invalid": "answer not accepted from"}
_COMMON = ("seq", "prev", "time", "type", "manifest", "run", "mac", "hash")
# Where a spreadsheet would begin a formula, also one that splits cells at `;`.
_FORMULA = re.compile(r"(^|;)(?=[\s\"]*[=+\-@＝＋－＠])")


def summary(entry: Entry, record: Record | None = None) -> str:
    """What happened, in one line that can't act on a terminal. Pass the entry's record if it is at hand."""
    return inert(_summary(record or readable(entry)) or _fields(entry))


def write_jsonl(entries: Iterable[Entry], stream: TextIO) -> None:
    for entry in entries:
        stream.write(json.dumps(entry, separators=(",", ":")) + "\n")


def write_csv(entries: Iterable[Entry], stream: TextIO) -> None:
    """Each row names its run's agent and principal, if `RunOwners` has added them."""
    writer = csv.writer(stream)
    writer.writerow(COLUMNS)
    for entry in entries:
        row = dict(entry)
        if record := readable(entry):
            row["arguments"] = arguments_text(record) if isinstance(record, ToolDecided) else ""
            row["labels"] = " ".join(labels_of(record))
        writer.writerow(spreadsheet_cell(row.get(name)) for name in COLUMNS)


class RunOwners:
    """Give it every entry in order."""

    def __init__(self) -> None:
        self._owners: dict[str, Entry] = {}

    def added_to(self, entry: Entry) -> Entry:
        """An entry of a run, with the agent and the principal that the run's start names."""
        run = str(entry.get("run"))
        if entry.get("type") in STARTS:
            self._owners[run] = {"agent": entry.get("agent"), "principal": entry.get("principal")}
            self._owners[run] |= {"tenant": entry["tenant"]} if "tenant" in entry else {}
        owned = self._owners.get(run, {}) | entry
        if entry.get("type") == "run.finished" and entry.get("status") != "paused":  # its approval's steps will come
            self._owners.pop(run, None)
        return owned


class KeptPayloads:
    def __init__(self, folders: Iterable[Path], key: PathName) -> None:
        from governed.ledger.payloads import Payloads

        self._stores = [Payloads(folder, key) for folder in folders]
        self._of_run = lru_cache(maxsize=64)(self._read)

    def added_to(self, entry: Entry) -> Entry:
        """With its `payload`, if that is still there and matches the digest in the chain."""
        if "payload_digest" not in entry:
            return entry
        payload = self._of_run(root_of(str(entry.get("run")))).get(str(entry["payload_digest"]))
        return entry | {"payload": payload} if payload else entry

    def _read(self, root: str) -> dict[str, Entry]:
        return {digest: payload for store in self._stores for digest, payload in store.read(root)}


def arguments_text(decided: ToolDecided) -> str:
    return " ".join(f"{name}={','.join(values)}" for name, values in recorded_arguments(decided).items())


def answer_text(decision: str, by: str, authenticated_by: str) -> str:
    return f"{_ANSWER_WORDS.get(decision, f'{decision} by')} {by} ({authenticated_by})"


def _summary(record: Record | None) -> str:
    """Empty for an entry that is best shown field by field."""
    match record:
        case ToolDecided():
            return _decision_summary(record)
        case ToolEnded():
            return f"{record.call} {record.status} {record.error or ''}".strip()
        case ToolShadowed():
            would = f"{record.would} under {record.shadow[:19]} ({record.rule}): {record.reason}"
            return f"{record.call} {record.tool}: {record.enforced}, and would be {would}"
        case HaltSet():
            calls = ", ".join(f"{key} {value}" for key, value in record.matches.items()) or "every call"
            return f"{record.halt} by {record.by}, of {calls}: {record.reason}"
        case ToolLate():
            return f"{record.call} {record.status}"
        case ApprovalDecided():
            return f"{record.call} {answer_text(record.decision, record.approver, record.authenticated_by)}" + (
                f": {record.refusal}" if record.refusal else ""
            )
        case ApprovalAsked():
            return f"{record.call} needs {' and '.join(map(str, record.needs))}, until {record.expires[:16]}Z"
        case ApprovalMoved():
            by = f" by {record.by}" if record.by else ""
            return f"{record.call} {record.state}{by}" + (f": {record.cause}" if record.cause else "")
        case RunOpening():
            whose = f" for {record.principal}" if record.principal else ""
            whose += f" of {record.tenant}" if record.tenant else ""
            moved = f", from {record.follows.worker or record.follows.origin}" if record.follows else ""
            return f"{record.agent}{whose} under {record.manifest[:19]}{moved}"
        case RunFinished():
            return f"{record.status} {record.error or ''}".strip()
        case ModelCalled():
            labels = f" with {', '.join(record.labels)} data" if record.labels else ""
            return f"{record.model} at {record.endpoint}{labels}"
    return ""


def _decision_summary(decided: ToolDecided) -> str:
    call = f"{decided.tool} {arguments_text(decided)}".strip()
    if decided.hop is not None:
        is_sandboxed = decided.enforcement is not None and decided.enforcement.network == "kernel"
        call += " (connection)" if is_sandboxed else " (redirect)"
    reason = "" if decided.verdict == "allow" else f" {decided.reason}"
    return f"{call}  [{decided.rule}]{reason}"


def _fields(entry: Entry) -> str:
    return " ".join(f"{key}={value}" for key, value in entry.items() if key not in (*_COMMON, "frontier"))


def spreadsheet_cell(value: object) -> object:
    return value if value is None or isinstance(value, int) else _FORMULA.sub(r"\1'", inert(str(value)))
