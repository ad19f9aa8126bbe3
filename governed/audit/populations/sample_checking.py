"""Holds each row of a sample to its proven entries, by working the row out again from them alone."""

from __future__ import annotations

import heapq
import json
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import msgspec

from governed.audit.entry_stream import Placed, readable
from governed.audit.populations.gathering import Populations
from governed.errors import InputError
from governed.formats import strict_json
from governed.formats.text import read_text
from governed.ledger.checkpoints import Keys, PathName
from governed.ledger.findings import Status
from governed.ledger.period import ALL_TIME
from governed.ledger.proofs import Proof
from governed.ledger.records import ApprovalRecord

BEYOND_A_SAMPLE = (
    "A sample can't show that its rows have no further entries, or that they are the ones that the seed draws."
    " To check that, draw it again from the evidence."
)
Row = Mapping[str, Any]


class _SampledRow(msgspec.Struct):
    row: dict[str, Any]
    proofs: list[dict[str, Any]]


class _RowPlaces(msgspec.Struct):
    id: str
    entries: list[str]


class _Sample(msgspec.Struct):
    table: Literal["calls", "approvals", "manifests"]
    rows: list[_SampledRow]


@dataclass(frozen=True, slots=True)
class ProvenEntry:
    proof: Proof
    placed: Placed

    @property
    def seq(self) -> int:
        return int(self.placed.entry["seq"])

    @property
    def place(self) -> str:
        return f"{self.proof.checkpoint.origin}:{self.seq}"


@dataclass(slots=True)
class CheckedRow:
    id: str
    entries: Sequence[ProvenEntry]
    differences: list[str] = field(default_factory=list)
    lacking: list[str] = field(default_factory=list)  # why it couldn't be worked out
    unproven: list[str] = field(default_factory=list)  # columns whose facts these entries don't hold

    @property
    def status(self) -> Status:
        return "failed" if self.differences else "incomplete" if self.lacking else "ok"


def check_sample(file: PathName, keys: Keys) -> list[CheckedRow] | None:
    """None for the proof of one entry. Raises `LedgerError` for a proof that doesn't hold."""
    data = strict_json.loads(read_text(file, "SAMPLE_BYTES"))
    if "rows" not in data:
        return None
    try:
        sample = msgspec.convert(data, _Sample)
        return [_check_row(sample.table, each, keys) for each in sample.rows]
    except msgspec.ValidationError as error:
        raise InputError(f"{os.fspath(file)}: this sample is damaged: {error}") from None


def _check_row(table: str, sampled: _SampledRow, keys: Keys) -> CheckedRow:
    row, stated = sampled.row, msgspec.convert(sampled.row, _RowPlaces)
    proven = {each.place: each for each in (_proven(Proof.from_data(proof), keys) for proof in sampled.proofs)}
    checked = CheckedRow(stated.id, [*proven.values()])
    checked.lacking = [f"the entry {place} has no proof" for place in stated.entries if place not in proven]
    if not (proven or stated.entries):
        checked.lacking.append("it names no entry")
    if checked.lacking:
        return checked
    if (shown := _worked_out(table, stated.id, checked.entries)) is None:
        checked.differences.append(f"its entries give no such row of {table}")
        return checked
    if table == "manifests":
        row = {**row, "code digests": _digests(row)}
    unsure = _of_a_shared_approval(shown, checked.entries) if table == "calls" else ()
    for name, value in row.items():
        if name in ("id", "entries") or (name in shown and shown[name] == value):
            continue
        if name not in shown or name in unsure:
            checked.unproven.append(name)
        else:
            checked.differences.append(f"its {name} is {_text(value)}, and its entries give {_text(shown[name])}")
    return checked


def _proven(proof: Proof, keys: Keys) -> ProvenEntry:
    entry = proof.check(keys)
    return ProvenEntry(proof, Placed(entry, readable(entry), Path(), Path(), 0))


def _worked_out(table: str, name: str, entries: Sequence[ProvenEntry]) -> Row | None:
    """Only the columns that a row's own entries can give."""
    populations = Populations(ALL_TIME)
    for each in _in_order(entries):
        populations.observe(each.placed, each.proof.checkpoint.origin, "")
    populations.finish()
    rows = {row.id: msgspec.to_builtins(row) for row in populations.table(table)}
    if table == "approvals" and "#" in name:  # a later answer in a ledger without steps, numbered among all its rows
        return [None, *(row for row in rows.values() if row["call"] == name.partition("#")[0])][-1]
    if (row := rows.get(name)) is None:
        return None
    if table == "manifests":
        return {"agent": row["agent"], "code digests": _digests(row)}
    return {column: value for column, value in row.items() if column != "checked"}


def _in_order(entries: Sequence[ProvenEntry]) -> Iterator[ProvenEntry]:
    """A call's entries, then its approval's. Each ledger gives its own order; between hosts, the sample's stands."""
    position = {each.place: number for number, each in enumerate(entries)}
    for of_approvals in (False, True):
        by_ledger: dict[str, list[ProvenEntry]] = defaultdict(list)
        for each in sorted(entries, key=lambda each: each.seq):
            if isinstance(each.placed.record, ApprovalRecord) == of_approvals:
                by_ledger[each.proof.checkpoint.origin].append(each)
        yield from heapq.merge(*by_ledger.values(), key=lambda each: position[each.place])


def _of_a_shared_approval(call: Row, entries: Sequence[ProvenEntry]) -> tuple[str, ...]:
    """A call that repeats a waiting one has these columns from the entries of that one."""
    if call["verdict"] != "ask" or any(isinstance(each.placed.record, ApprovalRecord) for each in entries):
        return ()
    return ("approval", "approvers", *(("outcome", "ended") if call["outcome"] == "waiting" else ()))


def _digests(manifest: Row) -> list[object]:
    return [each.get("digest") for each in msgspec.convert(manifest.get("code", []), list[dict[str, Any]])]


def _text(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)
