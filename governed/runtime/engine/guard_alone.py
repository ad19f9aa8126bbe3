"""A run whose loop belongs to someone else, who brings each call to the guard."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

from governed.agent import Agent
from governed.agent.loop.seam import AgentRun
from governed.agent.result import Pause
from governed.errors import ToolError
from governed.guard import Guard
from governed.guard.execution import Fail, Halt
from governed.policy.arguments import USER
from governed.runtime.engine.runner import Conduct, uninterrupted
from governed.runtime.engine.tree import Tree
from governed.tools.context import Context


@asynccontextmanager
async def guarding(tree: Tree, agent: Agent[Any, Any], skill: str | None, typed: str) -> AsyncIterator[Guard]:
    if tree.account:
        tree.account.admit()
    scope = tree.scope(agent, tree.root)
    conduct = Conduct(tree, agent, scope, None, skill)
    scope.host = _Contained(conduct.run)
    scope.tally.trust(USER, typed)
    conduct.begin(typed, {})
    result = None
    try:
        yield conduct.effects.guard
        result = conduct.result("completed")
    except asyncio.CancelledError:
        raise
    except Exception as error:
        result = conduct.stopped_by(error)
        raise
    finally:
        await conduct.close_guard()
        conduct.end(result or conduct.result("cancelled"))
        if tree.waiting:
            await uninterrupted(tree.store.drop_requests(tree.root))


class _Contained:
    """There is no run of ours for a child to end or pause, so what would do that is the tool's error."""

    def __init__(self, run: AgentRun) -> None:
        self._run = run

    async def call_from(self, context: Context, tool: str, arguments: Mapping[str, Any] | str) -> Any:
        raise ToolError("Make the call with `guard.call`.")

    async def run_from(self, context: Context, agent: Any, input: Any, capture: bool, ephemeral: bool) -> Any:
        try:
            return await self._run.run_from(context, agent, input, capture, ephemeral)
        except Pause:
            raise ToolError(f"{agent.name} made a call that needs approval, and got no answer.") from None
        except Halt as signal:
            raise ToolError(
                f"{agent.name} didn't finish: {signal.error if isinstance(signal, Fail) else signal}"
            ) from None
