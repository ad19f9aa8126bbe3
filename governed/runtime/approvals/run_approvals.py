"""`RunApprovals`: the questions of one run tree. It is the guard's `ApprovalSource`."""

from __future__ import annotations

import os
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from dataclasses import replace as replace_field

from msgspec.structs import replace

from governed.errors import InputError
from governed.guard.approval_step import Question, Standing
from governed.guard.approvals import Approval, ApprovalRequest, quorum_of, vet
from governed.guard.outcome import Outcome
from governed.guard.scope import SharedRunContext
from governed.policy.approvers import Person, is_within
from governed.runtime.approvals import life
from governed.runtime.approvals.background import background_of
from governed.runtime.approvals.broker import SWEPT_IN_PASSING, ApprovalBroker, TooLate
from governed.runtime.approvals.cases import CASE_VERSION, Case, asked, moved
from governed.runtime.approvals.life import (
    APPROVAL_MOVES,
    APPROVED,
    EXPIRED,
    REFUSALS,
    REJECTED,
    TAKEN,
    WAITING,
    WITHDRAWN,
)
from governed.runtime.state.journal_state import JournalState
from governed.runtime.state.rows import CallFinished
from governed.tools.threads import in_thread, is_async, settled

Approver = Callable[[ApprovalRequest], Approval | Awaitable[Approval | None] | None]

_ENDS = {"ok": life.RAN, "substituted": life.RAN, "error": life.FAILED, "not_run": life.FAILED}  # by a call's status


@dataclass(frozen=True, slots=True)
class Asking:
    """How a runtime asks."""

    broker: ApprovalBroker
    approver: Approver | None
    carries_over: bool
    receivers: Sequence[str]


@dataclass(frozen=True, slots=True)
class AskingRun:
    root: str
    agent: str
    shared: SharedRunContext
    said: Callable[[], Sequence[str]]  # by the requester, in each turn so far
    surface: str
    can_pause: bool  # if not, its caller can only make the same call again, under a new id


