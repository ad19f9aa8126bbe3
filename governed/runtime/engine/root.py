"""`RootRun`: one attempt at a root run, with its journal and its turn in a thread."""

from __future__ import annotations

import asyncio
import time
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from typing import Any

from msgspec import structs

from governed.agent.definition import CompiledAgent
from governed.agent.loop.seam import AgentRun
from governed.agent.result import Result
from governed.errors import GovernedError, ModelError, RefusedError
from governed.ledger.entry import now
from governed.models.messages import message_from_data
from governed.policy.arguments import USER
from governed.runtime.engine.actions import TurnActions
from governed.runtime.engine.deps import opened
from governed.runtime.engine.handover import Handover, NoHandover
from governed.runtime.engine.reconciling import boot_id
from governed.runtime.engine.retrying import keep_for_retry
from governed.runtime.engine.run_order import RunOrder, Services, grow_tree
from governed.runtime.engine.runner import Runner, ended_row, uninterrupted
from governed.runtime.engine.served_results import as_running, as_served
from governed.runtime.engine.thread_view import Contribution, ThreadView
from governed.runtime.engine.tree import RunTree
from governed.runtime.state.encoding import VERSION
from governed.runtime.state.journal_state import JournalState
from governed.runtime.state.rows import Header, PausedRow, Resumed, RunEnded, StoredPrincipal
from governed.runtime.state.run_states import can_go_on, state_after
from governed.runtime.state.store import Journal, Suspended, Turn
from governed.runtime.state.unfinished_turns import UnfinishedTurns


def check_resumable(history: JournalState, agent: CompiledAgent, accepted: str | None) -> None:
    run, current, last = history.root, agent.manifest.hash, history.last_attempt.manifest
    if not can_go_on(history.state_of(run)):
        raise RefusedError(f"run {run} has ended already")
    if history.header.agent != agent.name:
        raise RefusedError(f"run {run} belongs to the agent {history.header.agent}, not to {agent.name}")
    if accepted not in (None, current):
        raise RefusedError(f"{agent.name} has the manifest {current}, not the one that was named")
    if last != current and accepted is None:
        advice = f"To go on under the new one, use `--carry-over`, or name it: `--accept {current}` (`accept=`)."
        raise RefusedError(f"run {run} began under the manifest {last}, and {agent.name} has changed", advice)


def _cancellations() -> int:
    task = asyncio.current_task()
    return task.cancelling() if task else 0


