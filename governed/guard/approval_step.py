"""Step 6: the question that a call puts to people, and what the guard needs to know of their answers."""

from __future__ import annotations

import time
from collections.abc import Callable, Container, Sequence
from typing import Protocol

from msgspec import Struct

from governed.guard.approvals import ApprovalRequest
from governed.guard.outcome import Outcome
from governed.guard.scope import RunScope
from governed.guard.stages import DecidedCall
from governed.guard.validation import as_data
from governed.policy.approvers import Need, attributes_of, for_requester, is_within, named_attributes, needs_of
from governed.policy.arguments import spelled
from governed.policy.decide import Decision
from governed.policy.layer import approval_terms
from governed.policy.policy_spec import Attributes
from governed.policy.rules import Rules


class Question(Struct, frozen=True):
    request: ApprovalRequest
    requester_attributes: Attributes  # those that the policy's `by` names
    in_clear: dict[str, str]  # the arguments that the ledger doesn't seal
    was_interrupted: bool
    digest_under: Callable[[str], str]  # of the same tool and arguments, under any manifest


class Standing(Struct, frozen=True):
    """With no refusal and no grant, the call waits."""

    request: ApprovalRequest  # as it was first asked
    refusal: str = ""  # for the model
    is_granted: bool = False
    was_awaited: bool = False  # here and now, so that the world may have changed since the interceptors looked


class ApprovalSource(Protocol):
    """Where a run's questions wait."""

    @property
    def open(self) -> Container[str]:
        """The ids of the calls that have a question, and no outcome yet."""

    async def collect(self, question: Question) -> Standing:
        """A grant is handed out only once, and is in the run's ledger by then."""

    async def objection(self, call_id: str) -> str:
        """For an open call that is allowed with no approval: why it may not run all the same, if anything."""

    async def close(self, outcome: Outcome) -> None:
        """For an open call."""

    async def asked_before(self, call_id: str, tool: str) -> list[ApprovalRequest]:
        """The stored requests that this call may be a repetition of."""


def question_for(scope: RunScope, call: DecidedCall, digest_under: Callable[[str], str]) -> Question:
    terms, now = approval_terms(call.rules.layers), time.time()
    needs, requester_attributes = _needs(scope, call.rules, call.decision)
    request = ApprovalRequest(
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
        expires=now + terms.seconds,
        required=[each for need in needs for each in need.by],
        keys=terms.keys,
        tenant=scope.shared.tenant,
        asked=now,
        needs=needs,
        reasons=[*dict.fromkeys(each.reason for each in call.decision.asks or [call.decision])],
        approved_by=[],
    )
    return Question(request, requester_attributes, _in_clear(call), call.valid.pending.was_interrupted, digest_under)


def nobody_could_approve(request: ApprovalRequest) -> str:
    """The refusal of a call whose `by` names an attribute that the requester lacks."""
    unknown = [name for need in request.needs for each in need.by for name, values in each.items() if not values]
    return f"Nobody could approve this call: the approver's {unknown[0]} can't be worked out." if unknown else ""


def is_enough(granted: Sequence[Need], scope: RunScope, rules: Rules, decision: Decision) -> bool:
    """More rules may have come to ask while the call waited."""
    needs, _ = _needs(scope, rules, decision)
    return not decision.asks or is_within(needs, granted)


def _needs(scope: RunScope, rules: Rules, decision: Decision) -> tuple[list[Need], Attributes]:
    needs = needs_of(decision.asks or [decision], rules.layers)
    attributes = attributes_of(scope.shared.principal, named_attributes(needs))
    return [for_requester(need, attributes) for need in needs], attributes


def _in_clear(call: DecidedCall) -> dict[str, str]:
    found = {}
    for name, values in call.facts.values.items():
        has_text = any(isinstance(value.data, str) for value in values)
        if not any(value.opaque for value in values) and (name in call.rules.recorded or not has_text):
            found[name] = ",".join(spelled(value.data) for value in values)[:200]
    return found
