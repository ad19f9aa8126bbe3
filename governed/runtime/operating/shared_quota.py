"""Holds a `Quota` across the processes that share the state, in the counters that limits use."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Sequence
from decimal import Decimal

from governed.agent.definition import CompiledAgent
from governed.agent.result import Stop
from governed.errors import RefusedError
from governed.guard.business.business_state import Charge, Claim, Counted, keyed
from governed.guard.scope import RunScope
from governed.guard.stages import CallObserver, DecidedCall, FinishedCall, PendingCall
from governed.models.model import Model, Request
from governed.policy.decide import DENY, Decision
from governed.policy.principal import name_in
from governed.runtime.engine.live import EffectsWrapper, Extension, LiveEffects, RecordedReply
from governed.runtime.quotas import Quota, used_up
from governed.runtime.state.store import Store

# The last charge before a window holds the total that it starts from.
_PRUNE = """DELETE FROM governed.charges WHERE counter = $1
            AND at < (SELECT max(at) FROM governed.charges WHERE counter = $1 AND at <= $2)"""


class SharedQuota(Extension, CallObserver):
    """One principal's, for one run tree. A call holds its share while it is decided, and keeps it if it starts."""

    def __init__(self, quota: Quota, store: Store, owner: str) -> None:
        self._quota = quota
        self._store = store
        self._owner = owner
        self._held: dict[str, Sequence[Charge]] = {}  # by call

    async def before_run(self, root: RunScope, is_new: bool) -> None:
        for limit, amount in {"max_tool_calls": 0, "max_tokens": 0, "max_runs": 1}.items() if is_new else ():
            if getattr(self._quota, limit) is None:
                continue
            claim = await self._claim(limit, amount)
            await self._store.tables.apply([(_PRUNE, claim.counter, claim.since)])
            if await self.take(limit, amount, root.run_id) is None:
                who = name_in(self._owner) or "the runtime"
                raise RefusedError(used_up(self._quota, who, limit), "Try again later.")

    def wrap(self, effects: LiveEffects, agent: CompiledAgent, scope: RunScope) -> LiveEffects:
        return effects if self._quota.max_tokens is None else _CountingTokens(effects, self, scope.run_id)

    def brake(self) -> SharedQuota | None:
        return None if self._quota.max_tool_calls is None else self

    def observer(self, scope: RunScope) -> CallObserver | None:
        return self.brake()

    async def objection(self, scope: RunScope, call: PendingCall) -> Decision | None:
        if call.id not in self._held:
            if (charges := await self.take("max_tool_calls", 1, call.id)) is None:
                return Decision(DENY, "budget.quota.max_tool_calls", self.refusal("max_tool_calls"))
            self._held[call.id] = charges
        return None

    async def asking(self, call: DecidedCall) -> None:
        await self._give_back(call.id)

    async def starting(self, call: DecidedCall) -> None:
        self._held.pop(call.id, None)

    async def finished(self, call: FinishedCall) -> None:
        await self._give_back(call.outcome.call_id)

    async def take(self, limit: str, amount: int, name: str, *, regardless: bool = False) -> Sequence[Charge] | None:
        """None if the limit is reached. An amount of 0 only looks."""
        most, claim = getattr(self._quota, limit), await self._claim(limit, amount)

        def goes_ahead(used: Sequence[Decimal]) -> bool:
            return amount > 0 and (regardless or used[0] < most)

        # Under another name than the call's, which `limits release` and a restore go by.
        taking = self._store.counters.take(f"quota {name}", time.time_ns() // 1_000, [claim], goes_ahead)
        counted: Counted = await asyncio.shield(taking)
        return counted.charges if counted.used[0] < most else None

    def refusal(self, limit: str) -> str:
        return f"{used_up(self._quota, 'The caller', limit)}."

    async def _claim(self, limit: str, amount: int) -> Claim:
        seconds, secret = self._quota.seconds, await self._store.counters.secret()
        since = max(time.time() - seconds, 0)
        return Claim(f"quota:{keyed(secret, limit, str(seconds), self._owner)}", int(since * 1e6), Decimal(amount))

    async def _give_back(self, call: str) -> None:
        if charges := self._held.pop(call, None):
            await self._store.counters.give_back(charges)


class _CountingTokens(EffectsWrapper):
    def __init__(self, inner: LiveEffects, quota: SharedQuota, run: str) -> None:
        super().__init__(inner)
        self._quota = quota
        self._run = run

    async def ask(self, step: int, model: Model, request: Request) -> RecordedReply:
        if await self._quota.take("max_tokens", 0, self._run) is None:
            raise Stop(self._quota.refusal("max_tokens"))
        recorded = await self._inner.ask(step, model, request)
        await self._quota.take("max_tokens", recorded.reply.usage.total_tokens, self._run, regardless=True)
        return recorded
