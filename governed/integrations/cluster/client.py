"""`Cluster`: starts runs on the workers, waits for them, and answers their questions."""

from __future__ import annotations

import asyncio
from contextlib import suppress
from typing import Any, Self, TypeVar

from temporalio.client import Client

from governed.agent import Agent, Result
from governed.agent.definition import compiled
from governed.errors import StateError
from governed.guard import Approval, ApprovalRequest
from governed.integrations.cluster.jobs import Jobs, read_result
from governed.integrations.cluster.temporal import Temporal, connect
from governed.integrations.cluster.watch import Watch
from governed.ledger.entry import root_of
from governed.policy.principal import Principal
from governed.runtime.approvals.broker import ApprovalBroker
from governed.runtime.approvals.inbox import waiting_for
from governed.runtime.engine.engine import check_agent, check_owner
from governed.runtime.engine.run_order import new_run_id, thread_key
from governed.runtime.state.choosing import open_store
from governed.runtime.state.store import Unavailable, check_root_id

In = TypeVar("In")
Out = TypeVar("Out")

_CHECK_SECONDS = 2  # between looks at whether Temporal still has a run that we wait for


class Cluster:
    """`temporal` is an address or a connected `temporalio` client, and `state` the workers' PostgreSQL URL.

    It runs no agent and keeps no ledger: a worker records its answers.
    An agent is given for its manifest's hash and its types.
    """

    def __init__(self, temporal: str | Client, *, state: str) -> None:
        self._address = temporal
        self._store = open_store(state)
        self._jobs, self._broker = Jobs(self._store), ApprovalBroker(self._store, lambda _: None)
        self._temporal: Temporal | None = None
        self._watch = Watch(self._jobs)

    async def run(
        self,
        agent: Agent[In, Out],
        input: In,
        *,
        principal: Principal | None = None,
        thread: str | None = None,
        skill: str | None = None,
    ) -> Result[Out]:
        """`start`, then `result`."""
        return await self.result(agent, await self.start(agent, input, principal=principal, thread=thread, skill=skill))

    async def start(
        self,
        agent: Agent[In, Any],
        input: In,
        *,
        principal: Principal | None = None,
        thread: str | None = None,
        skill: str | None = None,
    ) -> str:
        """The id of a run that no longer depends on this process. It has its place in its thread."""
        checked = check_agent(agent, skill)
        check_owner(principal, thread)
        run, value = new_run_id(), checked.input.check(input)
        temporal = await self._connected()
        key = thread_key(principal, thread) if thread else None
        await self._jobs.submit(run, checked, value, principal, thread, skill)
        try:
            await temporal.start(run, agent.manifest().hash, key)
        except BaseException:  # should Temporal have started it after all, a worker finds nothing to do
            with suppress(StateError):
                await self._jobs.withdraw(run)
            raise
        return run

    async def result(self, agent: Agent[Any, Out], run_id: str) -> Result[Out]:
        """Wait, through any outage, until the run has ended or paused. Cancelling this doesn't cancel the run."""
        stored = asyncio.ensure_future(self._watch.result(check_root_id(run_id)))
        try:
            was_dropped = False
            while not (await asyncio.wait([stored], timeout=_CHECK_SECONDS))[0]:
                is_dropped = await self._is_dropped(run_id)
                if was_dropped and is_dropped:  # twice, since a workflow ends just after its result is stored
                    advice = "Someone may have terminated it. The ledger shows which of its calls ran."
                    raise StateError(f"the workflow of run {run_id} is over, and left no result", advice)
                was_dropped = is_dropped
            return read_result(compiled(agent), run_id, *stored.result())
        finally:
            stored.cancel()

    async def cancel(self, run_id: str) -> bool:
        """False if there is no such run, or it has ended. A worker ends it within about a second."""
        if cancelled := await self._jobs.cancel(check_root_id(run_id)):
            await (await self._connected()).wake(run_id)
        return cancelled

    async def approvals(self, *, principal: Principal | None = None) -> list[ApprovalRequest]:
        """The calls that wait, oldest first: all of them, or those that this principal made or may approve."""
        return await waiting_for(self._broker, principal)

    async def answer(self, call: str, approval: Approval) -> ApprovalRequest:
        """Store an answer and signal its run, which goes on by itself. Raises `InputError` if it doesn't count."""
        return await self._signalled((await self._broker.answer(call, approval)).request)

    async def approve(self, call: str, *, by: Principal | str, reason: str = "") -> ApprovalRequest:
        return await self.answer(call, Approval(True, by, reason))

    async def withdraw(self, call: str, *, by: Principal | str) -> ApprovalRequest:
        """For the requester, or an operator's bare name. The run goes on without the call."""
        return await self._signalled((await self._broker.withdraw(call, by)).request)

    async def reject(self, call: str, *, by: Principal | str, reason: str = "") -> ApprovalRequest:
        return await self.answer(call, Approval(False, by, reason))

    async def aclose(self) -> None:
        """Its runs go on."""
        self._watch.close()
        await self._store.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def _is_dropped(self, run: str) -> bool:
        with suppress(Unavailable):
            if request := await self._jobs.unsettled_request(run):
                principal = request.principal.restored() if request.principal else None
                thread = thread_key(principal, request.thread) if request.thread else None
                return await (await self._connected()).has_dropped(run, thread)
        return False

    async def _signalled(self, request: ApprovalRequest) -> ApprovalRequest:
        with suppress(Unavailable):  # the step is stored, so a worker will send the signal
            await (await self._connected()).wake(root_of(request.run))
            await self._jobs.mark_signalled(request.call)
        return request

    async def _connected(self) -> Temporal:
        if self._temporal is None:
            self._temporal = Temporal(await connect(self._address), *await self._jobs.deployment())
        return self._temporal
