"""How bad it can get, with no claim to go by. Each figure is one that no model can pass, and it may not be reached."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property

from governed.manifest import Manifest
from governed.manifest.manifest import rulebook_of, walk
from governed.policy.conditions.syntax import Name, Node, Select, normal_form
from governed.policy.policy_spec import EFFECTS
from governed.policy.rules import Rules
from governed.policy.verdict import Verdict
from governed.review.automata.alphabet import Unproven
from governed.review.claims.bounds import Measure, most_across_runs, most_in_a_call, most_in_a_run
from governed.review.claims.claims_file import scope_text
from governed.review.claims.exposure import KIND_OF, has_unknown_effects, is_exposed, meets_label_itself
from governed.review.claims.reaches import Reach, may_get, reaches_of
from governed.review.diff.protections import kinds_reached
from governed.review.diff.renames import NO_RENAMES, Renames
from governed.review.rules.parameters import options
from governed.review.rules.resources import Resources, grants_text

_DAY = 86_400
_PLACES = {"network": "hosts", "write": "files", "command": "commands"}
_UNKNOWN = "it can't be worked out"


@dataclass(frozen=True, slots=True)
class WorstChange:
    what: str
    before: str
    after: str

    def __str__(self) -> str:
        return f"{self.what}: {self.before} → {self.after}"


def worst_case_lines(manifest: Manifest) -> list[str]:
    """Tools with the same figures share a line."""
    agent = _Extremes(manifest)
    alike: dict[tuple[str | None, str], list[str]] = {}
    try:
        for tool in agent.tools:
            for amount, figures in agent.figures(tool, agent.rules_of(tool)).items():
                text = "; ".join(f"{figure} {scope}" for scope, figure in figures.items())
                alike.setdefault((amount, text), []).append(tool)
        lines = [f"{_subject(amount, tools)}: {text}" for (amount, text), tools in alike.items()]
        return [*lines, *(f"{what}: {text}" for what, text in agent.data(agent.labels).items())]
    except Unproven as doubt:
        return [f"{_UNKNOWN}: {doubt}"]


def worst_case_changes(old: Manifest | None, new: Manifest, renames: Renames = NO_RENAMES) -> list[WorstChange]:
    """Both are asked the questions that either one's rules raise, so that a limit which has gone shows."""
    try:
        return [each for each in _side_by_side(_Extremes(old), _Extremes(new), renames) if each.before != each.after]
    except Unproven as doubt:
        return [WorstChange("the worst case", "?", f"{_UNKNOWN}: {doubt}")]


def _side_by_side(old: _Extremes, new: _Extremes, renames: Renames) -> Iterator[WorstChange]:
    for tool in sorted({*new.tools, *map(renames.undone().tool, old.tools)}):
        rules = [*old.rules_of(renames.tool(tool)), *new.rules_of(tool)]
        before, after = old.figures(renames.tool(tool), rules), new.figures(tool, rules)
        for amount, figures in after.items():
            for scope, figure in figures.items():
                yield WorstChange(f"{_subject(amount, [tool])}, {scope}", before[amount][scope], figure)
    labels = sorted({*old.labels, *new.labels})
    was = old.data(labels, renames.undone())
    yield from (WorstChange(what, was[what], text) for what, text in new.data(labels).items())


