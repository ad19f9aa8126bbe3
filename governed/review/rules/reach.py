"""What the comparisons of paths, URLs and commands have in common: their input, and what they find."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from governed.policy.layer import Layer

Layers = tuple[Layer, ...]


@dataclass(frozen=True, slots=True)
class Gain:
    """Something that the new layers may let through and the old ones didn't. It is a lead, until `decide` agrees."""

    rule: str  # the new grant or the old restriction, as a decision names it
    cause: str  # in words
    value: Any = None
    method: str | None = None
    doubt: str = ""  # why there is no value to try


@dataclass(frozen=True, slots=True)
class Lists:
    """One kind of rule over a stack of layers: each list of grants must match, and no deny may."""

    grants: tuple[frozenset[str], ...]
    denies: frozenset[str] = frozenset()

    @classmethod
    def of(cls, grants: Iterable[list[str] | None], denies: Iterable[list[str]]) -> Lists:
        """From each layer's grants, which are None where it says nothing, and each layer's denies."""
        distinct = tuple(dict.fromkeys(frozenset(each) for each in grants if each is not None))
        return cls(distinct or (frozenset(),), frozenset().union(*denies))

    def lost(self, new: Lists) -> Iterator[frozenset[str]]:
        """Its lists of grants, without those that a new list repeats or shortens."""
        return (old for old in self.grants if not any(each <= old for each in new.grants))

    def fewest_beyond(self, old: frozenset[str]) -> frozenset[str]:
        """Whatever is newly granted matches one of these."""
        return min((each - old for each in self.grants), key=len)


def fresh(taken: Collection[str]) -> str:
    """A short word that no rule mentions."""
    words = (f"x{number or ''}" for number in range(len(taken) + 1))
    return next(word for word in words if word not in taken)
