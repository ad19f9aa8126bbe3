"""The guard. Each call goes through these steps, in this order:

1. Is the tool on the skill's allowlist?       5. Write the decision durably.
2. Validate the arguments.                     6. On `ask`, get an approval, and take steps 4 and 5 again.
3. Run the interceptors.                       7. Execute.
4. Gather facts, decide, and count.            8. Write the outcome.

Its rules come from the manifest alone. The agent supplies only executors and interceptors.
"""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any, Protocol

import orjson
from msgspec import structs

from governed.errors import InputError, LedgerError
from governed.guard.approvals import Approval, ApprovalRequest, terms_of
from governed.guard.execution import Execution
from governed.guard.interceptors import Deny, Interceptors, ProceedWith, Substitute, consult
from governed.guard.outcome import Outcome
from governed.guard.records import record_approval, record_decision, record_outcome
from governed.guard.scope import RunScope
from governed.guard.tally import amounts_of
from governed.guard.ticket import Ticket, invalid, parse_arguments, serialised, validated
from governed.ledger.ledger import recorder_of
from governed.manifest.manifest import rulebook_of
from governed.models.messages import ToolCall
from governed.policy.decide import ALLOW, ASK, DENY, Decision, decide, not_granted
from governed.policy.facts import CallFacts, salted
from governed.policy.gather import gather
from governed.tools.context import Context
from governed.tools.declaring import Tool
from governed.tools.defaults import with_defaults_from
from governed.tools.signature import InvalidArguments


class Supervisor(Protocol):
    """What the guard needs from the runtime."""

    async def answer(self, request: ApprovalRequest) -> tuple[ApprovalRequest, Approval | None]:
        """The request as it was first asked, and an answer that is handed out only this once. None means wait."""

    async def asked_before(self, call_id: str, tool: str) -> list[ApprovalRequest]:
        """The stored requests that this call may be a repetition of."""

    def requested(self, call_id: str, call: ToolCall) -> None:
        """Told of each call before anything is checked."""

    async def starting(self, ticket: Ticket) -> None:
        """Told before an executor starts. If this fails, it doesn't."""

    async def finished(self, ticket: Ticket) -> None:
        """Told once a call has its outcome, unless it still waits for approval."""