class RunApprovals:
    def __init__(self, asking: Asking, run: AskingRun) -> None:
        self.waiting: list[ApprovalRequest] = []
        self.open: dict[str, Case] = {}  # by the id of each call whose outcome a case should hear
        self.has_cases = False
        self._asking = asking
        self._broker = asking.broker
        self._run = run
        self._repeatable: dict[str, ApprovalRequest] = {}  # by digest, for a run that can't pause
        self._acted_on: dict[str, str] = {}  # each case's id, by its call

    async def take_up(self, history: JournalState) -> None:
        """For a resumed run. Its last process may have died between a call's outcome and telling the case."""
        self.open = {case.call: case for case in await self._broker.of_run(history.root)}
        self.has_cases = bool(self.open)
        self._acted_on = {call: case.id for call, case in self.open.items() if case.state is not WAITING}
        for row in history.rows:
            if isinstance(row, CallFinished) and row.call in self.open:
                await self.close(row.outcome.restored())

    async def collect(self, question: Question) -> Standing:
        while True:
            case = await self._case_for(question)
            was_consulted = case.state is WAITING and self._asking.approver is not None
            if was_consulted:
                case = await self._consult(case)
            if case.state is WAITING:
                self.waiting.append(case.request)
                return Standing(case.request)
            self._acted_on[case.call] = case.id
            if case.state in REFUSALS:
                self._repeatable.pop(question.request.arguments_digest, None)
                await self._broker.record_whole(case, self._run.shared.recorder)
                return Standing(case.request, refusal=_refusal(case))
            if await self._take(case, question):
                return Standing(case.request, is_granted=True, was_awaited=was_consulted)

    async def objection(self, call_id: str) -> str:
        """A call may come to need no approval, as under a new manifest. A person's no still holds."""

        def waive(case: Case) -> Case:
            if case.state is WAITING:
                return _replaced(case, "the call no longer needs approval")
            return moved(case, TAKEN, time.time()) if case.state is APPROVED else case

        case = await self._broker.change(self.open[call_id].call, waive)
        self._acted_on[case.call] = case.id
        return _refusal(case) if case.state in REFUSALS and not case.is_replaced else ""

    async def close(self, outcome: Outcome) -> None:
        is_denied = outcome.verdict == "deny" and outcome.status == "not_run"
        end = life.DENIED if is_denied else _ENDS.get(outcome.status, life.UNKNOWN)
        cause = outcome.rule if is_denied else ""

        def close(case: Case) -> Case:
            if case.state is TAKEN:
                return moved(case, end, time.time(), cause=cause)
            if case.state is APPROVED:
                return moved(case, life.DENIED, time.time(), cause=outcome.rule)
            return _replaced(case, f"the call is now denied by {outcome.rule}") if case.state is WAITING else case

        if APPROVAL_MOVES[(known := self.open.pop(outcome.call_id)).state]:
            self._acted_on[known.call] = known.id
            await self._broker.change(known.call, close)

    async def asked_before(self, call_id: str, tool: str) -> list[ApprovalRequest]:
        if self._run.can_pause:
            return [self.open[call_id].request] if call_id in self.open else []
        return [request for request in self._repeatable.values() if request.tool == tool]

    async def pause(self) -> None:
        """An answer that came too late for this attempt stays due, so that the run is carried on again."""

        def acted_on(case: Case) -> Case:
            return replace(case, is_due=False) if self._acted_on[case.call] == case.id else case

        for call in self._acted_on:
            if await self._broker.find(call):
                await self._broker.change(call, acted_on)

    async def end(self, status: str) -> None:
        if self.has_cases:
            cause = "its run was cancelled" if status == "cancelled" else "its run has ended"
            await self._broker.end_run(self._run.root, cause)

    async def _case_for(self, question: Question) -> Case:
        if not self._run.can_pause:
            if used := self.open.pop(question.request.call, None):  # it took an approval that didn't cover it
                await self._supersede(used, question)
            request = self._repeatable.get(question.request.arguments_digest)
            earlier = request and await self._broker.find(request.call)
            if earlier and earlier.state not in (TAKEN, EXPIRED) and await self._stands(earlier, question):
                return earlier
            if earlier and earlier.state is not TAKEN:  # which another call of this run is using
                await self._supersede(earlier, question)
        while (earlier := await self._broker.find(question.request.call)) is not None:
            if self._run.can_pause and await self._stands(earlier, question):
                self.open[earlier.call] = earlier
                return earlier
            if not APPROVAL_MOVES[earlier.state]:
                break
            await self._supersede(earlier, question)
        return await self._ask(question, earlier)

    async def _stands(self, case: Case, question: Question) -> bool:
        """Whether an earlier question is still the one to put. It is held to the terms of the running manifest."""
        old, new = case.request, question.request
        if not APPROVAL_MOVES[case.state]:
            return case.state in REFUSALS and not case.is_replaced
        if old.arguments_digest != question.digest_under(old.manifest):
            return False
        if not is_within(new.needs, quorum_of(old).needs):
            return False
        if old.manifest != new.manifest and not await self._carries_over(old.manifest):
            return False
        if case.state is WAITING:
            return list(old.keys) == list(new.keys)
        if case.state is TAKEN and (self._may_have_run(case, question) or time.time() > case.good_until):
            return False
        return not quorum_of(new).lacking(_approvers_under(case, new))

    async def _carries_over(self, manifest: str) -> bool:
        return self._asking.carries_over and await self._broker.steps.can_name(self._run.shared.recorder, manifest)

    def _may_have_run(self, case: Case, question: Question) -> bool:
        doubted = self._run.shared.tally.unknown
        return question.was_interrupted or not doubted.isdisjoint(
            (case.request.arguments_digest, question.request.arguments_digest)
        )

    async def _supersede(self, earlier: Case, question: Question) -> None:
        def supersede(case: Case) -> Case:
            if case.state is TAKEN:
                end = life.UNKNOWN if self._may_have_run(case, question) else life.DENIED
                return moved(case, end, time.time(), cause="the call is asked about again")
            is_open = case.state in (WAITING, APPROVED)
            return (
                _replaced(case, "the call or its terms have changed, so it is asked about again") if is_open else case
            )

        await self._broker.change(earlier.call, supersede)

    async def _ask(self, question: Question, earlier: Case | None) -> Case:
        run, request, shared = self._run, question.request, self._run.shared
        if earlier:
            await self._broker.record_whole(earlier, shared.recorder)
        await self._broker.sweep(SWEPT_IN_PASSING)
        await self._broker.steps.share_manifest(shared.recorder, request.manifest)
        rows = await self._broker.store.read_journal(run.root) if run.can_pause else ()
        case = Case(
            version=CASE_VERSION,
            id=os.urandom(8).hex(),
            request=request,
            root=run.root,
            agent=run.agent,
            thread=shared.thread,
            surface=run.surface,
            can_pause=run.can_pause,
            salt=shared.salt.hex(),
            ledger=str(shared.recorder.folder),
            background=background_of(run.said(), rows, request.run, sum(shared.tally.calls.values())),
            in_clear=question.in_clear,
            receivers=[*self._asking.receivers],
            is_announced=self._asking.approver is None,  # who may well answer at once
        )
        self.has_cases = True
        case = await self._broker.open(asked(case, question.requester_attributes), earlier)
        if run.can_pause:
            self.open[case.call] = case
        else:
            self._repeatable[request.arguments_digest] = request
        return case

    async def _consult(self, case: Case) -> Case:
        """Ask the runtime's approver, for as long as it brings new answers."""
        while case.state is WAITING and (approval := await self._approvers_answer(case.request)):
            given = len(case.answers)
            try:
                case = await self._broker.answer(case.call, approval)
            except TooLate:
                break
            except InputError as error:
                if not given:
                    return await self._give_up(case, f"The approval doesn't count: {error.message}.")
            if len(case.answers) == given:
                break
        return await self._broker.change(case.call, _announced)

    async def _approvers_answer(self, request: ApprovalRequest) -> Approval | None:
        approver = self._asking.approver
        assert approver
        answer = await settled(approver(request) if is_async(approver) else await in_thread(lambda: approver(request)))
        if not isinstance(answer, Approval | None):
            raise InputError(f"the approver returned {type(answer).__name__}", "Return an Approval, or None to pause.")
        return answer

    async def _give_up(self, case: Case, cause: str) -> Case:
        def give_up(now: Case) -> Case:
            return moved(now, WITHDRAWN, time.time(), cause=cause) if now.state is WAITING else now

        return await self._broker.change(case.call, give_up)

    async def _take(self, seen: Case, question: Question) -> bool:
        """False if it has moved on meanwhile, as when it is withdrawn at the last moment."""
        is_taken = False

        def take(case: Case) -> Case:
            nonlocal is_taken
            is_taken = case.state is APPROVED or (case.state is seen.state is TAKEN and self._run.can_pause)
            return moved(case, TAKEN, time.time(), taker=question.request) if is_taken else case

        await self._broker.record_whole(seen, self._run.shared.recorder)
        case = await self._broker.change(seen.call, take)
        if is_taken:
            await self._broker.record_whole(case, self._run.shared.recorder)
            self.open[question.request.call] = case
            self._repeatable.pop(question.request.arguments_digest, None)
        return is_taken


def _announced(case: Case) -> Case:
    return replace(case, is_announced=True) if case.state is WAITING else case


def _replaced(case: Case, cause: str) -> Case:
    return replace(moved(case, WITHDRAWN, time.time(), cause=cause), is_replaced=True)


def _approvers_under(case: Case, current: ApprovalRequest) -> list[Person]:
    """A signature counts only if its key is listed now, whatever the state says."""
    terms = replace_field(case.request, requester=current.requester, needs=current.needs, keys=current.keys)
    people = []
    for answer in (each for each in case.answers if each.approved):
        if not answer.signature:
            people.append(answer.person)
            continue
        try:
            people.append(vet(terms, Approval(True, answer.person.name, "", answer.signature)).person)
        except InputError:
            continue
    return people


def _refusal(case: Case) -> str:
    """What the model is told."""
    if case.state is REJECTED:
        return f"A person rejected this call. {case.answers[-1].note}".strip()
    if case.state is EXPIRED:
        return "The request for approval has expired."
    return "The request for approval was withdrawn." if case.by else case.cause
