"""A rehearsal as people and programs are told it, with what is repeated counted."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import replace
from itertools import groupby
from typing import TypeVar

from governed.policy.conditions.times import Instant
from governed.review.claims.answers import RefutingCall, RefutingRun, SupposedLookup
from governed.review.claims.rehearsal import MadeCall, Rehearsal
from governed.review.diff.witnesses import as_json

Repeatable = TypeVar("Repeatable", RefutingCall, RefutingRun)


def runs_of(rehearsal: Rehearsal) -> list[RefutingRun]:
    runs = []
    for run, group in groupby(reversed([*rehearsal.history()]), key=lambda made: made.run):
        made = [*group]
        agent, time = made[0].move.reach.root.name, str(Instant(run.now * 1_000))
        runs.append(RefutingRun(agent, run.principal, run.typed, time, run.goes_on, _counted(map(_call, made))))
    return _counted(runs)


def _call(made: MadeCall) -> RefutingCall:
    move, rules = made.move, made.move.reach.rules
    lookups = [
        SupposedLookup(
            key.tool, json.loads(key.arguments or "{}"), as_json(move.looked_up.get(key)), key in move.failed
        )
        for key in (*move.looked_up, *sorted(move.failed, key=repr))
    ]
    call = RefutingCall(move.reach.agent, rules.skill, rules.tool, move.arguments, lookups, move.result, "allowed")
    if not made.decision.asks:
        return call
    return replace(call, verdict="approved" if made.was_asked else "confirmed")


def _counted(things: Iterable[Repeatable]) -> list[Repeatable]:
    counted: list[Repeatable] = []
    for thing in things:
        if counted and replace(counted[-1], times=1) == thing:
            counted[-1] = replace(thing, times=counted[-1].times + 1)
        else:
            counted.append(thing)
    return counted
