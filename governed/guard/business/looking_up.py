"""One lookup: a tool that the guard calls for itself. It is decided and recorded, and no model sees its result."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass

from msgspec import Struct

from governed import limits
from governed.guard.execution import Execution
from governed.guard.outcome import ToolResult
from governed.guard.scope import RunScope
from governed.guard.stages import DecidedCall, PendingCall, ValidCall
from governed.guard.validation import invalid, validated
from governed.ledger.records import LookupDecided, LookupFinished
from governed.models.messages import ToolCall
from governed.policy.business.business_facts import LookupKey, LookupRecord
from governed.policy.business.business_rules import BusinessRules
from governed.policy.business.disclosure import clear_result, lookup_digest
from governed.policy.conditions.json_data import Json, data_of, result_snapshot
from governed.policy.decide import ALLOW, Decision, decide
from governed.policy.facts import CallFacts, FactsRecord
from governed.policy.gather import gather
from governed.policy.rules import Rules
from governed.tools.context import Host
from governed.tools.executor import Executor
from governed.tools.signature import InvalidArguments


class LookedUp(Struct, frozen=True):
    """`record.digest` is None if it failed."""

    record: LookupRecord
    data: Json = None  # for conditions
    snapshot: Json = None  # for the tool, with numbers as the lookup gave them


@dataclass(frozen=True, slots=True)
class LookupCall:
    scope: RunScope
    call: str  # the one that needs it
    number: int
    key: LookupKey
    rules: Rules
    executor: Executor
    needed_by: BusinessRules
    shadow: str | None = None  # the hash of the candidate that needs it, which has no say in what is kept in clear

    async def make(self, host: Host) -> LookedUp:
        failure = LookedUp(LookupRecord(self.key.tool, self.number))
        if (decided := self._decide()) is None:
            return failure
        found, status, error = failure, "unknown", None
        try:
            await self.scope.shared.recorder.durable()
            result = await _LookupExecution(self, decided).result(host)
            status, error = result.status, result.error_class
            if status == "ok":
                found = self._read(result)
        except (ValueError, RecursionError) as unreadable:
            status, error = "error", type(unreadable).__name__
        finally:
            self._record_end(status, error, found.record)
        return found

    def record_decision(self, decision: Decision, facts: CallFacts | None, hop: int | None = None) -> int:
        scope = self.scope
        record = LookupDecided(
            manifest=scope.rulebook.hash,
            run=scope.run_id,
            call=self.call,
            number=self.number,
            tool=self.key.tool,
            verdict=decision.verdict,
            rule=decision.rule,
            reason=decision.reason,
            facts=facts.record(scope.shared.salt) if facts else FactsRecord(),
            hop=hop,
            shadow=self.shadow,
        )
        return scope.shared.recorder.write(record)

    def _decide(self) -> DecidedCall | None:
        executor, request = self.executor, ToolCall(self.key.tool, self.key.arguments or "")
        try:
            valid = validated(executor, request.arguments)
        except InvalidArguments as error:
            self.record_decision(invalid(error.summary), None)
            return None
        facts, arguments = gather(self.rules, valid, self.scope.shared.workspace, shape=executor.shape)
        seq = self.record_decision(decision := decide(self.rules, facts), facts)
        if decision.verdict is not ALLOW:
            return None
        pending = PendingCall(f"{self.call}/lookup-{self.number}", request, self.rules)
        return DecidedCall(ValidCall(pending, executor, valid), arguments, "", facts, decision, seq)

    def _read(self, result: ToolResult) -> LookedUp:
        if len(result.text.encode()) > limits.TOOL_RESULT_BYTES:
            raise ValueError("the result was cut")
        snapshot = result_snapshot(result.output)
        data, tool = data_of(snapshot), self.key.tool
        digest = lookup_digest(self.scope.shared.salt, self.key, data)
        clear = None if self.shadow else clear_result(self.needed_by, tool, data)
        return LookedUp(LookupRecord(tool, self.number, digest, clear), data, snapshot)

    def _record_end(self, status: str, error: str | None, found: LookupRecord) -> None:
        scope = self.scope
        record = LookupFinished(
            manifest=scope.rulebook.hash,
            run=scope.run_id,
            call=self.call,
            number=self.number,
            status=status,
            error=error,
            digest=found.digest,
            clear=found.clear,
        )
        scope.shared.recorder.write(record)


class _LookupExecution(Execution):
    """It is held to the path and network rules as any tool is. It gives the run no label, and counts for nothing."""

    def __init__(self, lookup: LookupCall, decided: DecidedCall) -> None:
        super().__init__(lookup.scope, decided)
        self._lookup = lookup

    async def result(self, host: Host) -> ToolResult:
        result, _ = await self._execute(host, asyncio.timeout_at(self._deadline()))
        return result

    def _record_hop(self, decision: Decision, facts: CallFacts) -> Decision:
        self._hops += 1
        self._lookup.record_decision(decision, facts, self._hops)
        return decision
