"""`ApprovalBroker`: takes a case through its life, from any process that has the state.

A change is stored only if nobody else's came first, and then recorded. Only a run needs the record to succeed: it
uses no approval that its own ledger doesn't tell in full.
"""

from __future__ import annotations

import logging
import sys
import time
from collections.abc import Callable

from msgspec.structs import replace

from governed.errors import InputError, LedgerError
from governed.formats.text import quoted
from governed.guard.approvals import Approval, ApprovalRequest, NoSuchCall, quorum_of, vet
from governed.ledger.recorder import Recorder
from governed.policy.principal import Principal
from governed.runtime.approvals.announcing import notices_of
from governed.runtime.approvals.cases import Case, aged, answered, moved, refused
from governed.runtime.approvals.life import APPROVAL_MOVES, APPROVED, EXPIRED, TAKEN, UNKNOWN, WAITING, WITHDRAWN
from governed.runtime.approvals.released_requests import migrated
from governed.runtime.approvals.step_recording import StepRecorder, as_recorded
from governed.runtime.state.approval_table import DamagedCase, ReleasedRequest
from governed.runtime.state.store import Store

Change = Callable[[Case], Case]
LedgerFor = Callable[[Case], Recorder | None]  # None leaves the record to the next process that has a ledger

SWEPT_IN_PASSING = 10  # cases, by a request or a run, which shouldn't wait for thousands that expired together

_log = logging.getLogger("governed")


class TooLate(InputError):
    """The call no longer waits, or not for this person."""


