"""`Inquiry`: steps 4 and 5 for a call with business rules, and what that call holds until it has its outcome."""

from __future__ import annotations

import asyncio
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from msgspec.structs import replace

from governed import limits
from governed.errors import StateError
from governed.formats.canonical import exact
from governed.guard.business.business_state import BusinessState, Claim, Counted, counter_name, keyed, start_of
from governed.guard.business.earlier_calls import EarlierCalls
from governed.guard.business.looking_up import LookedUp, LookupCall
from governed.guard.business_step import Assess
from governed.guard.recording import keep_payload
from governed.guard.scope import RunScope
from governed.guard.stages import Assessment, DecidedCall, FinishedCall, PendingCall
from governed.manifest.rulebook import Rulebook
from governed.policy.business.business_facts import (
    BusinessFacts,
    BusinessRecord,
    ClauseRecord,
    CountRecord,
    EarlierKey,
    Judgement,
    LockKey,
    LookupKey,
    Share,
)
from governed.policy.business.business_rules import BusinessRules
from governed.policy.business.disclosure import clear_arguments, facts_text
from governed.policy.business.supposing import principal_data
from governed.policy.conditions.json_data import data_of, loads
from governed.policy.decide import ALLOW, DENY, Decision, decide
from governed.policy.layer import Layer
from governed.policy.value_search import by_names
from governed.tools.context import Host
from governed.tools.executor import Executor

_MOST_COUNTS = 5  # for one decision. It counts again only if another call changed the run's labels or tally meanwhile.


class _NotChecked(Exception):
    """Its text is the reason."""


@dataclass
class TreeBusiness:
    """What the calls of one run tree share. It is the guard's `BusinessStep`."""

    state: BusinessState
    earlier: EarlierCalls
    declarers: Mapping[Layer, tuple[Rulebook, Mapping[str, Executor]]]  # the agent behind each layer that has lookups
    inquiries: dict[str, Inquiry] = field(default_factory=dict)  # by call, while it is decided or runs
    lookups_made: Counter[str] = field(default_factory=Counter)  # by call
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    _arguments: dict[str, Any] = field(default_factory=dict)  # of the running calls that will be remembered

    async def assess(self, scope: RunScope, host: Host, call: PendingCall, assess: Assess) -> Assessment:
        assert call.rules.business
        inquiry = self.inquiries[call.id] = Inquiry(self, scope, call, call.rules.business)
        return await inquiry.conduct(host, assess)

    def starting(self, call: DecidedCall) -> Mapping[str, Mapping[Any, Any]]:
        if call.rules.tool in self.earlier.tools:  # before the tool can change them
            self._arguments[call.id] = data_of(by_names(call.valid.executor.shape, call.arguments))
        return self.inquiries[call.id].start() if call.id in self.inquiries else {}

    async def finished(self, call: FinishedCall) -> FinishedCall:
        outcome = call.outcome
        arguments = self._arguments.pop(outcome.call_id, None)
        if outcome.call_id in self.inquiries and (outcome.status == "not_run" or call.had_no_effect):
            self.inquiries[outcome.call_id].keeps_shares = False
        if arguments is None or outcome.status != "ok":
            return call
        earlier = await self.earlier.add(outcome.call_id, outcome.tool, arguments, outcome.output)
        return replace(call, remembered=earlier.content)

    async def release(self, call: str) -> None:
        if inquiry := self.inquiries.pop(call, None):
            await asyncio.shield(inquiry.close())


