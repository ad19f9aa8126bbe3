"""Patterns as automata, and the search for a text that some match and others don't.

This shares the parser with `decide`, and none of its matching. A path is the text of its names, each ended by `/`.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from governed import limits
from governed.policy import globs
from governed.review.automata.alphabet import Letters, Unproven, alphabet_of, check_case, literal

_SLASH = literal("/")
_NAME = Letters((("/", "/"),), negated=True)

Moves = tuple[tuple[Letters, frozenset[int]], ...]
State = frozenset[tuple[int, int]]  # which machine, and where in it


@dataclass(frozen=True, slots=True, eq=False)
class Machine:
    """A nondeterministic automaton with no empty moves. Its last position accepts."""

    start: frozenset[int]
    moves: tuple[Moves, ...]

    def accepts(self, text: str) -> bool:
        return len(self.moves) - 1 in self.after(text)

    def after(self, text: str) -> Collection[int]:
        here: Collection[int] = self.start
        for char in text:
            here = {to for at in here for letters, ends in self.moves[at] if char in letters for to in ends}
            if not here:
                break
        return here


class _Builder:
    def __init__(self) -> None:
        self._moves: list[list[tuple[Letters, int]]] = []
        self._skips: dict[int, int] = {}

    def one(self, letters: Letters) -> None:
        self._moves.append([(letters, len(self._moves) + 1)])

    def any_number(self, letters: Letters) -> None:
        here = len(self._moves)
        self._skips[here] = here + 1
        self._moves.append([(letters, here)])

    def any_names(self) -> None:
        between, within = len(self._moves), len(self._moves) + 1
        self._skips[between] = within + 1
        self._moves += [[(_NAME, within)], [(_NAME, within), (_SLASH, between)]]

    def machine(self) -> Machine:
        moves = (tuple((letters, self._reach(to)) for letters, to in each) for each in self._moves)
        return Machine(self._reach(0), (*moves, ()))

    def _reach(self, position: int) -> frozenset[int]:
        reached = [position]
        while reached[-1] in self._skips:
            reached.append(self._skips[reached[-1]])
        return frozenset(reached)


@lru_cache(maxsize=2 * limits.RULES)
def glob_machine(segments: tuple[str, ...], any_case: bool) -> Machine:
    built = _Builder()
    for segment in segments:
        if segment == globs.DEEP:
            built.any_names()
            continue
        for atom in globs.atoms(segment):
            if isinstance(atom, str):
                check_case(atom if any_case else "", is_class=False)
                built.one(literal(atom, any_case))
            else:
                check_case("".join(map("".join, atom.ranges)) if any_case else "", is_class=True)
                (built.any_number if atom.repeated else built.one)(_without_slash(atom, any_case))
        built.one(_SLASH)
    return built.machine()


def text_machine(pattern: str, *, like: bool) -> Machine:
    """For a `like` pattern, or for exactly this text."""
    built = _Builder()
    for char in pattern:
        if like and char == "*":
            built.any_number(Letters(like_star=True))
        else:
            built.one(literal(char))
    return built.machine()


def _without_slash(atom: globs.Characters, any_case: bool) -> Letters:
    if atom.negated:
        return Letters((*atom.ranges, ("/", "/")), True, any_case)
    halves = (half for low, high in atom.ranges for half in ((low, min(high, ".")), (max(low, "0"), high)))
    return Letters(tuple(halves), False, any_case)


class Effort:
    """What one comparison may still spend. Some sets of patterns take exponential time to compare."""

    def __init__(self) -> None:
        self._left = limits.COMPARISON_STEPS

    def spend(self, steps: int) -> None:
        self._left -= steps
        if self._left < 0:
            raise Unproven(f"the comparison {limits.over('COMPARISON_STEPS')}")


def shortest(
    wanted: Sequence[Sequence[Machine]], unwanted: Sequence[Machine], effort: Effort, *, is_path: bool, start: str = ""
) -> str | None:
    """The shortest text with this start that some machine in each group of `wanted` accepts, and none of `unwanted`."""
    return _Search([*wanted, unwanted], effort, is_path).run(start)


class _Search:
    """Breadth first over the product of the machines, which is built only as far as it is reached."""

    def __init__(self, groups: Sequence[Sequence[Machine]], effort: Effort, is_path: bool) -> None:
        self._machines = [machine for group in groups for machine in group]
        self._group = [number for number, group in enumerate(groups) for _ in group]
        self._wanted = set(range(len(groups) - 1))
        self._effort = effort
        self._is_path = is_path
        effort.spend(sum(len(machine.moves) for machine in self._machines))
        self._alphabet = alphabet_of({move[0] for each in self._machines for moves in each.moves for move in moves})

    def run(self, start: str) -> str | None:
        first = frozenset((number, at) for number, each in enumerate(self._machines) for at in each.after(start))
        queue, seen = deque([(first, start)]), {(first, self._unfinished(start))}
        while queue:
            state, text = queue.popleft()
            accepting = {self._group[number] for number, at in state if not self._machines[number].moves[at]}
            if accepting == self._wanted and not self._unfinished(text):
                return text
            for char, following in self._successors(state):
                if char == "/" and self._is_path and self._unfinished(text) != "name":
                    continue  # no resolved path holds an empty name, `.` or `..`
                if (key := (following, self._unfinished(text + char))) not in seen:
                    seen.add(key)
                    queue.append((following, text + char))
        return None

    def _unfinished(self, text: str) -> str:
        name = text.rpartition("/")[2] if self._is_path else ""
        return name if name in ("", ".", "..") else "name"

    def _successors(self, state: State) -> Iterator[tuple[str, State]]:
        """One for each kind of character that keeps every wanted group alive."""
        targets: dict[int, set[tuple[int, int]]] = {}
        alive = [0] * (len(self._wanted) + 1)
        for number, at in state:
            for letters, ends in self._machines[number].moves[at]:
                mask = _mask(letters, self._alphabet)
                alive[self._group[number]] |= mask
                targets.setdefault(mask, set()).update((number, to) for to in ends)
        possible = (1 << len(self._alphabet)) - 1
        for mask in alive[:-1]:
            possible &= mask
        kinds = [possible]
        for mask in (*targets, _mask(_SLASH, self._alphabet), _mask(literal("."), self._alphabet)):
            kinds = [part for kind in kinds for part in (kind & mask, kind & ~mask) if part]
        self._effort.spend(len(state) * (len(kinds) + 1))
        for bit in sorted(kind & -kind for kind in kinds):
            following = frozenset().union(*(ends for mask, ends in targets.items() if mask & bit))
            yield self._alphabet[bit.bit_length() - 1], following


@lru_cache(maxsize=4096)
def _mask(letters: Letters, alphabet: str) -> int:
    return sum(1 << index for index, char in enumerate(alphabet) if char in letters)
