"""A sample that anyone can draw again from an export, with a proof of each entry that its rows were made from."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

import msgspec

from governed.audit.populations.table_rows import ProvableRow
from governed.ledger.checkpoints import Checkpoint
from governed.ledger.excerpts import LedgerCopy
from governed.ledger.findings import Verification
from governed.ledger.proofs import Proof, prove_all

VERSION = 1


@dataclass(frozen=True, slots=True)
class SampledRow:
    row: ProvableRow
    proofs: Sequence[Proof]
    unproven: Sequence[str]  # entries that no checkpoint holds

    def to_data(self) -> dict[str, Any]:
        proofs = [proof.to_data() for proof in self.proofs]
        return {"row": msgspec.to_builtins(self.row), "proofs": proofs, "unproven": self.unproven}


def draw(rows: Iterable[ProvableRow], size: int, seed: str) -> tuple[list[ProvableRow], int]:
    """The rows with the least SHA-256 of `SEED ID`, the least first, and how many there were to draw from.

    So a larger sample with the same seed begins with the smaller one.
    """
    population = 0

    def rank(row: ProvableRow) -> bytes:
        nonlocal population
        population += 1
        return sha256(f"{seed} {row.id}".encode(errors="surrogateescape")).digest()

    drawn = heapq.nsmallest(size, rows, key=rank)
    return drawn, population


def with_proofs(rows: Sequence[ProvableRow], ledgers: Iterable[tuple[LedgerCopy, Verification]]) -> list[SampledRow]:
    wanted: dict[str, set[int]] = defaultdict(set)
    for place in (place for row in rows for place in row.entries):
        origin, _, seq = place.rpartition(":")
        wanted[origin].add(int(seq))
    proofs: dict[str, Proof] = {}
    for copy, ledger in ledgers:
        if ledger.findings or not (copy.folder / "checkpoint").exists():
            continue
        checkpoint = Checkpoint.load(copy.folder / "checkpoint")
        signed = range(ledger.first, min(ledger.first + ledger.entries, checkpoint.size))
        if seqs := [seq for seq in wanted[ledger.origin] if seq in signed]:
            proofs |= {f"{ledger.origin}:{seq}": proof for seq, proof in prove_all(copy, checkpoint, seqs).items()}
    return [
        SampledRow(
            row, [proofs[it] for it in row.entries if it in proofs], [it for it in row.entries if it not in proofs]
        )
        for row in rows
    ]
