"""A rehearsal as people and programs are told it, with what is repeated counted."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import TypeVar

from msgspec import structs

from governed.policy.business.business_facts import LookupKey
from governed.policy.conditions.times import Instant
from governed.policy.decide import DENY, decide
from governed.review.claims.answers import RefutingCall, RefutingRun, SupposedLookup
from governed.review.claims.rehearsal import MadeCall, Rehearsal
from governed.review.diff.witnesses import as_json

Repeatable = TypeVar("Repeatable", RefutingCall, RefutingRun)


def runs_of(rehearsal: Rehearsal) -> list[RefutingRun]:
    runs = []
    assert rehearsal.last
    told = partial(_call, breaking=rehearsal.last.move.reach.rules.tool)
    for run, group in groupby(reversed([*rehearsal.history()]), key=lambda made: made.run):
        made = [*group]
        agent, time = made[0].move.reach.root.name, str(Instant(run.now * 1_000))
        runs.append(RefutingRun(agent, run.principal, run.typed, time, run.goes_on, _counted(map(told, made))))
    return _counted(runs)


def _call(made: MadeCall, breaking: str) -> RefutingCall:
    """The lookups of the tool that breaks the claim all stay, since the claim may read them."""
    move, rules = made.move, made.move.reach.rules
    lookups = [
        SupposedLookup(
            key.tool, json.loads(key.arguments or "{}"), as_json(move.looked_up.get(key)), key in move.failed
        )
        for key in (*move.looked_up, *sorted(move.failed, key=repr))
        if rules.tool == breaking or _is_needed(made, key)
    ]
    call = RefutingCall(move.reach.agent, rules.skill, rules.tool, move.arguments, lookups, move.result, "allowed")
    if not made.decision.asks:
        return call
    return replace(call, verdict="approved" if made.was_asked else "confirmed")


def _is_needed(made: MadeCall, key: LookupKey) -> bool:
    assert made.facts.business
    others = {each: result for each, result in made.move.looked_up.items() if each != key}
    known = structs.replace(made.facts.business, looked_up=others, failed=made.move.failed - {key})
    return decide(made.move.reach.rules, structs.replace(made.facts, business=known)).verdict is DENY


def _counted(things: Iterable[Repeatable]) -> list[Repeatable]:
    counted: list[Repeatable] = []
    for thing in things:
        if counted and replace(counted[-1], times=1) == thing:
            counted[-1] = replace(thing, times=counted[-1].times + 1)
        else:
            counted.append(thing)
    return counted
