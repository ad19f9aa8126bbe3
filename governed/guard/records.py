"""The entries that a call leaves in the ledger. docs/ledger-format.md describes each field."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any

import msgspec

from governed import limits
from governed.formats.text import inert
from governed.guard.approvals import Approval, ApprovalRequest
from governed.guard.outcome import Outcome
from governed.guard.scope import RunScope
from governed.guard.ticket import Ticket, serialised
from governed.ledger.entry import EntryTooLarge
from governed.ledger.ledger import recorder_of
from governed.policy.decide import Decision
from governed.policy.facts import CallFacts, salted
from governed.policy.verdict import Verdict


def record_decision(
    scope: RunScope, ticket: Ticket, stage: int, decision: Decision, facts: CallFacts | None = None, hop: int = 0
) -> tuple[Decision, int]:
    """The decision that stands, and its `seq`. A call whose facts can't be recorded is denied."""
    rules = ticket.rules
    fields: dict[str, Any] = {
        "call": ticket.id,
        "skill": rules.skill,
        "tool": rules.tool if rules.known else inert(rules.tool[:128]),
        "stage": stage,
        "verdict": decision.verdict,
        "rule": decision.rule,
        "reason": decision.reason,
        "enforcement": rules.enforcement,
        "facts": facts.record(scope.salt, rules.recorded) if facts else {},
    }
    if ticket.digest:
        fields["arguments_digest"] = ticket.digest
    if decision.labels:
        fields["labels"] = sorted(decision.labels)
    if hop:
        fields["hop"] = hop
    elif recorder_of(scope.ledger).keeps_payloads:
        fields["payload_digest"] = _keep_payload(scope, ticket, "arguments", _arguments_text(ticket))
    try:
        return decision, scope.record("tool.decided", fields)
    except EntryTooLarge:
        reason = f"The record of this call {limits.over('LEDGER_LINE_BYTES')}."
        decision = Decision(Verdict.DENY, "limits.LEDGER_LINE_BYTES", reason)
        fields.pop("labels", None)
        fields["facts_digest"] = salted(scope.salt, msgspec.json.encode(fields["facts"]))
        fields |= {"verdict": decision.verdict, "rule": decision.rule, "reason": reason, "facts": {}}
        return decision, scope.record("tool.decided", fields)


def record_outcome(scope: RunScope, ticket: Ticket, labels: Iterable[str] = (), error: str = "") -> None:
    """`labels` are those that the tool took on as it worked; `error` is the name of an exception's class."""
    outcome: Outcome = ticket.outcome
    fields: dict[str, Any] = {"call": ticket.id, "status": outcome.status}
    if labels:
        fields["labels"] = sorted(labels)
    if error:
        fields["error"] = error
    if recorder_of(scope.ledger).keeps_payloads and ticket.started:
        fields["payload_digest"] = _keep_payload(scope, ticket, "result", outcome.text)
    ticket.owes_outcome = False
    scope.record("tool.finished", fields)


def record_approval(scope: RunScope, request: ApprovalRequest, approval: Approval, decision: str, how: str) -> None:
    """`decision` is "approve", "reject", or "invalid" for an answer that doesn't count."""
    fields = {
        "call": request.call,
        "arguments_digest": request.arguments_digest,
        "decision": decision,
        "approver": approval.approver,
        "authenticated_by": how,
    }
    scope.record("approval.decided", fields | ({"note": approval._note} if how == "key" else {}))


def _keep_payload(scope: RunScope, ticket: Ticket, name: str, text: str) -> str:
    payload = {"call": ticket.id, "salt": scope.salt.hex(), name: text}
    return recorder_of(scope.ledger).keep_payload(
        scope.run_id, scope.principal.id if scope.principal else None, payload
    )


def _arguments_text(ticket: Ticket) -> str:
    """As the executor gets them, or else as they were sent, which may be anything at all."""
    if ticket.digest:
        return serialised(ticket.arguments).decode()
    try:
        text = ticket.sent if isinstance(ticket.sent, str) else json.dumps(ticket.sent, default=repr, skipkeys=True)
    except (ValueError, RecursionError):
        text = ""
    return text[: limits.TOOL_ARGUMENT_BYTES].encode(errors="backslashreplace").decode()