class Guard:
    """Get one from `runtime.guard(agent)`."""

    def __init__(
        self,
        scope: RunScope,
        executors: Mapping[str, Mapping[str, Tool]],
        interceptors: Interceptors,
        supervisor: Supervisor,
        skill: str | None = None,
    ) -> None:
        self.run_id = scope.run_id
        self._scope = scope
        self._executors = executors  # by skill, then by name
        self._hooks = interceptors.before_tool
        self._supervisor = supervisor
        self._skill = skill
        self._count = 0
        self._closed = False

    async def call(
        self, tool: str, arguments: Mapping[str, Any] | str | None = None, *, skill: str | None = None
    ) -> Outcome:
        """Check, record and perhaps run one call. A denial is an outcome; only a failure to record is raised."""
        skill = rulebook_of(self._scope.manifest).skill_for(tool, skill or self._skill)
        self._count += 1
        call = ToolCall(tool, {} if arguments is None else arguments)
        return (await self._call_all(skill, [(f"{self.run_id}-{self._count}", call)]))[0]

    async def _call_all(
        self, skill: str, calls: Sequence[tuple[str, ToolCall]], interrupted: Collection[str] = ()
    ) -> list[Outcome]:
        """Decide the calls in the model's order, then run those that are allowed all at once."""
        if self._closed:
            raise InputError("this guard's run has ended", "Make calls inside `async with runtime.guard(...)`.")
        scope = self._scope
        tickets: list[Ticket] = []
        try:
            for call_id, call in calls:
                self._supervisor.requested(call_id, call)
                ticket = Ticket(
                    call_id, rulebook_of(scope.manifest).rules(skill, str(call.name), scope.inherited), call.arguments
                )
                ticket.interrupted = call_id in interrupted
                tickets.append(ticket)
                await self._admit(ticket, call)
            await recorder_of(scope.ledger).durable()
            if len(tickets) == 1:
                await self._settle(tickets[0])
            else:  # one call's failure doesn't abandon the others halfway
                for failure in await asyncio.gather(*map(self._settle, tickets), return_exceptions=True):
                    if failure:
                        raise failure
        finally:
            for ticket in tickets:
                if ticket.owes_outcome and not ticket.started:
                    with suppress(LedgerError):  # the error that brought us here is the one to report
                        record_outcome(scope, ticket)
        return [ticket.outcome for ticket in tickets]

    async def _rehearse(self, skill: str, call_id: str, call: ToolCall, approved: bool) -> Outcome:
        """Steps 1 to 5 alone, for a replay. Gives the verdict before approval, and counts a call that was approved."""
        ticket = Ticket(call_id, rulebook_of(self._scope.manifest).rules(skill, str(call.name), self._scope.inherited))
        await self._admit(ticket, call)
        outcome = ticket.outcome
        if outcome.verdict is ASK and approved:
            self._decide(ticket, 6, approved_digest=ticket.digest)
        return outcome

    async def _admit(self, ticket: Ticket, call: ToolCall) -> None:
        rules = ticket.rules
        # 1.
        if not rules.granted:
            return self._conclude(ticket, 1, not_granted(rules))
        ticket.executor = executor = self._executors[rules.skill][rules.tool]
        if executor._available and not is_available(executor, self._scope.context(rules.skill)):
            return self._conclude(ticket, 1, Decision(DENY, "unavailable", f"{rules.tool} isn't available now."))
        stage = 2
        try:
            # 2.
            ticket.validated = validated(executor, call.arguments)
            if executor._has_factories and (rules.may_ask or ticket.interrupted):
                ticket.validated = await self._as_first_asked(ticket, call)
            # 3.
            stage = 3
            for hook in self._hooks:
                # Each gets a copy, so that it can change the call only by saying so.
                shown = ToolCall(rules.tool, orjson.loads(serialised(ticket.validated)), ticket.id)
                match await consult(hook, self._scope.context(rules.skill, ticket.id), shown):
                    case Deny(reason):
                        denial = Decision(DENY, f"interceptors.{hook[0]}", f"The interceptor {hook[0]} denied it.")
                        return self._conclude(ticket, 3, denial, told=str(reason))
                    case ProceedWith(arguments):
                        ticket.validated = validated(executor, arguments)
                    case Substitute() as substitute:
                        ticket.substitute = ticket.substitute or substitute
        except InvalidArguments as error:
            denial = invalid(error.summary)
            return self._conclude(ticket, stage, denial, told=invalid(error).reason)
        return self._decide(ticket, 4)

    async def _as_first_asked(self, ticket: Ticket, call: ToolCall) -> dict[str, Any]:
        """The arguments, with the defaults that an approver was shown in place of newly made ones."""
        executor, sent = ticket.executor, parse_arguments(call.arguments)
        for earlier in await self._supervisor.asked_before(ticket.id, ticket.rules.tool):
            with suppress(InvalidArguments):
                arguments = validated(executor, with_defaults_from(executor._shape, sent, earlier.arguments))
                _, resolved = gather(ticket.rules, arguments, self._scope.site, shape=executor._shape)
                if earlier.call == ticket.id or self._digest(ticket, resolved) == earlier.arguments_digest:
                    return arguments
        return ticket.validated

    def _digest(self, ticket: Ticket, arguments: dict[str, Any]) -> str:
        bound = f"{self._scope.manifest.hash} {ticket.rules.tool} ".encode() + serialised(arguments)
        return salted(self._scope.salt, bound)

    def _decide(self, ticket: Ticket, stage: int, approved_digest: str | None = None) -> None:
        """Steps 4 and 5. Nothing here awaits, so no other call comes between reading the tally and adding to it."""
        scope, rules, tally = self._scope, ticket.rules, self._scope.tally
        facts = None
        try:
            shape = ticket.executor._shape
            facts, ticket.arguments = gather(rules, ticket.validated, scope.site, scope.principal, tally.sources, shape)
            ticket.facts, ticket.digest = facts, self._digest(ticket, ticket.arguments)
            facts = tally.inform(rules, facts)
            if ticket.interrupted:
                tally.unknown.add(ticket.digest)
            repeats = ticket.digest in tally.unknown and not rules.spec.idempotent
            ticket.facts = facts = structs.replace(
                facts, repeats_unknown=repeats, approved=ticket.digest == approved_digest
            )
            decision = decide(rules, facts)
        except InvalidArguments as error:
            stage, facts, decision = 2, None, invalid(error)
        except Exception as error:
            facts, decision = None, Decision(DENY, "error", f"The call couldn't be checked: {type(error).__name__}.")
        if decision.verdict is not DENY:
            exhausted = scope.meter.reserve_call() if decision.verdict is ALLOW else scope.meter.check_call()
            if exhausted:
                decision = Decision(DENY, exhausted.rule, exhausted.reason)
        self._conclude(ticket, stage, decision, facts)
        if ticket.decision.verdict is ALLOW:
            ticket.owes_outcome = True
            ticket.amounts = amounts_of(rules, ticket.facts)
            tally.take(rules.tool, ticket.amounts, decision.labels)
            scope.meter.spend("max_tool_calls")

    def _conclude(
        self, ticket: Ticket, stage: int, decision: Decision, facts: CallFacts | None = None, told: str = ""
    ) -> None:
        """`told` is a fuller reason for the caller, which may quote the call and so stays out of the ledger."""
        ticket.decision, seq = record_decision(self._scope, ticket, stage, decision, facts)
        decision, reason = ticket.decision, told or ticket.decision.reason
        ticket.outcome = outcome = Outcome(
            ticket.id, ticket.rules.tool, decision.verdict, decision.rule, reason, seq=seq
        )
        if decision.verdict is not ALLOW:
            outcome._set_failure("not_run", f"{'Denied' if decision.verdict is DENY else 'Not run yet'}: {reason}")
            outcome.advice = decision.advice
            if ticket.interrupted and decision.verdict is DENY:  # as by a limit that its first attempt has reached
                outcome._set_failure(
                    "unknown", f"Unknown: the call may have taken effect, and isn't repeated. {reason}"
                )

    async def _settle(self, ticket: Ticket) -> None:
        # 6. If a path has come to resolve elsewhere since the approval, the verdict is `ask` once more.
        while ticket.outcome.verdict is ASK:
            if not await self._seek_approval(ticket):
                return
        # 7 and 8.
        if ticket.outcome.verdict is ALLOW:
            await self._supervisor.starting(ticket)
            execution = Execution(self._scope, ticket)
            await run_until(self._scope.meter.first_deadline, execution)
            ticket.labels_met = execution.labels
        await self._supervisor.finished(ticket)

    async def _seek_approval(self, ticket: Ticket) -> bool:
        """False if the call must wait."""
        scope, outcome = self._scope, ticket.outcome
        ticket.asked = ticket.asked or outcome.rule != "unknown_outcome"
        asked = ApprovalRequest(
            call=ticket.id,
            run=scope.run_id,
            agent=scope.manifest.name,
            manifest=scope.manifest.hash,
            skill=ticket.rules.skill,
            tool=ticket.rules.tool,
            arguments=orjson.loads(serialised(ticket.arguments)),
            arguments_digest=ticket.digest,
            rule=outcome.rule,
            reason=outcome.reason,
            requester=scope.principal.id if scope.principal else None,
            **terms_of(ticket.rules.layers),
        )
        request, approval = await self._supervisor.answer(asked)
        if approval is None:
            outcome.request = request
            return False
        try:
            how = asked._as_first_asked(request)._check(approval)
        except InputError as error:
            record_approval(scope, asked, approval, "invalid", "unauthenticated")
            refusal = f"The approval doesn't count: {error.message}."
        else:
            record_approval(scope, asked, approval, "approve" if approval.approved else "reject", how)
            if approval.approved:
                self._decide(ticket, 6, approved_digest=request.arguments_digest)
                await recorder_of(scope.ledger).durable()
                return True
            refusal = f"A person rejected this call. {approval.reason}".strip()
        if ticket.facts.repeats_unknown:
            refusal += " An earlier attempt may or may not have taken effect."
        outcome.verdict, outcome.reason = DENY, refusal
        outcome._set_failure("not_run", f"Denied: {refusal}")
        record_outcome(scope, ticket)
        return True


async def run_until(deadline: float | None, execution: Execution) -> None:
    """A call that outlasts `max_seconds` is stopped, and its outcome is `unknown`, whoever has the loop."""
    if deadline is None:
        await execution.run()
        return
    with suppress(TimeoutError):
        async with asyncio.timeout_at(deadline):
            await execution.run()


def is_available(tool: Tool, context: Context) -> bool:
    try:
        answers = (available(context, tool) for available in tool._available)
        return all(answer and not inspect.isawaitable(answer) for answer in answers)  # a coroutine is truthy
    except Exception:
        return False
