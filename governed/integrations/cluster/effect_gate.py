"""Holds a run before each effect, until an activity lets it through."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from governed.agent.definition import CompiledAgent
from governed.guard.outcome import Outcome
from governed.guard.scope import RunScope
from governed.guard.stages import PendingCall
from governed.models.model import Model, Request
from governed.runtime.engine.live import EffectsWrapper, Extension, LiveEffects, RecordedReply
from governed.runtime.state.store import Unavailable
from governed.tools.context import Host

PATIENCE_SECONDS = 10  # then the run is given up, so that another worker can take it
BATCH_SECONDS = 1  # for which an activity lets effects through, unless their number is given


class EffectGate:
    def __init__(self, server: object) -> None:
        self._server = server
        self._allowed = 0  # effects that may pass without waiting
        self._open_until = 0.0
        self._reached = asyncio.Event()
        self._opened = asyncio.Event()
        self._closed = ""  # the cause, once no effect will pass again

    async def wait(self) -> None:
        """For the run, before each effect."""
        if self._allowed:
            self._allowed -= 1
        elif not self._closed and time.monotonic() >= self._open_until:
            self._reached.set()
            try:
                async with asyncio.timeout(PATIENCE_SECONDS):
                    await self._opened.wait()
            except TimeoutError:
                self.close(f"{self._server} scheduled no next effect within {PATIENCE_SECONDS} seconds")
        if self._closed:
            raise Unavailable(self._closed)

    async def let_through(self, effects: int | None, run: asyncio.Task[Any]) -> None:
        """For an activity. Returns when the run has ended, or wants one effect more. Those that wait pass as one."""
        if effects is None:
            self._open_until = time.monotonic() + BATCH_SECONDS
        else:
            self._allowed = effects - 1 if self._reached.is_set() else effects
        self._open()
        reached = asyncio.create_task(self._reached.wait())
        try:
            await asyncio.wait([run, reached], return_when=asyncio.FIRST_COMPLETED)
        finally:
            reached.cancel()

    def close(self, cause: str) -> None:
        self._closed = self._closed or cause
        self._open()

    def _open(self) -> None:
        self._reached.clear()
        self._opened.set()
        self._opened = asyncio.Event()


class Gated(Extension):
    """Puts `before` in front of each effect that the journal doesn't answer."""

    def __init__(self, before: Callable[[], Awaitable[None]]) -> None:
        self._before = before

    def wrap(self, effects: LiveEffects, agent: CompiledAgent, scope: RunScope) -> LiveEffects:
        return _GatedEffects(effects, self._before)


class _GatedEffects(EffectsWrapper):
    def __init__(self, inner: LiveEffects, before: Callable[[], Awaitable[None]]) -> None:
        super().__init__(inner)
        self._before = before

    async def ask(self, step: int, model: Model, request: Request) -> RecordedReply:
        await self._before()
        return await super().ask(step, model, request)

    async def call(self, host: Host, calls: Sequence[PendingCall]) -> list[Outcome]:
        await self._before()
        return await super().call(host, calls)
