"""Step 6: the question that a call puts to a person, and what their answer comes to."""

from __future__ import annotations

import time
from dataclasses import replace
from typing import Protocol

from governed.errors import InputError
from governed.guard.approvals import Approval, ApprovalRequest, check_answer, note_of
from governed.guard.scope import RunScope
from governed.guard.stages import DecidedCall
from governed.guard.validation import as_data
from governed.ledger.records import ApprovalDecided
from governed.policy.layer import approval_terms


class ApprovalSource(Protocol):
    """Where a run's questions wait."""

    async def collect(self, asked: ApprovalRequest) -> tuple[ApprovalRequest, Approval | None]:
        """The request as it was first asked, and an answer that is handed out only this once. None means wait."""

    async def asked_before(self, call_id: str, tool: str) -> list[ApprovalRequest]:
        """The stored requests that this call may be a repetition of."""


def request_for(scope: RunScope, call: DecidedCall) -> ApprovalRequest:
    terms = approval_terms(call.rules.layers)
    return ApprovalRequest(
        call=call.id,
        run=scope.run_id,
        agent=scope.rulebook.name,
        manifest=scope.rulebook.hash,
        skill=call.rules.skill,
        tool=call.rules.tool,
        arguments=as_data(call.arguments),
        arguments_digest=call.digest,
        rule=call.decision.rule,
        reason=call.decision.reason,
        requester=scope.shared.principal_id,
        expires=time.time() + terms.seconds,
        required=terms.required,
        keys=terms.keys,
        tenant=scope.shared.tenant,
    )


def refusal_in(scope: RunScope, asked: ApprovalRequest, first_asked: ApprovalRequest, approval: Approval) -> str:
    """Check the answer and record it. Gives the reason to tell the model, or "" for an approval that counts."""
    # What the approver saw is held to the terms of the running manifest, rather than to stored ones.
    seen = replace(first_asked, requester=asked.requester, required=asked.required, keys=asked.keys)
    try:
        authenticated_by = check_answer(seen, approval)
    except InputError as error:
        _record(scope, asked, approval, "invalid", "unauthenticated")
        return f"The approval doesn't count: {error.message}."
    _record(scope, asked, approval, "approve" if approval.approved else "reject", authenticated_by)
    return "" if approval.approved else f"A person rejected this call. {approval.reason}".strip()


def _record(scope: RunScope, asked: ApprovalRequest, approval: Approval, decision: str, authenticated_by: str) -> None:
    record = ApprovalDecided(
        manifest=scope.rulebook.hash,
        run=scope.run_id,
        call=asked.call,
        arguments_digest=asked.arguments_digest,
        decision=decision,
        approver=approval.approver,
        authenticated_by=authenticated_by,
        note=note_of(approval) if authenticated_by == "key" else None,
    )
    scope.shared.recorder.write(record)
