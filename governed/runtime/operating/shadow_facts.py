"""The facts that a candidate's business rules need, as far as the enforced manifest lets them be known."""

from __future__ import annotations

import time
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from governed import limits
from governed.agent.definition import CompiledAgent
from governed.guard.business_step import with_arguments
from governed.guard.preview import preview
from governed.guard.scope import RunScope
from governed.guard.stages import Assessment, ValidCall
from governed.policy.business.business_facts import BusinessFacts, EarlierKey, LookupKey, Share
from governed.policy.decide import ALLOW, Decision, decide
from governed.policy.facts import CallFacts
from governed.policy.rules import Rules
from governed.runtime.state.store import Store
from governed.tools.context import Host

if TYPE_CHECKING:
    from governed.guard.business.looking_up import LookedUp

_FIRST_NUMBER = 1_000  # of its lookups, clear of the enforced manifest's


class CannotTell(Exception):
    def __init__(self, rule: str, reason: str) -> None:
        self.rule, self.reason = rule, reason


class ShadowFacts:
    def __init__(self, scope: RunScope, agent: CompiledAgent, store: Store, candidate: str) -> None:
        self._scope = scope
        self._agent = agent
        self._store = store
        self._candidate = candidate

    async def decide(
        self,
        host: Host,
        call: ValidCall,
        rules: Rules,
        facts: CallFacts,
        arguments: dict[str, Any],
        enforced: Assessment,
    ) -> Decision:
        """It starts from what the enforced decision had fetched."""
        from governed.policy.business.supposing import principal_data

        known = (enforced.facts and enforced.facts.business) or BusinessFacts(now=time.time_ns() // 1_000)
        known = replace(known, principal=principal_data(self._scope.shared.principal))
        known = with_arguments(known, call.executor.shape, arguments)
        for number in range(_FIRST_NUMBER, _FIRST_NUMBER + limits.LOOKUPS):
            decision = decide(rules, replace(facts, business=known))
            if decision.judgement is None or (lacks := decision.judgement.lacks) is None:
                return decision
            if isinstance(lacks, EarlierKey):
                raise CannotTell(decision.rule, f"The enforced rules don't fetch the earlier calls of {lacks.tool}.")
            if not isinstance(lacks, LookupKey):
                used = {each.window: await self._used(call, each, known) for each in decision.judgement.shares}
                known = replace(known, used=used)
            elif (found := await self._look_up(host, call, rules, lacks, number)) is None:
                raise CannotTell(decision.rule, f"The enforced manifest doesn't allow this lookup with {lacks.tool}.")
            elif found.record.digest:
                known = replace(known, looked_up={**known.looked_up, lacks: found.data})
            else:
                known = replace(known, failed=known.failed | {lacks})
        raise CannotTell("error", f"The number of its lookups {limits.over('LOOKUPS')}.")

    async def _look_up(self, host: Host, call: ValidCall, rules: Rules, key: LookupKey, number: int) -> LookedUp | None:
        from governed.guard.business.looking_up import LookupCall

        assert rules.business
        if not self._allows(call.pending.rules.skill, key):
            return None
        enforced = self._agent.rulebook.lookup_rules(key.tool, call.pending.rules.layers)
        executor = self._agent.tools[key.tool]
        lookup = LookupCall(
            self._scope, call.pending.id, number, key, enforced, executor, rules.business, self._candidate
        )
        return await lookup.make(host)

    def _allows(self, skill: str, key: LookupKey) -> bool:
        """It is one of the enforced manifest's own lookups, or an idempotent call that the model could make unasked."""
        if key.tool in self._agent.rulebook.lookup_tools:
            return True
        rules, shared = self._scope.rules(skill, key.tool), self._scope.shared
        if not (rules.granted and rules.spec.idempotent) or rules.business or self._agent.interceptors.before_tool:
            return False
        executors = self._agent.executors[skill]
        decision = preview(rules, executors, key.arguments or "", shared.workspace, shared.principal, shared.tally)
        return decision.verdict is ALLOW

    async def _used(self, call: ValidCall, share: Share, known: BusinessFacts) -> Decimal:
        """Before this call."""
        from governed.guard.business.business_state import Claim, counter_name, start_of

        if share.window in known.used:
            return known.used[share.window]
        business, counters = call.pending.rules.business, self._store.counters
        if not any(limit.window.counter == share.window.counter for limit in (business.limits if business else ())):
            raise CannotTell(f"limits.{share.limit}", "Its conditions hold, and nothing counts towards this limit.")
        name = counter_name(await counters.secret(), share.window.counter, share.key)
        claim = Claim(name, start_of(known.now, share.window.seconds), share.amount)
        [used] = (await counters.take(call.pending.id, known.now, [claim], lambda _: False)).used
        return used - sum(each.amount for each in await counters.charges_of(call.pending.id) if each.counter == name)
