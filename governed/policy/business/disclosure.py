"""What the ledger keeps in clear of a call's business facts, and those facts again as an auditor has them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal

from governed.policy.arguments import name_matches
from governed.policy.business.business_facts import (
    Attested,
    BusinessFacts,
    BusinessRecord,
    CountRecord,
    CountWindow,
    LookupKey,
)
from governed.policy.business.business_rules import BusinessRules
from governed.policy.conditions.json_data import Json, dumps, loads
from governed.policy.conditions.stops import SEALED, Sealed
from governed.policy.facts import salted

Paths = Sequence[Sequence[str]]


def clear_arguments(rules: BusinessRules, recorded: Iterable[str], arguments: Json) -> str:
    """Those under the tool's `record`, and each that a condition names and that holds no text."""
    paths = [*_paths(recorded), *([name] for name in rules.arguments if _has_no_text(arguments.get(name, "")))]
    return dumps(_pruned(arguments, paths))


def clear_result(rules: BusinessRules, tool: str, result: Json) -> str | None:
    paths = _recorded_of(rules, tool)
    return dumps(_pruned(result, paths)) if paths else None


def lookup_digest(salt: bytes, key: LookupKey, result: Json) -> str:
    return salted(salt, dumps([key.tool, key.arguments, result]).encode())


def facts_in_clear(rules: BusinessRules, recorded: Iterable[str], record: BusinessRecord) -> BusinessFacts:
    """A lookup's arguments are sealed, so its result is of use only if the decision made no other of that tool."""
    arguments = loads(record.arguments)
    argument_paths = [*_paths(recorded), *([name] for name, value in arguments.items() if _has_no_text(value))]
    made = Counter(each.tool for each in record.lookups)
    looked_up = {LookupKey(tool, None): SEALED for tool in made}
    for each in record.lookups:
        if made[each.tool] == 1 and each.clear is not None:
            looked_up[LookupKey(each.tool, None)] = _partial(loads(each.clear), _recorded_of(rules, each.tool))
    amounts = {window_of(each): Decimal(each.amount) for each in record.counts}
    return BusinessFacts(
        now=record.now,
        arguments=_partial(arguments, argument_paths),
        principal=SEALED,
        looked_up=looked_up,
        earlier={tool: [SEALED] * len(calls) for tool, calls in record.earlier.items()},
        used={window_of(each): Decimal(each.used) for each in record.counts},
        attested=Attested([each.holds for each in record.clauses], record.unchecked, amounts),
    )


def window_of(count: CountRecord) -> CountWindow:
    return CountWindow(count.counter.partition(":")[0], count.within)


def facts_text(facts: BusinessFacts) -> str:
    """All of them, for an encrypted payload or a journal."""
    return dumps(
        {
            "version": 1,
            "now": facts.now,
            "arguments": facts.arguments,
            "principal": facts.principal,
            "looked_up": [[key.tool, key.arguments, result] for key, result in facts.looked_up.items()],
            "failed": [[key.tool, key.arguments] for key in facts.failed],
            "earlier": facts.earlier,
            "used": [[window.counter, window.seconds, used] for window, used in facts.used.items()],
        }
    )


def facts_from_text(text: str) -> BusinessFacts:
    """Raises `ValueError`, `LookupError` or `TypeError` if it is damaged."""
    data = loads(text)
    if data["version"] != 1:
        raise ValueError("a newer release wrote these facts")
    return BusinessFacts(
        now=data["now"],
        arguments=data["arguments"],
        principal=data["principal"],
        looked_up={LookupKey(tool, arguments): result for tool, arguments, result in data["looked_up"]},
        failed=frozenset(LookupKey(*each) for each in data["failed"]),
        earlier=data["earlier"],
        used={CountWindow(counter, seconds): Decimal(used) for counter, seconds, used in data["used"]},
    )


def _recorded_of(rules: BusinessRules, tool: str) -> Paths:
    specs = (layer.data.lookups[lookup.name] for layer, lookup in rules.lookups if lookup.tool == tool)
    return _paths(name for spec in specs for name in spec.record)


def _paths(names: Iterable[str]) -> Paths:
    return [name.split(".") for name in names]


def _has_no_text(value: Json) -> bool:
    return not isinstance(value, str | list | dict)


def _beneath(paths: Paths, holder: Mapping[str, Json]) -> dict[str, Paths]:
    """What is left of the paths under each key that any of them enters."""
    rests = {key: [path[1:] for path in paths if name_matches(path[0], key)] for key in holder}
    return {key: rest for key, rest in rests.items() if rest}


def _pruned(value: Json, paths: Paths) -> Json:
    """Only what the dotted paths lead to. A list adds no name. A value that they only pass by is an empty map."""
    if not all(paths) or (["*"] in paths and not isinstance(value, dict)):
        return value
    if isinstance(value, list):
        return [_pruned(item, paths) for item in value]
    if not isinstance(value, dict):
        return {}
    return {key: _pruned(value[key], rest) for key, rest in _beneath(paths, value).items()}


def _partial(pruned: Json, paths: Paths) -> Json:
    """The inverse, with all that was left out as `Sealed`."""
    if not all(paths) or ["*"] in paths:
        return pruned
    if isinstance(pruned, list):
        return [_partial(item, paths) for item in pruned]
    if not isinstance(pruned, dict):
        return SEALED
    return Sealed({key: _partial(pruned[key], rest) for key, rest in _beneath(paths, pruned).items()})
