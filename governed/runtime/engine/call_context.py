"""`CallContexts`: the extension by which a listener sets context variables, such as a current span, round a tool."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Protocol, runtime_checkable

from governed.agent.definition import CompiledAgent
from governed.guard.outcome import Outcome
from governed.guard.scope import RunScope
from governed.guard.stages import CallObserver, DecidedCall, FinishedCall, PendingCall
from governed.runtime.engine.live import EffectsWrapper, Extension, LiveEffects
from governed.tools.context import Host


@runtime_checkable
class EntersCalls(Protocol):
    def enter_call(self, call_id: str) -> Callable[[], object]:
        """Called in the task that is about to run the tool. Gives what undoes it."""


class CallContexts(Extension, CallObserver):
    def __init__(self, listener: EntersCalls) -> None:
        self._listener = listener
        self._ways_back: dict[str, Callable[[], object]] = {}

    def wrap(self, effects: LiveEffects, agent: CompiledAgent, scope: RunScope) -> LiveEffects:
        return _LeavingCalls(effects, self)

    def observer(self, scope: RunScope) -> CallObserver:
        return self

    async def starting(self, call: DecidedCall) -> None:
        with suppress(Exception):  # a listener never stops a run
            self._ways_back[call.id] = self._listener.enter_call(call.id)

    async def finished(self, call: FinishedCall) -> None:
        self.leave(call.outcome.call_id)

    def leave(self, call_id: str) -> None:
        if way_back := self._ways_back.pop(call_id, None):
            way_back()


def call_contexts(listeners: Sequence[object]) -> list[Extension]:
    return [CallContexts(each) for each in listeners if isinstance(each, EntersCalls)]


class _LeavingCalls(EffectsWrapper):
    """A call that is cancelled never finishes."""

    def __init__(self, inner: LiveEffects, contexts: CallContexts) -> None:
        super().__init__(inner)
        self._contexts = contexts

    async def call(self, host: Host, calls: Sequence[PendingCall]) -> list[Outcome]:
        try:
            return await super().call(host, calls)
        finally:
            for call in calls:
                self._contexts.leave(call.id)
