"""Compares command rules.

The hardest command for old rules to cover has, wherever a new rule leaves an argument open, a word that no rule
mentions. So it is enough to try that one at each length.
"""

from __future__ import annotations

from collections.abc import Iterator

from governed.policy.commands import ONE, REST, parse_command
from governed.review.automata.alphabet import Unproven
from governed.review.automata.machines import Effort
from governed.review.rules.reach import Gain, Layers, Lists, fresh

Words = tuple[str, ...]
Programs = dict[str, list[Words]]


def commands_of(layers: Layers) -> Lists:
    lists = tuple(frozenset(layer.data.commands) for layer in layers if layer.data.commands is not None)
    return Lists(lists or (frozenset(),))


def command_gains(old: Lists, new: Lists, effort: Effort) -> Iterator[Gain]:
    for before in old.lost(new):
        covered, granted = _by_program(before), [_by_program(each) for each in new.grants]
        for text in sorted(new.fewest_beyond(before)):
            rule = f"commands {text}"
            try:
                if argv := next(_uncovered(parse_command(text), granted, covered, effort), None):
                    yield Gain(rule, f"by {rule}", argv)
            except Unproven as error:
                yield Gain(rule, f"by {rule}", doubt=str(error))


def _uncovered(words: Words, granted: list[Programs], covered: Programs, effort: Effort) -> Iterator[list[str]]:
    old, *layers = (each.get(words[0], []) for each in (covered, *granted))
    known = [words, *old, *(pattern for layer in layers for pattern in layer)]
    unknown = fresh({word for pattern in known for word in pattern})
    for length in range(1, max(map(len, known)) + 2):
        shapes = _meet([(ONE,) * length], [words], effort)
        for layer in layers:
            shapes = _meet(shapes, layer, effort)
        for shape in shapes:
            if not _meet([argv := tuple(unknown if word == ONE else word for word in shape)], old, effort):
                yield list(argv)


def _meet(shapes: list[Words], patterns: list[Words], effort: Effort) -> list[Words]:
    """What matches both one of the shapes, which have a fixed length, and one of the patterns."""
    effort.spend(len(shapes) * len(patterns))
    found = []
    for shape in shapes:
        for pattern in patterns:
            words = pattern[:-1] + (ONE,) * (len(shape) - len(pattern) + 1) if pattern[-1] == REST else pattern
            if len(words) == len(shape) and all(
                ONE in pair or pair[0] == pair[1] for pair in zip(shape, words, strict=True)
            ):
                found.append(tuple(b if a == ONE else a for a, b in zip(shape, words, strict=True)))
    return list(dict.fromkeys(found))


def _by_program(texts: frozenset[str]) -> Programs:
    programs: Programs = {}
    for words in map(parse_command, sorted(texts)):
        programs.setdefault(words[0], []).append(words)
    return programs
