"""One run, root or child, from its first entry in the ledger to its last."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from governed.agent import Agent, Result
from governed.agent.loop.seam import AgentRun, Origin
from governed.agent.result import Pause, Status, Stop
from governed.agent.run_events import Started, ending
from governed.errors import GovernedError, LedgerError, StateError
from governed.guard.execution import Fail
from governed.guard.scope import RunScope
from governed.models.messages import Message
from governed.runtime.engine.journalled import JournalledEffects
from governed.runtime.engine.listeners import copy_of
from governed.runtime.engine.tree import Tree
from governed.runtime.state.store import Row


class Conduct:
    """`lane` is where in the thread its history is kept, or None if it has none."""

    def __init__(
        self, tree: Tree, agent: Agent[Any, Any], scope: RunScope, lane: str | None, skill: str | None = None
    ) -> None:
        self.effects = JournalledEffects(tree, agent, scope, start_child, skill)
        self.run = scope.host = AgentRun(agent, scope, self.effects, tree.emit)
        self._tree, self._agent, self._scope, self._skill = tree, agent, scope, skill
        self._lane = lane if tree.thread else None
        if self._lane is not None:
            self.run.conversation = tree.conversation(self.run, self._lane)

    def begin(self, input: Any, fields: Row) -> int:
        """Record the start. Returns the entry's `seq`."""
        scope, resumed = self._scope, self._tree.past.runs[self._scope.run_id].began is not None
        seq = scope.record_start(
            "run.resumed" if resumed else "run.started", {"code": self._agent._code_digest, **fields}
        )
        if emit := self._tree.emit:
            parent = scope.parent and scope.parent.get("call", scope.parent["run"])
            emit(
                Started(
                    scope.run_id, scope.manifest.hash, self._agent.name, copy_of(input), scope.thread, parent or None
                )
            )
        return seq

    async def drive(self, input: Any) -> Result[Any]:
        """Run the agent's logic to its end, whatever that is. Cancellation alone is raised."""
        seconds = self._agent._budget.max_seconds
        timer = asyncio.timeout_at(self._scope.meter.deadline)
        try:
            async with timer:
                try:
                    output = await self._agent._drive(self.run, input, self._skill)
                finally:
                    await self.run.settle()
        except (Exception, Pause, Stop, Fail, BaseExceptionGroup) as raised:
            if timer.expired():
                return self.result("terminated", reason=f"The run has used up its budget: max_seconds is {seconds:g}.")
            return self.stopped_by(raised)
        finally:
            await self.close_guard()
        return self.result("completed", output=output)

    async def close_guard(self) -> None:
        self.effects.guard._closed = True
        if self._scope.held:
            await uninterrupted(self._scope.release())

    def stopped_by(self, raised: BaseException) -> Result[Any]:
        while isinstance(raised, BaseExceptionGroup):  # from a task group, where a pause mustn't hide a failure
            raised = min(raised.exceptions, key=lambda each: isinstance(each, Pause))
        if isinstance(raised, Pause):
            waiting = tuple(self._tree.waiting)
            return self.result(
                "paused", approvals=waiting, reason=" ".join(dict.fromkeys(each.reason for each in waiting))
            )
        if isinstance(raised, Stop):
            return self.result("terminated", reason=str(raised))
        error = raised.error if isinstance(raised, Fail) else raised
        if not isinstance(error, Exception):
            raise error
        reason = error.message if isinstance(error, GovernedError) else f"{type(error).__name__}: {error}"
        return self.result("failed", reason=reason, error=error)

    def result(self, status: Status, **fields: Any) -> Result[Any]:
        scope = self._scope
        fields |= {"agent": self._agent.name, "manifest": scope.manifest.hash, "thread": scope.thread}
        return Result(scope.run_id, status, usage=scope.meter.usage, **fields)

    def contribution(self, input: Any, output: Any) -> Row:
        """What a completed run adds to the thread, as JSON data."""
        if self._lane is None or self.run.conversation is None:
            return {}
        agent, notes, key = self._agent, self.run.conversation.notes, f"{self._lane}/{self._agent.name}"
        said = self.run.transcript or [
            self.run.said or agent._input.message(input),
            Message("assistant", agent._output.text(output)),
        ]
        changed = {} if notes == self._tree.notes(key) else {key: notes}
        return {"lane": self._lane, "messages": [message._to_data() for message in said], "notes": changed}

    def end(self, result: Result[Any]) -> Result[Any]:
        """Record the end. The ledger gets only an error's class, since its text may hold anything."""
        fields = {"status": result.status, "usage": result.usage._to_data()}
        try:
            self._scope.record(
                "run.finished", fields | ({"error": type(result.error).__name__} if result.error else {})
            )
        except LedgerError as error:
            if result.status != "failed":
                result = replace(result, status="failed", reason=error.message, error=error)
        if emit := self._tree.emit:
            emit(ending(result))
        self._scope.host = None  # the last reference that goes round in a circle
        return result


def contribute(tree: Tree, row: Row) -> None:
    if "lane" in row:
        tree.turn.lanes.setdefault(row["lane"], []).extend(map(Message._from_data, row["messages"]))
        tree.turn.notes |= row["notes"]


def is_interruption(result: Result[Any]) -> bool:
    """Whether the run stopped for a cause outside itself, and so can be resumed."""
    return result.status == "paused" or isinstance(result.error, LedgerError | StateError)


async def start_child(tree: Tree, agent: Agent[Any, Any], scope: RunScope, input: Any, origin: Origin) -> Result[Any]:
    input = agent._input.check(input)
    past, text = tree.past.runs[scope.run_id], agent._input.text(input)
    if past.began and past.began["input"] != text:
        advice = "Code that starts a child must give it the same input each time that it runs."
        raise StateError(f"run {tree.root} can't go on: {agent.name} now gets another input", advice)
    conduct = Conduct(tree, agent, scope, None if origin.ephemeral else agent.name)
    conduct.run.briefing = origin.briefing
    if ended := past.ended:
        output = agent._output.restore(ended["output"], ended.get("member")) if ended["status"] == "completed" else None
        error = GovernedError(ended["reason"]) if ended["status"] == "failed" else None
        return conduct.result(ended["status"], output=output, reason=ended["reason"], error=error)
    conduct.begin(input, {})
    try:
        if tree.journal and not past.began:
            began = {"kind": "began", "run": scope.run_id, "agent": agent.name, "input": text}
            await tree.journal.append(began | {"call": origin.call, "ephemeral": origin.ephemeral})
        result = await conduct.drive(input)
        if not is_interruption(result):
            row: Row = {"kind": "ended", "run": scope.run_id, "status": result.status, "reason": result.reason}
            if result.status == "completed":
                row |= {"output": agent._output.text(result.output), "member": agent._output.member(result.output)}
                row |= conduct.contribution(input, result.output)
            contribute(tree, row)
            if tree.journal:
                await tree.journal.append(row)
    except asyncio.CancelledError:
        conduct.end(conduct.result("cancelled"))
        raise
    except StateError as error:
        result = conduct.stopped_by(error)
    result = conduct.end(result)
    if is_interruption(result):
        raise result.error or Pause
    return result


async def uninterrupted(work: Awaitable[Any]) -> Any:
    """For a commit, which happens whether or not anyone waits for it."""
    task = asyncio.ensure_future(work)
    while not task.done():
        with suppress(asyncio.CancelledError):
            await asyncio.wait([task])
    return task.result()
