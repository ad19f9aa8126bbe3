"""What a root run is asked to do, and what a runtime lends it."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from governed.agent.definition import CompiledAgent
from governed.guard.scope import SharedRunContext
from governed.guard.tally import Tally
from governed.ledger.recorder import Recorder
from governed.models.http.connections import Connections
from governed.policy.paths import Workspace
from governed.policy.principal import Principal, owner_of
from governed.runtime.approvals.run_approvals import Asking, AskingRun, RunApprovals
from governed.runtime.engine.live import Extension
from governed.runtime.engine.thread_view import ThreadView
from governed.runtime.engine.tree import RunTree
from governed.runtime.quotas import PrincipalAccount
from governed.runtime.state.journal_state import JournalState
from governed.runtime.state.results import Served
from governed.runtime.state.store import Store, ThreadKey


@dataclass(frozen=True, slots=True)
class Services:
    recorder: Recorder
    store: Store
    asking: Asking
    connections: Connections  # of the present event loop
    suspending: asyncio.Event  # once it is set, a run that is cancelled can be resumed


@dataclass(frozen=True, slots=True)
class RunOrder:
    """All of it has been checked."""

    agent: CompiledAgent
    input: Any
    skill: str | None  # instead of routing
    principal: Principal | None
    thread: str | None
    workspace: Workspace
    deps: Any
    account: PrincipalAccount | None
    extensions: Sequence[Extension]
    served: Served | None = None

    @property
    def thread_key(self) -> ThreadKey | None:
        return thread_key(self.principal, self.thread) if self.thread else None


def thread_key(principal: Principal | None, thread: str) -> ThreadKey:
    return owner_of(principal), thread


def grow_tree(
    services: Services,
    order: RunOrder,
    history: JournalState,
    tally: Tally,
    thread: ThreadView | None = None,
    *,
    can_pause: bool = True,
) -> RunTree:
    shared = SharedRunContext(
        recorder=services.recorder,
        workspace=order.workspace,
        principal=order.principal,
        deps=order.deps,
        thread=order.thread,
        tally=tally,
        salt=bytes.fromhex(history.header.salt) if history.rows else os.urandom(16),
    )

    def said() -> list[str]:
        now = order.agent.input.message(order.input).text if can_pause else order.input
        return [*(thread.said() if thread else ()), now]

    surface = order.served.surface if order.served else ""
    approvals = RunApprovals(
        services.asking, AskingRun(history.root, order.agent.name, shared, said, surface, can_pause)
    )
    business = None
    if order.agent.has_business_rules:
        from governed.runtime.engine.tree_business import business_for

        business = business_for(order.agent, services.store, order.thread_key, history)
    return RunTree(shared, history, thread, approvals, services.connections, order.account, order.extensions, business)


def new_run_id() -> str:
    return os.urandom(8).hex()