class Inquiry:
    def __init__(self, tree: TreeBusiness, scope: RunScope, call: PendingCall, rules: BusinessRules) -> None:
        self.turn = asyncio.Lock()  # for the calls of the children that this call starts
        self.locks: set[LockKey] = set()
        self.keeps_shares = False
        self._tree = tree
        self._scope = scope
        self._call = call
        self._rules = rules
        self._held = AsyncExitStack()
        self._found: dict[LookupKey, LookedUp] = {}
        self._now = 0
        self._counting: asyncio.Future[Counted] | None = None
        self._counted: dict[Share, CountRecord] = {}
        self._counts_left = _MOST_COUNTS
        # A child's run id starts with the id of the call that started it, whose locks cover it too.
        self._above = [each for name, each in tree.inquiries.items() if scope.run_id.startswith(f"{name}.")]

    async def conduct(self, host: Host, assess: Assess) -> Assessment:
        """Nothing is awaited after the last `assess`, so the caller can record it as it stands."""
        try:
            if self._rules.clauses or self._rules.locks:
                await self._held.enter_async_context(self._above[-1].turn if self._above else self._tree.turn)
            while True:
                assessment = await assess(self._facts())
                judgement = assessment.decision.judgement
                if judgement is None:
                    return assessment
                if not await self._supply(host, assessment, judgement):
                    return replace(assessment, business=self._record(assessment, judgement))
        except StateError:
            return self._not_checked("the state store didn't answer")
        except _NotChecked as cause:
            return self._not_checked(str(cause))

    def start(self) -> Mapping[str, Mapping[Any, Any]]:
        """The call is about to run. Gives its `ctx.looked_up`."""
        self.keeps_shares = True
        looked_up: dict[str, dict[Any, Any]] = {}
        for _, lookup in self._rules.lookups:
            results = looked_up.setdefault(lookup.name, {})
            for key, found in self._found.items():
                arguments = loads(key.arguments or "{}")
                if key.tool == lookup.tool and arguments.keys() == {*lookup.parameters}:
                    values = tuple(_hashable(arguments[name]) for name in lookup.parameters)
                    results[values[0] if len(values) == 1 else values] = found.snapshot
        return looked_up

    async def close(self) -> None:
        async with self._held:
            if not self.keeps_shares:
                with suppress(StateError):  # the share stays taken, which allows less
                    await self._give_back()

    def _facts(self) -> BusinessFacts:
        if not self._counted:  # a count is good only for the time at which it was taken
            self._now = time.time_ns() // 1_000
        earlier, found = self._tree.earlier, self._found
        return BusinessFacts(
            now=self._now,
            principal=principal_data(self._scope.shared.principal) if "principal" in self._rules.roots else {},
            looked_up={key: each.data for key, each in found.items() if each.record.digest},
            failed=frozenset(key for key, each in found.items() if not each.record.digest),
            earlier={tool: earlier.of(tool) for tool in self._rules.earlier if earlier.is_whole},
            used={share.window: Decimal(count.used) for share, count in self._counted.items()},
        )

    async def _supply(self, host: Host, assessment: Assessment, judgement: Judgement) -> bool:
        """Does the next thing that the decision needs. False if it needs nothing more."""
        verdict, lacks = assessment.decision.verdict, judgement.lacks
        if verdict is DENY and lacks is None:
            return False
        if not self.locks.issuperset(judgement.locks):
            await self._lock(judgement.locks)
        elif isinstance(lacks, LookupKey):
            await self._look_up(host, lacks)
        elif isinstance(lacks, EarlierKey):
            await self._tree.earlier.read_thread()
        elif lacks is not None:
            await self._count(assessment, judgement.shares)
        elif not all(self._is_counted(share, must_be_taken=verdict is ALLOW) for share in judgement.shares):
            await self._give_back()
        else:
            return False
        return True

    async def _lock(self, locks: Sequence[LockKey]) -> None:
        """In one order for everyone, so that no two calls wait for each other."""
        if self.locks:
            raise _NotChecked("the value of its lock changed")
        state, secret = self._tree.state, await self._tree.state.counters.secret()
        try:
            async with asyncio.timeout(limits.LOCK_SECONDS):
                for lock in sorted(set(locks).difference(*(each.locks for each in self._above))):
                    await self._held.enter_async_context(state.hold_lock(keyed(secret, "lock", lock.name, lock.value)))
        except TimeoutError:
            raise _NotChecked(f"the wait for its lock {limits.over('LOCK_SECONDS')}") from None
        self.locks.update(locks)

    async def _look_up(self, host: Host, key: LookupKey) -> None:
        if len(self._found) >= limits.LOOKUPS:
            raise _NotChecked(f"the number of its lookups {limits.over('LOOKUPS')}")
        call = self._call
        rulebook, executors = self._tree.declarers[self._rules.declarer_of(key.tool)]
        rules = rulebook.lookup_rules(key.tool, call.rules.layers)
        self._tree.lookups_made[call.id] += 1
        number = self._tree.lookups_made[call.id]
        lookup = LookupCall(self._scope, call.id, number, key, rules, executors[key.tool], self._rules)
        self._found[key] = await lookup.make(host)

    async def _count(self, assessment: Assessment, shares: Sequence[Share]) -> None:
        """`decide` itself says, inside the store's transaction, whether the shares are taken."""
        self._counts_left -= 1
        if self._counts_left < 0:
            raise _NotChecked("its run kept changing while its limits were counted")
        counters, facts = self._tree.state.counters, assessment.facts
        secret = await counters.secret()
        names = [counter_name(secret, share.window.counter, share.key) for share in shares]
        claims = [
            Claim(name, start_of(self._now, share.window.seconds), share.amount)
            for name, share in zip(names, shares, strict=True)
        ]

        def goes_ahead(used: Sequence[Decimal]) -> bool:
            assert facts and facts.business
            known = replace(facts.business, used={share.window: each for share, each in zip(shares, used, strict=True)})
            return decide(self._call.rules, replace(facts, business=known)).verdict is ALLOW

        # If the call is cancelled meanwhile, `close` still learns what was taken.
        self._counting = asyncio.ensure_future(counters.take(self._call.id, self._now, claims, goes_ahead))
        counted = await asyncio.shield(self._counting)
        places = {charge.counter: charge.at for charge in counted.charges}
        self._counted = {
            share: CountRecord(
                share.limit, name, share.window.seconds, exact(share.amount), exact(used), places.get(name)
            )
            for name, share, used in zip(names, shares, counted.used, strict=True)
        }

    def _is_counted(self, share: Share, *, must_be_taken: bool) -> bool:
        return share in self._counted and (self._counted[share].at is not None or not must_be_taken)

    async def _give_back(self) -> None:
        counting, self._counting, self._counted = self._counting, None, {}
        if counting and (charges := (await counting).charges):
            await asyncio.shield(self._tree.state.counters.give_back(charges))

    def _record(self, assessment: Assessment, judgement: Judgement) -> BusinessRecord:
        facts = assessment.facts.business if assessment.facts else None
        assert facts
        payload_digest = None
        if self._scope.shared.recorder.keeps_payloads:
            payload_digest = keep_payload(self._scope, self._call.id, "facts", facts_text(facts))
        clauses = zip(self._rules.clauses, judgement.clauses, strict=False)
        return BusinessRecord(
            now=facts.now,
            arguments=clear_arguments(self._rules, self._call.rules.recorded, facts.arguments),
            clauses=[ClauseRecord(clause.rule, holds) for clause, holds in clauses] or (),
            unchecked=judgement.unchecked,
            lookups=[each.record for each in self._found.values()] or (),
            earlier={tool: self._tree.earlier.ids(tool) for tool in sorted(facts.earlier)},
            counts=[*self._counted.values()] or (),
            payload_digest=payload_digest,
        )

    def _not_checked(self, cause: str) -> Assessment:
        return Assessment(Decision(DENY, "error", f"{self._call.rules.tool} couldn't be checked: {cause}."))


def _hashable(value: Any) -> Any:
    if isinstance(value, dict):
        return tuple((key, _hashable(item)) for key, item in value.items())
    return tuple(map(_hashable, value)) if isinstance(value, list) else value
