"""Steps 7 and 8: run an allowed call under its limits, and write its outcome whatever happens."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from governed.errors import LedgerError, StateError, ToolError
from governed.guard.breakdowns import log_breakdown
from governed.guard.leaving import until_expiry
from governed.guard.outcome import ToolResult, failed, outcome_of, returned
from governed.guard.recording import Evidence, record_decision, record_outcome
from governed.guard.scope import RunScope
from governed.guard.signals import Fail, HandedBack, Unanswered
from governed.guard.stages import DecidedCall, FinishedCall
from governed.ledger.records import ToolLate
from governed.policy.decide import ALLOW, Decision, decide, decide_connection, decide_path, flow_inside
from governed.policy.facts import CallFacts, PathFact, UrlFact
from governed.policy.gather import resolve_under
from governed.policy.network import Address
from governed.sandbox.machine import NotStarted
from governed.sandbox.process import Sandbox
from governed.tools.context import Host
from governed.tools.threads import on_late

_STOPPED = failed("unknown", "Unknown: the call was stopped before it ended, and may or may not have taken effect.")


class Execution:
    """One allowed call. It is also the tool's `Permit`."""

    def __init__(self, scope: RunScope, call: DecidedCall, looked_up: Mapping[str, Any] | None = None) -> None:
        self._looked_up = looked_up
        self.rules = call.rules
        self.workspace = scope.shared.workspace
        self.proxy = scope.proxy
        self.held = scope.held
        self.public_only = call.decision.public_only
        self.advice = ""
        self._scope = scope
        self._call = call
        self._labels_met: frozenset[str] = frozenset()
        self._hops = 0

    async def run(self, host: Host) -> FinishedCall:
        if substitute := self._call.valid.substitute:
            return self._finish(returned("substituted", substitute.result), has_run=False)
        timer = asyncio.timeout_at(self._deadline())
        result = _STOPPED  # until it is known
        has_ended = False
        token = on_late.set(self._record_late)
        try:
            result, has_ended = await self._execute(host, timer)
            await self._scope.shared.recorder.writable()
        except Fail as signal:
            result = failed("error", f"Error: {signal.error}", type(signal.error).__name__)
            raise
        finally:
            on_late.reset(token)
            finished = self._finish(result, has_run=True)
        if timer.expired() and has_ended:  # it ignored being cancelled, and ended after all
            self._record_late(result.error_class is not None)
        return finished

    async def _execute(self, host: Host, timer: asyncio.Timeout) -> tuple[ToolResult, bool]:
        """What came of it, and whether the tool is known to have ended."""
        call = self._call
        context = self._scope.context(host, self.rules.skill, call.id, permit=self, looked_up=self._looked_up)
        try:
            async with timer:
                output = await until_expiry(call.valid.executor.execute(context, call.arguments), timer.expired)
            return _STOPPED if timer.expired() else returned("ok", output), True
        except (LedgerError, StateError):
            raise
        except Unanswered as error:
            return failed(
                "unknown", f"Unknown: the call was sent, and may or may not have taken effect. {error}"
            ), False
        except HandedBack:
            return failed("paused", "Paused: the tool handed control back to its framework."), True
        except (Exception, SystemExit) as error:
            name = type(error).__name__
            self.advice = error.advice if isinstance(error, NotStarted) else self.advice
            if timer.expired():
                return replace(_STOPPED, error_class=name), not isinstance(error, TimeoutError)
            told = self._told_of(error)
            result = failed("not_run" if isinstance(error, NotStarted) else "error", f"Error: {told}", name)
            return replace(result, no_effect=isinstance(error, ToolError) and error.no_effect), True

    def _told_of(self, error: BaseException) -> str:
        if isinstance(error, ToolError):
            return str(error)
        log_breakdown(f"the call {self._call.id} to {self.rules.tool}", error)
        return type(error).__name__ if self.rules.hides_errors else f"{type(error).__name__}: {error}"

    def _deadline(self) -> float | None:
        """The tool's own timeout or the end of `max_seconds`, whichever comes first."""
        of_run, seconds = self._scope.meter.first_deadline, self.rules.spec.timeout
        if seconds is None:
            return of_run
        own = asyncio.get_running_loop().time() + float(seconds)
        return own if of_run is None else min(own, of_run)

    def _finish(self, result: ToolResult, *, has_run: bool) -> FinishedCall:
        call, tally = self._call, self._scope.shared.tally
        outcome = outcome_of(call.id, self.rules.tool, call.decision, call.seq, result)
        outcome.advice = self.advice
        tally.take_on(self._labels_met)
        if result.status == "unknown":
            tally.doubt(call.digest)
        elif self.rules.is_source:
            tally.trust_result(outcome)
        record_outcome(self._scope, call.id, result, has_run=has_run, labels=self._labels_met)
        return FinishedCall(outcome, call.digest, self._labels_met, had_no_effect=result.no_effect)

    def _record_late(self, has_failed: bool) -> None:
        scope, status = self._scope, "error" if has_failed else "ok"
        record = ToolLate(manifest=scope.rulebook.hash, run=scope.run_id, call=self._call.id, status=status)
        with suppress(LedgerError):  # the call already stands as unknown, and nobody is left to tell
            scope.shared.recorder.write(record)

    # The rest is the `Permit`: what a tool may ask as it works.

    def may_read(self, path: str) -> bool:
        try:
            fact = PathFact("", "read", *resolve_under(self.rules, path, self.workspace))
        except ValueError:
            return False
        decision = decide_path(self.rules, self.workspace, fact)
        self._labels_met |= decision.labels
        return decision.verdict is ALLOW

    async def follow(self, url: str, method: str) -> str:
        """The call as it was decided, with the new URL in place of the old. No approval carries over."""
        original = self._call.facts
        argument = original.urls[0].argument
        values = {name: found for name, found in original.values.items() if name != argument}
        facts = replace(original, urls=(), values=values, approved=False, repeats_unknown=False)
        if business := facts.business:  # a condition on the old URL says nothing of the new one
            others = {name: it for name, it in business.arguments.items() if not f"{argument}.".startswith(f"{name}.")}
            facts = replace(facts, business=replace(business, arguments=others))
        try:
            address, url = Address.parse(url)
            facts = replace(facts, urls=(UrlFact(argument, method, address),))
        except ValueError as error:
            facts = replace(facts, unusable=f"The URL can't be used: {error}.")
        decision = self._record_hop(decide(self.rules, facts), facts)
        if decision.verdict is not ALLOW:
            raise ToolError(f"The response was a redirect, which wasn't followed. {decision.reason}")
        await self._scope.shared.recorder.durable()
        self.public_only = decision.public_only
        return url

    def flow_against(self, effect: str) -> Decision | None:
        return flow_inside(self.rules, effect, self._scope.shared.tally.labels, self._call.facts.approved)

    def sandbox(self) -> tuple[Sandbox, str]:
        rules = self.rules
        if rules.sandbox is None:
            raise NotStarted(f"The manifest gives {rules.tool} no sandbox.")
        flow = self.flow_against("write")
        layers = rules.process_layers
        sandbox = Sandbox(layers, self.workspace, rules.sandbox, self.admit, may_write=flow is None, proxy=self.proxy)
        return sandbox, f"It could write only to TMPDIR. {flow.reason}" if flow else ""

    async def admit(self, url: UrlFact) -> Decision:
        labels = self._scope.shared.tally.labels
        facts = CallFacts(self.workspace, urls=(url,), labels=labels, approved=self._call.facts.approved)
        decision = self._record_hop(decide_connection(self.rules, facts), facts)
        await self._scope.shared.recorder.durable()
        return decision

    def _record_hop(self, decision: Decision, facts: CallFacts) -> Decision:
        self._hops += 1
        business = self._call.business if facts.business else None
        if business and decision.judgement:
            business = replace(business, unchecked=decision.judgement.unchecked)
        evidence = Evidence(facts, digest=self._call.digest, hop=self._hops, business=business)
        decision, _ = record_decision(self._scope, self._call.valid.pending, 7, decision, evidence)
        return decision
