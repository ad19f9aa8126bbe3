"""`Runner`: the driver of one run, root or child, from its first entry in the ledger to its last."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from msgspec import Struct, structs

from governed.agent.definition import CompiledAgent
from governed.agent.loop.logic import perform
from governed.agent.loop.seam import AgentRun, Origin
from governed.agent.result import Pause, Result, Status, Stop
from governed.errors import GovernedError, LedgerError, RefusedError, StateError
from governed.guard.breakdowns import log_breakdown
from governed.guard.guard import RunGuard
from governed.guard.scope import RunScope
from governed.guard.signals import Fail
from governed.ledger.records import Follows, Protected, RunFinished, RunResumed, RunStarted
from governed.models.messages import message_to_data, usage_to_data
from governed.runtime.engine.journalled import NO_JOURNAL, CallJournal, JournalledEffects
from governed.runtime.engine.live import LiveEffects, Performer
from governed.runtime.engine.thread_view import Contribution
from governed.runtime.engine.tree import RunTree
from governed.runtime.state.rows import ChildBegan, RunEnded
from governed.runtime.state.run_states import MOVES, RunState, can_go_on, state_after
from governed.runtime.state.store import Journal

T = TypeVar("T")


class Succession(Struct, frozen=True):
    """What a root run's first entry says of the attempts before it."""

    previous_manifest: str | None = None
    attempt: int | None = None
    follows: Follows | None = None
    unsettled: list[str] | None = None


_FIRST = Succession()


class Runner:
    """Call `begin`, then `open` and `drive`, and always `end`. `lane` is the run's place in the thread, if any."""

    def __init__(self, tree: RunTree, agent: CompiledAgent, scope: RunScope, lane: str | None) -> None:
        self.scope = scope
        self._tree = tree
        self._agent = agent
        self._lane = lane
        self._state = tree.history.state_of(scope.run_id)

    async def prepare(self) -> None:
        """For the root, before `begin`."""
        for extension in self._tree.extensions:
            await extension.before_run(self.scope, self._state is RunState.NEW)
        await self.scope.shared.recorder.writable()

    def begin(self, input: Any, succession: Succession = _FIRST) -> int:
        """Record the start, with all that deciding again needs besides each call's facts. Returns the entry's `seq`."""
        scope, shared = self.scope, self.scope.shared
        kind = RunStarted if self._state is RunState.NEW else RunResumed
        self._move(RunState.RUNNING)
        shared.recorder.store_manifest(scope.rulebook.hash, self._agent.manifest.to_json)
        record = kind(
            manifest=scope.rulebook.hash,
            run=scope.run_id,
            agent=self._agent.name,
            parent=scope.parent,
            principal=shared.principal_id,
            tenant=shared.tenant,
            workspace=shared.workspace.root,
            home=shared.workspace.home,
            protected=Protected(shared.workspace.unreadable, shared.workspace.unwritable),
            labels=sorted(shared.tally.labels),
            sync=shared.recorder.sync,
            path_values=dict(shared.workspace.variables) or None,
            code=self._agent.code_digest,
            **structs.asdict(succession),
        )
        seq = shared.recorder.write(record)
        for extension in self._tree.extensions:
            extension.run_began(scope, input)
        return seq

    def open(self, journal: Journal, briefing: str = "") -> tuple[AgentRun, RunGuard]:
        """Stack up the run's effects, from the guard to the journal."""
        tree, agent, scope = self._tree, self._agent, self.scope
        observers = [observer for each in tree.extensions if (observer := each.observer(scope))]
        if journal is not NO_JOURNAL:
            observers.append(CallJournal(scope.run_id, journal))
        brakes = [brake for each in tree.extensions if (brake := each.brake())]
        guard = RunGuard(scope, agent.executors, agent.interceptors, tree.approvals, observers, tree.business, brakes)
        live: LiveEffects = Performer(guard, tree.connections)
        for extension in reversed(tree.extensions):
            live = extension.wrap(live, agent, scope)
        past, children = tree.history.runs[scope.run_id], partial(run_child, tree, journal, scope)
        effects = JournalledEffects(agent, scope, past, journal, live, children)
        return AgentRun(agent, scope, effects, tree.conversation(agent, self._lane), briefing), guard

    async def drive(self, run: AgentRun, guard: RunGuard, input: Any, skill: str | None) -> Result[Any]:
        """Run the agent's logic to its end, whatever that is. Cancellation alone is raised."""
        timer = asyncio.timeout_at(self.scope.meter.deadline)
        try:
            async with timer:
                try:
                    output = await perform(run, input, skill)
                finally:
                    await run.settle()
        except (Exception, Pause, Stop, Fail, BaseExceptionGroup) as raised:
            if timer.expired():
                return self.result("terminated", reason=self.scope.meter.out_of_time().reason)
            return self.stopped_by(raised)
        finally:
            await self.close(guard)
        return self.result("completed", output=output)

    async def close(self, guard: RunGuard) -> None:
        guard.close()
        if self.scope.held:
            await uninterrupted(self.scope.release())

    def contribute(self, run: AgentRun, input: Any, result: Result[Any]) -> Contribution | None:
        """Add a completed run to the turn."""
        thread = self._tree.thread
        if thread is None or self._lane is None or result.status != "completed":
            return None
        contribution = thread.contribution_of(run, self._lane, input, result.output)
        thread.add(contribution)
        return contribution

    def end(self, result: Result[Any]) -> Result[Any]:
        """Record the end. The ledger gets only an error's class, since its text may hold anything."""
        record = RunFinished(
            manifest=self.scope.rulebook.hash,
            run=self.scope.run_id,
            status=result.status,
            usage=usage_to_data(result.usage),
            error=type(result.error).__name__ if result.error else None,
        )
        try:
            self.scope.shared.recorder.write(record)
        except LedgerError as error:
            if result.status != "failed":
                result = replace(result, status="failed", reason=error.message, error=error)
        self._move(state_after(result))
        for extension in self._tree.extensions:
            extension.run_ended(result)
        return result

    def stopped_by(self, raised: BaseException) -> Result[Any]:
        while isinstance(raised, BaseExceptionGroup):  # from a task group, where a pause mustn't hide a failure
            raised = min(raised.exceptions, key=lambda each: isinstance(each, Pause))
        if isinstance(raised, Pause):
            waiting = tuple(self._tree.approvals.waiting)
            reasons = dict.fromkeys(request.reason for request in waiting)
            return self.result("paused", approvals=waiting, reason=" ".join(reasons))
        if isinstance(raised, Stop):
            return self.result("terminated", reason=str(raised))
        error = raised.error if isinstance(raised, Fail) else raised
        if not isinstance(error, Exception):
            raise error
        if not isinstance(error, GovernedError) and not isinstance(raised, Fail):  # a child has logged its own
            log_breakdown(f"run {self.scope.run_id}", error)
        reason = error.message if isinstance(error, GovernedError) else f"{type(error).__name__}: {error}"
        return self.result("failed", reason=reason, error=error)

    def result(self, status: Status, **fields: Any) -> Result[Any]:
        scope = self.scope
        return Result(
            scope.run_id,
            status,
            usage=scope.meter.spent.usage,
            agent=self._agent.name,
            manifest=scope.rulebook.hash,
            thread=scope.shared.thread,
            **fields,
        )

    def _move(self, state: RunState) -> None:
        if state not in MOVES[self._state]:
            raise RefusedError(f"run {self.scope.run_id} is {self._state}, and can't become {state}")
        self._state = state


