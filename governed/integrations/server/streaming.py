"""A run's events as server-sent events. Arguments and results of calls stay out: guardrails haven't seen them."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_json
from starlette.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from governed.agent import run_events
from governed.agent.definition import compiled
from governed.guard.outcome import Outcome
from governed.integrations.server.bodies import Run, Waiting
from governed.integrations.server.runs import as_run, find_run
from governed.integrations.web.service import Service
from governed.policy.principal import Principal

DETAIL = (("calls", "`true` adds the events `call` and `waiting`, and to `tool` the reason of a denial."),)

_HEADERS = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
_LOOK_SECONDS = 0.5


@dataclass(frozen=True, slots=True)
class Frames:
    """What one reader is sent of a run."""

    service: Service
    reader: Principal
    shows_calls: bool
    card_of: Callable[[str, Principal], Awaitable[Waiting]]

    def of_event(self, event: run_events.Event) -> bytes:
        """Empty for an event that isn't passed on."""
        match event:
            case run_events.TextDelta(text=text):
                return _frame("text", {"text": text})
            case run_events.PartialOutput(data=data):
                return _frame("partial", {"output": data})
            case run_events.ToolRequested(call_id=call, call=request) if self.shows_calls:
                return _frame("call", {"call": call, "tool": request.name})
            case run_events.ToolDenied(outcome=outcome) if self.shows_calls:
                return _frame("tool", _fields(outcome) | {"reason": self._reason(outcome)})
            case run_events.ToolDenied(outcome=outcome) | run_events.ToolFinished(outcome=outcome):
                return _frame("tool", _fields(outcome))
        return b""

    async def of_end(self, run: Run) -> bytes:
        cards = [await self.card_of(call, self.reader) for call in run.approvals if self.shows_calls]
        return b"".join([*(_frame("waiting", card) for card in cards), _frame("ended", run)])

    def _reason(self, outcome: Outcome) -> str:
        """It may repeat an argument, so it is held back wherever the model's text is."""
        return "" if compiled(self.service.agent).guardrails.at["check_output"] else outcome.reason


class RunStream(StreamingResponse):
    """`first` was taken before the response began, so that a run that can't start gets an error status."""

    def __init__(self, first: run_events.Started, rest: AsyncGenerator[run_events.Event, None], frames: Frames) -> None:
        self._rest = rest
        run = Run(run_id=first.run_id, status="running", manifest=first.manifest, thread=first.thread)
        super().__init__(self._body(run, frames), media_type="text/event-stream", headers=_HEADERS)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with aclosing(self._rest):  # a reader who leaves cancels the run
            await super().__call__(scope, receive, send)

    async def _body(self, run: Run, frames: Frames) -> AsyncIterator[bytes]:
        yield _frame("started", run)
        result = None
        async for event in self._rest:
            if isinstance(event, run_events.Ended):
                result = event.result
            elif frame := frames.of_event(event):
                yield frame
        if result is None:
            yield await frames.of_end(await find_run(frames.service, run.run_id, frames.reader))
        else:
            yield await frames.of_end(as_run(await frames.service.ended(result, frames.reader)))


def continued(run: Run, frames: Frames) -> StreamingResponse:
    """Until the run ends or pauses anew, or the server stops. Only the replica that carries it on has its events."""
    service = frames.service

    async def body() -> AsyncIterator[bytes]:
        with service.following(run.run_id) as events:
            yield _frame("started", run)
            now = run
            while not events.empty() or (_is_unchanged(run, now) and not _is_left(service, now)):
                try:
                    event = await asyncio.wait_for(events.get(), _LOOK_SECONDS)
                except TimeoutError:
                    event = None
                if event is None or isinstance(event, run_events.Ended):
                    now = await find_run(service, run.run_id, frames.reader)
                yield frames.of_event(event) if event else b": waiting\n\n"
            yield await frames.of_end(now)

    return StreamingResponse(body(), media_type="text/event-stream", headers=_HEADERS)


def _is_unchanged(first: Run, now: Run) -> bool:
    waits_as_before = now.status == "paused" and {*now.approvals} <= {*first.approvals}
    return now.status == "running" or waits_as_before


def _is_left(service: Service, run: Run) -> bool:
    """To another replica, by a server that is stopping."""
    return service.engine.is_closed and run.run_id not in service.engine.scheduler().runs


def _fields(outcome: Outcome) -> dict[str, Any]:
    return {"call": outcome.call_id, "tool": outcome.tool, "verdict": outcome.verdict, "status": outcome.status}


def _frame(name: str, data: BaseModel | dict[str, Any]) -> bytes:
    return b"event: %s\ndata: %s\n\n" % (name.encode(), to_json(data))
