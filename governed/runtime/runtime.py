"""`Runtime`: where agents run."""

from __future__ import annotations

import asyncio
import os
from collections.abc import AsyncGenerator, Callable, Collection, Iterable, Sequence
from contextlib import AbstractAsyncContextManager, aclosing
from typing import TYPE_CHECKING, Any, Self, TypeVar, Unpack

from governed.agent import Agent, Result
from governed.agent.run_events import Event
from governed.errors import InputError, suggest
from governed.guard import Approval, ApprovalRequest, Guard
from governed.ledger import Ledger
from governed.ledger.ledger import recorder_of
from governed.manifest import Manifest
from governed.models.messages import Message
from governed.policy.principal import Principal
from governed.runtime.approvals.broker import ApprovalBroker
from governed.runtime.approvals.inbox import waiting_for
from governed.runtime.approvals.run_approvals import Approver, Asking
from governed.runtime.blocking import wait_for
from governed.runtime.dry_run.replay import Replay, check_same_agent, replay
from governed.runtime.engine.abandoning import abandon
from governed.runtime.engine.engine import Closed, Engine, check_owner
from governed.runtime.engine.engine import RunOptions as RunOptions
from governed.runtime.engine.guard_alone import guard_alone
from governed.runtime.engine.listeners import Listener
from governed.runtime.engine.live import Extension
from governed.runtime.engine.pacing import Stream
from governed.runtime.engine.run_order import thread_key
from governed.runtime.engine.workspaces import PathName, Workspaces
from governed.runtime.handle import Handle
from governed.runtime.notices.ledger_alarm import LedgerAlarm
from governed.runtime.notices.notifier import Notifier
from governed.runtime.notices.receivers import NoticeReceiver, receiver_from
from governed.runtime.operating.controls import Controls
from governed.runtime.operating.halts import Halt, new_halt
from governed.runtime.quotas import Accounts, Quota
from governed.runtime.state.choosing import FOLDER, open_store
from governed.runtime.state.store import Store

if TYPE_CHECKING:
    from governed.runtime.operating.reviewed_only import ReviewedOnly

In = TypeVar("In")
Out = TypeVar("Out")


