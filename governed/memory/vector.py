"""A memory that recalls the earlier turns whose meaning is nearest to the new one's."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from importlib.util import find_spec
from typing import Any, Protocol

from governed.errors import ModelError, missing_extra
from governed.memory.compression import as_text
from governed.memory.memory import Conversation, Memory, at_least, joined
from governed.memory.vector_store import Vector as Vector
from governed.memory.vector_store import VectorId as VectorId
from governed.memory.vector_store import VectorStore as VectorStore
from governed.models.messages import Message

_DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"


class Embedder(Protocol):
    """Turns texts into vectors, for a vector memory."""

    @property
    def name(self) -> str:
        """For the manifest. Vectors from embedders of different names are never compared."""

    async def embed(self, texts: Sequence[str]) -> Sequence[Vector]: ...


class LocalEmbedder:
    """Runs a FastEmbed model on this machine. On first use it is downloaded from Hugging Face into `folder`."""

    def __init__(self, name: str = _DEFAULT_MODEL, *, folder: str | None = None) -> None:
        self.name = name
        self._folder = folder
        self._model: Any = None
        self._mutex = threading.Lock()

    async def embed(self, texts: Sequence[str]) -> Sequence[Vector]:
        _require_fastembed()
        return await asyncio.to_thread(self._embed, texts)

    def _embed(self, texts: Sequence[str]) -> list[Vector]:
        with self._mutex:
            try:
                self._model = self._model or self._load()
            except (ValueError, OSError) as error:
                raise ModelError(f"the embedding model {self.name} can't be loaded: {error}") from error
            return [vector.tolist() for vector in self._model.embed(texts)]

    def _load(self) -> Any:
        from fastembed import TextEmbedding
        from fastembed.common.model_description import ModelSource, PoolingType

        if all(each["model"] != _DEFAULT_MODEL for each in TextEmbedding.list_supported_models()):
            TextEmbedding.add_custom_model(_DEFAULT_MODEL, PoolingType.MEAN, True, ModelSource(hf=_DEFAULT_MODEL), 384)
        return TextEmbedding(self.name, cache_dir=self._folder)


@dataclass(frozen=True, kw_only=True)
class VectorMemory(Memory):
    """The `nearest` turns by meaning and the `recent` last ones, in order. Erasing can't reach your own `store`."""

    nearest: int = 4
    recent: int = 2
    embedder: Embedder = field(default_factory=LocalEmbedder)
    store: VectorStore | None = None  # by default, the runtime's

    def __post_init__(self) -> None:
        at_least(1, nearest=self.nearest)
        at_least(0, recent=self.recent)

    async def recall(self, conversation: Conversation, text: str) -> Sequence[Message]:
        if isinstance(self.embedder, LocalEmbedder):
            _require_fastembed()  # now, and not once a thread has grown long enough to need it
        runs = [*conversation.turns]
        cut = max(len(runs) - self.recent, 0)
        if cut <= self.nearest:
            return conversation.messages
        store = self.store or conversation.vectors
        texts = {run: as_text([each for each in conversation.turns[run] if each.role != "tool"]) for run in runs[:cut]}
        ids = [(run, sha256(ascii((self.embedder.name, each)).encode()).hexdigest()) for run, each in texts.items()]
        missing = [*await store.missing(ids)]
        wanted, *vectors = await self.embedder.embed([text, *(texts[run] for run, _ in missing)])
        if missing:
            await store.add(dict(zip(missing, vectors, strict=True)))
        chosen = {run for run, _ in await store.nearest(wanted, ids, self.nearest)}.union(runs[cut:])
        return joined(turn for run, turn in conversation.turns.items() if run in chosen)

    def _describe(self) -> dict[str, Any]:
        own = {"store": type(self.store).__name__} if self.store else {}
        return {"kind": "vector", "nearest": self.nearest, "recent": self.recent, "embedder": self.embedder.name} | own


def _require_fastembed() -> None:
    if find_spec("fastembed") is None:
        raise missing_extra("vector", "vector memory")
