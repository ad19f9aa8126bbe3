"""The effects that really happen, and the interface by which a feature wraps them."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from typing import Any, Protocol

from msgspec import Struct

from governed.agent.definition import CompiledAgent
from governed.agent.result import Result
from governed.guard.brakes import Brake
from governed.guard.guard import RunGuard
from governed.guard.outcome import Outcome
from governed.guard.scope import RunScope
from governed.guard.stages import CallObserver, PendingCall
from governed.ledger.records import ModelCalled
from governed.models.http.connections import Connections
from governed.models.messages import usage_to_data
from governed.models.model import Attempt, Model, Reply, Request, attempt, send_by
from governed.tools.context import Host


class RecordedReply(Struct, frozen=True):
    reply: Reply
    seq: int  # of its entry in the ledger


class LiveEffects(Protocol):
    async def ask(self, step: int, model: Model, request: Request) -> RecordedReply: ...

    async def call(self, host: Host, calls: Sequence[PendingCall]) -> list[Outcome]: ...


class EffectsWrapper:
    """Override the effect that you mean to wrap."""

    def __init__(self, inner: LiveEffects) -> None:
        self._inner = inner

    async def ask(self, step: int, model: Model, request: Request) -> RecordedReply:
        return await self._inner.ask(step, model, request)

    async def call(self, host: Host, calls: Sequence[PendingCall]) -> list[Outcome]:
        return await self._inner.call(host, calls)


class Extension:
    """A feature that follows every run of one tree. A tree that doesn't have it pays nothing for it."""

    async def before_run(self, root: RunScope, is_new: bool) -> None:
        """Before the first entry of each attempt at the root. Raising refuses the run."""

    def brake(self) -> Brake | None:
        return None

    def wrap(self, effects: LiveEffects, agent: CompiledAgent, scope: RunScope) -> LiveEffects:
        return effects

    def observer(self, scope: RunScope) -> CallObserver | None:
        return None

    def run_began(self, scope: RunScope, input: Any) -> None:
        """Its first entry is written."""

    def run_ended(self, result: Result[Any]) -> None:
        """Its last entry is written."""


class Performer:
    """The bottom of the stack: asks the model and records that, and takes calls to the guard."""

    def __init__(self, guard: RunGuard, connections: Connections) -> None:
        self._guard = guard
        self._scope = guard.scope
        self._connections = connections

    async def ask(self, step: int, model: Model, request: Request) -> RecordedReply:
        scope = self._scope
        if step % 16 == 0:  # a model and tools that never wait would keep the event loop to themselves
            await asyncio.sleep(0)
        request.proxy = scope.proxy
        attempts = send_by(request, self._connections, needs_usage=scope.meter.limits_tokens)
        labels = sorted(scope.shared.tally.labels)
        try:
            reply = await attempt(model, request)
            await scope.shared.recorder.writable()
        finally:
            seqs = [self._record(each, labels) for each in attempts]
        return RecordedReply(reply, seqs[-1])

    async def call(self, host: Host, calls: Sequence[PendingCall]) -> list[Outcome]:
        return await self._guard.call_all(host, calls)

    def _record(self, made: Attempt, labels: list[str]) -> int:
        scope = self._scope
        if made.usage:
            scope.meter.add_usage(made.usage)
        record = ModelCalled(
            manifest=scope.rulebook.hash,
            run=scope.run_id,
            endpoint=made.endpoint,
            model=made.model,
            usage=usage_to_data(made.usage) if made.usage else {},
            labels=labels,
            error=made.error or None,
        )
        return scope.shared.recorder.write(record)
