"""What a root run shares with all its children, and the place of each run among them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from governed.agent.definition import CompiledAgent
from governed.agent.loop.seam import Origin
from governed.errors import InputError
from governed.guard.business_step import BusinessStep
from governed.guard.meter import Account, Meter
from governed.guard.scope import RunScope, SharedRunContext
from governed.ledger.records import Parent
from governed.memory.memory import Ask, Conversation
from governed.models.http.connections import Connections
from governed.runtime.approvals.run_approvals import RunApprovals
from governed.runtime.engine.live import Extension
from governed.runtime.engine.thread_view import ThreadView
from governed.runtime.state.journal_state import JournalState


@dataclass(frozen=True, slots=True)
class RunTree:
    shared: SharedRunContext  # the part that the guard sees
    history: JournalState  # what was done before it was last resumed
    thread: ThreadView | None
    approvals: RunApprovals
    connections: Connections
    account: Account | None = None  # where the runtime has a quota
    extensions: Sequence[Extension] = ()  # the first is the outermost
    business: BusinessStep | None = None  # where an agent of the tree has business rules
    _started: Counter[str] = field(default_factory=Counter)  # children, by the stem of their ids

    def root_scope(self, agent: CompiledAgent) -> RunScope:
        run_id = self.history.root
        return RunScope(run_id, agent.rulebook, self.shared, self._meter(agent, run_id, None), agent.proxy)

    def child_scope(self, agent: CompiledAgent, parent: RunScope, origin: Origin) -> RunScope:
        """Children are counted, so that each has the same id every time that its parent is driven."""
        _check_declared(agent, parent, origin)
        stem = f"{origin.call or parent.run_id}.{agent.name}"
        self._started[stem] += 1
        run_id = f"{stem}.{self._started[stem]}"
        tool, call = (origin.tool, origin.call) if origin.tool and origin.call else (None, None)
        return RunScope(
            run_id=run_id,
            rulebook=agent.rulebook,
            shared=self.shared,
            meter=self._meter(agent, run_id, parent.meter),
            proxy=agent.proxy,
            parent=Parent(parent.run_id, parent.rulebook.hash, origin.skill, tool, call),
            inherited=parent.inherited + parent.rulebook.layers(origin.skill, origin.tool),
            above=parent,
        )

    def conversation(self, agent: CompiledAgent, lane: str | None) -> Callable[[Ask], Conversation] | None:
        """None for a run with no place in a thread."""
        if self.thread is None or lane is None:
            return None
        return partial(self.thread.conversation, lane, agent.name)

    def _meter(self, agent: CompiledAgent, run_id: str, above: Meter | None) -> Meter:
        return Meter(agent.rulebook.spec.budget, self.history.spending_of(run_id), above, self.account)


def _check_declared(child: CompiledAgent, parent: RunScope, origin: Origin) -> None:
    above = parent.rulebook.spec
    starter = above.tools.get(origin.tool) if origin.tool else above.skills.get(origin.skill)
    declared = (above.children or {}).get(child.name)
    if not (starter and child.name in (starter.children or ()) and declared and declared.hash == child.manifest.hash):
        where = f"tool {origin.tool}" if origin.tool else f"skill {origin.skill}"
        raise InputError(f"{child.name} isn't a child of {where}", "Declare it with `children=[...]`.")
