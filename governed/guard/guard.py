"""The guard. Each call goes through these steps, in this order:

1. Is the tool on the skill's allowlist?       5. Write the decision durably.
2. Validate the arguments.                     6. On `ask`, get an approval, and take steps 4 and 5 again.
3. Run the interceptors.                       7. Execute.
4. Gather facts, decide, and count.            8. Write the outcome.

Its rules come from the manifest alone. The agent supplies only executors and interceptors.
"""

from __future__ import annotations

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import msgspec

from governed.errors import InputError, LedgerError
from governed.guard.approval_step import ApprovalSource, is_enough, nobody_could_approve, question_for
from governed.guard.brakes import Brake
from governed.guard.breakdowns import log_breakdown
from governed.guard.business_step import BusinessStep, in_turns, with_arguments
from governed.guard.execution import Execution
from governed.guard.interceptors import Breakdown, Deny, Interceptors, ProceedWith, Substitute, consult
from governed.guard.outcome import Outcome, failed, outcome_of
from governed.guard.recording import Evidence, record_decision, record_outcome
from governed.guard.scope import RunScope
from governed.guard.stages import Assessment, CallObserver, DecidedCall, FinishedCall, PendingCall, ValidCall
from governed.guard.validation import as_data, invalid, parse_arguments, serialised, validated
from governed.models.messages import ToolCall
from governed.policy.approvers import Need
from governed.policy.business.business_facts import BusinessFacts
from governed.policy.decide import ALLOW, ASK, DENY, Decision, decide, not_granted
from governed.policy.facts import salted
from governed.policy.gather import gather
from governed.tools.context import Host
from governed.tools.defaults import with_defaults_from
from governed.tools.executor import Executor
from governed.tools.signature import InvalidArguments

# The steps at which a decision can be made, as the ledger numbers them.
_ALLOWLIST, _VALIDATION, _INTERCEPTORS, _POLICY, _APPROVAL = 1, 2, 3, 4, 6

_NO_EVIDENCE = Evidence()
_NOT_RUN = failed("not_run", "")


