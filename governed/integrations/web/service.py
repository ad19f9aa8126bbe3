"""`Service`: one agent's runs as a surface offers them, each to its own principal alone."""

from __future__ import annotations

import asyncio
import json
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import aclosing, contextmanager, suppress
from dataclasses import replace
from typing import Any

from governed.agent import Agent, Result
from governed.agent.definition import compiled
from governed.agent.run_events import Event
from governed.errors import InputError, RefusedError, StateError
from governed.formats.text import quoted
from governed.integrations.web.lost_runs import as_it_stands
from governed.policy.principal import Principal, owner_of
from governed.runtime import Handle, Runtime
from governed.runtime.approvals.life import WAITING
from governed.runtime.engine.abandoning import abandon
from governed.runtime.engine.pacing import Stream
from governed.runtime.engine.served_results import as_served, reason_of
from governed.runtime.runtime import RunOptions, engine_of
from governed.runtime.state.results import ResultPage, Served, StoredResult

Deps = Callable[[Principal], Any]

_CANCEL_SECONDS = 10  # for another replica to stop a run


class NoSuchRun(InputError):
    """Another's run gets the same answer as one that never was."""

    def __init__(self, run_id: str) -> None:
        super().__init__(f"you have no run {quoted(run_id, 80)}")


class Service:
    """`surface` names a kind of server whose paused runs a `Carrier` takes on."""

    def __init__(self, agent: Agent[Any, Any], runtime: Runtime, deps: Deps | None = None, surface: str = "") -> None:
        self.engine = engine_of(runtime)
        self.engine.accept(agent, None)
        self.agent = agent
        self.runtime = runtime
        self.surface = surface
        self._deps = deps
        self._followers: dict[asyncio.Queue[Event], str] = {}  # each with its run

    # Starting.

    def options(self, principal: Principal | None, thread: str | None, skill: str | None) -> RunOptions:
        return {"principal": principal, "thread": thread, "skill": skill, "deps": self._deps_of(principal)}

    def start(self, input: Any, options: RunOptions, task: str = "", stream: Stream | None = None) -> Handle[Any]:
        checked = self.engine.accept(self.agent, options.get("skill"))
        extensions, listeners = ([stream], [stream.hear]) if stream else ([], [])
        order = self.engine.order(checked, checked.input.check(input), options, extensions, listeners)
        return self.engine.start(replace(order, served=self._served(task)))

    async def stream(self, input: Any, options: RunOptions, task: str = "") -> AsyncGenerator[Event, None]:
        """A child's text and its ending are its parent's business, so only the root's events come out."""
        stream = Stream()
        handle = self.start(input, options, task, stream)
        async with aclosing(stream.follow(handle)) as events:
            async for event in events:
                if event.run_id == handle.run_id:
                    yield event

    # After a pause.

    async def check_owner(self, run_id: str, principal: Principal | None) -> None:
        """For a run that is paused or was interrupted, by its journal."""
        try:
            header = (await self.engine.read_history(run_id)).header
        except InputError:
            raise NoSuchRun(run_id) from None
        if (header.owner, header.agent) != (owner_of(principal), self.agent.name):
            raise NoSuchRun(run_id)

    async def resume(self, run_id: str, principal: Principal | None, accept: str | None = None) -> Result[Any]:
        await self.check_owner(run_id, principal)
        return await self.carry(run_id, principal, accept)

    def carry(self, run_id: str, principal: Principal | None, accept: str | None = None) -> Handle[Any]:
        """The caller knows whose run it is. Its `deps` are made anew."""
        return self.engine.resume(self.agent, run_id, self._deps_of(principal), accept, [self._tell], self._served())

    async def go_on(self, run_id: str, principal: Principal, accept: str | None = None) -> None:
        """Resume it, unless it has gone on by itself. Returns once it has ended or paused again."""
        while running := self.engine.scheduler().runs.get(run_id):
            await asyncio.wait([running])
        try:
            reason_of(await self.resume(run_id, principal, accept))
        except (NoSuchRun, RefusedError):
            if running := self.engine.scheduler().runs.get(run_id):
                await asyncio.wait([running])
                return
            stored = await self.stored(run_id, principal)
            if stored is None or stored.status == "paused" or stored.resumable:
                raise

    async def cancel(self, run_id: str, principal: Principal) -> None:
        """A run that is under way, here or on another replica. Returns once it has stopped."""
        if running := self.engine.scheduler().runs.get(run_id):
            running.cancel()
            await asyncio.wait([running])
            return
        await self.engine.store.results.ask_to_cancel(run_id)
        for _ in range(_CANCEL_SECONDS * 10):
            if (stored := await self.stored(run_id, principal)) is None or stored.status != "running":
                return
            await asyncio.sleep(0.1)
        raise RefusedError("the replica that carries the run has been asked to stop it, and hasn't yet")

    async def abandon(self, run_id: str, principal: Principal) -> None:
        engine = self.engine
        if pausing := engine.scheduler().runs.get(run_id):  # and about to let go of its journal
            await asyncio.wait([pausing])
        ending = abandon(
            engine.services(), compiled(self.agent), run_id, principal.id, keep_journal=engine.keeps_journals
        )
        await asyncio.shield(ending)

    @contextmanager
    def following(self, run_id: str) -> Iterator[asyncio.Queue[Event]]:
        """The events of the run's later attempts in this process."""
        events: asyncio.Queue[Event] = asyncio.Queue()
        self._followers[events] = run_id
        try:
            yield events
        finally:
            del self._followers[events]

    # How a run stands.

    async def waiting(self, run_id: str) -> list[str]:
        return [case.call for case in await self.engine.broker.of_run(run_id) if case.state is WAITING]

    async def stored(self, run_id: str, principal: Principal) -> StoredResult | None:
        found = await self.engine.store.results.of_run(run_id)
        if found is None or (found.owner, found.agent) != (owner_of(principal), self.agent.name):
            return None
        return await as_it_stands(found, self.engine)

    async def of_task(self, task: str, principal: Principal) -> StoredResult | None:
        found = await self.engine.store.results.of_task(owner_of(principal), self.agent.name, task)
        return await as_it_stands(found, self.engine) if found else None

    async def of_owner(self, principal: Principal, most: int, after: int | None = None) -> ResultPage:
        page = await self.engine.store.results.of_owner(owner_of(principal), self.agent.name, most, after)
        return ResultPage([await as_it_stands(each, self.engine) for each in page.results], page.next)

    async def is_paused(self, run_id: str) -> bool:
        """Although its task may not have ended yet."""
        stored = await self.engine.store.results.of_run(run_id)
        return stored is not None and stored.status == "paused"

    async def has_paused(self, run_id: str) -> bool:
        """Now or earlier."""
        return any(case.can_pause for case in await self.engine.broker.of_run(run_id))

    async def ended(self, result: Result[Any], principal: Principal) -> StoredResult:
        """As the state has it. Only a failed run's result doesn't tell all, and its state may be what failed."""
        served = self.as_served(result, principal)
        if result.status == "failed":
            with suppress(StateError):
                stored = await self.stored(result.run_id, principal)
                return stored if stored and stored.status == "failed" else served
        return served

    def as_served(self, result: Result[Any], principal: Principal) -> StoredResult:
        reason_of(result)  # which logs a failure
        return as_served(result, compiled(self.agent), owner_of(principal), Served(self.surface))

    def output(self, result: Result[Any]) -> Any:
        """As JSON data."""
        return json.loads(as_served(result, compiled(self.agent), "", Served(self.surface)).output or "null")

    def _served(self, task: str = "") -> Served | None:
        return Served(self.surface, task) if self.surface else None

    def _tell(self, event: Event) -> None:
        for events, run_id in self._followers.items():
            if run_id == event.run_id:
                events.put_nowait(event)

    def _deps_of(self, principal: Principal | None) -> Any:
        return self._deps(principal) if self._deps and principal else None
