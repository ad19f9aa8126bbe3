"""What a root run shares with all its children."""

from __future__ import annotations

from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from governed.agent.loop.seam import AgentRun, Origin
from governed.agent.run_events import Event
from governed.errors import InputError
from governed.guard.approvals import ApprovalRequest
from governed.guard.meter import Meter
from governed.guard.scope import RunScope
from governed.ledger import Ledger
from governed.manifest.manifest import rulebook_of
from governed.memory.memory import Conversation
from governed.models.http.connections import Connections
from governed.policy.arguments import USER
from governed.policy.paths import Workspace
from governed.policy.principal import Principal
from governed.runtime.approvals.broker import ApprovalBroker
from governed.runtime.quotas import PrincipalAccount
from governed.runtime.state.journal_state import JournalState
from governed.runtime.state.store import Journal, Store, ThreadKey, Turn

if TYPE_CHECKING:
    from governed.agent import Agent


@dataclass
class Tree:
    root: str
    ledger: Ledger
    store: Store
    desk: ApprovalBroker
    connections: Connections
    site: Workspace
    principal: Principal | None
    deps: Any
    salt: bytes
    past: JournalState
    emit: Callable[[Event], None] | None
    account: PrincipalAccount | None = None  # where the runtime has a quota
    pace: Callable[[], Awaitable[None]] | None = None  # waits for a stream's reader to catch up
    gate: Callable[[], Awaitable[None]] | None = None  # waits for a cluster to schedule the next effect
    worker: str = ""  # this process's name in a cluster
    journal: Journal | None = None  # None under `runtime.guard`, whose caller has the loop
    thread: str | None = None
    turns: Sequence[Turn] = ()  # the thread's, as they were when the root began
    withholds_text: bool = False  # an output guardrail has yet to see it
    waiting: list[ApprovalRequest] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.turn = Turn(self.root)  # what this run will add to the thread

    def scope(self, agent: Agent[Any, Any], run_id: str, above: Meter | None = None) -> RunScope:
        seconds_spent = self.past.seconds if run_id == self.root else 0
        meter = Meter(rulebook_of(agent.manifest()).data["budget"], above, self.account, seconds_spent)
        self.past.restore(run_id, meter)
        scope = RunScope(
            run_id, agent.manifest(), self.ledger, self.site, meter, self.principal, self.deps, self.thread
        )
        scope.proxy, scope.tally, scope.salt = agent._proxy, self.past.tally, self.salt
        return scope

    def child_scope(self, agent: Agent[Any, Any], parent: RunScope, origin: Origin, started: Counter[str]) -> RunScope:
        """`started` counts the parent's children, so that each has the same id every time the run is driven."""
        kind, name = ("tool", origin.tool) if origin.tool else ("skill", origin.skill)
        declared = rulebook_of(parent.manifest).data[f"{kind}s"].get(name, {}).get("children", ())
        if agent.name not in declared or parent.manifest.children[agent.name] != agent.manifest():
            raise InputError(f"{agent.name} isn't a child of {kind} {name}", "Declare it with `children=[...]`.")
        stem = f"{origin.call or parent.run_id}.{agent.name}"
        started[stem] += 1
        scope = self.scope(agent, f"{stem}.{started[stem]}", parent.meter)
        scope.inherited = parent.inherited + rulebook_of(parent.manifest).layers(origin.skill, origin.tool)
        scope.parent = {"run": parent.run_id, "manifest": parent.manifest.hash, "skill": origin.skill}
        if origin.tool and origin.call:
            scope.parent |= {"tool": origin.tool, "call": origin.call}
        return scope

    def conversation(self, run: AgentRun, lane: str) -> Conversation:
        turns = {turn.run: turn.lanes[lane] for turn in self.turns if lane in turn.lanes}
        return Conversation(turns, deepcopy(self.notes(f"{lane}/{run.agent.name}")), run.ask, self.store.vectors)

    async def read_thread(self, typed: str, first: int | None) -> None:
        """Take on the thread's labels and its `first` turns, and trust what the user typed in them and now."""
        tally = self.past.tally
        if key := self.thread_key:
            turns = await self.store.turns(key)
            tally.labels = tally.labels.union(*(turn.labels for turn in turns))
            self.turns = turns[:first]
        for text in (*(turn.lanes[""][0].text for turn in self.turns if "" in turn.lanes), typed):
            tally.trust(USER, text)

    @property
    def owner(self) -> str:
        return self.principal.id if self.principal else ""

    @property
    def thread_key(self) -> ThreadKey | None:
        return (self.owner, self.thread) if self.thread else None

    def notes(self, key: str) -> dict[str, Any]:
        return next((turn.notes[key] for turn in reversed(self.turns) if key in turn.notes), {})
