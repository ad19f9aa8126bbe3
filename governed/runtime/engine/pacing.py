"""`Stream`: the extension that holds a run back for the reader of its events."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import AsyncGenerator
from typing import Any

from governed.agent.definition import CompiledAgent
from governed.agent.run_events import Event
from governed.guard.scope import RunScope
from governed.guard.stages import CallObserver, DecidedCall
from governed.models.model import Model, Request
from governed.runtime.engine.live import EffectsWrapper, Extension, LiveEffects, RecordedReply
from governed.runtime.handle import Handle, when_done


class Stream(Extension):
    """The run begins no request and no tool until its reader has taken every event and asks for more."""

    def __init__(self) -> None:
        self._events: deque[Event] = deque()
        self._arrived = asyncio.Event()
        self._caught_up = asyncio.Event()

    def hear(self, event: Event) -> None:
        self._events.append(event)
        self._caught_up.clear()
        self._arrived.set()

    def wrap(self, effects: LiveEffects, agent: CompiledAgent, scope: RunScope) -> LiveEffects:
        return _PacedSteps(effects, self._caught_up)

    def observer(self, scope: RunScope) -> CallObserver:
        return _PacedCalls(self._caught_up)

    async def follow(self, handle: Handle[Any]) -> AsyncGenerator[Event, None]:
        when_done(handle, self._arrived.set)
        try:
            while self._events or not handle.done():
                if self._events:
                    yield self._events.popleft()
                else:
                    self._arrived.clear()
                    self._caught_up.set()
                    await self._arrived.wait()
        finally:
            handle.cancel()
            await handle


class _PacedSteps(EffectsWrapper):
    def __init__(self, inner: LiveEffects, caught_up: asyncio.Event) -> None:
        super().__init__(inner)
        self._caught_up = caught_up

    async def ask(self, step: int, model: Model, request: Request) -> RecordedReply:
        await self._caught_up.wait()
        return await super().ask(step, model, request)


class _PacedCalls(CallObserver):
    def __init__(self, caught_up: asyncio.Event) -> None:
        self._caught_up = caught_up

    async def asking(self, call: DecidedCall) -> None:
        await self._caught_up.wait()

    async def starting(self, call: DecidedCall) -> None:
        await self._caught_up.wait()