class RunGuard:
    """The guard of one run. `host` is what a tool or an interceptor reaches through its `Context`."""

    def __init__(
        self,
        scope: RunScope,
        executors: Mapping[str, Mapping[str, Executor]],
        interceptors: Interceptors,
        approvals: ApprovalSource,
        observers: Sequence[CallObserver] = (),
        business: BusinessStep | None = None,
        brakes: Sequence[Brake] = (),
    ) -> None:
        self.scope = scope
        self._brakes = brakes
        self._business = business  # None in a tree that has no business rule
        self._executors = executors  # by skill, then by name
        self._interceptors = interceptors.before_tool
        self._approvals = approvals
        self._observers = observers  # the first is the outermost: told first of a start, and last of an end
        self._unstarted: set[str] = set()  # allowed, so each is owed an outcome even if it never starts
        self._is_closed = False

    async def call_all(self, host: Host, calls: Sequence[PendingCall]) -> list[Outcome]:
        """Decide the calls in the model's order, then run those that are allowed all at once."""
        if self._is_closed:
            raise InputError("this guard's run has ended", "Make calls inside `async with runtime.guard(...)`.")
        if self._business and len(turns := list(in_turns(calls))) > 1:
            return [outcome for turn in turns for outcome in await self.call_all(host, turn)]
        try:
            admitted = [await self._admit(host, call) for call in calls]
            await self.scope.shared.recorder.durable()
            if len(admitted) == 1:
                return [await self._settle(host, admitted[0])]
            # One call's failure doesn't abandon the others halfway.
            settling = (self._settle(host, call) for call in admitted)
            return [*map(_raise_if_error, await asyncio.gather(*settling, return_exceptions=True))]
        finally:
            if self._unstarted:
                self._record_unstarted(calls)
            if self._business:
                for call in calls:
                    await self._business.release(call.id)

    async def rehearse(
        self, host: Host, call: PendingCall, known: BusinessFacts | None, *, was_approved: bool
    ) -> Outcome:
        """Steps 1 to 5 alone, for a replay. Gives the verdict before approval, and counts a call that was approved.

        `known` is what was fetched for its business rules at the time. Nothing is fetched now.
        """
        admitted = await self._admit(host, call, known)
        if isinstance(admitted, FinishedCall):
            return admitted.outcome
        if admitted.decision.verdict is ASK and was_approved:
            self._conclude(admitted.valid, _APPROVAL, self._assess(admitted.valid, admitted.digest, None, known))
        return outcome_of(call.id, call.rules.tool, admitted.decision, admitted.seq, _NOT_RUN)

    def close(self) -> None:
        self._is_closed = True

    async def _admit(
        self, host: Host, call: PendingCall, known: BusinessFacts | None = None
    ) -> DecidedCall | FinishedCall:
        """Steps 1 to 5."""
        rules = call.rules
        for observer in self._observers:
            observer.requested(call)

        # 1.
        if not rules.granted:
            return self._deny(call, _ALLOWLIST, not_granted(rules))
        executor = self._executors[rules.skill][rules.tool]
        if executor.conditions and not executor.is_available(self.scope.context(host, rules.skill)):
            return self._deny(call, _ALLOWLIST, Decision(DENY, "unavailable", f"{rules.tool} isn't available now."))

        # 2.
        try:
            valid = ValidCall(call, executor, validated(executor, call.request.arguments))
        except InvalidArguments as error:
            return self._deny_invalid(call, _VALIDATION, error)
        if executor.has_factories and (rules.may_ask or call.was_interrupted):
            valid = await self._as_first_asked(valid)

        # 3.
        if self._interceptors:
            intercepted = await self._intercept(host, valid)
            if isinstance(intercepted, FinishedCall):
                return intercepted
            valid = intercepted

        # 4 and 5.
        if known:
            return self._conclude(valid, _POLICY, self._assess(valid, None, None, known))
        return await self._decide(host, valid, _POLICY)

    async def _as_first_asked(self, valid: ValidCall) -> ValidCall:
        """With the defaults that an approver was shown, in place of newly made ones."""
        call, executor = valid.pending, valid.executor
        sent = parse_arguments(call.request.arguments)
        for earlier in await self._approvals.asked_before(call.id, call.rules.tool):
            with suppress(InvalidArguments):
                arguments = validated(executor, with_defaults_from(executor.shape, sent, earlier.arguments))
                _, resolved = gather(call.rules, arguments, self.scope.shared.workspace, shape=executor.shape)
                if earlier.call == call.id or self._digest(call, resolved) == earlier.arguments_digest:
                    return ValidCall(call, executor, arguments)
        return valid

    async def _intercept(self, host: Host, valid: ValidCall) -> ValidCall | FinishedCall:
        call, arguments, substitute = valid.pending, valid.arguments, None
        try:
            for interceptor in self._interceptors:
                # Each gets a copy, so that it can change the call only by saying so.
                shown = ToolCall(call.rules.tool, as_data(arguments), call.id)
                context = self.scope.context(host, call.rules.skill, call.id)
                match await consult(interceptor, context, shown):
                    case Breakdown(reason, error_class):
                        denial = Decision(DENY, f"interceptors.{interceptor.name}", reason)
                        return self._deny(call, _INTERCEPTORS, denial, evidence=Evidence(error=error_class))
                    case Deny(reason):
                        name = interceptor.name
                        denial = Decision(DENY, f"interceptors.{name}", f"The interceptor {name} denied it.")
                        return self._deny(call, _INTERCEPTORS, denial, told=str(reason))
                    case ProceedWith(changed):
                        arguments = validated(valid.executor, changed)
                    case Substitute() as given:
                        substitute = substitute or given
        except InvalidArguments as error:
            return self._deny_invalid(call, _INTERCEPTORS, error)
        return ValidCall(call, valid.executor, arguments, substitute, valid.arguments)

    async def _decide(
        self,
        host: Host,
        valid: ValidCall,
        stage: int,
        approved_digest: str | None = None,
        granted: Sequence[Need] | None = None,
    ) -> DecidedCall | FinishedCall:
        """Steps 4 and 5. Nothing is awaited between the last reading of the tally and adding to it."""
        call, assess = valid.pending, partial(self._assess_now, valid, approved_digest, granted)
        business = self._business if call.rules.business else None
        assessment = await (business.assess(self.scope, host, call, assess) if business else assess(None))
        decided = self._conclude(valid, stage, assessment)
        if business and not (isinstance(decided, DecidedCall) and decided.decision.verdict is ALLOW):
            await business.release(call.id)  # nothing is held while a person is asked
        if assessment.facts:
            for observer in self._observers:
                await observer.decided(host, valid, assessment)
        return decided

    async def _assess_now(
        self, valid: ValidCall, approved_digest: str | None, granted: Sequence[Need] | None, known: BusinessFacts | None
    ) -> Assessment:
        await self.scope.shared.recorder.writable()
        for brake in self._brakes:
            if objection := await brake.objection(self.scope, valid.pending):
                return Assessment(objection)
        return self._assess(valid, approved_digest, granted, known)

    def _assess(
        self, valid: ValidCall, approved_digest: str | None, granted: Sequence[Need] | None, known: BusinessFacts | None
    ) -> Assessment:
        """Step 4, on what is `known` so far for the business rules."""
        call, shared, shape = valid.pending, self.scope.shared, valid.executor.shape
        rules, tally = call.rules, shared.tally
        try:
            facts, arguments = gather(rules, valid.arguments, shared.workspace, shared.principal, tally.sources, shape)
            digest = self._digest(call, arguments)
            if call.was_interrupted:
                tally.doubt(digest)
            facts = tally.completed(facts, rules, digest, approved=digest == approved_digest)
            if known:
                facts = msgspec.structs.replace(facts, business=with_arguments(known, shape, arguments))
            decision = decide(rules, facts)
            if granted is not None and not is_enough(granted, self.scope, rules, decision):
                facts = msgspec.structs.replace(facts, approved=False)
                decision = decide(rules, facts)
            return Assessment(decision, facts, arguments, digest)
        except InvalidArguments as error:
            return Assessment(invalid(error))
        except Exception as error:
            log_breakdown(f"checking the call {call.id}", error)
            return Assessment(Decision(DENY, "error", f"The call couldn't be checked: {type(error).__name__}."))

    def _conclude(self, valid: ValidCall, stage: int, found: Assessment) -> DecidedCall | FinishedCall:
        """Step 5."""
        call, facts, arguments, digest = valid.pending, found.facts, found.arguments, found.digest
        rules, tally = call.rules, self.scope.shared.tally
        if facts is None or arguments is None:
            return self._deny(call, _VALIDATION if found.decision.rule == "arguments" else stage, found.decision)
        evidence = Evidence(facts, arguments, digest, business=found.business)
        decision, seq = record_decision(self.scope, call, stage, self._within_budget(found.decision), evidence)
        if decision.verdict is DENY:
            return FinishedCall(_denial(call, decision, seq), digest)
        decided = DecidedCall(valid, arguments, digest, facts, decision, seq, found.business)
        if decision.verdict is ALLOW:
            self._unstarted.add(call.id)
            tally.count(rules.tool, decided.amounts, decision.labels)
            self.scope.meter.spend_call()
        return decided

    def _within_budget(self, decision: Decision) -> Decision:
        if decision.verdict is DENY:
            return decision
        meter = self.scope.meter
        exhausted = meter.reserve_call() if decision.verdict is ALLOW else meter.check_call()
        return Decision(DENY, exhausted.rule, exhausted.reason) if exhausted else decision

    def _digest(self, call: PendingCall, arguments: dict[str, Any], manifest: str = "") -> str:
        bound = f"{manifest or self.scope.rulebook.hash} {call.rules.tool} ".encode() + serialised(arguments)
        return salted(self.scope.shared.salt, bound)

    def _deny(
        self, call: PendingCall, stage: int, denial: Decision, told: str = "", evidence: Evidence = _NO_EVIDENCE
    ) -> FinishedCall:
        """`told` is a fuller reason for the caller, which may quote the call and so stays out of the ledger."""
        denial, seq = record_decision(self.scope, call, stage, denial, evidence)
        outcome = _denial(call, msgspec.structs.replace(denial, reason=told or denial.reason), seq)
        outcome.error = evidence.error
        return FinishedCall(outcome)

    def _deny_invalid(self, call: PendingCall, stage: int, error: InvalidArguments) -> FinishedCall:
        return self._deny(call, stage, invalid(error.summary), told=invalid(error).reason)

    async def _settle(self, host: Host, call: DecidedCall | FinishedCall) -> Outcome:
        """Steps 6 to 8."""
        was_asked = False
        if self._approvals.open:
            call = await self._unless_refused(call)
        # 6. If a path has come to resolve elsewhere since the approval, the verdict is `ask` once more.
        while isinstance(call, DecidedCall) and call.decision.verdict is ASK:
            answered = await self._ask(host, call, is_again=was_asked)
            was_asked |= call.decision.rule != "unknown_outcome"
            if isinstance(answered, Outcome):
                return answered
            call = answered

        # 7 and 8.
        if isinstance(call, DecidedCall):
            for observer in self._observers:
                await observer.starting(call)
            self._unstarted.remove(call.id)
            looked_up = self._business.starting(call) if self._business else None
            call = await Execution(self.scope, call, looked_up).run(host)
            if self._business:
                call = await self._business.finished(call)

        if was_asked:
            call = msgspec.structs.replace(call, was_asked=True)
        for observer in reversed(self._observers):
            await observer.finished(call)
        if call.outcome.call_id in self._approvals.open:
            await self._approvals.close(call.outcome)
        return call.outcome

    async def _unless_refused(self, call: DecidedCall | FinishedCall) -> DecidedCall | FinishedCall:
        """A call that was asked about before a pause may now be allowed with no question."""
        if isinstance(call, FinishedCall) or call.decision.verdict is ASK or call.id not in self._approvals.open:
            return call
        if not (objection := await self._approvals.objection(call.id)):
            return call
        self._unstarted.remove(call.id)
        return self._refuse(call, objection)

    async def _ask(self, host: Host, call: DecidedCall, *, is_again: bool) -> DecidedCall | FinishedCall | Outcome:
        """Step 6. Gives the call as it is decided again or refused, or else the outcome of one that must wait."""
        for observer in self._observers:
            await observer.asking(call)
        question = question_for(self.scope, call, partial(self._digest, call.valid.pending, call.arguments))
        if refusal := nobody_could_approve(question.request):
            return self._refuse(call, refusal)
        standing = await self._approvals.collect(question)
        if standing.refusal:
            return self._refuse(call, standing.refusal)
        if not standing.is_granted:
            for observer in self._observers:
                await observer.waiting(call, standing.request)
            not_yet = failed("not_run", f"Not run yet: {call.decision.reason}")
            outcome = outcome_of(call.id, call.rules.tool, call.decision, call.seq, not_yet)
            return replace(outcome, request=standing.request)
        valid = await self._intercept_again(host, call.valid, is_again) if standing.was_awaited else call.valid
        if isinstance(valid, FinishedCall):
            return valid
        decided = await self._decide(host, valid, _APPROVAL, call.digest, question.request.needs)
        await self.scope.shared.recorder.durable()
        return decided

    async def _intercept_again(self, host: Host, valid: ValidCall, keeps_arguments: bool) -> ValidCall | FinishedCall:
        """As after a pause. A second time it keeps the arguments, or one that adds a time would ask for ever."""
        if valid.unintercepted is None:
            return valid
        again = await self._intercept(host, ValidCall(valid.pending, valid.executor, valid.unintercepted))
        if keeps_arguments and isinstance(again, ValidCall):
            return msgspec.structs.replace(again, arguments=valid.arguments)
        return again

    def _refuse(self, call: DecidedCall, reason: str) -> FinishedCall:
        if call.facts.repeats_unknown:
            reason += " An earlier attempt may or may not have taken effect."
        result = failed("not_run", f"Denied: {reason}")
        record_outcome(self.scope, call.id, result)
        denial = msgspec.structs.replace(call.decision, verdict=DENY, reason=reason)
        return FinishedCall(outcome_of(call.id, call.rules.tool, denial, call.seq, result), call.digest)

    def _record_unstarted(self, calls: Sequence[PendingCall]) -> None:
        for call in calls:
            if call.id in self._unstarted:
                self._unstarted.remove(call.id)
                with suppress(LedgerError):  # the error that brought us here is the one to report
                    record_outcome(self.scope, call.id, _NOT_RUN)


def _denial(call: PendingCall, denial: Decision, seq: int) -> Outcome:
    if call.was_interrupted:  # and now denied, as by a limit that its first attempt has reached
        result = failed("unknown", f"Unknown: the call may have taken effect, and isn't repeated. {denial.reason}")
    else:
        result = failed("not_run", f"Denied: {denial.reason}")
    return outcome_of(call.id, call.rules.tool, denial, seq, result)


def _raise_if_error(settled: Outcome | BaseException) -> Outcome:
    if isinstance(settled, BaseException):
        raise settled
    return settled
