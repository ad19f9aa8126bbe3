"""`Case`: one question and all that came of it. Each change gives a new case, with the ledger's entry as a step."""

from __future__ import annotations

import math
from dataclasses import replace as replace_field
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from governed import limits
from governed.errors import StateError
from governed.guard.approvals import Approval, ApprovalRequest, Vetted, note_of, quorum_of
from governed.ledger.entry import time_text
from governed.ledger.records import ApprovalAsked, ApprovalDecided, ApprovalMoved
from governed.policy.approvers import Person
from governed.policy.facts import salted
from governed.policy.policy_spec import Attributes
from governed.runtime.approvals.life import (
    APPROVAL_MOVES,
    APPROVED,
    EXPIRED,
    REFUSALS,
    REJECTED,
    TAKEN,
    UNKNOWN,
    WAITING,
    ApprovalState,
)

CASE_VERSION = 2  # 1 was a request with at most one answer
_RECORDING_SECONDS = 2  # for the process that took a step to record it, before any other does


class Step(Struct, frozen=True, omit_defaults=True):
    record: ApprovalAsked | ApprovalDecided | ApprovalMoved
    note: str = ""  # the approver's words, which the entry seals
    ledgers: list[str] = []  # the origins of those that hold it


class GivenAnswer(Struct, frozen=True):
    approved: bool
    person: Person
    note: str
    signature: str
    at: float


class EarlierCall(Struct, frozen=True):
    tool: str
    arguments: str
    status: str


class Background(Struct, frozen=True, omit_defaults=True):
    """What led to the call."""

    words: list[str] = []  # the requester's, in the last turns of the thread; this turn's come last
    model_words: str = ""
    calls: list[EarlierCall] = []
    calls_left_out: int = 0


class Case(Struct, frozen=True, kw_only=True, omit_defaults=True):
    version: int
    id: str  # a call may be asked about more than once, and each question has its own
    request: ApprovalRequest
    root: str
    agent: str  # of the root run
    thread: str | None = None
    surface: str = ""  # the kind of server that carries its run on, if one does
    can_pause: bool = True
    salt: str = ""
    ledger: str = ""  # the folder of the one that its run last wrote to
    background: Background = Background()
    in_clear: dict[str, str] = {}  # the arguments that the ledger doesn't seal
    receivers: list[str] = []  # of its notices
    is_announced: bool = False
    is_migrated: bool = False

    state: ApprovalState = WAITING
    moved: float = 0  # when it came to that state
    by: str | None = None  # who rejected or withdrew it
    cause: str = ""
    is_replaced: bool = False  # its run asks anew, so this end is no refusal
    is_due: bool = False  # its run has yet to act on it
    answers: list[GivenAnswer] = []
    steps: list[Step] = []
    steps_taken: int = 0
    stepped: float = 0  # when the last was
    revision: int = 0

    @property
    def call(self) -> str:
        return self.request.call

    @property
    def approvers(self) -> list[Person]:
        return [answer.person for answer in self.answers if answer.approved]

    @property
    def good_until(self) -> float:
        """For one that was approved."""
        return self.answers[-1].at + limits.APPROVAL_SECONDS

    @property
    def lapses(self) -> float:
        """When time alone moves it on; or, once it has ended, when it may be deleted."""
        if self.state is WAITING:
            return self.request.expires
        if self.state is APPROVED:
            return self.good_until
        return math.inf if self.is_due and self.state is not TAKEN else self.moved + limits.KEPT_SECONDS

    @property
    def needs_attention(self) -> float:
        """When some process should look at it. No ledger may have the manifest of one that was migrated."""
        if self.is_migrated or all(step.ledgers for step in self.steps):
            return self.lapses
        return min(self.lapses, self.stepped + _RECORDING_SECONDS)


def asked(case: Case, requester_attributes: Attributes) -> Case:
    request = case.request
    record = ApprovalAsked(
        **_step_fields(case, request.asked),
        tool=request.tool,
        arguments_digest=request.arguments_digest,
        requester=request.requester,
        tenant=request.tenant,
        requester_attributes=requester_attributes,
        needs=quorum_of(request).needs,
        expires=time_text(request.expires),
    )
    return replace(_with_step(case, Step(record), request.asked), moved=request.asked)


def answered(case: Case, approval: Approval, vetted: Vetted, at: float) -> Case:
    """For an answer that counts."""
    record = replace(
        _answer_record(case, approval, "approve" if approval.approved else "reject", at),
        authenticated_by=vetted.authenticated_by,
        tenant=vetted.tenant,
        attributes={name: [*values] for name, values in vetted.person.attributes.items()},
        note=note_of(approval) or None,
    )
    answer = GivenAnswer(approval.approved, vetted.person, approval.reason, note_of(approval), at)
    case = replace(_with_step(case, Step(record, approval.reason), at), answers=[*case.answers, answer])
    if not approval.approved:
        return moved(case, REJECTED, at, by=approval.approver)
    case = replace(case, request=replace_field(case.request, approved_by=[each.name for each in case.approvers]))
    return case if quorum_of(case.request).lacking(case.approvers) else moved(case, APPROVED, at)


def refused(case: Case, approval: Approval, why: str, at: float) -> Case:
    """For an answer that doesn't count. It changes nothing but the record."""
    record = replace(_answer_record(case, approval, "invalid", at), refusal=why)
    if not isinstance(approval.by, str) and not note_of(approval):
        record = replace(record, authenticated_by="principal", tenant=approval.by.tenant)
    return _with_step(case, Step(record, approval.reason), at)


def moved(
    case: Case,
    state: ApprovalState,
    at: float,
    *,
    by: str | None = None,
    cause: str = "",
    taker: ApprovalRequest | None = None,
) -> Case:
    """`cause` goes into the ledger in clear. `taker` is the call as it is about to be decided again."""
    if state not in APPROVAL_MOVES[case.state]:
        raise StateError(f"the approval of {case.call} is {case.state}, and can't become {state}")
    record = ApprovalMoved(
        **_step_fields(case, at),
        state=state.value,
        by=by,
        cause=cause or None,
        taken_by=taker.call if taker else None,
        arguments_digest=taker.arguments_digest if taker else None,
    )
    is_due = case.is_due or (case.can_pause and state in (APPROVED, *REFUSALS))
    return replace(_with_step(case, Step(record), at), state=state, moved=at, by=by, cause=cause, is_due=is_due)


def aged(case: Case, now: float) -> Case:
    """As time has left it, whoever looks and however late."""
    if now <= case.lapses or not APPROVAL_MOVES[case.state]:
        return case
    if case.state is TAKEN:
        return moved(case, UNKNOWN, now, cause="its run never said what came of it")
    return moved(case, EXPIRED, case.lapses, cause="it was never used" if case.state is APPROVED else "")


def _answer_record(case: Case, approval: Approval, decision: str, at: float) -> ApprovalDecided:
    words = approval.reason.encode(errors="backslashreplace")
    return ApprovalDecided(
        **_step_fields(case, at),
        arguments_digest=case.request.arguments_digest,
        decision=decision,
        approver=approval.approver,
        authenticated_by="unauthenticated",
        reason_digest=salted(bytes.fromhex(case.salt), words) if words else None,
    )


def _step_fields(case: Case, at: float) -> dict[str, Any]:
    request = case.request
    place = {"manifest": request.manifest, "run": request.run, "call": request.call}
    return place | {"approval": case.id, "step": case.steps_taken + 1, "at": time_text(at)}


def _with_step(case: Case, step: Step, at: float) -> Case:
    return replace(case, steps=[*case.steps, step], steps_taken=case.steps_taken + 1, stepped=at)
