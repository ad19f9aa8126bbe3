"""Where the vectors of earlier turns are kept."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Protocol

Vector = Sequence[float]
VectorId = tuple[str, str]  # the run whose turn it stands for, and a digest of the embedder's name and the text


class VectorStore(Protocol):
    """Each search names its candidates, which is what keeps it inside one thread."""

    async def missing(self, ids: Collection[VectorId]) -> Collection[VectorId]: ...

    async def add(self, vectors: Mapping[VectorId, Vector]) -> None: ...

    async def nearest(self, vector: Vector, among: Collection[VectorId], count: int) -> Sequence[VectorId]:
        """By cosine similarity."""
