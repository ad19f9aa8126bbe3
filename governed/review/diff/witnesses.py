"""Turns a lead into a whole call, and has `decide` give its verdict under both manifests. No file is looked at."""

from __future__ import annotations

import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any

from governed.formats.canonical import exact
from governed.policy.decide import decide
from governed.policy.facts import ACCESS, CallFacts, PathFact, UrlFact, Value
from governed.policy.network import Address
from governed.policy.paths import Workspace
from governed.policy.rules import Rules
from governed.policy.value_search import Found, replace_at, values_at
from governed.review.diff.changes import Witness
from governed.review.rules.parameters import arguments_with
from governed.review.rules.value_gains import Sample

WORKSPACE = Workspace("/workspace", "/home/user")


@dataclass(frozen=True, slots=True)
class CandidateCall:
    """The arguments that rules look at, by dotted name, and the state of the run."""

    samples: Mapping[str, Sample] = field(default_factory=dict)
    commands: Mapping[str, list[str]] = field(default_factory=dict)
    calls: int = 0
    labels: frozenset[str] = frozenset()
    variables: Mapping[str, str] = field(default_factory=dict)  # for each `${principal.NAME}` in a grant

    def having(self, name: str, value: Sample | str | list[str]) -> CandidateCall:
        if isinstance(value, list):
            return replace(self, commands={**self.commands, name: value})
        if isinstance(value, str):
            value = replace(self.samples.get(name, Sample(None)), data=value)
        return replace(self, samples={**self.samples, name: value})


def confirm(call: CandidateCall, old: Rules, new: Rules) -> Witness | None:
    """The witness, if this call is valid and its verdict moves up. Neither side may have business rules."""
    try:
        arguments = spelled_out(call, new)
        before, after = (decide(rules, facts_of(rules, call, arguments)).verdict for rules in (old, new))
    except (LookupError, ValueError):
        return None
    if after.rank <= before.rank:
        return None
    return Witness(new.skill, new.tool, as_json(arguments), given_of(call), before.value, after.value)


def for_each_principal(calls: Sequence[CandidateCall], old: Rules, new: Rules) -> Sequence[CandidateCall]:
    """Where a grant names the principal: each call as a stranger's, and as that of each name in its paths."""
    variables = sorted({name for layer in (*old.layers, *new.layers) for name in layer.path_variables})
    if not variables:
        return calls
    found = []
    for call in calls:
        paths = [str(sample.data) for name, sample in call.samples.items() if name in new.resources]
        names = dict.fromkeys(["other", *(name for path in paths for name in path.split("/") if name.isalnum())])
        found += [replace(call, variables=dict.fromkeys(variables, name)) for name in names]
    return found


def spelled_out(call: CandidateCall, rules: Rules) -> Any:
    """Its whole arguments. Raises `LookupError`."""
    chosen = {name: sample.data for name, sample in call.samples.items()}
    return arguments_with(rules.spec.parameters, {**chosen, **call.commands})


def as_resolved(rules: Rules, arguments: Mapping[str, Any]) -> Any:
    """As the tool would get them, and so as conditions see them."""
    for name, kinds in rules.resources.items():
        if kinds & {*ACCESS, "url"} and name.partition(".")[0] in arguments:
            arguments = replace_at(rules.shape, arguments, name, _url_found if "url" in kinds else _path_found)
    return arguments


def _path_found(found: Found) -> Any:
    return found.value and _resolved(_text(found.value))


def _url_found(found: Found) -> Any:
    return found.value and Address.parse(_text(found.value))[1]


def facts_of(rules: Rules, call: CandidateCall, arguments: dict[str, Any]) -> CallFacts:
    """As `gather` would find them at `WORKSPACE`, if no path were a link."""
    path_facts: list[PathFact] = []
    url_facts: list[UrlFact] = []
    commands: list[Value] = []
    methods = [arguments[name] for name, kinds in rules.resources.items() if "http_method" in kinds]
    seen = {name: values_at(rules.shape, arguments, name) for name in (*rules.resources, *rules.tested)}
    for name, kinds in rules.resources.items():
        texts = [_text(value) for value in seen[name] if value is not None]
        if accesses := [access for kind, access in ACCESS.items() if kind in kinds]:
            seen[name] = paths = [_resolved(text) for text in texts]
            path_facts += (PathFact(name, access, path, path) for path in paths for access in accesses)
        if "url" in kinds:
            parsed = [Address.parse(text) for text in texts]
            seen[name] = [spelled for _, spelled in parsed]
            url_facts += (UrlFact(name, methods[0] if methods else None, address) for address, _ in parsed)
        if "command" in kinds:
            matches = (layer.commands.match(texts) for layer in rules.layers if layer.commands)
            holds = frozenset(f"command:{each}" for each in matches if each)
            commands.append(Value(None, holds, opaque=True))
    samples = {name: call.samples.get(name, Sample(None)) for name in rules.tested}
    return CallFacts(
        WORKSPACE.having(call.variables) if call.variables else WORKSPACE,
        paths=tuple(path_facts),
        urls=tuple(url_facts),
        commands=tuple(commands),
        values={name: tuple(_value(data, sample) for data in seen[name]) for name, sample in samples.items()},
        calls=call.calls,
        totals={name: sample.total for name, sample in samples.items()},
        labels=call.labels,
    )


def _value(data: Any, sample: Sample) -> Value:
    return Value(None, opaque=True) if isinstance(data, dict) else Value(data, sample.holds)


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError("a path, URL or command must be text")
    return value


def _resolved(path: str) -> str:
    if path == "~" or path.startswith("~/"):
        path = WORKSPACE.home + path[1:]
    return posixpath.normpath(posixpath.join(WORKSPACE.root, path))


def given_of(call: CandidateCall) -> dict[str, Any]:
    given: dict[str, Any] = {
        "labels": sorted(call.labels),
        "calls": call.calls,
        "totals": {},
        "principal": dict(call.variables),
        "from": {},
    }
    for name, sample in call.samples.items():
        if sample.total:
            given["totals"][name] = as_json(sample.total)
        for kind, _, what in sorted(held.partition(":") for held in sample.holds):
            if kind == "principal":
                earlier = given[kind].get(what, value := as_json(sample.data))
                listed = earlier if isinstance(earlier, list) else [earlier]
                given[kind][what] = value if earlier == value else [*listed, value]
            else:
                given[kind].setdefault(what, []).append(as_json(sample.data))
    return {key: value for key, value in given.items() if value}


def as_json(value: Any) -> Any:
    """As JSON: a number that a float would change is text."""
    if isinstance(value, Decimal):
        number = exact(value)
        return float(number) if isinstance(number, str) and repr(float(number)) == number else number
    if isinstance(value, dict):
        return {key: as_json(item) for key, item in value.items()}
    return [as_json(item) for item in value] if isinstance(value, list) else value
