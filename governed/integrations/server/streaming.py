"""A run's events as server-sent events. Arguments and results of calls stay out: guardrails haven't seen them."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from typing import Any

from pydantic_core import to_json
from starlette.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from governed.agent import run_events
from governed.integrations.server.bodies import Run
from governed.integrations.server.registry import RunRegistry
from governed.integrations.web.service import Service
from governed.policy.principal import Principal

_HEADERS = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
_LOOK_SECONDS = 0.5


class RunStream(StreamingResponse):
    """`first` was taken before the response began, so that a run that can't start gets an error status."""

    def __init__(
        self,
        first: run_events.Started,
        rest: AsyncGenerator[run_events.Event, None],
        register: RunRegistry,
        principal: Principal,
    ) -> None:
        self._rest, self._register, self._principal = rest, register, principal
        self._run = register.started(first.run_id, principal, first.thread)
        super().__init__(self._frames(), media_type="text/event-stream", headers=_HEADERS)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            async with aclosing(self._rest):  # a reader who leaves cancels the run
                await super().__call__(scope, receive, send)
        finally:
            if self._run.status == "running":
                self._register.keep(self._run.model_copy(update={"status": "cancelled"}), self._principal)

    async def _frames(self) -> AsyncIterator[bytes]:
        yield _frame("started", self._run)
        async for event in self._rest:
            if isinstance(event, run_events.Ended):
                self._run = self._register.ended(event.result, self._principal)
            elif frame := _progress(event):
                yield frame
        yield _frame("ended", self._run)


def continued(register: RunRegistry, service: Service, run: Run, principal: Principal) -> StreamingResponse:
    """Until the run ends or pauses anew. Only the replica that carries it on has the events in between."""

    async def frames() -> AsyncIterator[bytes]:
        with service.following(run.run_id) as events:
            yield _frame("started", run)
            now = run
            while not events.empty() or _is_unchanged(run, now):
                try:
                    yield _progress(await asyncio.wait_for(events.get(), _LOOK_SECONDS))
                except TimeoutError:
                    now = await register.find(run.run_id, principal)
                    yield b": waiting\n\n"
            yield _frame("ended", now)

    return StreamingResponse(frames(), media_type="text/event-stream", headers=_HEADERS)


def _is_unchanged(first: Run, now: Run) -> bool:
    waits_as_before = now.status == "paused" and {*now.approvals} <= {*first.approvals}
    return now.status == "running" or waits_as_before


def _progress(event: run_events.Event) -> bytes:
    """Empty for an event that isn't passed on."""
    match event:
        case run_events.TextDelta(text=text):
            return _frame("text", {"text": text})
        case run_events.PartialOutput(data=data):
            return _frame("partial", {"output": data})
        case run_events.ToolDenied(outcome=outcome) | run_events.ToolFinished(outcome=outcome):
            fields = {"call": outcome.call_id, "tool": outcome.tool}
            return _frame("tool", fields | {"verdict": outcome.verdict, "status": outcome.status})
    return b""


def _frame(name: str, data: Run | dict[str, Any]) -> bytes:
    return b"event: %s\ndata: %s\n\n" % (name.encode(), to_json(data))
