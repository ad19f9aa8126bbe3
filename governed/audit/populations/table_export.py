"""A table as JSON lines or CSV."""

from __future__ import annotations

import csv
from collections.abc import Iterable
from typing import TextIO

import msgspec

from governed.audit.export import spreadsheet_cell, write_jsonl
from governed.audit.populations.table_rows import ApprovalRow, ManifestRow, TableRow, ToolCallRow

_ROW_TYPES: dict[str, type[TableRow]] = {"calls": ToolCallRow, "approvals": ApprovalRow, "manifests": ManifestRow}


def write_table_jsonl(rows: Iterable[TableRow], stream: TextIO) -> None:
    write_jsonl(map(msgspec.to_builtins, rows), stream)


def write_table_csv(table: str, rows: Iterable[TableRow], stream: TextIO) -> None:
    writer = csv.writer(stream)
    writer.writerow(_ROW_TYPES[table].__struct_fields__)
    for row in rows:
        writer.writerow(spreadsheet_cell(_flat(value)) for value in msgspec.structs.astuple(row))


def _flat(value: object) -> object:
    return " | ".join(map(str, value)) if isinstance(value, list) else value