class _Extremes:
    """Of one agent with its children, or of none. Each method raises `Unproven`."""

    def __init__(self, manifest: Manifest | None) -> None:
        self._manifest = manifest
        self._books = [*map(rulebook_of, walk(manifest))] if manifest else []
        self._resources = Resources()
        self.labels = sorted({name for book in self._books for it in book.all_layers() for name in it.data.labels})

    @cached_property
    def _reaches(self) -> list[Reach]:
        return reaches_of(self._manifest, self._resources) if self._manifest else []

    @property
    def tools(self) -> list[str]:
        return sorted({reach.rules.tool for reach in self._reaches})

    def rules_of(self, tool: str) -> list[Rules]:
        return [reach.rules for reach in self._reaches if reach.rules.tool == tool]

    def figures(self, tool: str, raising: Sequence[Rules]) -> dict[str | None, dict[str, str]]:
        """By amount and then by scope, for those that the rules in `raising` speak of."""
        own = (reach for reach in self._reaches if reach.rules.tool == tool)
        reaches = [reach for reach in own if may_get(reach.unasked, Verdict.ALLOW, self._resources)]
        found: dict[str | None, dict[str, str]] = {}
        days = _daily_scopes(raising)
        has_limits = any(rules.business and rules.business.limits for rules in raising)
        in_a_run = "in a run of any length" if has_limits else "in a run"  # so it may be more than a day's
        for text, amount in _amounts(raising).items():
            largest = max((most_in_a_call(reach.rules, amount) for reach in reaches), default=Decimal(0))
            found[text] = {} if amount is None else {"in a call": _figure(largest)}
            found[text][in_a_run] = _figure(most_in_a_run(reaches, amount))
            for scope, per in days.items():
                found[text][scope] = _figure(most_across_runs(reaches, Measure(amount, per, _DAY)))
        return found

    def data(self, labels: Sequence[str], names: Renames = NO_RENAMES) -> dict[str, str]:
        every = [rules for reach in self._reaches for rules in (reach.rules, *reach.lookups)]
        readable = {_granted(rules, "read_path") for rules in every if "read_path" in kinds_reached(rules)}
        found = {"files that it can read": "; ".join(sorted(readable - {"nothing"})) or "none"}
        return found | {f"{label} data can go to": self._ways_out(label, names) for label in labels}

    def _ways_out(self, label: str, names: Renames) -> str:
        ways = {f"the model at {model.endpoint}": None for book in self._books for model in book.spec.models}
        for effect, reach in ((effect, reach) for effect in EFFECTS for reach in self._reaches):
            if is_exposed(reach, label, effect, Verdict.ASK, self._resources):
                is_free = is_exposed(reach, label, effect, Verdict.ALLOW, self._resources)
                ways[_destination(reach.rules, effect) + ("" if is_free else " (with approval)")] = None
        if unknown := self._unknown_ways_out(label, names):
            ways[f"wherever the code of {', '.join(unknown)} sends it (no effects are declared)"] = None
        return "; ".join(ways) or "nowhere"

    def _unknown_ways_out(self, label: str, names: Renames) -> list[str]:
        """No flow on an effect sees these tools. One that names the tool does."""
        is_free: dict[str, bool] = {}
        for reach in self._reaches:
            held = {flow.then for flow in reach.rules.flows if flow.after == label and flow.effect is None}
            if meets_label_itself(reach.rules, label):
                held = set()
            if Verdict.DENY in held:
                continue
            is_free |= {lookup.tool: True for lookup in reach.lookups if has_unknown_effects(lookup)}
            if has_unknown_effects(reach.rules):
                is_unasked = not held and may_get(reach.unasked, Verdict.ALLOW, self._resources)
                is_free[reach.rules.tool] = is_free.get(reach.rules.tool, False) or is_unasked
        return sorted(names.tool(tool) + ("" if free else " (with approval)") for tool, free in is_free.items())


def _destination(rules: Rules, effect: str) -> str:
    if (kind := KIND_OF.get(effect)) is None or kind not in kinds_reached(rules):
        return f"wherever {rules.tool} sends it"
    return f"{_PLACES[effect]} {_granted(rules, kind)}"


def _granted(rules: Rules, kind: str) -> str:
    return "of any name, with no sandbox" if rules.is_unconfined else grants_text(rules.process_layers, kind)


def _amounts(raising: Sequence[Rules]) -> Mapping[str | None, Node | None]:
    """Calls; each number that a rule bounds, or that a tool which changes things needs; and each limit's sum."""
    found: dict[str, tuple[str, Node]] = {}
    for rules in raising:
        schema = rules.spec.parameters
        for name, field in schema.get("properties", {}).items():
            is_bounded = any(it.max is not None or it.max_total is not None for it in rules.tested.get(name, ()))
            is_needed = name in schema.get("required", ()) and not rules.spec.idempotent
            if (is_bounded or is_needed) and {"integer", "number"} & {option.get("type") for option in options(field)}:
                node = Select(Name("args", 0), name, 0)
                found[normal_form(node)] = f"args.{name}", node
        for amount in filter(None, (limit.amount for limit in (rules.business.limits if rules.business else ()))):
            found[amount.normal_form] = str(amount), amount.tree
    return {None: None, **dict(found.values())}


def _daily_scopes(raising: Sequence[Rules]) -> dict[str, list[Node]]:
    """Each limit's own `per`, and then all calls together."""
    limits = [limit for rules in raising if rules.business for limit in rules.business.limits if limit.per]
    scopes = {scope_text([*map(str, limit.per)], _DAY): [each.tree for each in limit.per] for limit in limits}
    names = " and ".join(dict.fromkeys(str(each) for limit in limits for each in limit.per))
    return scopes | {f"in a day over all values of {names} together" if names else "in a day": []}


def _subject(amount: str | None, tools: Sequence[str]) -> str:
    return f"unasked {f'sum of {amount} in' if amount else 'calls of'} {', '.join(tools)}"


def _figure(most: Decimal) -> str:
    return "no limit" if most.is_infinite() else f"{most:,f}" if most else "none"
