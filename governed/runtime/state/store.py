"""What the runtime keeps: journals, threads and approvals. Every failure of a store is a `StateError`."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any, Protocol, runtime_checkable

from governed.errors import InputError, StateError
from governed.formats.text import quoted
from governed.guard.business.business_state import BusinessState
from governed.memory.vector import VectorStore
from governed.models.messages import Message, message_from_data, message_to_data
from governed.runtime.state.approval_table import ApprovalTable
from governed.runtime.state.encoding import VERSION, encode
from governed.runtime.state.outbox import Outbox
from governed.runtime.state.results import ResultTable
from governed.runtime.state.rows import Header, Row
from governed.runtime.state.tables import Tables

ThreadKey = tuple[str, str]  # `owner_of` the principal, and the thread's name
ROOT_ID = re.compile(r"[0-9a-f]{8,64}")


class Unavailable(StateError):
    """A server is out of reach, or the run has moved to another process. Trying again later may work."""


class Suspended(Unavailable):
    """Its runtime stopped before the run had ended."""


@dataclass(frozen=True, slots=True)
class Turn:
    """What one run added to a thread. An erased turn keeps its place and its labels, and nothing else."""

    run: str
    lanes: dict[str, list[Message]] = field(default_factory=dict)  # "" for the root, and each child under its name
    notes: dict[str, dict[str, Any]] = field(default_factory=dict)  # by memory, where they changed
    labels: Sequence[str] = ()

    def content(self) -> bytes:
        lanes = {name: [message_to_data(message) for message in lane] for name, lane in self.lanes.items()}
        return encode({"version": VERSION, "lanes": lanes, "notes": self.notes})

    @classmethod
    def read(cls, run: str, content: bytes | str | None, labels: Sequence[str]) -> Turn:
        """Raises `ValueError`, `LookupError` or `TypeError` if the content is damaged."""
        if content is None:
            return cls(run, labels=labels)
        data = json.loads(content)
        if data["version"] != VERSION:
            raise ValueError("a newer release wrote it")
        lanes = {name: [*map(message_from_data, lane)] for name, lane in data["lanes"].items()}
        return cls(run, lanes, data["notes"], labels)


class Journal(Protocol):
    """One root run's rows, the first of which is its header. Holding it is the sole right to carry the run on."""

    async def append(self, row: Row) -> None:
        """Once this returns, the row outlives the process."""

    async def release(self, keep: bool) -> None:
        """Give up the right, and either make the rows durable or delete them."""


@runtime_checkable
class Store(BusinessState, Protocol):
    """Give one to `Runtime(state=...)`, which closes it. It must work again after that, and from any event loop."""

    shared: bool  # between machines, none of which can read another's ledger

    @property
    def vectors(self) -> VectorStore: ...

    @property
    def tables(self) -> Tables: ...

    @property
    def approvals(self) -> ApprovalTable: ...

    @property
    def outbox(self) -> Outbox: ...

    @property
    def results(self) -> ResultTable: ...

    def secrets(self) -> list[str]:
        """The paths that no tool may read or write."""

    async def create_journal(self, header: Header) -> Journal: ...

    async def claim_journal(self, run: str) -> tuple[Journal, list[Row]]:
        """Raises `InputError` if there is none, and `RefusedError` if a living process holds it."""

    async def read_journal(self, run: str) -> list[Row]: ...

    async def journals(self) -> list[str]:
        """The ids of the runs that have one."""

    def hold_thread(self, key: ThreadKey) -> AbstractAsyncContextManager[None]:
        """Waits until no other process has a turn under way."""

    async def turns(self, key: ThreadKey, after: int = 0) -> list[Turn]:
        """Oldest first, without the first `after`."""

    async def add_turn(self, key: ThreadKey, turn: Turn) -> int:
        """Whole or not at all, and once for each run. Returns its number, from 1."""

    async def erase(self, runs: Collection[str], principal: str | None = None) -> None:
        """Remove all content of these root runs, and of every run and thread of this principal, named by `owner_of`.

        Later runs in an erased turn's thread lose their notes, journals and requests, which may repeat it. Raises
        `RefusedError`, and removes nothing, if any of these runs is going on.
        """

    async def aclose(self) -> None: ...


def check_root_id(run: str) -> str:
    if not ROOT_ID.fullmatch(run):
        raise InputError(
            f"{quoted(run, 80)} isn't the id of a root run",
            "In a call's id, that is the part before any `.` or `-`.",
        )
    return run


def no_journal(place: object, run: str) -> InputError:
    advice = "A finished run's journal is dropped unless journals are kept."
    return InputError(f"{place} holds no journal of run {run}", advice)


def thread_digest(key: ThreadKey) -> str:
    """Names a thread's lock."""
    return sha256(json.dumps(key).encode()).hexdigest()


def read_turn(thread: str, run: str, content: bytes | str | None, labels: Sequence[str]) -> Turn:
    """`labels` may be JSON text."""
    try:
        return Turn.read(run, content, json.loads(labels) if isinstance(labels, str) else labels)
    except (ValueError, LookupError, TypeError) as error:
        raise StateError(f"the turn of run {run} in thread {thread} can't be read: {error}") from None
