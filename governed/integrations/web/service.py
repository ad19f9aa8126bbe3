"""`Service`: one agent's runs as a surface offers them, each to its own principal alone."""

from __future__ import annotations

import asyncio
import json
import logging
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import Any

from governed.agent import Agent, Result
from governed.agent.definition import compiled
from governed.agent.run_events import Event
from governed.errors import GovernedError, InputError
from governed.formats.text import inert, quoted
from governed.guard import ApprovalRequest
from governed.policy.principal import Principal, owner_of
from governed.runtime import Runtime
from governed.runtime.runtime import RunOptions, engine_of

Deps = Callable[[Principal], Any]

RUNS_KEPT = 1_000  # how many of each principal's runs a surface remembers

_log = logging.getLogger("governed")


class NoSuchRun(InputError):
    """Another's run gets the same answer as one that never was."""

    def __init__(self, run_id: str) -> None:
        super().__init__(f"you have no run {quoted(run_id, 80)}")


class Service:
    def __init__(self, agent: Agent[Any, Any], runtime: Runtime, deps: Deps | None = None) -> None:
        engine_of(runtime).accept(agent, None)
        self.agent, self.runtime, self._deps = agent, runtime, deps

    def options(self, principal: Principal | None, thread: str | None, skill: str | None) -> RunOptions:
        return {"principal": principal, "thread": thread, "skill": skill, "deps": self._deps_of(principal)}

    async def stream(self, input: Any, options: RunOptions) -> AsyncGenerator[Event, None]:
        """A child's text and its ending are its parent's business, so only the root's events come out."""
        root = None
        async with aclosing(self.runtime.stream(self.agent, input, **options)) as events:
            async for event in events:
                root = root or event.run_id
                if event.run_id == root:
                    yield event

    async def check_owner(self, run_id: str, principal: Principal | None) -> None:
        """For a run that is paused or was interrupted, by its journal."""
        try:
            header = (await engine_of(self.runtime).read_history(run_id)).header
        except InputError:
            raise NoSuchRun(run_id) from None
        if (header.owner, header.agent) != (owner_of(principal), self.agent.name):
            raise NoSuchRun(run_id)

    async def resume(self, run_id: str, principal: Principal | None) -> Result[Any]:
        await self.check_owner(run_id, principal)
        return await self.runtime.resume(self.agent, run_id, deps=self._deps_of(principal))

    async def waiting(self, run_id: str) -> list[ApprovalRequest]:
        return [request for request in await self.runtime.approvals() if root_of(request) == run_id]

    async def abandon(self, run_id: str) -> None:
        """Withdraw a paused run's questions, so that nobody approves a call that is no longer wanted."""
        await asyncio.shield(engine_of(self.runtime).store.drop_requests(run_id))

    def output(self, result: Result[Any]) -> Any:
        """As JSON data."""
        if result.status != "completed":
            return None
        text = compiled(self.agent).output.text(result.output)
        return text if compiled(self.agent).output.schema is None else json.loads(text)

    def _deps_of(self, principal: Principal | None) -> Any:
        return self._deps(principal) if self._deps and principal else None


def reason_of(result: Result[Any]) -> str:
    """A failure's text may hold anything, so it goes to the operator's log, and the caller gets its kind."""
    if result.status != "failed":
        return result.reason
    _log.error("run %s failed: %s", result.run_id, inert(result.reason))
    return f"The run failed with {type(result.error or GovernedError('')).__name__}. The server's log says why."


def root_of(request: ApprovalRequest) -> str:
    """A child's id starts with its root's."""
    return request.run.partition(".")[0].partition("-")[0]
