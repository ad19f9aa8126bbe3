"""`Engine`: what stands behind a `Runtime`. It checks orders and launches them, for it and each integration."""

from __future__ import annotations

import asyncio
from collections.abc import Coroutine, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypedDict

from governed.agent.definition import AnyAgent, CompiledAgent, compiled
from governed.agent.result import Result
from governed.errors import InputError, LedgerError, RefusedError, StateError, suggest
from governed.formats.text import inert
from governed.ledger.recorder import Recorder
from governed.policy.principal import Principal, owner_of
from governed.runtime.approvals.run_approvals import Asking
from governed.runtime.engine.call_context import call_contexts
from governed.runtime.engine.listeners import Listener, broadcaster, listeners_of
from governed.runtime.engine.live import Extension
from governed.runtime.engine.reconciling import reconciled
from governed.runtime.engine.reporting import Reporter
from governed.runtime.engine.root import RootRun, check_resumable
from governed.runtime.engine.run_order import RunOrder, Services, new_run_id
from governed.runtime.engine.scheduler import RunScheduler
from governed.runtime.engine.workspaces import PathName, Workspaces
from governed.runtime.handle import Handle
from governed.runtime.notices.notifier import Notifier
from governed.runtime.operating.controls import Controls
from governed.runtime.quotas import Accounts, PrincipalAccount
from governed.runtime.state.journal_state import JournalState
from governed.runtime.state.results import Served
from governed.runtime.state.run_states import RunState
from governed.runtime.state.store import Store

if TYPE_CHECKING:
    from governed.runtime.operating.reviewed_only import ReviewedOnly


class Closed(RefusedError):
    def __init__(self) -> None:
        super().__init__("this runtime has been closed")


class RunOptions(TypedDict, total=False):
    principal: Principal | None  # whom the run is for
    deps: Any  # becomes `ctx.deps`, and is never stored
    thread: str | None  # a conversation to go on with. Each principal has threads of their own.
    workspace: PathName | None
    skill: str | None  # instead of routing
    subjects: Iterable[str | int] | str | int | None  # whom it is about, for erasure


