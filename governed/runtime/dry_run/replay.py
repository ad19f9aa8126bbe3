"""Replay: a past run's logic again, with each reply and result taken from its journal and each call decided afresh."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from governed.agent.definition import CompiledAgent
from governed.agent.loop.logic import perform
from governed.agent.loop.seam import AgentRun, Origin
from governed.agent.result import Result, Stop
from governed.errors import InputError, ModelError
from governed.guard.guard import RunGuard
from governed.guard.outcome import Outcome
from governed.guard.scope import RunScope
from governed.guard.signals import EndRun, Fail
from governed.guard.stages import PendingCall
from governed.guard.tally import Tally
from governed.ledger.recorder import Recorder
from governed.ledger.records import Record
from governed.models.messages import ToolCall
from governed.models.model import Model, Reply, Request
from governed.policy.arguments import USER
from governed.policy.business.business_facts import BusinessFacts
from governed.runtime.engine.run_order import RunOrder, Services, grow_tree
from governed.runtime.engine.thread_view import ThreadView
from governed.runtime.engine.tree import RunTree
from governed.runtime.engine.typed_outputs import typed_outcome
from governed.runtime.state.journal_state import JournalState, PastCall, fingerprint
from governed.runtime.state.rows import ChildBegan
from governed.tools.context import Host


@dataclass(frozen=True, slots=True)
class Difference:
    """One place at which a replay differs from the run."""

    where: str  # the id of a call, or of a run
    subject: str  # the tool, or else the agent
    before: str
    after: str
    reason: str


@dataclass(slots=True)
class Replay:
    """After a difference the replay goes on as the run really went, so that it finds the later ones too."""

    calls: int = 0
    differences: list[Difference] = field(default_factory=list)


async def replay(services: Services, order: RunOrder, history: JournalState) -> Replay:
    """It starts afresh, with the labels that the run began with, and not those that its thread has taken on since."""
    tally, thread = Tally(labels=frozenset(history.header.labels)), None
    if key := order.thread_key:
        thread = await ThreadView.read(services.store, key, order.agent, history)
        thread.trust_the_user(tally)
    tally.trust(USER, history.header.input)
    unrecorded = replace(services, recorder=_Unrecorded(services.recorder.folder))
    tree = grow_tree(unrecorded, replace(order, account=None, extensions=()), JournalState(history.root), tally, thread)
    found = Replay()
    with suppress(_OffTheRecord):
        effects = _ReplayedEffects(tree, history, found, order.agent, tree.root_scope(order.agent))
        await effects.drive(order.input, order.skill, lane="")
    return found


def check_same_agent(history: JournalState, agent: CompiledAgent) -> None:
    if history.header.agent != agent.name:
        raise InputError(f"run {history.root} belongs to the agent {history.header.agent}, not to {agent.name}")


class _Unrecorded(Recorder):
    """Nothing happens in a replay, so nothing is written."""

    def write(self, record: Record) -> int:
        return 0

    async def writable(self) -> None:
        pass


class _OffTheRecord(EndRun):
    """The journal has no more to tell."""


class _ReplayedEffects:
    def __init__(
        self, tree: RunTree, history: JournalState, found: Replay, agent: CompiledAgent, scope: RunScope
    ) -> None:
        self._tree = tree
        self._history = history
        self._found = found
        self._agent = agent
        self._scope = scope
        self._past = history.runs[scope.run_id]
        self._guard = RunGuard(scope, agent.executors, agent.interceptors, tree.approvals)

    async def drive(self, input: Any, skill: str | None, lane: str | None) -> Result[Any]:
        agent, run_id = self._agent, self._scope.run_id
        run = AgentRun(agent, self._scope, self, self._tree.conversation(agent, lane))
        try:
            result: Result[Any] = Result(run_id, "completed", await perform(run, input, skill))
        except Stop as stop:
            result = Result(run_id, "terminated", reason=str(stop))
        except (Exception, Fail) as error:
            result = Result(run_id, "failed", reason=str(error))
        ended = self._past.ended
        if ended and ended.status != result.status:
            self._differs(run_id, agent.name, ended.status, result.status, result.reason)
        elif ended and result.status == "completed" and ended.output != agent.output.text(result.output):
            self._differs(run_id, agent.name, "its output", "another output", "")
        for call in self._past.calls.values():
            self._differs(call.id, call.tool, call.verdict, "not called", "")
        return result

    async def ask(self, model: Model, request: Request) -> Reply:
        if exhausted := self._scope.meter.take_step():
            raise Stop(exhausted.reason)
        if not self._past.replies:
            raise self._off_the_record("asks the model")
        if isinstance(reply := self._past.replies.popleft(), ModelError):
            raise reply
        self._scope.meter.add_usage(reply.usage)
        return reply

    async def call(self, host: Host, skill: str, calls: Sequence[ToolCall]) -> list[Outcome]:
        recorded = [self._past.take(fingerprint(call)) for call in calls]
        for call, past in zip(calls, recorded, strict=True):
            if past is None:
                raise self._off_the_record(f"calls {call.name}")
            pending = PendingCall(past.id, call, self._scope.rules(skill, str(call.name)))
            now = await self._guard.rehearse(host, pending, self._known(pending), was_approved=past.started)
            self._found.calls += 1
            if now.verdict != past.verdict:
                self._differs(past.id, call.name, past.verdict, now.verdict, f"{now.reason} ({now.rule})")
        return [await self._outcome(skill, past) for past in recorded if past]

    async def once(self, name: str, produce: Callable[[], Awaitable[Any]]) -> Any:
        return self._past.values[name] if name in self._past.values else await produce()

    async def child(self, agent: CompiledAgent, input: Any, origin: Origin) -> Result[Any]:
        scope = self._tree.child_scope(agent, self._scope, origin)
        if scope.run_id not in self._history.runs:
            raise self._off_the_record(f"starts {agent.name}")
        effects = _ReplayedEffects(self._tree, self._history, self._found, agent, scope)
        return await effects.drive(agent.input.check(input), None, lane=None if origin.ephemeral else agent.name)

    def _known(self, call: PendingCall) -> BusinessFacts | None:
        """What was fetched for the call at the time. A rule that needs more than that denies, and says so."""
        if not call.rules.business:
            return None
        from governed.policy.business.supposing import replayed

        principal, began = self._scope.shared.principal, self._history.header.time
        return replayed(self._past.checks.get(call.id), principal, began)

    async def _outcome(self, skill: str, past: PastCall) -> Outcome:
        """The tool isn't run, so the children that it started are replayed in its place."""
        for began in self._history.rows:
            if isinstance(began, ChildBegan) and began.call == past.id:
                if (agent := self._agent.children.get(began.agent)) is None:
                    raise self._off_the_record(f"has no child {began.agent}")
                origin = Origin(skill, past.tool, past.id, began.ephemeral)
                await self.child(agent, agent.input.parse(began.input), origin)
        outcome = typed_outcome(past, self._agent.executors.get(skill, {}))
        if outcome is None or past.finished is None:
            raise _OffTheRecord
        self._scope.shared.tally.take_on(past.finished.labels)
        self._scope.shared.tally.trust_result(outcome)
        return outcome

    def _off_the_record(self, now: str) -> _OffTheRecord:
        ended = self._past.ended
        if ended and ended.status != "cancelled":
            self._differs(self._scope.run_id, self._agent.name, ended.status, now, "The journal has no record of that.")
        return _OffTheRecord()

    def _differs(self, where: str, subject: str, before: str, after: str, reason: str) -> None:
        self._found.differences.append(Difference(where, subject, str(before), str(after), reason))
