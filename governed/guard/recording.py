"""The entries that a call leaves in the ledger. `governed.ledger.records` defines them."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec import Struct

from governed import limits
from governed.formats.text import inert
from governed.guard.outcome import ToolResult
from governed.guard.scope import RunScope
from governed.guard.stages import PendingCall
from governed.guard.validation import serialised
from governed.ledger.entry import EntryTooLarge
from governed.ledger.records import ToolDecided, ToolEnded
from governed.policy.business.business_facts import BusinessRecord
from governed.policy.decide import DENY, Decision
from governed.policy.facts import CallFacts, FactsRecord, salted


class Evidence(Struct, frozen=True):
    """What a decision rests on. A call that is denied before step 4 has none."""

    facts: CallFacts | None = None
    arguments: dict[str, Any] | None = None  # as the executor would get them
    digest: str = ""
    hop: int | None = None  # numbers a redirect, or a connection of the call's process
    business: BusinessRecord | None = None
    error: str | None = None  # the class of the breakdown that denies it


def record_decision(
    scope: RunScope, call: PendingCall, stage: int, decision: Decision, evidence: Evidence
) -> tuple[Decision, int]:
    """The decision that stands, and its `seq`. A call whose facts can't be recorded is denied."""
    rules, shared, facts = call.rules, scope.shared, evidence.facts
    payload_digest = None
    if shared.recorder.keeps_payloads and evidence.hop is None:
        payload_digest = keep_payload(scope, call.id, "arguments", _arguments_text(call, evidence))
    record = ToolDecided(
        manifest=scope.rulebook.hash,
        run=scope.run_id,
        call=call.id,
        skill=rules.skill,
        tool=rules.tool if rules.known else inert(rules.tool[:128]),
        stage=stage,
        verdict=decision.verdict,
        rule=decision.rule,
        reason=decision.reason,
        enforcement=rules.enforcement,
        facts=facts.record(shared.salt, rules.recorded, evidence.business) if facts else FactsRecord(),
        arguments_digest=evidence.digest or None,
        labels=sorted(decision.labels) or None,
        hop=evidence.hop,
        error=evidence.error,
        payload_digest=payload_digest,
    )
    try:
        return decision, shared.recorder.write(record)
    except EntryTooLarge:
        return _record_too_large(scope, record)


def record_outcome(
    scope: RunScope, call_id: str, result: ToolResult, *, has_run: bool = False, labels: Iterable[str] = ()
) -> None:
    """`labels` are those that the tool took on as it worked."""
    recorder = scope.shared.recorder
    payload_digest = None
    if recorder.keeps_payloads and has_run:
        payload_digest = keep_payload(scope, call_id, "result", result.text)
    record = ToolEnded(
        manifest=scope.rulebook.hash,
        run=scope.run_id,
        call=call_id,
        status=result.status,
        labels=sorted(labels) or None,
        error=result.error_class,
        no_effect=result.no_effect,
        payload_digest=payload_digest,
    )
    recorder.write(record)


def _record_too_large(scope: RunScope, record: ToolDecided) -> tuple[Decision, int]:
    reason = f"The record of this call {limits.over('LEDGER_LINE_BYTES')}."
    denial = Decision(DENY, "limits.LEDGER_LINE_BYTES", reason)
    smaller = msgspec.structs.replace(
        record,
        verdict=denial.verdict,
        rule=denial.rule,
        reason=reason,
        labels=None,
        facts=FactsRecord(),
        facts_digest=salted(scope.shared.salt, msgspec.json.encode(record.facts)),
    )
    return denial, scope.shared.recorder.write(smaller)


def keep_payload(scope: RunScope, call_id: str, name: str, text: str) -> str:
    shared = scope.shared
    payload = {"call": call_id, "salt": shared.salt.hex(), name: text}
    return shared.recorder.keep_payload(scope.run_id, shared.owner or None, payload)


def _arguments_text(call: PendingCall, evidence: Evidence) -> str:
    """As the executor gets them, or else as they were sent, which may be anything at all."""
    if evidence.arguments is not None:
        return serialised(evidence.arguments).decode()
    sent = call.request.arguments
    try:
        text = sent if isinstance(sent, str) else json.dumps(sent, default=repr, skipkeys=True)
    except (ValueError, RecursionError):
        text = ""
    return text[: limits.TOOL_ARGUMENT_BYTES].encode(errors="backslashreplace").decode()
