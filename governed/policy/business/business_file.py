"""Reads a policy's business rules. Each condition is parsed, resolved and checked as it is read."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from unicodedata import normalize

from msgspec.structs import replace

from governed.formats.canonical import exact
from governed.formats.node import DocumentNode, Place
from governed.formats.text import inert, prose, quoted
from governed.policy.approvers_file import read_approvers
from governed.policy.conditions.resolving import TAKEN_NAMES, Condition, Vocabulary
from governed.policy.conditions.syntax import ConditionSlip, Earlier, LookUp, Lookup, Name
from governed.policy.policy_spec import ClauseSpec, LimitSpec, LookupSpec, ToolRuleSpec

Keys = Mapping[str, DocumentNode]
Noter = Callable[[str, DocumentNode], None]  # notes where a rule stands, and counts it

_TRUTH, _NUMBER, _KEY = ("BOOL",), ("INT",), ("STRING", "INT", "BOOL")
_WANTED = {_TRUTH: "true or false", _NUMBER: "a number", _KEY: "text or a number"}


def lookups_of(specs: Mapping[str, LookupSpec]) -> dict[str, Lookup]:
    return {name: Lookup(name, spec.tool_name, tuple(spec.parameters)) for name, spec in specs.items()}


@contextmanager
def slips_at(place: Place, rule: str, text: str) -> Iterator[None]:
    """Makes a build error of a slip in one condition."""
    try:
        yield
    except ConditionSlip as slip:
        raise place.error(f"{rule}: {inert(slip.message)}", inert(slip.pointed_out(text), keep="\n")) from None


class BusinessReader:
    """For one policy, whose `lookups` all its conditions may call."""

    def __init__(self, lookups: DocumentNode | None, note: Noter) -> None:
        self._note = note
        self.lookups = {name: self._lookup(name, node) for name, node in _identified(lookups)}

    def tool_rule(self, rule: str, keys: Keys, spec: ToolRuleSpec) -> ToolRuleSpec:
        """The same, with its `let`, `lock` and `require`."""
        named = _identified(keys.get("let"))
        lets = {name: _text_of(node) for name, node in named}
        vocabulary = Vocabulary(lookups_of(self.lookups), lets)
        for name, node in named:
            self._condition(f"{rule}.let.{name}", node, vocabulary)
        if "lock" in keys and isinstance(keys["lock"].value, str):
            keys["lock"].fail("`lock` needs a name for what is locked", "Write it as `lock: {order: args.order_id}`.")
        locks = {
            name: self._lock(f"{rule}.lock.{name}", node, vocabulary)
            for name, node in (sorted(keys["lock"].mapping().items()) if "lock" in keys else ())
        }
        clauses = [
            self._clause(f"{rule}.require[{index}]", node, vocabulary)
            for index, node in enumerate(keys["require"].items() if "require" in keys else ())
        ]
        return replace(spec, let=lets or None, lock=locks or None, require=clauses or None)

    def limits(self, node: DocumentNode) -> dict[str, LimitSpec]:
        return {name: self._limit(f"limits.{name}", limit) for name, limit in _named(node)}

    def _lookup(self, name: str, node: DocumentNode) -> LookupSpec:
        self._note(f"lookups.{name}", node)
        keys = node.mapping(LookupSpec.__struct_encode_fields__, required=("tool",))
        parameters = keys["parameters"].texts() if "parameters" in keys else []
        if len(set(parameters)) < len(parameters):
            keys["parameters"].fail(f"the lookup {name} lists a parameter twice")
        record = sorted(set(keys["record"].texts())) if "record" in keys else []
        return LookupSpec(tool=keys["tool"].text(), parameters=parameters, record=record)

    def _clause(self, rule: str, node: DocumentNode, vocabulary: Vocabulary) -> ClauseSpec:
        is_bare = isinstance(node.value, str)
        keys = {"that": node} if is_bare else node.mapping(ClauseSpec.__struct_encode_fields__, required=("that",))
        asks = _asks(keys)
        return ClauseSpec(
            that=self._condition(rule, keys["that"], vocabulary, _TRUTH).text,
            say=_said(keys),
            otherwise="ask" if asks else None,
            approvers=read_approvers(keys, asks=asks, how="otherwise: ask"),
        )

    def _lock(self, rule: str, node: DocumentNode, vocabulary: Vocabulary) -> str:
        condition = self._condition(rule, node, vocabulary)
        for each in condition.nodes:
            if isinstance(each, LookUp | Earlier) or (isinstance(each, Name) and each.name in ("now", "labels")):
                node.fail(
                    f"{rule} may use only `args` and `principal`", "A lock is taken before anything is looked up."
                )
        return condition.text

    def _limit(self, rule: str, node: DocumentNode) -> LimitSpec:
        self._note(rule, node)
        keys = node.mapping(LimitSpec.__struct_encode_fields__, required=("tools",))
        if keys.keys() & {"max_calls", "sum", "max"} not in ({"max_calls"}, {"sum", "max"}):
            node.fail(f"{rule} needs either `max_calls`, or `sum` and `max`", "For both kinds, write two limits.")
        if not keys["tools"].texts():
            keys["tools"].fail(f"{rule} names no tool")
        if "max" in keys and keys["max"].number() < 0:
            keys["max"].fail("`max` can't be negative")
        vocabulary, asks = Vocabulary(lookups_of(self.lookups), {}), _asks(keys)
        per = enumerate(keys["per"].items() if "per" in keys else ())
        return LimitSpec(
            tools=sorted(set(keys["tools"].texts())),
            per=[self._condition(f"{rule}.per[{index}]", each, vocabulary, _KEY).text for index, each in per],
            within=f"{keys['within'].seconds()}s" if "within" in keys else None,
            max_calls=keys["max_calls"].count() if "max_calls" in keys else None,
            sum=self._condition(f"{rule}.sum", keys["sum"], vocabulary, _NUMBER).text if "sum" in keys else None,
            max=exact(keys["max"].number()) if "max" in keys else None,
            say=_said(keys),
            otherwise="ask" if asks else None,
            approvers=read_approvers(keys, asks=asks, how="otherwise: ask"),
        )

    def _condition(self, rule: str, node: DocumentNode, names: Vocabulary, types: tuple[str, ...] = ()) -> Condition:
        self._note(rule, node)
        text = _text_of(node)
        with slips_at(node.place, rule, text):
            condition, found = names.condition(text), names.type_of(text)
            if types and found not in (*types, "DYN"):
                raise ConditionSlip(f"it must give {_WANTED[types]}", 0)
        return condition


def _text_of(node: DocumentNode) -> str:
    if isinstance(node.value, list | dict):
        node.fail("a condition is text, and this reads as a list or a mapping", "Put it in single quotes.")
    return normalize("NFC", node.text()).strip()


def _said(keys: Keys) -> str | None:
    return (" ".join(prose(keys["say"].text()).split()) or None) if "say" in keys else None


def _asks(keys: Keys) -> bool:
    return "otherwise" in keys and keys["otherwise"].choice(("deny", "ask")) == "ask"


def _named(node: DocumentNode | None) -> list[tuple[str, DocumentNode]]:
    named = sorted(node.mapping().items()) if node else []
    for name, value in named:
        if not re.fullmatch(r"\w[\w-]{0,127}", name):
            advice = "Use letters, digits and `_`. Inside `{…}`, a condition that has a comma needs quotes."
            raise (value.key_place or value.place).error(f"{quoted(name, 80)} can't be a name", advice)
    return named


def _identified(node: DocumentNode | None) -> list[tuple[str, DocumentNode]]:
    """Under names that a condition can use."""
    for name, value in (named := _named(node)):
        if name in TAKEN_NAMES or not (name.isascii() and name.isidentifier()):
            advice = "Use ASCII letters, digits and `_`, and a word that CEL doesn't have."
            raise (value.key_place or value.place).error(f"a condition can't use the name {quoted(name, 80)}", advice)
    return named
