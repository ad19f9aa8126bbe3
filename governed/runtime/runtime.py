"""`Runtime`: where agents run."""

from __future__ import annotations

import asyncio
import os
import re
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterable
from contextlib import AbstractAsyncContextManager, aclosing
from dataclasses import replace
from typing import Any, Self, TypedDict, TypeVar, Unpack

from governed.agent import Agent, Result
from governed.agent.run_events import Event
from governed.errors import InputError, RefusedError, missing_extra, suggest
from governed.formats.text import inert
from governed.guard import Approval, ApprovalRequest, Guard
from governed.ledger import Ledger
from governed.ledger.ledger import recorder_of
from governed.manifest import Manifest
from governed.models.messages import Message
from governed.policy.principal import Principal
from governed.runtime.approvals.broker import ApprovalBroker, Approver
from governed.runtime.blocking import wait_for
from governed.runtime.dry_run.replay import Replay, replay
from governed.runtime.engine.guard_alone import guarding
from governed.runtime.engine.listeners import Listener, broadcaster, listeners_of
from governed.runtime.engine.root import Root, check_resumable, recover
from governed.runtime.engine.scheduler import RunScheduler
from governed.runtime.engine.tree import Tree
from governed.runtime.engine.workspaces import FOLDER, Workspaces
from governed.runtime.handle import Handle, Stream
from governed.runtime.quotas import Accounts, PrincipalAccount, Quota
from governed.runtime.state.journal_state import JournalState
from governed.runtime.state.sqlite.store import SqliteStore
from governed.runtime.state.store import Row, Store

In = TypeVar("In")
Out = TypeVar("Out")
PathName = str | os.PathLike[str]


class RunOptions(TypedDict, total=False):
    principal: Principal | None  # whom the run is for
    deps: Any  # becomes `ctx.deps`, and is never stored
    thread: str | None  # a conversation to go on with. Each principal has threads of their own.
    workspace: PathName | None
    skill: str | None  # instead of routing


