"""Spans and metrics by OpenTelemetry's GenAI conventions, as a listener. A runtime without it builds none."""

from __future__ import annotations

import json
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from opentelemetry import context, metrics, trace
from opentelemetry.trace import Span, SpanKind, StatusCode

from governed import events

# The conventions' own bounds and names.
_TOKEN_BOUNDS = [4**power for power in range(14)]
_SECOND_BOUNDS = [0.01 * 2**power for power in range(14)]
_PROVIDER_NAMES = {
    "azure": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "gemini": "gcp.gemini",
    "mistral": "mistral_ai",
    "vertex": "gcp.vertex_ai",
}


@dataclass(slots=True)
class _Open:
    """The spans of one run that haven't ended."""

    run: Span
    step: Span | None = None
    step_began: float = 0
    step_attributes: dict[str, str] = field(default_factory=dict)
    calls: dict[str, Span] = field(default_factory=dict)


class Telemetry:
    """Pass it in `Runtime(listeners=[...])`. The providers default to the global ones.

    Inputs, replies, arguments and results are left out unless `content` is set.
    """

    def __init__(
        self,
        *,
        tracer_provider: trace.TracerProvider | None = None,
        meter_provider: metrics.MeterProvider | None = None,
        content: bool = False,
    ) -> None:
        self._provider = tracer_provider
        self._tracer = trace.get_tracer("governed", tracer_provider=tracer_provider)
        meter = metrics.get_meter("governed", meter_provider=meter_provider)
        self._tokens = meter.create_histogram(
            "gen_ai.client.token.usage", "{token}", explicit_bucket_boundaries_advisory=_TOKEN_BOUNDS
        )
        self._durations = meter.create_histogram(
            "gen_ai.client.operation.duration", "s", explicit_bucket_boundaries_advisory=_SECOND_BOUNDS
        )
        self._decisions = meter.create_counter("governed.tool.decisions", "{call}")
        self._content = content
        self._runs: dict[str, _Open] = {}
        self._parents: dict[str, Span] = {}  # runs and calls, by id

    def __call__(self, event: events.Event) -> None:
        match event:
            case events.Started():
                self._start_run(event)
            case events.StepStarted():
                self._start_step(self._runs[event.run_id], event)
            case events.StepFinished():
                self._end_step(self._runs[event.run_id], event)
            case events.ToolRequested():
                self._start_call(self._runs[event.run_id], event)
            case events.ToolDenied() | events.ToolFinished():
                self._end_call(self._runs[event.run_id], event)
            case events.Ended() if event.run_id in self._runs:
                self._end_run(self._runs.pop(event.run_id), event)

    def enter_call(self, call_id: str) -> Callable[[], object]:
        """Makes the call's span the current one, so that the tool's own nest beneath it. Gives the way back."""
        before = context.get_current()
        context.attach(trace.set_span_in_context(self._parents[call_id]))
        return lambda: context.attach(before)  # `detach` works only in the task that attached

    def flush(self) -> None:
        """Send the spans that wait in a batch. That also happens when the process exits."""
        if flush := getattr(self._provider or trace.get_tracer_provider(), "force_flush", None):
            flush()

    def _span(self, event: events.Event, operation: str, subject: str, parent: Span | None, **options: Any) -> Span:
        inside = trace.set_span_in_context(parent) if parent else None
        span = self._tracer.start_span(f"{operation} {subject}", inside, **options)
        span.set_attributes(
            {"gen_ai.operation.name": operation, "governed.manifest": event.manifest, "governed.run": event.run_id}
        )
        return span

    def _start_run(self, event: events.Started) -> None:
        span = self._span(event, "invoke_agent", event.agent, self._parents.get(event.parent or ""))
        span.set_attributes({"gen_ai.agent.name": event.agent, "gen_ai.agent.id": event.manifest})
        if event.thread:
            span.set_attribute("gen_ai.conversation.id", event.thread)
        if self._content:
            span.set_attribute("gen_ai.input.messages", _messages("user", event.input))
        self._runs[event.run_id], self._parents[event.run_id] = _Open(span), span

    def _start_step(self, spans: _Open, event: events.StepStarted) -> None:
        _abandon(spans.step)
        spans.step_began = time.monotonic()
        provider = _PROVIDER_NAMES.get(event.provider, event.provider)
        spans.step_attributes = {"gen_ai.provider.name": provider, "gen_ai.request.model": event.model}
        spans.step = self._span(
            event, "chat", event.model, spans.run, kind=SpanKind.CLIENT, attributes=spans.step_attributes
        )

    def _end_step(self, spans: _Open, event: events.StepFinished) -> None:
        assert spans.step
        span, usage, spans.step = spans.step, event.reply.usage, None
        span.set_attributes(
            {
                "gen_ai.response.model": event.reply.model,
                "gen_ai.usage.input_tokens": usage.input_tokens,
                "gen_ai.usage.output_tokens": usage.output_tokens,
                "gen_ai.usage.cache_read.input_tokens": usage.cached_tokens,
                "gen_ai.usage.reasoning.output_tokens": usage.reasoning_tokens,
                "governed.ledger.seq": event.seq,
            }
        )
        if self._content:
            span.set_attribute("gen_ai.output.messages", _messages("assistant", event.reply.message.text))
        span.end()
        attributes = {"gen_ai.operation.name": "chat", **spans.step_attributes}
        self._durations.record(time.monotonic() - spans.step_began, attributes)
        for kind, count in (("input", usage.input_tokens), ("output", usage.output_tokens)):
            self._tokens.record(count, attributes | {"gen_ai.token.type": kind})

    def _start_call(self, spans: _Open, event: events.ToolRequested) -> None:
        span = self._span(event, "execute_tool", str(event.call.name)[:128], spans.run)
        span.set_attributes({"gen_ai.tool.name": str(event.call.name)[:128], "gen_ai.tool.call.id": event.call_id})
        if self._content:
            arguments = event.call.arguments
            span.set_attribute(
                "gen_ai.tool.call.arguments",
                arguments if isinstance(arguments, str) else json.dumps(arguments, default=str),
            )
        spans.calls[event.call_id] = self._parents[event.call_id] = span

    def _end_call(self, spans: _Open, event: events.ToolDenied | events.ToolFinished) -> None:
        outcome = event.outcome
        span = spans.calls.pop(outcome.call_id)
        del self._parents[outcome.call_id]
        decided = {"governed.verdict": str(outcome.verdict), "governed.status": outcome.status}
        span.set_attributes({**decided, "governed.rule": outcome.rule, "governed.ledger.seq": outcome.seq})
        if self._content:
            span.set_attribute("gen_ai.tool.call.result", outcome.text)
        if outcome.status in ("error", "unknown"):
            _mark_failed(span, outcome.status)
        span.end()
        tool = "unknown" if outcome.rule == "unknown_tool" else outcome.tool  # a model can invent any number of names
        self._decisions.add(1, decided | {"gen_ai.tool.name": tool})

    def _end_run(self, spans: _Open, event: events.Ended) -> None:
        result = event.result
        _abandon(spans.step)
        for call, span in spans.calls.items():
            del self._parents[call]
            if any(request.call == call for request in result.approvals):
                span.set_attribute("governed.verdict", "ask")
            span.end()
        del self._parents[event.run_id]
        spans.run.set_attribute("governed.status", result.status)
        if self._content and result.output is not None:
            spans.run.set_attribute("gen_ai.output.messages", _messages("assistant", result.output))
        if result.error:
            _mark_failed(spans.run, type(result.error).__name__)
        spans.run.end()


def _abandon(step: Span | None) -> None:
    if step:
        _mark_failed(step, "no_reply")
        step.end()


def _mark_failed(span: Span, kind: str) -> None:
    span.set_attribute("error.type", kind)
    span.set_status(StatusCode.ERROR)


def _messages(role: str, content: object) -> str:
    return json.dumps([{"role": role, "parts": [{"type": "text", "content": str(content)}]}])
