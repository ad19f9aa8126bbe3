"""What business rules keep in the state store: the counts of limits, a thread's earlier calls, and locks."""

from __future__ import annotations

import hmac
import json
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from decimal import Decimal
from typing import Protocol

from msgspec import Struct


class Claim(Struct, frozen=True):
    """Asks how much of a counter was used after a time, and offers to add an amount. Times are in microseconds."""

    counter: str
    since: int
    amount: Decimal


class Charge(Struct, frozen=True):
    """One call's share of one counter."""

    counter: str
    at: int  # when it was taken, or just after the counter's last charge if that is later
    amount: Decimal
    call: str


class Counted(Struct, frozen=True):
    used: Sequence[Decimal]  # for each claim, before this call
    charges: Sequence[Charge]  # none if the call didn't go ahead


class Counters(Protocol):
    async def secret(self) -> bytes:
        """The key of the digests that name counters and locks. It never changes."""

    async def take(
        self, call: str, now: int, claims: Sequence[Claim], goes_ahead: Callable[[Sequence[Decimal]], bool]
    ) -> Counted:
        """In one atomic step: read what each claim has used, and charge each counter once if `goes_ahead` says so."""

    async def give_back(self, charges: Sequence[Charge]) -> None:
        """One that is gone already is passed over."""

    async def charges_of(self, call: str) -> list[Charge]: ...

    async def charges(self, prefix: str, since: int) -> list[Charge]:
        """Of the counters whose names start so, oldest first."""


class RememberedCall(Struct, frozen=True):
    """A call that ended `ok`."""

    call: str
    tool: str
    content: str | None  # JSON text with its `args` and `result`; None once its run is erased


class ThreadCalls(Protocol):
    """What ran in each thread, whatever became of its turn. `thread` is a `ThreadKey`."""

    async def add(self, thread: tuple[str, str], root: str, call: RememberedCall) -> None: ...

    async def of(self, thread: tuple[str, str]) -> list[RememberedCall]:
        """Oldest first."""


class BusinessState(Protocol):
    @property
    def counters(self) -> Counters: ...

    @property
    def thread_calls(self) -> ThreadCalls: ...

    def hold_lock(self, name: str) -> AbstractAsyncContextManager[None]:
        """Waits until nobody else holds the name, a digest. The hold of a process that has died is free."""


def keyed(secret: bytes, *parts: str) -> str:
    return hmac.digest(secret, json.dumps(parts).encode(), "sha256").hex()[:32]


def counter_name(secret: bytes, limit: str, key: Sequence[str]) -> str:
    """`limit` is a `CountWindow.counter`, and `key` the values of its `per`."""
    return f"{limit}:{keyed(secret, limit, *key)}"


def start_of(now: int, seconds: int | None) -> int:
    """A window holds the charges after this time."""
    return -1 if seconds is None else now - seconds * 1_000_000