async def run_child(
    tree: RunTree, journal: Journal, parent: RunScope, agent: CompiledAgent, input: Any, origin: Origin
) -> Result[Any]:
    """A child that pauses or is interrupted takes its parent with it."""
    scope = tree.child_scope(agent, parent, origin)
    input = agent.input.check(input)
    past, text = tree.history.runs[scope.run_id], agent.input.text(input)
    if past.began and past.began.input != text:
        advice = "Code that starts a child must give it the same input each time that it runs."
        raise StateError(f"run {tree.history.root} can't go on: {agent.name} now gets another input", advice)
    runner = Runner(tree, agent, scope, lane=None if origin.ephemeral else agent.name)
    if past.ended:
        return _as_it_ended(runner, agent, past.ended)

    run, guard = runner.open(journal, origin.briefing)
    runner.begin(input)
    try:
        if not past.began:
            began = ChildBegan(
                run=scope.run_id, agent=agent.name, input=text, call=origin.call, ephemeral=origin.ephemeral
            )
            await journal.append(began)
        result = await runner.drive(run, guard, input, None)
        if not can_go_on(state_after(result)):
            await journal.append(ended_row(agent, result, runner.contribute(run, input, result)))
    except asyncio.CancelledError:
        runner.end(runner.result("cancelled"))
        raise
    except StateError as error:
        result = runner.stopped_by(error)
    result = runner.end(result)
    if can_go_on(state_after(result)):
        raise result.error or Pause
    return result


def ended_row(agent: CompiledAgent, result: Result[Any], added: Contribution | None = None) -> RunEnded:
    row = RunEnded(run=result.run_id, status=result.status, reason=result.reason)
    if result.status == "completed":
        row = structs.replace(row, output=agent.output.text(result.output), member=agent.output.member(result.output))
    if added:
        messages = [message_to_data(message) for message in added.messages]
        row = structs.replace(row, lane=added.lane, messages=messages, notes=added.notes)
    return row


def _as_it_ended(runner: Runner, agent: CompiledAgent, ended: RunEnded) -> Result[Any]:
    output = None if ended.output is None else agent.output.restore(ended.output, ended.member)
    error = GovernedError(ended.reason) if ended.status == "failed" else None
    return runner.result(ended.status, output=output, reason=ended.reason, error=error)


async def uninterrupted(work: Awaitable[T]) -> T:
    """For a commit, which happens whether or not anyone waits for it."""
    task = asyncio.ensure_future(work)
    while not task.done():
        with suppress(asyncio.CancelledError):
            await asyncio.wait([task])
    return task.result()
