"""The locks, clauses and limits that bear on one tool, compiled."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property, lru_cache

from governed.formats.canonical import digest
from governed.policy.arguments import name_matches
from governed.policy.business.business_facts import CountWindow
from governed.policy.business.business_file import lookups_of
from governed.policy.conditions.resolving import Condition, Vocabulary
from governed.policy.conditions.syntax import Earlier, Let, LookUp, Lookup, Name, Select
from governed.policy.layer import Layer
from governed.policy.policy_spec import LimitSpec, ToolRuleSpec
from governed.policy.restriction import Restriction
from governed.policy.verdict import Verdict


@dataclass(frozen=True, slots=True)
class Lock(Restriction):
    name: str
    value: Condition

    @property
    def conditions(self) -> Sequence[Condition]:
        return [self.value]


@dataclass(frozen=True, slots=True)
class Clause(Restriction):
    that: Condition
    say: str | None
    otherwise: Verdict

    @property
    def conditions(self) -> Sequence[Condition]:
        return [self.that]


@dataclass(frozen=True, slots=True)
class Limit(Restriction):
    name: str
    window: CountWindow
    per: tuple[Condition, ...]
    amount: Condition | None  # None: each call counts as one
    most: Decimal
    say: str | None
    otherwise: Verdict

    @property
    def conditions(self) -> Sequence[Condition]:
        return [*self.per, *filter(None, [self.amount])]

    @property
    def terms(self) -> str:
        """Such as "at most 5000 of args.amount in 24h for each principal.tenant"."""
        what = f"of {self.amount}" if self.amount else "call" if self.most == 1 else "calls"
        period = f" in {period_text(self.window.seconds)}" if self.window.seconds else ""
        each = f" for each {' and '.join(map(str, self.per))}" if self.per else ""
        return f"at most {self.most:f} {what}{period}{each}"


Part = Lock | Clause | Limit


@dataclass(frozen=True)
class BusinessRules:
    locks: Sequence[Lock] = ()
    clauses: Sequence[Clause] = ()  # as they were written, layer by layer
    limits: Sequence[Limit] = ()

    @classmethod
    def of(cls, tool: str, layers: Iterable[Layer]) -> BusinessRules | None:
        parts = [part for layer in layers for part in _parts_for(tool, layer)]
        locks = [part for part in parts if isinstance(part, Lock)]
        clauses = [part for part in parts if isinstance(part, Clause)]
        return cls(locks, clauses, [part for part in parts if isinstance(part, Limit)]) if parts else None

    @property
    def parts(self) -> list[Part]:
        return [*self.locks, *self.clauses, *self.limits]

    @property
    def asking(self) -> list[Clause | Limit]:
        parts: list[Clause | Limit] = [*self.clauses, *self.limits]
        return [part for part in parts if part.otherwise is Verdict.ASK]

    def without(self, dropped: Sequence[Restriction]) -> BusinessRules:
        clauses = [each for each in self.clauses if each not in dropped]
        return replace(self, clauses=clauses, limits=[each for each in self.limits if each not in dropped])

    @cached_property
    def lookups(self) -> list[tuple[Layer, Lookup]]:
        """Those that a condition may call, each after the layer that declares it."""
        used = ((part.layer, node) for part in self.parts for each in part.conditions for node in each.nodes)
        return list(dict.fromkeys((layer, node.lookup) for layer, node in used if isinstance(node, LookUp)))

    @property
    def names(self) -> list[tuple[str, str]]:
        """Each `let` and lookup that a condition uses, and what it stands for."""
        lets = [(node.name, " ".join(node.text.split())) for node in self._nodes() if isinstance(node, Let)]
        lookups = [(f"{it.name}()", f"what {it.tool}({', '.join(it.parameters)}) gives") for _, it in self.lookups]
        return sorted({*lets, *lookups})

    def declarer_of(self, tool: str) -> Layer:
        """The outermost layer that looks up with this tool."""
        return next(layer for layer, lookup in self.lookups if lookup.tool == tool)

    @cached_property
    def earlier(self) -> frozenset[str]:
        return frozenset(node.tool for node in self._nodes() if isinstance(node, Earlier))

    @cached_property
    def roots(self) -> frozenset[str]:
        return frozenset(node.name for node in self._nodes() if isinstance(node, Name))

    @cached_property
    def arguments(self) -> frozenset[str]:
        """Those that a condition names."""
        selects = (node for node in self._nodes() if isinstance(node, Select))
        return frozenset(
            each.field for each in selects if isinstance(each.operand, Name) and each.operand.name == "args"
        )

    def _nodes(self) -> Iterator[object]:
        return (node for part in self.parts for each in part.conditions for node in each.nodes)


@dataclass(frozen=True, slots=True)
class WrittenPart:
    """A part as its layer has it, whichever tools it turns out to bear on."""

    tools: Sequence[str]  # patterns
    part: Part
    vocabulary: Vocabulary


@lru_cache(maxsize=256)
def written_parts(layer: Layer) -> list[WrittenPart]:
    of_tools = [each for name, rule in layer.data.tools.items() for each in _of_tool_rule(layer, name, rule)]
    return [*of_tools, *(_of_limit(layer, name, spec) for name, spec in layer.data.limits.items())]


def earlier_tools(layers: Iterable[Layer]) -> frozenset[str]:
    """Those whose calls some condition may ask about."""
    parts = (each.part for layer in layers if layer.has_business_rules for each in written_parts(layer))
    nodes = (node for part in parts for condition in part.conditions for node in condition.nodes)
    return frozenset(node.tool for node in nodes if isinstance(node, Earlier))


def period_text(seconds: int) -> str:
    size, unit = next(each for each in ((3_600, "h"), (60, "m"), (1, "s")) if seconds % each[0] == 0)
    return f"{seconds // 86_400}d" if seconds > 172_800 and seconds % 86_400 == 0 else f"{seconds // size}{unit}"


def _parts_for(tool: str, layer: Layer) -> list[Part]:
    """Those under the broadest pattern come first, so that a check of who asks precedes those that tell of a record."""

    def narrowness(written: WrittenPart) -> tuple[bool, int, Sequence[str]]:
        return tool in written.tools, min(len(each.replace("*", "")) for each in written.tools), written.tools

    written = written_parts(layer) if layer.has_business_rules else []
    matching = [each for each in written if any(name_matches(pattern, tool) for pattern in each.tools)]
    return [each.part for each in sorted(matching, key=narrowness)]


def _of_tool_rule(layer: Layer, name: str, rule: ToolRuleSpec) -> Iterator[WrittenPart]:
    vocabulary = Vocabulary(lookups_of(layer.data.lookups), rule.let or {})
    for lock, text in (rule.lock or {}).items():
        yield WrittenPart(
            [name], Lock(layer, f"tools.{name}.lock.{lock}", lock, vocabulary.condition(text)), vocabulary
        )
    for index, spec in enumerate(rule.require or ()):
        that, otherwise = vocabulary.condition(spec.that), Verdict(spec.otherwise or "deny")
        clause = Clause(layer, f"tools.{name}.require[{index}]", that, spec.say, otherwise, approvers=spec.approvers)
        yield WrittenPart([name], clause, vocabulary)


def _of_limit(layer: Layer, name: str, spec: LimitSpec) -> WrittenPart:
    vocabulary = Vocabulary(lookups_of(layer.data.lookups), {})
    per = tuple(map(vocabulary.condition, spec.per))
    amount = None if spec.sum is None else vocabulary.condition(spec.sum)
    counter = digest([name, [each.normal_form for each in per], amount and amount.normal_form])[7:23]
    window = CountWindow(counter, int(spec.within.removesuffix("s")) if spec.within else None)
    most, otherwise = Decimal((spec.max if amount else spec.max_calls) or 0), Verdict(spec.otherwise or "deny")
    limit = Limit(
        layer, f"limits.{name}", name, window, per, amount, most, spec.say, otherwise, approvers=spec.approvers
    )
    return WrittenPart(spec.tools, limit, vocabulary)