class Runtime:
    """The ledger and the state default to folders under `.governed/`. With `manifests`, any other hash is refused.

    `state` may also be the URL of a PostgreSQL database that replicas share.

    `approver` is asked about each call that needs approval. Without one, or when it returns None, the run pauses.
    """

    def __init__(
        self,
        *,
        ledger: Ledger | PathName | None = None,
        workspace: PathName = ".",
        state: PathName | None = None,
        manifests: Iterable[Manifest | PathName] | None = None,
        approver: Approver | None = None,
        listeners: Iterable[Listener] | Listener = (),
        concurrency: int | None = None,
        quota: Quota | None = None,
        keep_journals: bool = False,
    ) -> None:
        if concurrency is not None and concurrency < 1:
            raise InputError("concurrency must be at least 1")
        self.ledger = ledger if isinstance(ledger, Ledger) else Ledger(ledger or os.path.join(FOLDER, "ledger"))
        self._workspace = os.path.abspath(os.path.expanduser(workspace))
        self._store = open_store(state)
        self._root = _kind_of_root(self._store)
        pins = [manifests] if isinstance(manifests, Manifest | str | os.PathLike) else [*(manifests or ())]
        files = [os.path.abspath(each) for each in pins if not isinstance(each, Manifest)]
        hashes = {(each if isinstance(each, Manifest) else Manifest.load(each)).hash for each in pins}
        self._pinned = None if manifests is None else hashes
        self._sites = Workspaces(
            [*recorder_of(self.ledger).secrets(), *self._store.secrets()], [str(self.ledger.folder), *files]
        )
        self._desk = ApprovalBroker(self._store, approver)
        self._listeners = [listeners] if callable(listeners) else list(listeners)
        self._concurrency = concurrency
        self._accounts = quota and Accounts(quota)
        self._keep_journals = keep_journals
        self._traffic: dict[asyncio.AbstractEventLoop, RunScheduler] = {}
        self._closed = False

    async def run(self, agent: Agent[In, Out], input: In, **options: Unpack[RunOptions]) -> Result[Out]:
        """However the run ends, its `Result` says so. Only a run that can't start raises."""
        return await self.spawn(agent, input, **options)

    def run_sync(self, agent: Agent[In, Out], input: In, **options: Unpack[RunOptions]) -> Result[Out]:
        return wait_for(self.run(agent, input, **options))

    def spawn(self, agent: Agent[In, Out], input: In, **options: Unpack[RunOptions]) -> Handle[Out]:
        """Start a run in the background."""
        return self._spawn(agent, input, options, None)

    async def stream(
        self, agent: Agent[In, Any], input: In, **options: Unpack[RunOptions]
    ) -> AsyncGenerator[Event, None]:
        """Each event as it happens; the last holds the `Result`. Leaving early cancels the run."""
        stream = Stream()
        async with aclosing(stream.follow(self._spawn(agent, input, options, stream))) as events:
            async for event in events:
                yield event

    async def resume(
        self, agent: Agent[Any, Out], run_id: str, *, deps: Any = None, accept: str | None = None
    ) -> Result[Out]:
        """Carry on after a pause or a crash. If the agent's manifest has changed, `accept` must name the new hash."""
        self._check(agent, None)
        return await self._launch(agent, run_id, None, self._resume(agent, run_id, deps, accept))

    async def replay(self, agent: Agent[Any, Any], run_id: str, *, deps: Any = None) -> Replay:
        """Where a run whose journal was kept would differ under this agent. No model is asked, and no tool is run."""
        past = JournalState.read(run_id, await self._store.read_journal(run_id))
        self._check(agent, past.header["skill"])
        tree = self._tree(agent, JournalState(run_id), options_of(past.header) | {"deps": deps}, None)
        return await replay(replace(tree, account=None), past, agent)  # nothing runs, so nothing is charged

    def guard(
        self,
        agent: Agent[Any, Any],
        *,
        principal: Principal | None = None,
        deps: Any = None,
        workspace: PathName | None = None,
        skill: str | None = None,
        input: str = "",
    ) -> AbstractAsyncContextManager[Guard]:
        """The guard alone, as one run, for someone else's loop. `input` is what the user typed, for `from: user`."""
        self._check(agent, skill)
        tree = self._tree(
            agent, JournalState(new_id()), {"principal": principal, "deps": deps, "workspace": workspace}, None
        )
        return guarding(tree, agent, skill, input)

    def cancel(self, run_id: str) -> bool:
        """False if no such run is under way here."""
        for loop, traffic in list(self._traffic.items()):
            if task := traffic.runs.get(run_id):
                loop.call_soon_threadsafe(task.cancel)
                return True
        return False

    async def approvals(self) -> list[ApprovalRequest]:
        """The calls that wait for an answer, oldest first."""
        return await self._desk.waiting()

    async def answer(self, call: str, approval: Approval) -> ApprovalRequest:
        """Store an answer, which the run uses when it is resumed. Raises `InputError` if it doesn't count."""
        return await self._desk.answer(call, approval)

    async def approve(self, call: str, *, by: Principal | str) -> ApprovalRequest:
        return await self.answer(call, Approval(True, by))

    async def reject(self, call: str, *, by: Principal | str, reason: str = "") -> ApprovalRequest:
        return await self.answer(call, Approval(False, by, reason))

    async def history(self, thread: str, *, principal: Principal | None = None) -> list[Message]:
        check_owner(principal, thread)
        turns = await self._store.turns((principal.id if principal else "", thread))
        return [message for turn in turns for message in turn.lanes.get("", ())]

    def listen(self, listener: Listener) -> Callable[[], None]:
        """Tell the listener of every event of the runs that start from now on. Returns a function that stops that."""
        self._listeners.append(listener)
        return lambda: self._listeners.remove(listener)

    async def aclose(self, timeout: float | None = None) -> None:
        """Take no new run, wait for those under way, cancel any that outlast `timeout`, and close the ledger."""
        self._closed = True
        try:
            for loop, traffic in list(self._traffic.items()):
                if loop is asyncio.get_running_loop():
                    await traffic.drain(timeout)
                elif loop.is_running():
                    await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(traffic.drain(timeout), loop))
        finally:
            self._traffic.clear()
            await self._store.aclose()
            self.ledger.close()

    def close(self, timeout: float | None = None) -> None:
        wait_for(self.aclose(timeout))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, failure: object, *_: object) -> None:
        await self.aclose(0 if failure else None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self.close(0 if failure else None)

    def _check(self, agent: Agent[Any, Any], skill: str | None) -> None:
        if self._closed:
            raise RefusedError("this runtime has been closed")
        check_agent(agent, skill)
        if self._pinned is not None and agent.manifest().hash not in self._pinned:
            message = f"{agent.name} compiles to the manifest {agent.manifest().hash}, which isn't a pinned one"
            raise RefusedError(message, "See what changed with `governed manifest verify`.")

    def _here(self) -> RunScheduler:
        loop = asyncio.get_running_loop()
        if loop not in self._traffic:
            for closed in [each for each in list(self._traffic) if each.is_closed()]:
                self._traffic.pop(closed, None)
            self._traffic[loop] = RunScheduler(self._store, self._concurrency)
        return self._traffic[loop]

    def _tree(self, agent: Agent[Any, Any], past: JournalState, options: RunOptions, stream: Stream | None) -> Tree:
        principal, thread, traffic = options.get("principal"), options.get("thread"), self._here()
        check_owner(principal, thread)
        site = self._sites.site(agent, options.get("workspace") or self._workspace)
        emit = broadcaster(
            [*self._listeners, *listeners_of(agent), *([stream.emit] if stream else ())], traffic.listening
        )
        salt = bytes.fromhex(past.header["salt"]) if past.rows else os.urandom(16)
        tree = Tree(
            past.root,
            self.ledger,
            self._store,
            self._desk,
            traffic.connections,
            site,
            principal,
            options.get("deps"),
            salt,
            past,
            emit,
            PrincipalAccount(self._accounts, principal.id if principal else "") if self._accounts else None,
        )
        tree.thread, tree.pace = thread, stream.pace if stream else None
        return tree

    def _spawn(self, agent: Agent[Any, Out], input: Any, options: RunOptions, stream: Stream | None) -> Handle[Out]:
        if unknown := options.keys() - RunOptions.__annotations__.keys():
            raise InputError(f"a run has no option `{min(unknown)}`", suggest(min(unknown), RunOptions.__annotations__))
        self._check(agent, skill := options.get("skill"))
        tree = self._tree(agent, JournalState(new_id()), options, stream)
        root = self._root(tree, agent, agent._input.check(input), skill)
        if tree.account:
            tree.account.admit()
        return self._launch(agent, tree.root, tree.thread, self._conduct(tree, root))

    def _launch(
        self, agent: Agent[Any, Out], run_id: str, thread: str | None, work: Coroutine[Any, Any, Result[Out]]
    ) -> Handle[Out]:
        runs = self._here().runs
        if run_id in runs:
            work.close()
            raise RefusedError(f"run {run_id} is going on already")
        runs[run_id] = task = asyncio.create_task(work)
        task.add_done_callback(lambda _: runs.pop(run_id))
        return Handle(
            task, Result(run_id, "cancelled", agent=agent.name, manifest=agent.manifest().hash, thread=thread)
        )

    async def _conduct(self, tree: Tree, root: Root) -> Result[Any]:
        try:
            return await self._in_turn(tree, root, self._keep_journals)
        finally:
            if tree.journal:
                await tree.journal.release(keep=root.can_resume or self._keep_journals)

    async def _in_turn(self, tree: Tree, root: Root, keep_journal: bool) -> Result[Any]:
        async with self._here().admitted(tree.thread_key):
            return await root.conduct(keep_journal)

    async def _resume(self, agent: Agent[Any, Any], run_id: str, deps: Any, accept: str | None) -> Result[Any]:
        journal, rows = await self._store.claim_journal(run_id)
        try:
            past = JournalState.read(run_id, rows)
            check_resumable(past, agent, accept)
            header = past.header
            self._check(agent, header["skill"])
            tree = self._tree(agent, past, options_of(header) | {"deps": deps}, None)
            tree.journal = journal
            root = self._root(tree, agent, agent._input.restore(header["input"], header.get("member")), header["skill"])
            await recover(tree)
        except BaseException:
            await journal.release(keep=True)
            raise
        return await self._conduct(tree, root)


def open_store(state: PathName | None) -> Store:
    if not is_url(state):
        return SqliteStore(state or os.path.join(FOLDER, "state"))
    from governed.runtime.state.postgres.url import DatabaseUrl

    address = DatabaseUrl(str(state))
    try:
        from governed.runtime.state.postgres.store import PostgresStore
    except ModuleNotFoundError:
        raise missing_extra("postgres", "state in PostgreSQL") from None
    return PostgresStore(address)


def is_url(state: PathName | None) -> bool:
    """Or a try at one. As a folder's name, its password would go into the ledger."""
    return bool(state and re.search(r"^\W*[\w+:]{2,}:[/\\]|^postgres(ql)?:|\bpassword\s*=", os.fspath(state), re.I))


def _kind_of_root(store: Store) -> type[Root]:
    if not store.shared:
        return Root
    from governed.runtime.engine.handover import SharedRoot

    return SharedRoot


def check_agent(agent: Agent[Any, Any], skill: str | None) -> None:
    if not isinstance(agent, Agent):
        raise InputError(f"expected an Agent, not {agent!r:.60}")
    if skill is not None and skill not in agent._routes:
        raise InputError(f"{agent.name} has no skill `{inert(skill)}`", suggest(skill, agent._routes))


def check_owner(principal: Principal | None, thread: str | None) -> None:
    if not isinstance(principal, Principal | None):
        raise InputError(f"the principal must be a Principal, not {type(principal).__name__}")
    if thread is not None and not (isinstance(thread, str) and 0 < len(thread) <= 512 and thread.isprintable()):
        raise InputError("a thread's name must be printable text of 1 to 512 characters")


def options_of(header: Row) -> RunOptions:
    principal = Principal(**header["principal"]) if header["principal"] else None
    return {"principal": principal, "thread": header["thread"], "workspace": header["workspace"]}


def new_id() -> str:
    return os.urandom(8).hex()
