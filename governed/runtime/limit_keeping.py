"""For an operator: what is used of each limit, and giving a call's shares back."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import aclosing, closing
from dataclasses import dataclass
from decimal import Decimal
from functools import reduce

from governed.errors import InputError, suggest
from governed.formats.text import quoted
from governed.guard.business.business_state import Charge, Counters, counter_name, start_of
from governed.ledger import Ledger
from governed.ledger.ledger import recorder_of
from governed.ledger.records import LimitReleased
from governed.manifest import Manifest
from governed.manifest.manifest import rulebook_of, walk
from governed.policy.arguments import EXACT
from governed.policy.business.business_rules import Limit, written_parts
from governed.policy.conditions.exact_numbers import number_text
from governed.policy.conditions.times import Instant
from governed.runtime.state.choosing import open_store


@dataclass(frozen=True, slots=True)
class HeldShare:
    call: str
    time: str
    amount: str


@dataclass(frozen=True, slots=True)
class CountUse:
    key: str  # a keyed digest of the values of `per`
    used: str
    left: str
    calls: list[HeldShare]


@dataclass(frozen=True, slots=True)
class LimitUse:
    name: str
    terms: str
    counts: list[CountUse]  # the fullest first


async def uses_of(manifest: Manifest, state: str | None, name: str | None, key: Sequence[str]) -> list[LimitUse]:
    layers = [layer for each in walk(manifest) for layer in rulebook_of(each).all_layers() if layer.data.limits]
    parts = (each.part for layer in layers for each in written_parts(layer))
    found = list({(part.window, part.most): part for part in parts if isinstance(part, Limit)}.values())
    chosen = [limit for limit in found if name in (None, limit.name)]
    if name is not None and not chosen:
        raise InputError(f"no limit is named {quoted(name, 80)}", suggest(name, {limit.name for limit in found}))
    for limit in chosen:
        if key and (name is None or len(key) != len(limit.per)):
            raise InputError("name one limit, and give one --per for each of its `per`", f"{limit.name}: {limit.terms}")
    async with aclosing(open_store(state)) as store:
        return [await _use_of(limit, store.counters, key) for limit in chosen]


async def release_shares(call: str, state: str | None, ledger: Ledger, *, by: str, reason: str) -> int:
    """It is recorded first, so that no share goes back unseen. Returns how many there were."""
    async with aclosing(open_store(state)) as store:
        if not (charges := await store.counters.charges_of(call)):
            raise InputError(
                f"the call {quoted(call, 80)} holds no share", "`governed limits show` lists those that do."
            )
        with closing(recorder_of(ledger)) as recorder:
            recorder.write(LimitReleased(call=call, counters=[it.counter for it in charges], by=by, reason=reason))
        await store.counters.give_back(charges)
        return len(charges)


async def _use_of(limit: Limit, counters: Counters, key: Sequence[str]) -> LimitUse:
    window = limit.window
    prefix = counter_name(await counters.secret(), window.counter, key) if key else f"{window.counter}:"
    by_counter: dict[str, list[Charge]] = defaultdict(list)
    for charge in await counters.charges(prefix, start_of(time.time_ns() // 1_000, window.seconds)):
        by_counter[charge.counter].append(charge)
    counts = [_count_use(limit, name, charges) for name, charges in by_counter.items()]
    return LimitUse(limit.name, limit.terms, sorted(counts, key=lambda count: Decimal(count.used), reverse=True))


def _count_use(limit: Limit, counter: str, charges: Sequence[Charge]) -> CountUse:
    used = reduce(EXACT.add, (charge.amount for charge in charges))
    left = max(EXACT.subtract(limit.most, used), Decimal(0))
    calls = [HeldShare(it.call, str(Instant.at_second(it.at // 10**6)), number_text(it.amount)) for it in charges]
    return CountUse(counter.partition(":")[2], number_text(used), number_text(left), calls)
