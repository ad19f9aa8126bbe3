"""A real run's effects. One that the journal holds is answered from it; any other is done, and journalled."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from itertools import count
from typing import Any

from governed.agent.definition import CompiledAgent
from governed.agent.loop.seam import Origin
from governed.agent.result import Result, Stop
from governed.errors import ModelError, StateError
from governed.guard.approvals import ApprovalRequest
from governed.guard.outcome import Outcome
from governed.guard.scope import RunScope
from governed.guard.stages import Assessment, CallObserver, DecidedCall, FinishedCall, PendingCall, ValidCall
from governed.models.messages import ToolCall
from governed.models.model import Model, Reply, Request, reply_to_data
from governed.runtime.engine.live import LiveEffects
from governed.runtime.engine.typed_outputs import class_name, typed_outcome
from governed.runtime.state.journal_state import PastCall, PastRun, fingerprint
from governed.runtime.state.rows import (
    CallChecked,
    CallFinished,
    CallStarting,
    CallWaiting,
    Computed,
    ModelFailed,
    Replied,
    Row,
    StoredOutcome,
)
from governed.runtime.state.store import Journal
from governed.tools.context import Host

RunChild = Callable[[CompiledAgent, Any, Origin], Awaitable[Result[Any]]]


class _NoJournal:
    async def append(self, row: Row) -> None:
        pass

    async def release(self, keep: bool) -> None:
        pass


NO_JOURNAL = _NoJournal()  # of a run that can't be resumed, since its logic isn't ours


class JournalledEffects:
    def __init__(
        self,
        agent: CompiledAgent,
        scope: RunScope,
        past: PastRun,
        journal: Journal,
        live: LiveEffects,
        run_child: RunChild,
    ) -> None:
        self._agent = agent
        self._scope = scope
        self._past = past
        self._journal = journal
        self._live = live
        self._run_child = run_child
        self._steps = count(1)
        taken = set(past.calls)
        self._new_ids = (name for number in count(1) if (name := f"{scope.run_id}-{number}") not in taken)

    async def ask(self, model: Model, request: Request) -> Reply:
        step, run = next(self._steps), self._scope.run_id
        if self._past.replies:
            if isinstance(earlier := self._past.replies.popleft(), ModelError):
                raise earlier
            return earlier
        if exhausted := self._scope.meter.take_step():
            raise Stop(exhausted.reason)
        try:
            reply = (await self._live.ask(step, model, request)).reply
        except ModelError as error:  # a memory may go on without its summary
            await self._journal.append(ModelFailed(run=run, error=error.message))
            raise
        await self._journal.append(Replied(run=run, reply=reply_to_data(reply)))
        return reply

    async def call(self, host: Host, skill: str, calls: Sequence[ToolCall]) -> list[Outcome]:
        if not self._past.calls:
            return await self._live.call(host, [self._pending(skill, call, None) for call in calls])
        earlier = [self._past.take(fingerprint(call)) for call in calls]
        pairs = zip(calls, earlier, strict=True)
        due = [self._pending(skill, call, past) for call, past in pairs if not (past and past.outcome)]
        if not due:
            await asyncio.sleep(0)  # calls that were made side by side come up side by side again
        made = iter(await self._live.call(host, due) if due else ())
        tools = self._agent.executors.get(skill, {})
        return [(past and typed_outcome(past, tools)) or next(made) for past in earlier]

    async def once(self, name: str, produce: Callable[[], Awaitable[Any]]) -> Any:
        if name not in self._past.values:
            row = Computed(run=self._scope.run_id, name=name, value=await produce())
            self._past.add(row)
            await self._journal.append(row)
        return self._past.values[name]

    async def child(self, agent: CompiledAgent, input: Any, origin: Origin) -> Result[Any]:
        return await self._run_child(agent, input, origin)

    def _pending(self, skill: str, call: ToolCall, past: PastCall | None) -> PendingCall:
        rules = self._scope.rules(skill, str(call.name))
        if past:
            return PendingCall(past.id, call, rules, was_interrupted=past.started)
        if any(each.tool == call.name for each in self._past.calls.values()):
            message = f"run {self._scope.run_id} can't go on: it now calls {call.name} with other arguments"
            raise StateError(message, "A skill's function must make the same calls each time that it runs.")
        return PendingCall(next(self._new_ids), call, rules)


class CallJournal(CallObserver):
    """Journals each call of one run as it waits, starts and finishes."""

    def __init__(self, run: str, journal: Journal) -> None:
        self._run = run
        self._journal = journal
        self._fingerprints: dict[str, str] = {}  # of the calls under way, by id

    def requested(self, call: PendingCall) -> None:
        self._fingerprints[call.id] = fingerprint(call.request)

    async def decided(self, host: Host, call: ValidCall, found: Assessment) -> None:
        facts = found.facts
        if facts and facts.business and not facts.approved:  # a replay gives the verdict before approval
            from governed.policy.business.disclosure import facts_text

            row = CallChecked(run=self._run, call=call.pending.id, facts=facts_text(facts.business))
            await self._journal.append(row)

    async def waiting(self, call: DecidedCall, request: ApprovalRequest) -> None:
        row = CallWaiting(run=self._run, call=call.id, tool=call.rules.tool, fingerprint=self._fingerprints[call.id])
        await self._journal.append(row)

    async def starting(self, call: DecidedCall) -> None:
        row = CallStarting(
            run=self._run,
            call=call.id,
            tool=call.rules.tool,
            fingerprint=self._fingerprints[call.id],
            seq=call.seq,
            amounts=call.amounts,
            labels=[*call.decision.labels],
        )
        await self._journal.append(row)

    async def finished(self, call: FinishedCall) -> None:
        outcome = call.outcome
        row = CallFinished(
            run=self._run,
            call=outcome.call_id,
            tool=outcome.tool,
            fingerprint=self._fingerprints.pop(outcome.call_id),
            outcome=StoredOutcome.of(outcome),
            labels=[*call.labels_met],
            digest=call.digest,
            asked=call.was_asked,
            remembered=call.remembered,
            output_class=None if isinstance(outcome.output, str | None) else class_name(outcome.output),
        )
        await self._journal.append(row)
