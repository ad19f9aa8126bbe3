"""`Reporter`: the extension that tells listeners, as events, what the runs of a tree do."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy, deepcopy
from dataclasses import replace
from typing import Any, TypeVar

from governed.agent import run_events
from governed.agent.definition import CompiledAgent
from governed.agent.loop.typed_answers import Partial
from governed.agent.result import Result
from governed.guard.scope import RunScope
from governed.guard.stages import CallObserver, FinishedCall, PendingCall
from governed.models.messages import Message
from governed.models.model import Model, OnDelta, Request
from governed.policy.verdict import Verdict
from governed.runtime.engine.live import EffectsWrapper, Extension, LiveEffects, RecordedReply

T = TypeVar("T")
Emit = Callable[[run_events.Event], None]


class Reporter(Extension):
    def __init__(self, emit: Emit) -> None:
        self.emit = emit
        self.withholds_text = False  # from the first run on whose output a guardrail has yet to see

    def wrap(self, effects: LiveEffects, agent: CompiledAgent, scope: RunScope) -> LiveEffects:
        self.withholds_text |= bool(agent.guardrails.at["check_output"])
        return _ReportedSteps(effects, self, scope)

    def observer(self, scope: RunScope) -> CallObserver:
        return _ReportedCalls(self.emit, scope)

    def run_began(self, scope: RunScope, input: Any) -> None:
        parent = (scope.parent.call or scope.parent.run) if scope.parent else None
        agent, thread = scope.rulebook.name, scope.shared.thread
        self.emit(run_events.Started(scope.run_id, scope.rulebook.hash, agent, _copy_of(input), thread, parent))

    def run_ended(self, result: Result[Any]) -> None:
        self.emit(run_events.ending(result))


class _ReportedSteps(EffectsWrapper):
    def __init__(self, inner: LiveEffects, reporter: Reporter, scope: RunScope) -> None:
        super().__init__(inner)
        self._reporter = reporter
        self._run = scope.run_id, scope.rulebook.hash

    async def ask(self, step: int, model: Model, request: Request) -> RecordedReply:
        reporter, first = self._reporter, model.endpoints()[0]
        request.on_delta = None if request.quiet or reporter.withholds_text else self._streamer(request)
        reporter.emit(run_events.StepStarted(*self._run, step, first["provider"], first["name"]))
        recorded = await super().ask(step, model, request)
        message = recorded.reply.message
        shown = Message("assistant", calls=message.calls) if reporter.withholds_text else message
        reply = replace(recorded.reply, message=_copy_of(shown))
        reporter.emit(run_events.StepFinished(*self._run, step, reply, recorded.seq))
        return recorded

    def _streamer(self, request: Request) -> OnDelta:
        emit = self._reporter.emit
        partial = None if request.output_schema is None else Partial()

        def on_delta(channel: str, text: str) -> None:
            if channel != "text":
                emit(run_events.ReasoningDelta(*self._run, text))
                return
            emit(run_events.TextDelta(*self._run, text))
            if partial and (data := partial.add(text)) is not None:
                emit(run_events.PartialOutput(*self._run, data))

        return on_delta


class _ReportedCalls(CallObserver):
    def __init__(self, emit: Emit, scope: RunScope) -> None:
        self._emit = emit
        self._run = scope.run_id, scope.rulebook.hash

    def requested(self, call: PendingCall) -> None:
        self._emit(run_events.ToolRequested(*self._run, call.id, _copy_of(call.request)))

    async def finished(self, call: FinishedCall) -> None:
        kind = run_events.ToolDenied if call.outcome.verdict is Verdict.DENY else run_events.ToolFinished
        self._emit(kind(*self._run, copy(call.outcome)))


def _copy_of(value: T) -> T:
    """So that a listener can't change what the run goes on to use."""
    try:
        return deepcopy(value)
    except (TypeError, RecursionError):  # no JSON data, such as an open file from a skill's function
        return value
