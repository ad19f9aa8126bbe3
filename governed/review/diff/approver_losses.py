"""The order of `approvers` and `confirm`: each call must still need all the people that it needed.

Each sort of person that the old rules want is paired with one that the new rules want, and no two with the same one,
since their people are distinct. The calls are then compared as if only those rules asked.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from governed.policy.approvers import Need, need_of, needs_of
from governed.policy.rules import Rules
from governed.review.diff.protections import Loss, flow_losses, runs_a_process
from governed.review.diff.tool_calls import call_gains
from governed.review.rules.resources import Resources


def approver_losses(old: Rules, new: Rules, resources: Resources) -> Iterator[Loss]:
    if not (old.names_approvers or new.names_approvers):
        return
    successors = _successors(needs_of(old.asking, old.layers), needs_of(new.asking, new.layers))
    distinct = {(need.kind, need.count): need for need in (need_of(rule, old.layers) for rule in old.asking)}
    for need in distinct.values():
        before = _wanting(old, need, need.count)
        after = _wanting(new, successors.get(need.kind), need.count)
        rules = [gain.rule for gain in call_gains(before, after, resources)]
        if runs_a_process(new):
            rules += [rule for rule, _ in flow_losses(before, after, resources)]
        now = " and ".join(map(str, needs_of(new.asking, new.layers))) or "nobody"
        is_still_named = (successor := successors.get(need.kind)) is not None and successor.count >= need.count
        why = "fewer calls ask them" if is_still_named else f"the rules now name {now}"
        for rule in rules:
            yield rule, f"a call of {new.tool} that needed {need} may now run without; {why}"


def _wanting(rules: Rules, sort: Need | None, count: int) -> Rules:
    """As if no rule asked but those that want at least so many people of that sort."""
    needs = [(rule, need_of(rule, rules.layers)) for rule in rules.asking]
    return rules.without(
        [rule for rule, need in needs if not (sort and need.kind == sort.kind and need.count >= count)]
    )


def _successors(old: Sequence[Need], new: Sequence[Need]) -> dict[object, Need]:
    """By the old need's kind: the same sort of person, or else a narrower sort that stands in for no other."""
    old_kinds = {need.kind for need in old}
    found: dict[object, Need] = {need.kind: need for need in new if need.kind in old_kinds}
    spare = [need for need in new if need.kind not in old_kinds]
    for need in (each for each in old if each.kind not in found):
        if narrower := next((each for each in spare if _is_narrower(each, need)), None):
            found[need.kind] = narrower
            spare.remove(narrower)
    return found


def _is_narrower(new: Need, old: Need) -> bool:
    """Whether everyone who meets the new need meets the old."""
    (new_confirms, new_tests), (old_confirms, old_tests) = new.kind, old.kind
    return new_confirms == old_confirms and all(
        any(name == other and allowed <= values for other, allowed in new_tests) for name, values in old_tests
    )
