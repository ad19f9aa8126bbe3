"""`prove`: a claim holds of every run of these agents, or these calls break it, or neither could be shown."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import partial

from governed.manifest import Manifest
from governed.policy.conditions.syntax import Apply, Constant, Name, Node
from governed.policy.decide import effects_of, flow_inside
from governed.policy.verdict import Verdict
from governed.review.automata.alphabet import Unproven
from governed.review.claims import assumptions
from governed.review.claims.answers import ClaimAnswer
from governed.review.claims.binding import BoundClaim
from governed.review.claims.bounds import Measure, most_across_runs
from governed.review.claims.claims_file import AlwaysClaim, AnyClaim, NeverClaim, UnaskedClaim
from governed.review.claims.exposure import KIND_OF, has_effect, is_exposed, meets_label_itself
from governed.review.claims.overspending import Overspending
from governed.review.claims.planning import CallFinder, Goal
from governed.review.claims.reaches import Reach, may_get, reaches_of
from governed.review.claims.refutations import runs_of
from governed.review.claims.rehearsal import Move, Rehearsal, value_in
from governed.review.diff.protections import runs_a_process
from governed.review.rules.resources import Resources


def prove(claim: AnyClaim, manifests: Sequence[Manifest]) -> ClaimAnswer:
    """Raises `BuildError` if the claim names what these agents don't have."""
    bound, resources = BoundClaim(claim, manifests), Resources()
    try:
        finder = CallFinder([reach for root in bound.roots for reach in reaches_of(root, resources)], resources)
        match claim:
            case AlwaysClaim():
                return _always(claim, bound, finder)
            case UnaskedClaim():
                return _unasked(claim, bound, finder)
            case NeverClaim():
                return _never(claim, bound, finder)
    except Unproven as doubt:
        return ClaimAnswer(claim, "unproven", str(doubt))


def _always(claim: AlwaysClaim, bound: BoundClaim, finder: CallFinder) -> ClaimAnswer:
    tools = bound.tools(claim.tools)
    condition = bound.condition(claim.condition, tools)

    def is_broken(rehearsal: Rehearsal) -> bool:
        return rehearsal.last is not None and value_in(rehearsal.last, condition) is not True

    doubts, found = [*_as_lookups(tools, finder)], []
    for reach in _reaching(tools, finder):
        try:
            move = finder.breaking(reach, condition)
        except Unproven as doubt:
            doubts.append(str(doubt))
            continue
        if move and (done := finder.played(Rehearsal(), [move], is_broken)):
            found.append(done)
        elif move:
            doubts.append(f"no rule of {reach} ensures it, and no run was found that comes to such a call")
    if found:
        return _refuted(claim, found, "it doesn't hold of the last call")
    if doubts:
        raise Unproven(doubts[0])
    return ClaimAnswer(claim, "proven", assumes=assumptions.of_a_condition(condition))


def _unasked(claim: UnaskedClaim, bound: BoundClaim, finder: CallFinder) -> ClaimAnswer:
    tools = bound.tools(claim.tools)
    amount = None if claim.amount is None else bound.condition(claim.amount, tools)
    measure = Measure(amount, [bound.condition(each, tools) for each in claim.per], claim.seconds)
    reaches = [it for it in _reaching(tools, finder) if may_get(it.unasked, Verdict.ALLOW, finder.resources)]
    if most_across_runs(reaches, measure) > claim.most:
        reaches = [reach for reach in reaches if _may_add(reach, amount, finder)]
    if (most := most_across_runs(reaches, measure)) > claim.most:
        search = Overspending(finder, reaches, measure, claim.most)
        if done := search.find():
            return _refuted(claim, [done], f"with no approver asked, these calls come to {search.total:,f}")
        held = f"limits hold it only to {most:,f}" if most.is_finite() else "no limit counts it so"
        raise Unproven(f"{held}, and the calls that were found come to {search.total:,f}")
    if doubt := next(_as_lookups(tools, finder), None):
        raise Unproven(doubt)
    return ClaimAnswer(claim, "proven", f"the most is {most:,f}", assumptions.of_a_limit(measure) if most else ())


