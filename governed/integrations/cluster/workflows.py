"""The two workflows: one for each run, and one for each thread that has turns waiting.

They run no agent's code and see no content. Temporal replays them from stored history, so a change to what they do
needs new names, with these kept beside them.
"""

from __future__ import annotations

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy, WorkflowIDReusePolicy
from temporalio.exceptions import ActivityError, FailureError, is_cancelled_exception

EFFECT = "governed.effect.v1"
HEARTBEAT_SECONDS = 10  # of silence, after which a worker counts as dead
PICK_UP_SECONDS = 5  # for the worker that has a run in memory to start on its next effect


@dataclass
class RunTicket:
    """All that Temporal knows of a run."""

    run: str
    queue: str  # which only the workers that hold its manifest listen to
    thread: str = ""  # the workflow that waits for this turn
    worker: str = ""  # the own queue of the worker that has it in memory
    woken: bool = False
    cancelled: bool = False


@dataclass
class Progress:
    """What an activity reports. With neither field set, the run has ended."""

    worker: str = ""  # it has another effect, and waits at this worker
    paused_seconds: float | None = None  # until the first of its questions expires


def run_workflow_id(run: str) -> str:
    return f"governed-run-{run}"


@workflow.defn(name="governed.run.v1")
class RunWorkflow:
    @workflow.init
    def __init__(self, ticket: RunTicket) -> None:
        self._ticket = ticket

    @workflow.run
    async def run(self, ticket: RunTicket) -> None:
        while not workflow.info().is_continue_as_new_suggested():
            try:
                progress = await self._next_effect()
                ticket.worker = progress.worker
                if progress.paused_seconds is not None:
                    await self._pause(progress.paused_seconds)
                elif not progress.worker:
                    return
            except (ActivityError, asyncio.CancelledError) as error:
                if is_cancelled_exception(error):  # a worker must still record the end
                    ticket.cancelled = True
                else:
                    ticket.worker = ""
        workflow.continue_as_new(ticket)

    @workflow.signal
    def wake(self) -> None:
        """The database has an answer for it, or says that it is cancelled."""
        self._ticket.woken = True

    async def _next_effect(self) -> Progress:
        """One try at the worker that has the run; failing that, any worker of its manifest, for as long as it takes."""
        ticket = self._ticket
        patient = RetryPolicy(timedelta(seconds=0.5), maximum_interval=timedelta(seconds=10))
        progress: Progress = await workflow.execute_activity(
            EFFECT,
            args=[ticket.run, ticket.cancelled],
            result_type=Progress,
            task_queue=ticket.worker or ticket.queue,
            retry_policy=RetryPolicy(maximum_attempts=1) if ticket.worker else patient,
            schedule_to_start_timeout=timedelta(seconds=PICK_UP_SECONDS) if ticket.worker else None,
            start_to_close_timeout=timedelta(days=365),  # the agent's own budget and timeouts are the limits
            heartbeat_timeout=timedelta(seconds=HEARTBEAT_SECONDS),
        )
        return progress

    async def _pause(self, seconds: float) -> None:
        ticket = self._ticket
        if ticket.thread:
            with suppress(FailureError):  # an operator has ended that workflow
                await workflow.get_external_workflow_handle(ticket.thread).signal("step_aside", ticket.run)
            ticket.thread = ""
        with suppress(TimeoutError):  # the guard then refuses the call, and the run goes on
            await workflow.wait_condition(lambda: ticket.woken, timeout=seconds)
        ticket.woken = False


@workflow.defn(name="governed.thread.v1")
class ThreadWorkflow:
    """Starts each turn when the one before it has ended or paused."""

    @workflow.init
    def __init__(self, waiting: list[RunTicket]) -> None:
        self._waiting = waiting
        self._turn = ""

    @workflow.run
    async def run(self, waiting: list[RunTicket]) -> None:
        while waiting:
            if workflow.info().is_continue_as_new_suggested():
                workflow.continue_as_new(waiting)
            await self._give_turn(waiting.pop(0))

    @workflow.signal
    def queue_up(self, ticket: RunTicket) -> None:
        self._waiting.append(ticket)

    @workflow.signal
    def step_aside(self, run: str) -> None:
        if run == self._turn:
            self._turn = ""

    async def _give_turn(self, ticket: RunTicket) -> None:
        self._turn = ticket.run
        with suppress(FailureError):  # it was queued twice
            child = await workflow.start_child_workflow(
                RunWorkflow.run,
                ticket,
                id=run_workflow_id(ticket.run),
                id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                parent_close_policy=workflow.ParentClosePolicy.ABANDON,
            )
            await workflow.wait_condition(lambda: child.done() or not self._turn)
