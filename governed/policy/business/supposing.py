"""Makes a call's business facts from a `Given`, for `policy explain`, a policy's examples and the gate's witnesses."""

from __future__ import annotations

import re
from collections.abc import Mapping
from decimal import Decimal

from msgspec.structs import replace

from governed.errors import InputError, suggest
from governed.formats.text import quoted
from governed.policy.business.business_facts import BusinessFacts, LookupKey
from governed.policy.business.business_rules import BusinessRules, Limit, period_text
from governed.policy.business.disclosure import facts_from_text
from governed.policy.business.judging import lookup_key
from governed.policy.conditions.json_data import Json, data_of, dumps, loads
from governed.policy.conditions.stops import ConditionError
from governed.policy.conditions.times import Instant
from governed.policy.given import Given
from governed.policy.principal import Principal

_CALL = re.compile(r"(\w+)\s*(?:\((.*)\))?", re.DOTALL)


def supposed(rules: BusinessRules, given: Given, arguments: Json, principal: Json, now: int) -> BusinessFacts:
    """No call came earlier and no limit is used, unless `given` says so. A lookup that it doesn't give is lacking."""
    results = {key: data_of(result) for call, result in given.lookups.items() for key in _keys_of(call, rules)}
    return BusinessFacts(
        now=now if given.now is None else _microseconds(given.now),
        arguments=arguments,
        principal=principal,
        looked_up=results,
        failed=frozenset(key for call in given.failing for key in _keys_of(call, rules)),
        earlier={tool: data_of(given.earlier.get(tool, [])) for tool in rules.earlier},
        used={limit.window: _used(limit, given) for limit in rules.limits},
    )


def replayed(journalled: str | None, principal: Principal | None, began: str) -> BusinessFacts:
    """`journalled` is None for a call that had no business rule at the time."""
    facts = facts_from_text(journalled) if journalled else BusinessFacts(now=_microseconds(began))
    return replace(facts, principal=principal_data(principal))


def principal_data(principal: Principal | None) -> Json:
    """What `principal` is in a condition."""
    if principal is None:
        return {}
    tenant = {} if principal.tenant is None else {"tenant": principal.tenant}
    return data_of({**principal.attributes, "id": principal.id, **tenant})


def check_names(rules: BusinessRules, given: Given) -> None:
    """What a misspelt name gives would be left out in silence."""
    names = (
        (
            "lookup",
            [_split(call)[0] for call in (*given.lookups, *given.failing)],
            {it.name for _, it in rules.lookups},
        ),
        ("earlier tool", [*given.earlier], {*rules.earlier}),
        ("limit", [*given.limits], {limit.name for limit in rules.limits}),
    )
    for kind, named, known in names:
        for name in named:
            if name not in known and (nearest := suggest(name, known)).startswith("Did"):
                raise InputError(f"this tool's rules have no {kind} `{name}`", nearest)


def call_text(key: LookupKey, rules: BusinessRules) -> str:
    """As a condition would write it, which is how `given` names it."""
    arguments = loads(key.arguments or "{}")
    lookup = next(it for _, it in rules.lookups if it.tool == key.tool and {*it.parameters} == arguments.keys())
    return f"{lookup.name}({', '.join(dumps(arguments[name]) for name in lookup.parameters)})"


def settings_of(limit: Limit) -> dict[str, Json]:
    """What tells it from another limit of its name, in `given`."""
    within = limit.window.seconds and period_text(limit.window.seconds)
    return {"per": [*map(str, limit.per)], "sum": limit.amount and str(limit.amount), "within": within}


def _split(call: str) -> tuple[str, list[Json] | None]:
    try:
        if found := _CALL.fullmatch(call.strip()):
            return found[1], None if found[2] is None else loads(f"[{found[2]}]")
    except ValueError:
        pass
    advice = 'Write a lookup\'s name, alone or with JSON arguments: order, or order("A-1").'
    raise InputError(f"{quoted(call, 80)} isn't a lookup", advice)


def _keys_of(call: str, rules: BusinessRules) -> list[LookupKey]:
    name, values = _split(call)
    named = [lookup for _, lookup in rules.lookups if lookup.name == name]
    if values is None:
        return [LookupKey(lookup.tool, None) for lookup in named]
    return [lookup_key(lookup, values) for lookup in named if len(lookup.parameters) == len(values)]


def _used(limit: Limit, given: Given) -> Decimal:
    entries = given.limits.get(limit.name, 0)
    if not isinstance(entries, list):
        return Decimal(str(entries))
    settings = settings_of(limit)
    return next((Decimal(str(each["used"])) for each in entries if _fits(each, settings)), Decimal(0))


def _fits(entry: Mapping[str, Json], settings: Mapping[str, Json]) -> bool:
    return all(entry.get(key, value) == value for key, value in settings.items())


def _microseconds(text: str) -> int:
    try:
        return Instant.parse(text).microseconds
    except ConditionError as error:
        raise InputError(f"`now` can't be used: {error}") from None