class ApprovalBroker:
    def __init__(self, store: Store, ledger_for: LedgerFor) -> None:
        self.store = store
        self.steps = StepRecorder(store.approvals)
        self._ledger_for = ledger_for

    # Reading.

    async def find(self, call: str) -> Case | None:
        """As time has left it."""
        return await self._change(call, lambda case: case)

    async def get(self, call: str) -> Case:
        return await self.change(call, lambda case: case)

    async def of_run(self, root: str) -> list[Case]:
        return [case for call in await self.store.approvals.calls_of(root) if (case := await self.find(call))]

    async def waiting(self) -> list[ApprovalRequest]:
        await self.sweep()
        return [case.request for case in await self.store.approvals.waiting()]

    async def sweep(self, most: int = sys.maxsize) -> None:
        """Expire what is due, record what a dead process didn't, and delete what ended long ago."""
        for call in await self.store.approvals.needing_attention(time.time(), most):
            try:
                case = await self.find(call)
            except DamagedCase:  # it doesn't hold up the others; resuming its run reports it
                continue
            if case and not APPROVAL_MOVES[case.state] and time.time() > case.lapses and _is_recorded(case):
                await self.store.approvals.delete(case)

    # What people do.

    async def answer(self, call: str, approval: Approval, admit: Callable[[Case], None] | None = None) -> Case:
        """The same answer again changes nothing. One that doesn't count is recorded, and raises `InputError`.

        `admit` is a surface's own check, which raises in the same way.
        """
        refusal: InputError | None = None

        def give(case: Case) -> Case:
            nonlocal refusal
            refusal = None
            try:
                if admit:
                    admit(case)
                return _with_answer(case, approval)
            except InputError as error:
                refusal = error
                return refused(case, approval, error.message, time.time())

        case = await self.change(call, give)
        if refusal:
            raise refusal
        return case

    async def withdraw(self, call: str, by: Principal | str) -> Case:
        """For the requester, or for an operator, who gives a bare name."""
        name = by.id if isinstance(by, Principal) else Principal(by).id

        def withdraw(case: Case) -> Case:
            if isinstance(by, Principal) and (by.id, by.tenant) != (case.request.requester, case.request.tenant):
                raise NoSuchCall(f"{name} asked for no call {quoted(call, 80)}")
            if case.state is WITHDRAWN:
                return case
            if case.state not in (WAITING, APPROVED):
                raise TooLate(f"the call {call} can't be withdrawn: its approval is in the state {case.state}")
            cause = "" if isinstance(by, Principal) else "an operator said so"
            return moved(case, WITHDRAWN, time.time(), by=name, cause=cause)

        return await self.change(call, withdraw)

    # What runs do.

    async def open(self, case: Case, before: Case | None) -> Case:
        """Store a new question, in place of an earlier one about the same call, which has ended."""
        while not await self._save(before, case):
            before = await self.find(case.call)
        return await self.get(case.call)

    async def end_run(self, root: str, cause: str, by: str | None = None) -> None:
        """Nobody should approve a call that is no longer wanted."""

        def end(case: Case) -> Case:
            if case.state in (WAITING, APPROVED):
                case = moved(case, WITHDRAWN, time.time(), by=by, cause=cause)
            elif case.state is TAKEN:
                case = moved(case, UNKNOWN, time.time(), cause=cause)
            return replace(case, is_due=False)

        for call in await self.store.approvals.calls_of(root):
            await self._change(call, end)

    async def record_whole(self, case: Case, recorder: Recorder) -> None:
        """So that the ledger in which a call runs can be audited without the approvers'. Raises `LedgerError`."""
        await self._record(case, recorder, with_copies=True)

    async def change(self, call: str, change: Change) -> Case:
        """`change` may be tried several times, and so only works out the new case."""
        if (case := await self._change(call, change)) is None:
            advice = "See those that do: `governed approvals list`."
            raise NoSuchCall(f"no call {quoted(call, 80)} waits for approval", advice)
        return case

    async def _change(self, call: str, change: Change) -> Case | None:
        if (case := await self._store_change(call, change)) is None:
            return None
        try:
            if not all(step.ledgers for step in case.steps) and (recorder := self._ledger_for(case)):
                return await self._record(case, recorder, with_copies=False)
        except LedgerError as error:
            _log.error("a step of the approval of %s is stored, and not yet recorded: %s", call, error.message)
        return case

    async def _record(self, case: Case, recorder: Recorder, *, with_copies: bool) -> Case:
        if not (numbers := await self.steps.write(recorder, case, with_copies=with_copies)):
            return case

        def mark(now: Case) -> Case:
            return as_recorded(now, numbers, recorder.origin()) if now.id == case.id else now

        await self._store_change(case.call, mark)
        return mark(case)

    async def _store_change(self, call: str, change: Change) -> Case | None:
        while (stored := await self.store.approvals.get(call)) is not None:
            if isinstance(stored, ReleasedRequest):
                await self.store.approvals.save(replace(await migrated(stored, self.store, time.time()), revision=1))
                continue
            changed = change(aged(stored, time.time()))
            if changed == stored or await self._save(stored, changed):
                return changed
        return None

    async def _save(self, before: Case | None, case: Case) -> bool:
        revision = before.revision + 1 if before else 0
        return await self.store.approvals.save(replace(case, revision=revision), notices_of(before, case))


def _is_recorded(case: Case) -> bool:
    return case.is_migrated or all(step.ledgers for step in case.steps)


def _with_answer(case: Case, approval: Approval) -> Case:
    vetted = vet(case.request, approval)
    own = [answer for answer in case.answers if answer.person.name == approval.approver]
    if own and own[-1].approved == approval.approved:
        return case
    if case.state is EXPIRED:
        raise TooLate(f"the request {case.call} has expired")
    if case.state is WITHDRAWN:
        raise TooLate(f"the request {case.call} has been withdrawn")
    if case.state is not WAITING:
        raise TooLate(f"the call {case.call} has been answered already, by {case.answers[-1].person.name}")
    quorum = quorum_of(case.request)
    if approval.approved and quorum.lacking([*case.approvers, vetted.person]) == quorum.lacking(case.approvers):
        raise TooLate(f"the call {case.call} has all the approvals that {approval.approver} could give")
    return answered(case, approval, vetted, time.time())
