"""What a run tree has done so far, as far as later decisions depend on it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal

from msgspec.structs import replace

from governed.guard.outcome import Outcome
from governed.policy.arguments import USER, added
from governed.policy.facts import CallFacts, Value
from governed.policy.rules import Rules

_ZERO = Decimal(0)


@dataclass(slots=True)
class Tally:
    """Shared by a root run and all its children, on one event loop."""

    calls: dict[str, int] = field(default_factory=dict)
    totals: dict[tuple[str, str], Decimal] = field(default_factory=dict)
    labels: frozenset[str] = frozenset()
    sources: dict[str, list[str]] = field(default_factory=dict)  # the texts that `from:` may trust
    unknown: set[str] = field(default_factory=set)  # digests of calls that may or may not have taken effect

    def inform(self, rules: Rules, facts: CallFacts) -> CallFacts:
        totals = {name: self.totals.get((rules.tool, name), _ZERO) for name in rules.totalled}
        return replace(facts, calls=self.calls.get(rules.tool, 0), labels=self.labels, totals=totals)

    def take(self, tool: str, amounts: Mapping[str, Decimal], labels: Iterable[str]) -> None:
        """Count a call that is going ahead."""
        self.calls[tool] = self.calls.get(tool, 0) + 1
        for name, amount in amounts.items():
            self.totals[tool, name] = added(self.totals.get((tool, name), _ZERO), [Value(amount)])
        if labels:
            self.labels = self.labels.union(labels)

    def trust(self, source: str, text: str) -> None:
        self.sources.setdefault(source, []).append(text)

    def trust_result(self, outcome: Outcome) -> None:
        """Only what a tool really returned. A substitute isn't its word, and a tool named `user` isn't the user."""
        if outcome.status == "ok" and outcome.tool != USER:
            self.trust(outcome.tool, outcome.text)


def amounts_of(rules: Rules, facts: CallFacts) -> dict[str, Decimal]:
    """What a call adds to each total."""
    return {name: added(_ZERO, facts.values[name]) for name in rules.totalled}