class Runtime:
    """The ledger and the state default to folders under `.governed/`. With `manifests`, any other hash is refused.

    With a `trust` file, so is a manifest that its reviewers haven't signed. `reviews` defaults to the folder beside it.

    `state` may also be the URL of a PostgreSQL database that replicas share, or a `Store`.

    `approver` is asked about each call that needs approval. Without one, or when it returns None, the run pauses.
    With `carry_over`, a run that paused under another manifest goes on under the current one.

    `notify` are told of each call that waits or expires, and of a failing ledger. Links start with `public_url`.

    For each `shadow` manifest, the ledger gets what it would have decided on each call of the agent of its name.
    """

    def __init__(
        self,
        *,
        ledger: Ledger | PathName | None = None,
        workspace: PathName = ".",
        state: Store | PathName | None = None,
        manifests: Iterable[Manifest | PathName] | None = None,
        approver: Approver | None = None,
        listeners: Iterable[Listener] | Listener = (),
        concurrency: int | None = None,
        quota: Quota | None = None,
        keep_journals: bool = False,
        carry_over: bool = False,
        notify: Iterable[NoticeReceiver | str] | NoticeReceiver | str = (),
        public_url: str | None = None,
        shadow: Iterable[Manifest | PathName] | Manifest | PathName = (),
        trust: PathName | None = None,
        reviews: PathName | None = None,
    ) -> None:
        if concurrency is not None and concurrency < 1:
            raise InputError("concurrency must be at least 1")
        if not isinstance(quota, Quota | None):
            raise InputError("quota must be a Quota", "Write it as `governed.runtime.Quota(max_tool_calls=100)`.")
        reviewed = _reviewed_only(trust, reviews)
        self.ledger = ledger if isinstance(ledger, Ledger) else _open_ledger(ledger)
        recorder, store = recorder_of(self.ledger), open_store(state)
        pins = [manifests] if isinstance(manifests, Manifest | str | os.PathLike) else [*(manifests or ())]
        pin_files = [os.path.abspath(each) for each in pins if not isinstance(each, Manifest)]
        hashes = {(each if isinstance(each, Manifest) else Manifest.load(each)).hash for each in pins}
        receivers = [notify] if isinstance(notify, NoticeReceiver | str) else notify
        shadows = [shadow] if isinstance(shadow, Manifest | str | os.PathLike) else shadow
        candidates = [each if isinstance(each, Manifest) else Manifest.load(each) for each in shadows]
        broker = ApprovalBroker(store, lambda _: recorder)
        notifier = Notifier(store.outbox, [*map(receiver_from, receivers)], public_url, broker.sweep)
        if notifier.receivers:
            recorder.watch(LedgerAlarm(notifier, recorder.folder))
        self._engine = Engine(
            recorder=recorder,
            store=store,
            asking=Asking(broker, approver, carry_over, [*notifier.receivers]),
            notifier=notifier,
            controls=Controls(store, recorder, [*notifier.receivers], candidates, quota),
            workspaces=Workspaces(
                default=os.path.abspath(os.path.expanduser(workspace)),
                unreadable=[*recorder.secrets(), *store.secrets()],
                unwritable=[str(self.ledger.folder), *pin_files, *(reviewed.files if reviewed else ())],
            ),
            pinned=None if manifests is None else hashes,
            reviewed=reviewed,
            listeners=[listeners] if callable(listeners) else list(listeners),
            concurrency=concurrency,
            accounts=Accounts(quota) if quota else None,
            keeps_journals=keep_journals,
        )
        notifier.start()

    async def run(self, agent: Agent[In, Out], input: In, **options: Unpack[RunOptions]) -> Result[Out]:
        """However the run ends, its `Result` says so. Only a run that can't start raises."""
        return await self.spawn(agent, input, **options)

    def run_sync(self, agent: Agent[In, Out], input: In, **options: Unpack[RunOptions]) -> Result[Out]:
        return wait_for(self.run(agent, input, **options))

    def spawn(self, agent: Agent[In, Out], input: In, **options: Unpack[RunOptions]) -> Handle[Out]:
        """Start a run in the background."""
        return self._start(agent, input, options)

    async def stream(
        self, agent: Agent[In, Any], input: In, **options: Unpack[RunOptions]
    ) -> AsyncGenerator[Event, None]:
        """Each event as it happens; the last holds the `Result`. Leaving early cancels the run."""
        stream = Stream()
        handle = self._start(agent, input, options, [stream], [stream.hear])
        async with aclosing(stream.follow(handle)) as events:
            async for event in events:
                yield event

    async def resume(
        self, agent: Agent[Any, Out], run_id: str, *, deps: Any = None, accept: str | None = None
    ) -> Result[Out]:
        """Carry on after a pause, a crash or a model's failure.

        If the agent's manifest has changed, `accept` must name the new hash, unless the runtime has `carry_over`.
        """
        result: Result[Out] = await self._engine.resume(agent, run_id, deps, accept)
        return result

    def resume_sync(
        self, agent: Agent[Any, Out], run_id: str, *, deps: Any = None, accept: str | None = None
    ) -> Result[Out]:
        return wait_for(self.resume(agent, run_id, deps=deps, accept=accept))

    async def abandon(self, agent: Agent[Any, Out], run_id: str) -> Result[Out]:
        """End a paused run as `cancelled`, and withdraw its calls."""
        engine = self._engine
        return await abandon(engine.services(), engine.accept(agent), run_id, None, keep_journal=engine.keeps_journals)

    async def replay(self, agent: Agent[Any, Any], run_id: str, *, deps: Any = None) -> Replay:
        """Where a run whose journal was kept would differ under this agent. No model is asked, and no tool is run."""
        engine = self._engine
        history = await engine.read_history(run_id)
        check_same_agent(history, engine.accept(agent))
        return await replay(engine.services(), engine.order_again(agent, history, deps), history)

    def guard(
        self,
        agent: Agent[Any, Any],
        *,
        principal: Principal | None = None,
        deps: Any = None,
        workspace: PathName | None = None,
        skill: str | None = None,
        input: str = "",
        subjects: Iterable[str | int] | str | int | None = None,
    ) -> AbstractAsyncContextManager[Guard]:
        """The guard alone, as one run, for someone else's loop. `input` is what the user typed, for `from: user`."""
        engine = self._engine
        options = RunOptions(principal=principal, deps=deps, workspace=workspace, skill=skill, subjects=subjects)
        return guard_alone(engine.services(), engine.order(engine.accept(agent, skill), input, options))

    def cancel(self, run_id: str) -> bool:
        """False if no such run is under way here."""
        return self._engine.cancel(run_id)

    async def approvals(self, *, principal: Principal | None = None) -> list[ApprovalRequest]:
        """The calls that wait, oldest first: all of them, or those that this principal made or may approve."""
        return await waiting_for(self._engine.broker, principal)

    async def answer(self, call: str, approval: Approval) -> ApprovalRequest:
        """Store and record an answer, which the run uses when it goes on. Raises `InputError` if it doesn't count."""
        return (await self._engine.broker.answer(call, approval)).request

    async def approve(self, call: str, *, by: Principal | str, reason: str = "") -> ApprovalRequest:
        """The requester confirms with this too."""
        return await self.answer(call, Approval(True, by, reason))

    async def withdraw(self, call: str, *, by: Principal | str) -> ApprovalRequest:
        """For the requester, or an operator's bare name. The run can then go on without the call."""
        return (await self._engine.broker.withdraw(call, by)).request

    async def reject(self, call: str, *, by: Principal | str, reason: str = "") -> ApprovalRequest:
        return await self.answer(call, Approval(False, by, reason))

    def approvals_sync(self, *, principal: Principal | None = None) -> list[ApprovalRequest]:
        return wait_for(self.approvals(principal=principal))

    def approve_sync(self, call: str, *, by: Principal | str, reason: str = "") -> ApprovalRequest:
        return wait_for(self.approve(call, by=by, reason=reason))

    def reject_sync(self, call: str, *, by: Principal | str, reason: str = "") -> ApprovalRequest:
        return wait_for(self.reject(call, by=by, reason=reason))

    async def halt(
        self,
        *,
        reason: str,
        by: str = "the application",
        agent: str | None = None,
        tool: str | None = None,
        principal: str | None = None,
        tenant: str | None = None,
        manifest: str | None = None,
    ) -> Halt:
        """Deny each call that fits all that is named, within a second, on every process that shares the state."""
        halt = new_halt(reason, by, agent=agent, tool=tool, principal=principal, tenant=tenant, manifest=manifest)
        await self._engine.controls.halts.set(halt)
        return halt

    async def unhalt(self, halt: str, *, by: str = "the application") -> Halt:
        return await self._engine.controls.halts.lift(halt, by)

    async def halts(self) -> list[Halt]:
        return await self._engine.controls.halts.in_force()

    async def erase(
        self,
        *,
        subject: str | int | None = None,
        principal: str | None = None,
        tenant: str | None = None,
        runs: Collection[str] = (),
    ) -> list[str]:
        """Erase stored state, and this ledger's payloads, for good. Returns the ids of the runs, if any matched."""
        from governed.runtime.operating.erasure import Erasure, erase

        wanted = Erasure([runs] if isinstance(runs, str) else runs, principal, _text(subject), tenant)
        return await erase(self._engine.store, self._engine.recorder, wanted)

    def erase_sync(
        self,
        *,
        subject: str | int | None = None,
        principal: str | None = None,
        tenant: str | None = None,
        runs: Collection[str] = (),
    ) -> list[str]:
        return wait_for(self.erase(subject=subject, principal=principal, tenant=tenant, runs=runs))

    async def check_ready(self) -> None:
        """Raises the error with which a run would fail now for want of the ledger or the state."""
        engine = self._engine
        if engine.is_closed:
            raise Closed
        await engine.recorder.writable()
        await asyncio.to_thread(engine.recorder.check)
        await self.halts()

    async def history(self, thread: str, *, principal: Principal | None = None) -> list[Message]:
        check_owner(principal, thread)
        turns = await self._engine.store.turns(thread_key(principal, thread))
        return [message for turn in turns for message in turn.lanes.get("", ())]

    def listen(self, listener: Listener) -> Callable[[], None]:
        """Tell the listener of every event of the runs that start from now on. Returns a function that stops that."""
        self._engine.listeners.append(listener)
        return lambda: self._engine.listeners.remove(listener)

    async def aclose(self, timeout: float | None = None, *, suspend: bool = False) -> None:
        """Take no new run, wait for those under way, and close the ledger.

        A run that outlasts `timeout` is cancelled. With `suspend` it fails instead, and can be resumed.
        """
        await self._engine.aclose(timeout, suspend)

    def close(self, timeout: float | None = None, *, suspend: bool = False) -> None:
        wait_for(self.aclose(timeout, suspend=suspend))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, failure: object, *_: object) -> None:
        await self.aclose(0 if failure else None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self.close(0 if failure else None)

    def _start(
        self,
        agent: Agent[Any, Out],
        input: Any,
        options: RunOptions,
        extensions: Sequence[Extension] = (),
        listeners: Sequence[Listener] = (),
    ) -> Handle[Out]:
        if unknown := options.keys() - RunOptions.__annotations__.keys():
            raise InputError(f"a run has no option `{min(unknown)}`", suggest(min(unknown), RunOptions.__annotations__))
        engine = self._engine
        checked = engine.accept(agent, options.get("skill"))
        return engine.start(engine.order(checked, checked.input.check(input), options, extensions, listeners))


def engine_of(runtime: Runtime) -> Engine:
    return runtime._engine  # noqa: SLF001


def _text(identifier: object) -> str | None:
    return None if identifier is None else str(identifier)


def _reviewed_only(trust: PathName | None, reviews: PathName | None) -> ReviewedOnly | None:
    if trust is None:
        if reviews is not None:
            raise InputError("reviews count only under a trust file", "Name one: `--trust FILE` (`trust=`).")
        return None
    from governed.runtime.operating.reviewed_only import ReviewedOnly

    return ReviewedOnly(trust, reviews)


def _open_ledger(folder: PathName | None) -> Ledger:
    """With the key that `governed init` made, if any: a ledger that it has signed takes no entry without it."""
    path, key = folder or os.path.join(FOLDER, "ledger"), os.path.join(FOLDER, "signing.key")
    wants_key = folder is None or os.path.exists(os.path.join(path, "checkpoint"))
    return Ledger(path, key=key if wants_key and os.path.exists(key) else None)
