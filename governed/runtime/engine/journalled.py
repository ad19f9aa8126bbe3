"""The effects of a real run. One that the journal holds is answered from it; any other is done, and journalled."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

from governed.agent import Agent, Result
from governed.agent.loop.seam import Origin
from governed.agent.loop.typed_answers import Partial
from governed.agent.result import Stop
from governed.agent.run_events import PartialOutput, ReasoningDelta, StepFinished, StepStarted, TextDelta
from governed.errors import ModelError, StateError
from governed.guard import Guard, Outcome
from governed.guard.meter import Meter
from governed.guard.scope import RunScope
from governed.models.messages import Message, ToolCall
from governed.models.model import Attempt, Model, OnDelta, Reply, Request
from governed.runtime.engine.call_journal import Supervision
from governed.runtime.engine.listeners import copy_of
from governed.runtime.engine.tree import Tree
from governed.runtime.state.journal_state import fingerprint
from governed.runtime.state.store import Row

StartChild = Callable[[Tree, Agent[Any, Any], RunScope, Any, Origin], Awaitable[Result[Any]]]


class JournalledEffects:
    def __init__(
        self, tree: Tree, agent: Agent[Any, Any], scope: RunScope, start_child: StartChild, skill: str | None = None
    ) -> None:
        self._tree = tree
        self._scope = scope
        self._start_child = start_child
        self._past = tree.past.runs[scope.run_id]
        self._supervision = Supervision(tree, scope)
        self._executors = agent._executors
        self.guard = Guard(scope, self._executors, agent._interceptors, self._supervision, skill)
        taken = set(self._past.calls)
        self._ids = (name for number in count(1) if (name := f"{scope.run_id}-{number}") not in taken)
        tree.withholds_text |= bool(agent._guardrails.at["check_output"])
        self._steps = 0
        self._children: Counter[str] = Counter()

    async def ask(self, model: Model, request: Request) -> Reply:
        self._steps += 1
        if self._past.replies:
            if isinstance(past := self._past.replies.popleft(), ModelError):
                raise past
            return past
        tree, scope, meter = self._tree, self._scope, self._scope.meter
        if tree.gate:
            await tree.gate()
        if tree.pace:
            await tree.pace()
        elif not self._steps % 16:  # a model and tools that never wait would keep the event loop to themselves
            await asyncio.sleep(0)
        spend_step(meter)
        request.proxy, request._connections = scope.proxy, tree.connections
        request._needs_usage = meter.limits_tokens
        if tree.emit:
            request.on_delta = None if request.quiet or tree.withholds_text else self._streamer(request)
            first = model.endpoints()[0]
            tree.emit(StepStarted(scope.run_id, scope.manifest.hash, self._steps, first["provider"], first["name"]))
        labels = sorted(scope.tally.labels)
        request._attempts = []
        try:
            reply = await model._attempt(request)
        except ModelError as error:  # a memory may go on without its summary
            await self._note({"kind": "unanswered", "run": scope.run_id, "error": error.message})
            raise
        finally:
            for attempt in request._attempts:
                seq = self._record(attempt, labels)
        await self._note({"kind": "reply", "run": scope.run_id, "reply": reply._to_data()})
        if tree.emit:
            shown = Message("assistant", calls=reply.message.calls) if tree.withholds_text else reply.message
            copy = replace(reply, message=copy_of(shown))
            tree.emit(StepFinished(scope.run_id, scope.manifest.hash, self._steps, copy, seq))
        return reply

    async def call(self, skill: str, calls: Sequence[ToolCall]) -> list[Outcome]:
        marks = [fingerprint(call.name, call.arguments) for call in calls]
        outcomes: list[Outcome | None] = []
        due, interrupted = [], []
        for call, mark, past in zip(calls, marks, self._past.take(marks), strict=True):
            outcomes.append(past.typed_outcome(self._executors.get(skill, {})) if past else None)
            if past is None and any(each.tool == call.name for each in self._past.calls.values()):
                message = f"run {self._scope.run_id} can't go on: it now calls {call.name} with other arguments"
                raise StateError(message, "A skill's function must make the same calls each time that it runs.")
            if past is None or past.outcome is None:
                call_id = past.id if past else next(self._ids)
                self._supervision.fingerprints[call_id] = mark
                due.append((call_id, call))
                interrupted += [call_id] if past and past.started else []
        if not due:
            await asyncio.sleep(0)  # calls that were made side by side come up side by side again
        elif self._tree.gate:
            await self._tree.gate()
        made = iter(await self.guard._call_all(skill, due, interrupted) if due else ())
        return [outcome or next(made) for outcome in outcomes]

    async def once(self, name: str, produce: Callable[[], Awaitable[Any]]) -> Any:
        if name not in self._past.values:
            self._past.values[name] = value = await produce()
            await self._note({"kind": "value", "run": self._scope.run_id, "name": name, "value": value})
        return self._past.values[name]

    async def child(self, agent: Agent[Any, Any], input: Any, origin: Origin) -> Result[Any]:
        scope = self._tree.child_scope(agent, self._scope, origin, self._children)
        return await self._start_child(self._tree, agent, scope, input, origin)

    def _record(self, attempt: Attempt, labels: list[str]) -> int:
        fields: Row = {"endpoint": attempt.endpoint, "model": attempt.model, "usage": {}, "labels": labels}
        if attempt.usage:
            self._scope.meter.add_usage(attempt.usage)
            fields["usage"] = attempt.usage._to_data()
        if attempt.error:
            fields["error"] = attempt.error
        return self._scope.record("model.called", fields)

    async def _note(self, row: Row) -> None:
        if self._tree.journal:
            await self._tree.journal.append(row)

    def _streamer(self, request: Request) -> OnDelta:
        emit, run, manifest = self._tree.emit, self._scope.run_id, self._scope.manifest.hash
        partial = None if request.output_schema is None else Partial()
        assert emit

        def on_delta(channel: str, text: str) -> None:
            emit((TextDelta if channel == "text" else ReasoningDelta)(run, manifest, text))
            if partial and channel == "text" and (data := partial.add(text)) is not None:
                emit(PartialOutput(run, manifest, data))

        return on_delta


def spend_step(meter: Meter) -> None:
    if exhausted := meter.check_step():
        raise Stop(exhausted.reason)
    meter.spend("max_steps")