def _never(claim: NeverClaim, bound: BoundClaim, finder: CallFinder) -> ClaimAnswer:
    bound.label(claim.label)
    pairs = [(reach, effect) for reach in finder.reaches for effect in claim.effects]
    exposed = [(reach, effect) for reach, effect in pairs if _is_open(reach, claim.label, effect, finder)]
    if not exposed:
        return ClaimAnswer(claim, "proven", assumes=assumptions.of_a_label(claim.label, bound.agents))
    found = [done for reach, effect in exposed if (done := _leak(reach, claim.label, effect, finder))]
    if found:
        return _refuted(claim, found, f"the last call has such an effect, in a run with {claim.label} data")
    reach, effect = exposed[0]
    if lookups := [each.tool for each in reach.lookups if has_effect(each, effect, finder.resources)]:
        raise Unproven(f"{reach} makes a lookup with {lookups[0]}, and no flow keeps a lookup from the effect {effect}")
    raise Unproven(f"no flow denies {reach} the effect {effect}, and no run was found that has it after the label")


def _reaching(tools: Collection[str], finder: CallFinder) -> list[Reach]:
    return [reach for reach in finder.reaches if reach.rules.tool in tools]


def _as_lookups(tools: Collection[str], finder: CallFinder) -> Iterator[str]:
    for lookup in (each for reach in finder.reaches for each in reach.lookups if each.tool in tools):
        yield f"the guard calls {lookup.tool} as a lookup, to which no condition or limit applies"


def _may_add(reach: Reach, amount: Node | None, finder: CallFinder) -> bool:
    """An amount that can't be worked out isn't known to be nothing."""
    adds_nothing = Constant(False) if amount is None else Apply("_<=_", (amount, Constant(0)), 0)
    with suppress(Unproven):
        return finder.breaking(reach, adds_nothing, unasked=True) is not None
    return True


def _is_open(reach: Reach, label: str, effect: str, finder: CallFinder) -> bool:
    """Where no flow closes the way, a condition on `labels` may."""
    if not is_exposed(reach, label, effect, Verdict.ASK, finder.resources):
        return False
    sends_first = any(has_effect(lookup, effect, finder.resources) for lookup in reach.lookups)
    if reach.rules.business is None or sends_first or meets_label_itself(reach.rules, label):
        return True
    with suppress(Unproven):
        return finder.meeting(reach, [_has(label)]) is not None
    return True


def _leak(reach: Reach, label: str, effect: str, finder: CallFinder) -> Rehearsal | None:
    goal: Goal = partial(_has_leaked, label, effect, finder.resources)
    with suppress(Unproven):
        return next(filter(None, (finder.played(Rehearsal(), it, goal) for it in _ways(reach, label, finder))), None)
    return None


def _ways(reach: Reach, label: str, finder: CallFinder) -> Iterator[list[Move]]:
    """One call that reads and sends, and then two."""
    if move := finder.meeting(reach):
        yield from ([each] for each in (move, *finder.reading(move, label)))
    if move := finder.meeting(reach, [_has(label)] if reach.rules.business else []):
        yield from ([source, move] for source in finder.labelling(label, reach))


def _has_leaked(label: str, effect: str, resources: Resources, rehearsal: Rehearsal) -> bool:
    made = rehearsal.last
    assert made
    rules, labels = made.move.reach.rules, rehearsal.labels
    if label not in made.facts.labels | (made.decision.labels - rules.tool_labels):
        return False
    if effect in effects_of(rules, made.facts):
        return True
    by_its_process = runs_a_process(rules) and effect in ("network", "write")
    is_granted = by_its_process and bool(resources.allowed(KIND_OF[effect], rules.process_layers))
    return is_granted and flow_inside(rules, effect, labels, approved=bool(made.decision.asks)) is None


def _has(label: str) -> Node:
    return Apply("@in", (Constant(label), Name("labels", 0)), 0)


def _refuted(claim: AnyClaim, found: Sequence[Rehearsal], reason: str) -> ClaimAnswer:
    return ClaimAnswer(claim, "refuted", reason, runs=runs_of(min(found, key=lambda each: each.length)))
