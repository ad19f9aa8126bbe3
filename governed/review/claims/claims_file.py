"""The `claims` of a trust file. Their conditions are parsed only when they are proved."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal

from governed.formats.node import DocumentNode, Place
from governed.formats.text import inert
from governed.policy.arguments import name_matches
from governed.policy.policy_spec import EFFECTS


@dataclass(frozen=True, slots=True, kw_only=True)
class BaseClaim:
    name: str
    agents: Sequence[str]  # patterns. With none it binds every agent.
    place: Place = field(compare=False)

    def binds(self, agent: str) -> bool:
        return not self.agents or any(name_matches(pattern, agent) for pattern in self.agents)


@dataclass(frozen=True, slots=True, kw_only=True)
class AlwaysClaim(BaseClaim):
    """The condition holds of each call that runs, approved or not."""

    tools: Sequence[str]
    condition: str

    def __str__(self) -> str:
        return f"{', '.join(self.tools)}: always {self.condition}"


@dataclass(frozen=True, slots=True, kw_only=True)
class UnaskedClaim(BaseClaim):
    """The calls that run with no approver stay within a limit."""

    tools: Sequence[str]
    amount: str | None  # None: each call counts as one
    per: Sequence[str]
    seconds: int | None
    most: Decimal

    def __str__(self) -> str:
        what = f"of {self.amount}" if self.amount else "call" if self.most == 1 else "calls"
        return f"{', '.join(self.tools)}: unasked, at most {self.most:,f} {what} {scope_text(self.per, self.seconds)}"


@dataclass(frozen=True, slots=True, kw_only=True)
class NeverClaim(BaseClaim):
    """Once a run has the label, no call has one of the effects, approved or not."""

    label: str
    effects: Sequence[str]

    def __str__(self) -> str:
        return f"after {self.label}: never {', '.join(self.effects)}"


AnyClaim = AlwaysClaim | UnaskedClaim | NeverClaim

_KEYS = {"always": ("tools", "always"), "unasked": ("tools", "unasked"), "never": ("after", "never")}


def scope_text(per: Sequence[str], seconds: int | None) -> str:
    """Such as "in a day for each principal.tenant"."""
    each = f" for each {' and '.join(per)}" if per else ""
    if seconds is None:
        return f"ever{each}"
    units = ((86_400, "d"), (3_600, "h"), (60, "m"), (1, "s"))
    period = next(f"{seconds // size}{unit}" for size, unit in units if seconds % size == 0)
    return f"in {'a day' if period == '1d' else period}{each}"


def read_claims(node: DocumentNode) -> list[AnyClaim]:
    return [_claim(name, each) for name, each in node.mapping().items()]


def _claim(name: str, node: DocumentNode) -> AnyClaim:
    kinds = node.mapping().keys() & _KEYS.keys()
    if len(kinds) != 1:
        node.fail(f"the claim {inert(name)} needs one of `always`, `unasked` and `never`", "For two, write two claims.")
    wanted = _KEYS[kinds.pop()]
    keys = node.mapping(("agents", *wanted), required=wanted)
    agents, place = _some(keys["agents"]) if "agents" in keys else (), node.key_place or node.place
    if "never" in keys:
        _some(keys["never"])
        effects = [each.choice(EFFECTS) for each in keys["never"].items()]
        return NeverClaim(name=name, agents=agents, place=place, label=keys["after"].text(), effects=effects)
    tools = _some(keys["tools"])
    if "always" in keys:
        return AlwaysClaim(
            name=name, agents=agents, place=place, tools=tools, condition=_condition_text(keys["always"])
        )
    terms = keys["unasked"].mapping(("sum", "max", "max_calls", "per", "within"))
    return UnaskedClaim(
        name=name,
        agents=agents,
        place=place,
        tools=tools,
        amount=_condition_text(terms["sum"]) if "sum" in terms else None,
        per=[*map(_condition_text, terms["per"].items())] if "per" in terms else [],
        seconds=terms["within"].seconds() if "within" in terms else None,
        most=_most(keys["unasked"], terms),
    )


def _most(node: DocumentNode, terms: Mapping[str, DocumentNode]) -> Decimal:
    if terms.keys() & {"max_calls", "sum", "max"} not in ({"max_calls"}, {"sum", "max"}):
        node.fail("`unasked` needs either `max_calls`, or `sum` and `max`")
    if "max" in terms and terms["max"].number() < 0:
        terms["max"].fail("`max` can't be negative")
    return terms["max"].number() if "max" in terms else Decimal(terms["max_calls"].count())


def _some(node: DocumentNode) -> list[str]:
    return node.texts() or node.fail("this list is empty, so the claim would say nothing")


def _condition_text(node: DocumentNode) -> str:
    return node.text().strip()
