"""A run's events as server-sent events. Arguments and results of calls stay out: guardrails haven't seen them."""

from __future__ import annotations

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from typing import Any

from pydantic_core import to_json
from starlette.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from governed.agent import run_events
from governed.integrations.server.bodies import Run
from governed.integrations.server.registry import RunRegistry
from governed.policy.principal import Principal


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
        headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
        super().__init__(self._frames(), media_type="text/event-stream", headers=headers)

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
            match event:
                case run_events.TextDelta(text=text):
                    yield _frame("text", {"text": text})
                case run_events.PartialOutput(data=data):
                    yield _frame("partial", {"output": data})
                case run_events.ToolDenied(outcome=outcome) | run_events.ToolFinished(outcome=outcome):
                    fields = {"call": outcome.call_id, "tool": outcome.tool}
                    yield _frame("tool", fields | {"verdict": outcome.verdict, "status": outcome.status})
                case run_events.Ended(result=result):
                    self._run = self._register.ended(result, self._principal)
        yield _frame("ended", self._run)


def _frame(name: str, data: Run | dict[str, Any]) -> bytes:
    return b"event: %s\ndata: %s\n\n" % (name.encode(), to_json(data))
