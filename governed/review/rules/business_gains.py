"""What can be told of a change to business rules from their text alone. The rest is left to the solver."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from governed.policy.business.business_rules import BusinessRules, Clause, Limit
from governed.policy.conditions.syntax import Let, conjuncts, normal_form
from governed.policy.verdict import Verdict

NO_RULES = BusinessRules()


def binds(part: Clause | Limit, verdict: Verdict) -> bool:
    """Whether a call must meet it to get this verdict. If not, it need only be worked out with no error."""
    return part.otherwise.rank < verdict.rank


def unkept(old: BusinessRules, new: BusinessRules, verdict: Verdict) -> Iterator[Clause | Limit]:
    """The old clauses and limits that a call with this verdict under the new rules doesn't plainly pass."""
    true = _conjuncts(each for each in new.clauses if binds(each, verdict))
    worked_out = {each.that.normal_form for each in new.clauses}
    for clause in old.clauses:
        is_kept = not binds(clause, verdict) and clause.that.normal_form in worked_out
        if not is_kept and not _conjuncts([clause]) <= true:
            yield clause
    for limit in old.limits:
        if not any(_holds_as_much(each, limit, verdict) for each in new.limits):
            yield limit


def why_looser(part: Clause | Limit, verdict: Verdict) -> str:
    """For a call that gets this verdict now, and that the old rule held back."""
    if not binds(part, verdict):
        return f"since {part.rule} denied a call for which it couldn't be worked out"
    if isinstance(part, Limit):
        return f"since {part.rule} allowed {part.terms}"
    lets = dict.fromkeys(node for node in part.that.nodes if isinstance(node, Let))
    names = " and ".join(f"{each.name} was {' '.join(each.text.split())}" for each in lets)
    return f"since {part.rule} required that {part.that}" + (f", where {names}" if names else "")


def business_losses(tool: str, old: BusinessRules, new: BusinessRules) -> Iterator[tuple[str, str]]:
    """What bears on other calls, so that no verdict on this one shows it: a rule, and what happened in words."""
    locks = {(each.name, each.value.normal_form) for each in new.locks}
    for lock in old.locks:
        if (lock.name, lock.value.normal_form) not in locks:
            yield lock.rule, f"calls of {tool} no longer take the lock {lock.name} on {lock.value}"
    counters = {each.window.counter for each in new.limits}
    for limit in old.limits:
        if limit.window.counter not in counters:
            yield limit.rule, f"calls of {tool} no longer add to the count of {limit.name} ({limit.terms})"


def _conjuncts(clauses: Iterable[Clause]) -> set[str]:
    return {normal_form(node) for clause in clauses for node in conjuncts(clause.that.tree)}


def _holds_as_much(new: Limit, old: Limit, verdict: Verdict) -> bool:
    """Under another name, `per` or `sum`, a count starts again from nothing."""
    if new.window.counter != old.window.counter:
        return False
    is_as_strict = new.most <= old.most and new.window.length >= old.window.length
    return not binds(old, verdict) or (binds(new, verdict) and is_as_strict)
