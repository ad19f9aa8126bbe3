"""Halts: an operator stops calls on every process that shares the state, with no deploy."""

from __future__ import annotations

import asyncio
import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress

import msgspec
from msgspec import Struct

from governed.errors import InputError, LedgerError, StateError
from governed.formats.text import quoted
from governed.guard.scope import RunScope
from governed.guard.stages import PendingCall
from governed.ledger.entry import time_text
from governed.ledger.recorder import Recorder
from governed.ledger.records import HaltLifted, HaltSet
from governed.policy.arguments import name_matches
from governed.policy.decide import DENY, Decision
from governed.runtime.engine.live import Extension
from governed.runtime.state.encoding import VERSION, encode
from governed.runtime.state.outbox import Notice, posting
from governed.runtime.state.tables import Tables

FRESH_SECONDS = 0.5  # from the start of a reading of the halts until the next is due
LATEST_SECONDS = 1  # after which a reading is no good, however long it took

_MANIFEST = re.compile(r"(sha256:)?[0-9a-f]{8,64}")


class Halt(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """It stops each call that fits all that it names. An agent or a manifest takes its children with it."""

    id: str
    time: str
    by: str
    reason: str
    agent: str | None = None
    tool: str | None = None  # `*` is any text
    principal: str | None = None
    tenant: str | None = None
    manifest: str | None = None  # a hash, or its start
    version: int

    @property
    def matches(self) -> dict[str, str]:
        names = ("agent", "tool", "principal", "tenant", "manifest")
        return {name: value for name in names if (value := getattr(self, name)) is not None}

    @property
    def scope(self) -> str:
        named = ", ".join(f"{name} {value}" for name, value in self.matches.items())
        return f"the calls of {named}" if named else "every call"


def new_halt(reason: str, by: str, **matches: str | None) -> Halt:
    for name, text in {"reason": reason, "by": by, **matches}.items():
        if text is not None and not (isinstance(text, str) and text.strip() and len(text) <= 2_000):
            raise InputError(f"a halt's {name} must be text of 1 to 2,000 characters")
    if manifest := matches.get("manifest"):
        if not _MANIFEST.fullmatch(manifest):
            raise InputError(f"{quoted(manifest, 80)} isn't a manifest's hash", "Give at least its first 8 digits.")
        matches["manifest"] = f"sha256:{manifest.removeprefix('sha256:')}"
    fields = {"id": os.urandom(4).hex(), "time": time_text(time.time()), "by": by, "reason": reason}
    return msgspec.convert({**fields, **matches, "version": VERSION}, Halt)


class Halts(Extension):
    """One for a runtime. It reads the state only as calls come, and at most twice a second."""

    def __init__(self, tables: Tables, recorder: Recorder, receivers: Sequence[str] = ()) -> None:
        self._tables = tables
        self._recorder = recorder
        self._receivers = receivers
        self._known: list[Halt] = []
        self._read_at = -float("inf")  # when the last reading began
        self._readings: dict[asyncio.AbstractEventLoop, asyncio.Task[None]] = {}

    async def set(self, halt: Halt) -> None:
        """It holds before it is recorded, so that a broken ledger can't keep anyone from stopping an agent."""
        await self.store(halt)
        try:
            self._recorder.write(HaltSet(halt=halt.id, matches=halt.matches, by=halt.by, reason=halt.reason))
            await self._recorder.durable()
        except LedgerError as error:
            raise LedgerError(f"the halt {halt.id} holds, but isn't recorded: {error.message}", error.advice) from None
        finally:
            await self.in_force()

    async def store(self, halt: Halt) -> None:
        statement = "INSERT INTO governed.halts VALUES ($1, 0, $2) ON CONFLICT DO NOTHING"
        await self._tables.apply([(statement, halt.id, encode(halt).decode())])

    async def lift(self, halt: str, by: str) -> Halt:
        """It is recorded first, so that none ends unseen."""
        if (found := next((each for each in await self.in_force() if each.id == halt), None)) is None:
            raise InputError(f"no halt has the id {quoted(halt, 80)}", "`governed halt --list` shows them.")
        self._recorder.write(HaltLifted(halt=halt, by=by))
        await self._recorder.durable()
        await self._tables.apply([("DELETE FROM governed.halts WHERE id = $1", halt)])
        await self.in_force()
        return found

    async def in_force(self) -> list[Halt]:
        """As the state has them now, oldest first."""
        began = time.monotonic()
        rows = await self._tables.rows("SELECT announced, content FROM governed.halts")
        found = sorted((_decoded(content) for _, content in rows), key=lambda halt: halt.time)
        if began > self._read_at:
            self._known, self._read_at = found, began
        for content in (content for announced, content in rows if self._receivers and not announced):
            await self._announce(_decoded(content))
        return found

    async def announce(self) -> None:
        """Send the notices of halts that a command has set, although no call comes."""
        if self._receivers:
            await self.in_force()

    async def before_run(self, root: RunScope, is_new: bool) -> None:
        with suppress(StateError):  # a run that makes no call needs no halts, and a call reads them again
            await self._refresh()

    def brake(self) -> Halts:
        return self

    async def objection(self, scope: RunScope, call: PendingCall) -> Decision | None:
        await self._refresh()
        for halt in self._known:
            if _stops(halt, scope, call.rules.tool):
                return Decision(DENY, f"halts.{halt.id}", "An operator has halted this call. Don't try it again now.")
        return None

    async def _refresh(self) -> None:
        if time.monotonic() - self._read_at > FRESH_SECONDS:
            await self._read_again()

    async def _read_again(self) -> None:
        """The calls that come meanwhile share one reading."""
        loop, asked = asyncio.get_running_loop(), time.monotonic()
        while self._read_at < max(asked - FRESH_SECONDS, min(asked, time.monotonic() - LATEST_SECONDS)):
            if loop not in self._readings:
                self._readings[loop] = loop.create_task(self._read_for(loop))
                self._readings[loop].add_done_callback(lambda it: it.cancelled() or it.exception())
            await asyncio.shield(self._readings[loop])

    async def _read_for(self, loop: asyncio.AbstractEventLoop) -> None:
        try:
            await self.in_force()
        finally:
            del self._readings[loop]

    async def _announce(self, halt: Halt) -> None:
        text = f"{halt.by} halted {halt.scope}: {halt.reason}"
        data = {"halt": halt.id, "matches": halt.matches, "by": halt.by, "reason": halt.reason}
        notice = Notice(id=f"halt-{halt.id}", type="halt.set", time=time.time(), text=text, data=data)
        claim = "UPDATE governed.halts SET announced = 1 WHERE id = $1 AND announced = 0"
        await self._tables.apply([(claim, halt.id), *posting([notice], self._receivers)])


def _stops(halt: Halt, scope: RunScope, tool: str) -> bool:
    manifests = [each.rulebook for each in _with_ancestors(scope)]
    return (
        (halt.agent is None or any(each.name == halt.agent for each in manifests))
        and (halt.manifest is None or any(each.hash.startswith(halt.manifest) for each in manifests))
        and (halt.tool is None or name_matches(halt.tool, tool))
        and halt.principal in (None, scope.shared.principal_id)
        and halt.tenant in (None, scope.shared.tenant)
    )


def _with_ancestors(scope: RunScope | None) -> Iterator[RunScope]:
    while scope:
        yield scope
        scope = scope.above


def _decoded(content: str) -> Halt:
    try:
        halt = msgspec.json.decode(content, type=Halt)
    except msgspec.DecodeError as error:
        raise StateError(f"a halt in the state can't be read: {error}") from None
    if halt.version != VERSION:
        raise StateError(f"a newer release wrote the halt {halt.id}", "Upgrade Governed.")
    return halt
