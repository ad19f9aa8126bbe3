"""Sets of path patterns, for files and URLs alike, and the search for a path in some sets and outside others.

The cost follows what changed, not how many rules there are: a pattern is looked up by its literal leading names, and
one that must not match joins the automaton only once it has matched a candidate.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile

from governed.policy.globs import DEEP, fold, is_literal
from governed.policy.paths import Names
from governed.review.automata.machines import Effort, Machine, glob_machine, shortest


@dataclass(frozen=True, slots=True)
class Pattern:
    text: str  # as the policy has it
    segments: Names
    deny: bool  # and so ignores case
    stem: Names = field(init=False, compare=False)  # the names before its first wildcard

    def __post_init__(self) -> None:
        object.__setattr__(self, "stem", tuple(takewhile(is_literal, self.segments)))

    @property
    def machine(self) -> Machine:
        return glob_machine(self.segments, self.deny)


@dataclass(slots=True)
class _StemBranch:
    """The patterns whose stem ends here, and the branches for longer stems."""

    here: list[Pattern] = field(default_factory=list)
    children: dict[str, _StemBranch] = field(default_factory=dict)

    def __iter__(self) -> Iterator[Pattern]:
        branches = [self]
        while branches:
            branch = branches.pop()
            yield from branch.here
            branches += branch.children.values()


class Patterns:
    """A union, as a tree of folded stems."""

    def __init__(self, patterns: Iterable[Pattern] = ()) -> None:
        self._root = _StemBranch()
        for pattern in patterns:
            branch = self._root
            for name in map(fold, pattern.stem):
                if name not in branch.children:
                    branch.children[name] = _StemBranch()
                branch = branch.children[name]
            branch.here.append(pattern)

    def __iter__(self) -> Iterator[Pattern]:
        return iter(self._root)

    def along(self, names: Names, *, beneath: bool = False) -> Iterator[Pattern]:
        """Those that may match this path, and perhaps those that may match one beneath it."""
        branch = self._root
        for name in map(fold, names):
            yield from branch.here
            if name not in branch.children:
                return
            branch = branch.children[name]
        yield from branch if beneath else branch.here

    def match(self, names: Names, effort: Effort) -> Pattern | None:
        text = "".join(f"{name}/" for name in names)
        for pattern in self.along(names):
            effort.spend(1 + len(names))
            if pattern.machine.accepts(text):
                return pattern
        return None

    def plainly_covers(self, inner: Pattern) -> bool:
        """Whether it has the same pattern, or a whole folder that holds it. Most cases end here."""
        stem = inner.stem
        for outer in self.along(stem):
            if outer.deny == inner.deny and outer.segments == inner.segments:
                return True
            folder = outer.stem
            if outer.segments[len(folder) :] == (DEEP,) and (
                outer.deny or not folder or (not inner.deny and stem[: len(folder)] == folder)
            ):
                return True
        return False


def find(pattern: Pattern, inside: Sequence[Patterns], outside: Sequence[Patterns], effort: Effort) -> Names | None:
    """A short path that matches the pattern and each of `inside`, and none of `outside`. Raises `Unproven`."""
    if any(each.plainly_covers(pattern) for each in outside):
        return None
    wanted = [[pattern.machine]]
    for each in inside:
        if not each.plainly_covers(pattern):
            wanted.append([other.machine for other in each.along(pattern.stem, beneath=True)])
    unwanted: list[Machine] = []
    start = "" if pattern.deny else "".join(f"{name}/" for name in pattern.stem)  # a deny's has many spellings
    while all(wanted) and (text := shortest(wanted, unwanted, effort, is_path=True, start=start)) is not None:
        names = tuple(text.split("/")[:-1])
        if matched := [found.machine for each in outside if (found := each.match(names, effort))]:
            unwanted += matched
            continue
        for nicer in _more_natural(names, pattern):
            fits = all(each.match(nicer, effort) for each in (Patterns([pattern]), *inside))
            if fits and not any(each.match(nicer, effort) for each in outside):
                return nicer
        return names
    return None


def _more_natural(names: Names, pattern: Pattern) -> Iterator[Names]:
    """`data/a` says more than `data`, and `a.csv` more than `.csv`."""
    if pattern.segments[-1:] == (DEEP,) and (not pattern.deny or pattern.text.endswith(("/", DEEP))):
        yield (*names, "a")
    if names and names[-1].startswith("."):
        yield (*names[:-1], "a" + names[-1])
