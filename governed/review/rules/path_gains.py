"""Compares file rules.

A manifest doesn't say where the workspace or the home folder is, so a change must be safe wherever they are. Patterns
with one anchor are compared exactly. Those with another anchor may match any path or none, whichever is worse.

A `${principal.NAME}` may be any name, so it reads as `*`. An old grant that has one covers only a new grant that has it
in the same place.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import lru_cache

from governed import limits
from governed.policy.globs import DEEP
from governed.policy.path_variables import VARIABLE, widest
from governed.policy.paths import Anchor, Names, PathPattern
from governed.review.automata.alphabet import Unproven
from governed.review.automata.machines import Effort
from governed.review.automata.patterns import Pattern, Patterns, find
from governed.review.rules.reach import Gain, Lists

_PREFIXES: dict[Anchor, str] = {"workspace": "", "home": "~/", "root": "/", "anywhere": ""}
_PLACES: tuple[Anchor, ...] = ("workspace", "home", "root")
_NOTHING = Patterns()


def path_gains(old: Lists, new: Lists, access: str, effort: Effort) -> Iterator[Gain]:
    """At most one for each new grant and each dropped deny."""
    if not all(new.grants):
        return
    search = _PathSearch(new, effort)
    for before in old.lost(new):
        # Whatever is allowed matches each new list, so it is enough that one of them gains nothing.
        pivots = sorted(new.grants, key=lambda grants: len(grants - before))
        if all(next(search.granted(pivot, before, access), None) for pivot in pivots[1:]):
            yield from search.granted(pivots[0], before, access)
    for text in sorted(old.denies - new.denies):
        yield from search.undenied(text)


def unlabelled(old: frozenset[str], new: frozenset[str], effort: Effort) -> Iterator[str]:
    """The old patterns of a label that the new ones don't cover. They read as denies do.

    Grants are left out of this: a label also sticks to a path that is only the name of a link to a granted one.
    """
    for text in sorted(old - new):
        anchor, pattern = _parsed(text, True)
        try:
            if find(pattern, (), _denies(new, anchor), effort) is not None:
                yield text
        except Unproven:
            yield text


def labelled(patterns: Iterable[str], readable: Lists, effort: Effort) -> Iterator[str]:
    """Paths that carry a label with these patterns, and that may be read."""
    for text in patterns:
        yield from (gain.value for gain in _PathSearch(readable, effort).undenied(text) if gain.value is not None)


class _PathSearch:
    def __init__(self, new: Lists, effort: Effort) -> None:
        self._new = new
        self._effort = effort

    def granted(self, pivot: frozenset[str], before: frozenset[str], access: str) -> Iterator[Gain]:
        personal = frozenset(text for text in before if VARIABLE.search(text))
        for_everyone = before - personal
        for text in sorted(pivot - before):
            anchor, pattern = _parsed(text, False)
            rule = f"filesystem.{access} {text}"
            try:
                alike = frozenset(each for each in personal if _names_the_same(each, text))
                old = [_by_anchor(each, False).get(anchor, _NOTHING) for each in (for_everyone, alike)]
                if (names := self._allowed(pattern, anchor, *old)) is not None:
                    yield Gain(rule, f"by {rule}", _spelled(anchor, names))
            except Unproven as error:
                yield Gain(rule, f"by {rule}", doubt=str(error))

    def undenied(self, text: str) -> Iterator[Gain]:
        anchor, pattern = _parsed(text, True)
        rule = f"filesystem.deny {text}"
        cause = f"since {rule} is gone"
        try:
            if find(pattern, (), _denies(self._new.denies, anchor), self._effort) is None:
                return
            granted = [place for place in _PLACES if any(place in _by_anchor(each, False) for each in self._new.grants)]
            for place in granted:
                if anchor in (place, "anywhere") and (names := self._allowed(pattern, place)) is not None:
                    yield Gain(rule, cause, _spelled(place, names))
                    return
            own = "workspace" if anchor == "anywhere" else anchor
            if not any(_by_anchor(each, False).keys() == {own} for each in self._new.grants) or (
                self._allowed(pattern, own) is not None
            ):
                yield Gain(rule, cause, doubt="what it covered depends on where the workspace and the home folder are")
        except Unproven as error:
            yield Gain(rule, cause, doubt=str(error))

    def _allowed(self, pattern: Pattern, anchor: Anchor, *excluded: Patterns) -> Names | None:
        """A path under the pattern that the new rules may allow. One that they allow anywhere is tried first."""
        if any(each.plainly_covers(pattern) for each in excluded):
            return None
        lists = [_by_anchor(each, False) for each in self._new.grants]
        certain = [each[anchor] for each in lists if each.keys() == {anchor}]
        outside = [*excluded, *_denies(self._new.denies, anchor)]
        if (names := find(pattern, certain, outside, self._effort)) is None:
            return None
        if len(certain) == len(lists) and anchor == "workspace":
            return names
        likely = [each.get(anchor, _NOTHING) for each in lists]
        better = find(pattern, likely, [*outside, *_denies(self._new.denies, "anywhere")], self._effort)
        return names if better is None else better


def _names_the_same(old: str, new: str) -> bool:
    """Whether they start alike, up to the old one's last variable, and so in one folder for any principal."""
    start = old[: [*VARIABLE.finditer(old)][-1].end()]
    return DEEP not in start and f"{new}/".startswith(f"{start}/")


def _denies(texts: frozenset[str], anchor: Anchor) -> list[Patterns]:
    """Those that are sure to see the same names as a pattern with this anchor."""
    found = _by_anchor(texts, True)
    anchors: tuple[Anchor, ...] = ("workspace", "anywhere") if anchor == "workspace" else (anchor,)
    return [found[each] for each in anchors if each in found]


@lru_cache(maxsize=64)
def _by_anchor(texts: frozenset[str], deny: bool) -> dict[Anchor, Patterns]:
    grouped: dict[Anchor, list[Pattern]] = {}
    for text in sorted(texts):
        anchor, pattern = _parsed(text, deny)
        grouped.setdefault(anchor, []).append(pattern)
    return {anchor: Patterns(patterns) for anchor, patterns in grouped.items()}


@lru_cache(maxsize=2 * limits.RULES)
def _parsed(text: str, deny: bool) -> tuple[Anchor, Pattern]:
    parsed = PathPattern.parse(widest(text), deny=deny)
    return parsed.anchor, Pattern(text, parsed.segments, deny)


def _spelled(anchor: Anchor, names: Names) -> str:
    path = _PREFIXES[anchor] + "/".join(names)
    return f"./{path}" if anchor == "workspace" and path.startswith("~") else path or "."