class Engine:
    def __init__(
        self,
        *,
        recorder: Recorder,
        store: Store,
        asking: Asking,
        notifier: Notifier,
        controls: Controls,
        workspaces: Workspaces,
        pinned: set[str] | None,
        reviewed: ReviewedOnly | None,
        listeners: list[Listener],
        concurrency: int | None,
        accounts: Accounts | None,
        keeps_journals: bool,
    ) -> None:
        self.recorder = recorder
        self.store = store
        self.asking = asking
        self.broker = asking.broker
        self.notifier = notifier
        self.controls = controls
        self.workspaces = workspaces
        self.listeners = listeners
        self.concurrency = concurrency
        self.keeps_journals = keeps_journals
        self.is_closed = False
        self._pinned = pinned
        self._reviewed = reviewed
        self._accounts = accounts
        self._schedulers: dict[asyncio.AbstractEventLoop, RunScheduler] = {}

    def accept(self, agent: AnyAgent, skill: str | None = None) -> CompiledAgent:
        """Raises unless this runtime may run the agent now."""
        if self.is_closed:
            raise Closed
        checked = check_agent(agent, skill)
        if self._pinned is not None and checked.manifest.hash not in self._pinned:
            message = f"{checked.name} compiles to the manifest {checked.manifest.hash}, which isn't a pinned one"
            raise RefusedError(message, "See what changed with `governed manifest verify`.")
        if self._reviewed:
            self._reviewed.admit(checked.manifest, self.recorder)
        return checked

    def order(
        self,
        agent: CompiledAgent,
        input: Any,
        options: RunOptions,
        extensions: Sequence[Extension] = (),
        listeners: Sequence[Listener] = (),
    ) -> RunOrder:
        """`input` is checked already. `extensions` and `listeners` are for this run alone."""
        principal, thread = options.get("principal"), options.get("thread")
        check_owner(principal, thread)
        extensions = [*extensions, *self.controls.for_run(agent, owner_of(principal), options.get("subjects"))]
        if listeners := [*self.listeners, *listeners_of(agent), *listeners]:
            extensions = [*extensions, Reporter(broadcaster(listeners, self.scheduler().listening))]
            extensions += call_contexts(listeners)
        return RunOrder(
            agent=agent,
            input=input,
            skill=options.get("skill"),
            principal=principal,
            thread=thread,
            workspace=self.workspaces.for_run(agent, options.get("workspace"), principal),
            deps=options.get("deps"),
            account=PrincipalAccount(self._accounts, owner_of(principal)) if self._accounts else None,
            extensions=extensions,
        )

    def order_again(
        self, agent: AnyAgent, history: JournalState, deps: Any, listeners: Sequence[Listener] = ()
    ) -> RunOrder:
        """The order that a journal's run began with."""
        header = history.header
        checked = self.accept(agent, header.skill)
        options = RunOptions(
            principal=header.principal.restored() if header.principal else None,
            thread=header.thread,
            workspace=header.workspace,
            skill=header.skill,
            deps=deps,
        )
        order = self.order(checked, checked.input.restore(header.input, header.member), options, (), listeners)
        return replace(order, served=header.served)

    def start(self, order: RunOrder) -> Handle[Any]:
        if order.account:
            order.account.admit()
        run_id = new_run_id()
        root = RootRun(self.services(), order, JournalState(run_id))
        return self._launch(order.agent, run_id, order.thread, self._run_and_release(root))

    def resume(
        self,
        agent: AnyAgent,
        run_id: str,
        deps: Any,
        accept: str | None,
        listeners: Sequence[Listener] = (),
        served: Served | None = None,
    ) -> Handle[Any]:
        """`served` is for a run that no server has carried until now."""
        checked = self.accept(agent)
        if accept is None and self.asking.carries_over:
            accept = checked.manifest.hash
        return self._launch(checked, run_id, None, self._resume(agent, run_id, deps, accept, listeners, served))

    async def run_in_turn(self, root: RootRun, *, keep_journal: bool) -> Result[Any]:
        async with self.scheduler().admitted(root.order.thread_key):
            return await root.run(keep_journal=keep_journal)

    def cancel(self, run_id: str) -> bool:
        for loop, scheduler in list(self._schedulers.items()):
            if task := scheduler.runs.get(run_id):
                loop.call_soon_threadsafe(task.cancel)
                return True
        return False

    async def read_history(self, run_id: str) -> JournalState:
        return JournalState(run_id, await self.store.read_journal(run_id))

    def services(self) -> Services:
        scheduler = self.scheduler()
        return Services(self.recorder, self.store, self.asking, scheduler.connections, scheduler.suspending)

    def scheduler(self) -> RunScheduler:
        """That of the present event loop."""
        loop = asyncio.get_running_loop()
        if loop not in self._schedulers:
            for closed in [each for each in list(self._schedulers) if each.is_closed()]:
                self._schedulers.pop(closed, None)
            self.notifier.start()
            self._schedulers[loop] = RunScheduler(self.store, self.concurrency)
        return self._schedulers[loop]

    async def drain(self, timeout: float | None, suspend: bool) -> None:
        """Take no new run, and see those under way to an end. The state and the ledger stay open."""
        self.is_closed = True
        for loop, scheduler in list(self._schedulers.items()):
            if loop is asyncio.get_running_loop():
                await scheduler.drain(timeout, suspend)
            elif loop.is_running():
                await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(scheduler.drain(timeout, suspend), loop))

    async def aclose(self, timeout: float | None, suspend: bool) -> None:
        try:
            await self.drain(timeout, suspend)
        finally:
            self._schedulers.clear()
            await self.notifier.aclose()
            with suppress(StateError, LedgerError):  # the next start then reads more of the ledger
                await self.controls.aclose()
            await self.store.aclose()
            self.recorder.close()

    def _launch(
        self, agent: CompiledAgent, run_id: str, thread: str | None, work: Coroutine[Any, Any, Result[Any]]
    ) -> Handle[Any]:
        task = self.scheduler().launch(run_id, work)
        return Handle(task, Result(run_id, "cancelled", agent=agent.name, manifest=agent.manifest.hash, thread=thread))

    async def _run_and_release(self, root: RootRun) -> Result[Any]:
        try:
            return await self.run_in_turn(root, keep_journal=self.keeps_journals)
        finally:
            await root.release(keep_journal=self.keeps_journals)

    async def _resume(
        self,
        agent: AnyAgent,
        run_id: str,
        deps: Any,
        accept: str | None,
        listeners: Sequence[Listener],
        served: Served | None,
    ) -> Result[Any]:
        journal, rows = await self.store.claim_journal(run_id)
        try:
            history = JournalState(run_id, rows)
            check_resumable(history, compiled(agent), accept)
            await self.controls.restore_check.check_resumable(history)
            order = self.order_again(agent, history, deps, listeners)
            order = replace(order, served=order.served or served)
            if history.state_of(run_id) is RunState.INTERRUPTED and not self.store.shared:  # else see `handover`
                history = await reconciled(history, journal, self.recorder, self.store.counters)
        except BaseException:
            await journal.release(keep=True)
            raise
        return await self._run_and_release(RootRun(self.services(), order, history, journal))


def check_agent(agent: object, skill: str | None) -> CompiledAgent:
    if not isinstance(agent, AnyAgent):
        raise InputError(f"expected an Agent, not {agent!r:.60}")
    checked = compiled(agent)
    if skill is not None and skill not in checked.routes:
        raise InputError(f"{checked.name} has no skill `{inert(skill)}`", suggest(skill, checked.routes))
    return checked


def check_owner(principal: Principal | None, thread: str | None) -> None:
    if not isinstance(principal, Principal | None):
        raise InputError(f"the principal must be a Principal, not {type(principal).__name__}")
    if thread is not None and not (isinstance(thread, str) and 0 < len(thread) <= 512 and thread.isprintable()):
        raise InputError("a thread's name must be printable text of 1 to 512 characters")
