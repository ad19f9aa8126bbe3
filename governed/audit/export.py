"""Entries for people and for other programs: a line of text, a line of JSON, or a row of a spreadsheet."""

from __future__ import annotations

import csv
import json
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import TextIO

from governed.audit.entry_stream import MALFORMED, STARTS, Entry
from governed.audit.queries import labels_of, recorded_arguments
from governed.formats.text import inert
from governed.ledger.checkpoints import PathName
from governed.ledger.entry import root_of

COLUMNS = (
    *("seq", "time", "type", "run", "agent", "principal", "call", "skill", "tool", "verdict", "rule", "reason"),
    *("arguments", "labels", "status", "decision", "approver", "authenticated_by", "endpoint", "manifest", "hash"),
)
_COMMON = ("seq", "prev", "time", "type", "manifest", "run", "hash")
# Where a spreadsheet would begin a formula, also one that splits cells at `;`.
_FORMULA = re.compile(r"(^|;)(?=[\s\"]*[=+\-@＝＋－＠])")


def summary(entry: Entry) -> str:
    """What happened, in one line that can't act on a terminal."""
    try:
        return inert(_summary(entry))
    except MALFORMED:
        return inert(_fields(entry))


def write_jsonl(entries: Iterable[Entry], stream: TextIO) -> None:
    for entry in entries:
        stream.write(json.dumps(entry, separators=(",", ":")) + "\n")


def write_csv(entries: Iterable[Entry], stream: TextIO) -> None:
    """Each row names its run's agent and principal, if `with_owners` has added them."""
    writer = csv.writer(stream)
    writer.writerow(COLUMNS)
    for entry in entries:
        try:
            row = entry | {"arguments": arguments_text(entry), "labels": " ".join(labels_of(entry))}
        except MALFORMED:
            row = entry
        writer.writerow(_cell(row.get(name)) for name in COLUMNS)


def with_owners(entries: Iterable[Entry]) -> Iterator[Entry]:
    """Each entry of a run, with the agent and the principal that the run's start names."""
    owners: dict[str, Entry] = {}
    for entry in entries:
        run = str(entry.get("run"))
        if entry.get("type") in STARTS:
            owners[run] = {"agent": entry.get("agent"), "principal": entry.get("principal")}
        yield owners.get(run, {}) | entry
        if entry.get("type") == "run.finished":
            owners.pop(run, None)


def with_payloads(entries: Iterable[Entry], folders: Iterable[Path], key: PathName) -> Iterator[Entry]:
    """Each entry whose payload is still there, and matches the digest in the chain, with it as `payload`."""
    from governed.ledger.payloads import Payloads

    stores = [Payloads(folder, key) for folder in folders]

    @lru_cache(maxsize=64)
    def of_run(root: str) -> dict[str, Entry]:
        return {digest: payload for store in stores for digest, payload in store.read(root)}

    for entry in entries:
        payload = "payload_digest" in entry and of_run(root_of(str(entry.get("run")))).get(str(entry["payload_digest"]))
        yield entry | {"payload": payload} if payload else entry


def arguments_text(entry: Entry) -> str:
    return " ".join(f"{name}={','.join(values)}" for name, values in recorded_arguments(entry).items())


def _summary(entry: Entry) -> str:
    match entry["type"]:
        case "tool.decided":
            call = f"{entry['tool']} {arguments_text(entry)}".strip()
            if "hop" in entry:
                call += " (connection)" if entry["enforcement"]["network"] == "kernel" else " (redirect)"
            return f"{call}  [{entry['rule']}]" + ("" if entry["verdict"] == "allow" else f" {entry['reason']}")
        case "tool.finished" | "tool.late":
            return f"{entry['call']} {entry['status']} {entry.get('error', '')}".strip()
        case "approval.decided":
            return f"{entry['call']} {entry['decision']} by {entry['approver']} ({entry['authenticated_by']})"
        case "run.started" | "run.resumed":
            whose = f" for {entry['principal']}" if entry["principal"] else ""
            moved = f", from {before['worker'] or before['origin']}" if (before := entry.get("follows")) else ""
            return f"{entry['agent']}{whose} under {entry['manifest'][:19]}{moved}"
        case "run.finished":
            return f"{entry['status']} {entry.get('error', '')}".strip()
        case "model.called":
            labels = f" with {', '.join(entry['labels'])} data" if entry["labels"] else ""
            return f"{entry['model']} at {entry['endpoint']}{labels}"
    return _fields(entry)


def _fields(entry: Entry) -> str:
    return " ".join(f"{key}={value}" for key, value in entry.items() if key not in (*_COMMON, "frontier"))


def _cell(value: object) -> object:
    return value if value is None or isinstance(value, int) else _FORMULA.sub(r"\1'", inert(str(value)))
