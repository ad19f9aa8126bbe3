"""A run whose loop belongs to someone else, who brings each call to the guard."""

from __future__ import annotations

from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from typing import Any

from governed.agent.loop.seam import AgentRun
from governed.agent.result import Pause
from governed.errors import GovernedError, ToolError
from governed.guard import Guard
from governed.guard.signals import EndRun, Fail
from governed.guard.tally import Tally
from governed.policy.arguments import USER
from governed.runtime.engine.deps import opened
from governed.runtime.engine.journalled import NO_JOURNAL
from governed.runtime.engine.run_order import RunOrder, Services, grow_tree, new_run_id
from governed.runtime.engine.runner import Runner, uninterrupted
from governed.runtime.state.journal_state import JournalState
from governed.tools.context import Context


@asynccontextmanager
async def guard_alone(services: Services, order: RunOrder) -> AsyncIterator[Guard]:
    """The order's input is what the user typed."""
    async with AsyncExitStack() as resources:
        order = replace(order, deps=await opened(order.deps, resources))
        yield await resources.enter_async_context(_guarding(services, order))


@asynccontextmanager
async def _guarding(services: Services, order: RunOrder) -> AsyncIterator[Guard]:
    if order.account:
        order.account.admit()
    tally = Tally(sources={USER: [order.input]})
    tree = grow_tree(services, order, JournalState(new_run_id()), tally, can_pause=False)
    runner = Runner(tree, order.agent, tree.root_scope(order.agent), lane=None)
    run, guard = runner.open(NO_JOURNAL)
    await runner.prepare()
    runner.begin(order.input)
    result = None
    try:
        yield Guard(guard, _ContainedHost(run), order.skill)
        result = runner.result("completed")
    except Exception as error:
        result = runner.stopped_by(error)
        raise
    finally:
        await runner.close(guard)
        result = result or runner.result("cancelled")
        try:
            if tree.approvals.has_cases:
                await uninterrupted(tree.approvals.end(result.status))
        finally:
            runner.end(result)


class _ContainedHost:
    """There is no run of ours for a child to end or pause, so what would do that is the tool's error."""

    def __init__(self, run: AgentRun) -> None:
        self._run = run

    async def call_from(self, context: Context, tool: str, arguments: Mapping[str, Any] | str) -> Any:
        raise ToolError("Make the call with `guard.call`.")

    async def run_from(
        self, context: Context, tool: str | None, agent: Any, input: Any, capture: bool, ephemeral: bool
    ) -> Any:
        try:
            return await self._run.run_from(context, tool, agent, input, capture, ephemeral)
        except Pause:
            raise ToolError(f"{agent.name} made a call that needs approval, and got no answer.") from None
        except EndRun as signal:
            cause = signal.error if isinstance(signal, Fail) else signal
            told = cause if isinstance(cause, GovernedError | EndRun) else type(cause).__name__
            raise ToolError(f"{agent.name} didn't finish: {told}") from None
