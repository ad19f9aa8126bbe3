"""Whom a call needs, given the rules that ask about it, and whether some people are enough. The audit uses this too."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from governed.policy.arguments import spelled
from governed.policy.layer import Layer
from governed.policy.policy_spec import ApproversSpec, Attributes
from governed.policy.principal import Principal

REQUESTERS_ATTRIBUTE = re.compile(r"\$\{principal\.([^{}\s]+)\}")  # as a whole value under `by`


class AskingRule(Protocol):
    """A `Restriction` that can ask, or the `Decision` that it gave."""

    @property
    def layer(self) -> Layer | None: ...
    @property
    def approvers(self) -> ApproversSpec | None: ...
    @property
    def confirms(self) -> bool: ...


@dataclass(frozen=True, slots=True)
class Need:
    """`count` people who each meet all of `by`; or, with `confirm`, the requester."""

    by: Sequence[Mapping[str, Sequence[str]]] = ()
    count: int = 1
    confirm: bool = False

    def __str__(self) -> str:
        if self.confirm:
            return "the requester's confirmation"
        people = "an approver" if self.count == 1 else f"{self.count} approvers"
        wanted = [f"{name} {' or '.join(values)}" for each in self.by for name, values in each.items()]
        return f"{people} with {' and '.join(wanted)}" if wanted else people

    @property
    def kind(self) -> tuple[bool, frozenset[tuple[str, frozenset[str]]]]:
        """Equal for two needs of the same sort of person, however many."""
        return self.confirm, frozenset((name, frozenset(values)) for each in self.by for name, values in each.items())

    def is_met_by(self, attributes: Mapping[str, Sequence[str]]) -> bool:
        return all({*attributes.get(name, ())} & {*values} for each in self.by for name, values in each.items())


def need_of(rule: AskingRule, layers: Sequence[Layer]) -> Need:
    """A rule's own `by` takes the place of its layer's `approvals.by`. Those of the other layers still bind."""
    if rule.confirms:
        return Need([], confirm=True)
    approvers = rule.approvers or ApproversSpec()
    binding = [layer for layer in layers if approvers.by is None or layer is not rule.layer]
    wanted = [approvers.by, *(layer.data.approvals.by for layer in binding)]
    return Need([each for each in wanted if each is not None], approvers.count)


def needs_of(rules: Iterable[AskingRule], layers: Sequence[Layer]) -> list[Need]:
    """Rules that want the same sort of person share them. The confirmation comes first."""
    by_kind: dict[object, Need] = {}
    for need in (need_of(rule, layers) for rule in rules):
        if need.kind not in by_kind or by_kind[need.kind].count < need.count:
            by_kind[need.kind] = need
    return sorted(by_kind.values(), key=lambda need: not need.confirm)


def is_within(needs: Iterable[Need], granted: Iterable[Need]) -> bool:
    """Whether the people who met `granted` are sure to meet `needs`."""
    wanted, given = (Counter(need.kind for need in side for _ in range(need.count)) for side in (needs, granted))
    return wanted <= given


def named_attributes(needs: Iterable[Need]) -> set[str]:
    """Those of the requester that `${principal.…}` stands for."""
    values = (value for need in needs for each in need.by for values in each.values() for value in values)
    return {found[1] for value in values if (found := REQUESTERS_ATTRIBUTE.fullmatch(value))}


def attributes_of(principal: Principal | None, names: Iterable[str]) -> Attributes:
    """As a policy spells them. One that the principal lacks is left out."""
    found = {name: sorted({*map(spelled, principal.values(name))}) for name in sorted(names)} if principal else {}
    return {name: values for name, values in found.items() if values}


def for_requester(need: Need, requester: Mapping[str, Sequence[str]]) -> Need:
    """With each `${principal.…}` filled in. One that the requester lacks leaves nobody who could approve."""

    def filled(value: str) -> Sequence[str]:
        found = REQUESTERS_ATTRIBUTE.fullmatch(value)
        return requester.get(found[1], ()) if found else [value]

    def all_filled(values: Sequence[str]) -> list[str]:
        return sorted({each for value in values for each in filled(value)})

    return replace(need, by=[{name: all_filled(values) for name, values in each.items()} for each in need.by])


@dataclass(frozen=True, slots=True)
class Person:
    """Someone who answers, with only the attributes that bear on the call."""

    name: str
    is_authenticated: bool
    attributes: Mapping[str, Sequence[str]]


@dataclass(frozen=True, slots=True)
class Quorum:
    """All that one call needs. Each person fills one place at most."""

    needs: Sequence[Need]
    requester: str | None

    @property
    def size(self) -> int:
        return sum(need.count for need in self.needs)

    def qualifies(self, person: Person, need: Need) -> bool:
        if need.confirm and self.requester is None:  # a run for nobody is its operator's, who has only a name
            return not person.is_authenticated
        if need.confirm:
            return person.is_authenticated and person.name == self.requester
        return person.name != self.requester and need.is_met_by(person.attributes) and self._is_proven(person, need)

    def places(self, people: Iterable[Person]) -> list[list[str]]:
        """For each need, the names that fill it, with as many places filled as can be (Kuhn's matching)."""
        wanted = [index for index, need in enumerate(self.needs) for _ in range(need.count)]
        filled: dict[int, Person] = {}

        def seat(person: Person, tried: set[int]) -> bool:
            for place, index in enumerate(wanted):
                if place not in tried and self.qualifies(person, self.needs[index]):
                    tried.add(place)
                    if place not in filled or seat(filled[place], tried):
                        filled[place] = person
                        return True
            return False

        for person in {person.name: person for person in people}.values():
            seat(person, set())
        names: list[list[str]] = [[] for _ in self.needs]
        for place, person in filled.items():
            names[wanted[place]].append(person.name)
        return names

    def lacking(self, people: Iterable[Person]) -> int:
        """How many more people it takes."""
        return self.size - sum(map(len, self.places(people)))

    def _is_proven(self, person: Person, need: Need) -> bool:
        """A bare name proves no attribute, and two of them may be one person."""
        approvers = sum(each.count for each in self.needs if not each.confirm)
        return person.is_authenticated or (not need.by and approvers == 1)