class RootRun:
    """`journal` is given if the caller holds it already. `worker` is this process's name in a cluster."""

    def __init__(
        self,
        services: Services,
        order: RunOrder,
        history: JournalState,
        journal: Journal | None = None,
        worker: str = "",
    ) -> None:
        self.order = order
        self._services = services
        self._history = history
        self._journal = journal
        self._handover = Handover(services.recorder, history, worker) if services.store.shared else NoHandover()
        self._can_go_on = bool(history.rows)
        self._worker = worker
        self._actions = TurnActions(history.rows)

    async def run(self, *, keep_journal: bool) -> Result[Any]:
        """The caller holds the thread."""
        async with AsyncExitStack() as resources:
            self.order = replace(self.order, deps=await opened(self.order.deps, resources))
            return await self._attempt(resources, keep_journal)

    async def _attempt(self, resources: AsyncExitStack, keep_journal: bool) -> Result[Any]:
        order, began = self.order, time.monotonic()
        tree = await self._grow_tree()
        runner = Runner(tree, order.agent, tree.root_scope(order.agent), lane="")
        # Before the first entry, so that a cancellation meanwhile leaves no run open in the ledger.
        if self._history.rows:
            await tree.approvals.take_up(self._history)
        briefing = await self._waiting_in_thread() if tree.thread else ""
        await runner.prepare()
        # From here the run has a start, which must get its end. So a cancellation waits until there is a journal.
        cancellations = _cancellations()
        if order.served:
            running = as_running(self._history.root, order.agent, tree.shared.owner, order.thread, order.served)
            await uninterrupted(self._services.store.results.keep(running))
        try:
            journal = await self._begin(runner, tree)
        except GovernedError as error:
            return runner.end(runner.stopped_by(error))

        run, guard = runner.open(journal, briefing)

        async def conclude(result: Result[Any]) -> Result[Any]:
            try:
                await resources.aclose()  # first, so that a commit that fails fails the run
            except Exception as error:
                result = runner.stopped_by(error)
            try:
                result = await self._commit_turn(runner, run, tree, result)
                await self._note_end(journal, tree, result, time.monotonic() - began, keep_journal)
            except GovernedError as error:
                result = runner.stopped_by(error)
            self._can_go_on = self._is_resumable(result)
            with suppress(asyncio.CancelledError):  # it has ended already
                await self._services.recorder.writable()
            return runner.end(result)

        try:
            if _cancellations() > cancellations:
                raise asyncio.CancelledError
            result = await runner.drive(run, guard, order.input, order.skill)
        except asyncio.CancelledError:
            if self._services.suspending.is_set():
                return await conclude(runner.stopped_by(Suspended("the runtime stopped", "Resume the run.")))
            await conclude(runner.result("cancelled"))
            raise
        return await conclude(result)

    async def release(self, *, keep_journal: bool) -> None:
        if self._journal and (self._can_go_on or keep_journal):
            await uninterrupted(self._journal.release(keep=True))  # so that it can be claimed once this task is done
        elif self._journal:
            await self._journal.release(keep=False)

    async def _grow_tree(self) -> RunTree:
        order, history = self.order, self._history
        tally, thread = history.tally(), None
        if key := order.thread_key:
            thread = await ThreadView.read(self._services.store, key, order.agent, history)
            tally.take_on(thread.labels)
            thread.trust_the_user(tally)
            for row in history.rows:  # the children that had ended
                if isinstance(row, RunEnded) and row.lane is not None:
                    thread.add(Contribution(row.lane, [*map(message_from_data, row.messages)], row.notes))
            order = replace(order, extensions=[*order.extensions, self._actions])
        tally.trust(USER, order.agent.input.message(order.input).text)
        return grow_tree(self._services, order, history, tally, thread)

    async def _begin(self, runner: Runner, tree: RunTree) -> Journal:
        """The first entry in the ledger, then the first row in the journal."""
        history, current = self._history, self.order.agent.manifest.hash
        succession = self._handover.succession()
        if history.rows and history.last_attempt.manifest != current:
            succession = structs.replace(succession, previous_manifest=history.last_attempt.manifest)
        seq = runner.begin(self.order.input, succession)
        folder = str(self._services.recorder.folder)
        attempt = Resumed(run=history.root, manifest=current, ledger=folder, seq=seq, boot=boot_id(), time=now())
        return await uninterrupted(self._begin_journal(attempt, runner, tree))

    async def _begin_journal(self, attempt: Resumed, runner: Runner, tree: RunTree) -> Journal:
        if self._journal is None:
            header = await self._handover.stamped(self._header(attempt, tree))
            self._journal = await self._services.store.create_journal(header)
            return self._handover.wrap(self._journal)
        journal = self._handover.wrap(self._journal)
        await journal.append(attempt if self._history.rows else self._header(attempt, tree))
        self._handover.record_unsettled(runner.scope)
        return journal

    def _header(self, attempt: Resumed, tree: RunTree) -> Header:
        order, typed = self.order, self.order.agent.input
        return Header(
            **structs.asdict(attempt),
            version=VERSION,
            agent=order.agent.name,
            input=typed.text(order.input),
            member=typed.member(order.input),
            skill=order.skill,
            principal=StoredPrincipal.of(order.principal),
            workspace=order.workspace.root,
            thread=order.thread,
            turns=tree.thread.visible if tree.thread else 0,
            labels=sorted(tree.shared.tally.labels),
            salt=tree.shared.salt.hex(),
            served=order.served,
        )

    async def _waiting_in_thread(self) -> str:
        """Instructions, so they hold nothing that a model or a user wrote."""
        assert self.order.thread_key
        cases = await self._services.store.approvals.waiting_in(*self.order.thread_key)
        others = [case for case in cases if case.root != self._history.root and time.time() < case.lapses]
        if not others:
            return ""
        calls = ", ".join(f"{case.request.tool} (call {case.call})" for case in others)
        advice = "They have not run. Don't make them again. The user can withdraw them in the application."
        return f"These calls, from earlier in this conversation, still wait for approval: {calls}. {advice}"

    async def _commit_turn(self, runner: Runner, run: AgentRun, tree: RunTree, result: Result[Any]) -> Result[Any]:
        if (thread := tree.thread) is None:
            return result
        store, labels = self._services.store, tree.shared.tally.labels
        unfinished = UnfinishedTurns(store.tables)
        if runner.contribute(run, self.order.input, result):
            number = await uninterrupted(store.add_turn(thread.key, thread.turn(result.run_id, labels)))
            if self._history.rows:
                await uninterrupted(unfinished.drop(result.run_id))
            return replace(result, turn=number)
        said = run.said or self.order.agent.input.message(self.order.input)
        if messages := self._actions.as_messages(said, run.so_far(), result.status):
            turn = Turn(result.run_id, {"": messages}, labels=sorted(labels))
            await uninterrupted(unfinished.keep(thread.key, thread.length, turn))
        return result

    def _is_resumable(self, result: Result[Any]) -> bool:
        return can_go_on(state_after(result)) or self._is_retryable(result)

    def _is_retryable(self, result: Result[Any]) -> bool:
        """In a cluster, a job that has failed has ended."""
        return isinstance(result.error, ModelError) and not self._worker

    async def _note_end(
        self, journal: Journal, tree: RunTree, result: Result[Any], seconds: float, keep_journal: bool
    ) -> None:
        if result.status == "paused":
            await journal.append(PausedRow(run=result.run_id, seconds=seconds))
        if served := self.order.served:
            stored = as_served(
                result, self.order.agent, tree.shared.owner, served, resumable=self._is_resumable(result)
            )
            await uninterrupted(self._services.store.results.keep(stored))
        if result.status == "paused":
            await tree.approvals.pause()
        if can_go_on(state_after(result)):
            return
        if tree.approvals.has_cases:
            await uninterrupted(tree.approvals.end(result.status))
        if isinstance(result.error, ModelError) and self._is_retryable(result):
            await keep_for_retry(self._services.store, journal, result.run_id, result.error, seconds)
        elif keep_journal:
            await journal.append(ended_row(self.order.agent, result))
