"""Sets of characters, and one character to stand for each kind that some patterns can tell apart."""

from __future__ import annotations

import string
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from unicodedata import category

from governed.policy.arguments import LIKE_STOPS
from governed.policy.globs import fold

# In the order in which a witness prefers them. The Kelvin sign and the long s fold to ASCII letters, and the last
# three stand for the rest of Unicode, beside the gaps that control characters and surrogates leave in it.
_COMMON = string.ascii_lowercase + string.digits + string.ascii_uppercase + "_-" + string.punctuation + " "
_ALWAYS = "".join(dict.fromkeys(_COMMON + "\u212a\u017f\u00a1\u00a0\ue000"))
_SIMPLE_CASE_BELOW = "\u0530"  # Latin, Greek and Cyrillic


class Unproven(Exception):
    """The comparison can't be finished, so the change counts as widening. The message says why."""


@dataclass(frozen=True, slots=True)
class Letters:
    """The characters in these inclusive ranges, or outside them."""

    ranges: tuple[tuple[str, str], ...] = ()
    negated: bool = False
    any_case: bool = False
    like_star: bool = False  # only what `*` matches in a `like`

    def __contains__(self, char: str) -> bool:
        if self.like_star:
            return char not in LIKE_STOPS and category(char) not in ("Zs", "Zl", "Zp", "Cc")
        if not self.any_case:
            return any(low <= char <= high for low, high in self.ranges) != self.negated
        folded = fold(char)
        forms = (folded, folded.upper()) if folded.isascii() else (folded,)
        return any(low <= form <= high for low, high in self.ranges for form in forms) != self.negated


@cache
def literal(char: str, any_case: bool = False) -> Letters:
    char = fold(char) if any_case else char
    return Letters(((char, char),), any_case=any_case)


def check_case(text: str, *, is_class: bool) -> None:
    """Beside a wildcard, RE2 is what ignores case, and its tables are known to agree with ours only this far."""
    for char in text:
        is_odd = char in "İı" or (char >= _SIMPLE_CASE_BELOW and char.lower() != char.upper())
        if is_odd or (is_class and not char.isascii()):
            raise Unproven(f"a deny ignores the case of {char}")


def alphabet_of(sets: Collection[Letters]) -> str:
    """Any character is, for all of these sets, the same as one of those returned."""
    edges = {edge for each in sets for pair in each.ranges for edge in pair if not edge.isascii()}
    if not edges:
        return _ALWAYS
    edges.update("\u212a\u017f", *(_same_letter().get(fold(edge), "") for edge in edges))
    near = {ord(edge) + step for edge in edges for step in (-1, 0, 1)}
    extra = (chr(code) for code in sorted(near) if 0x80 <= code < 0xD800 or 0xE000 <= code <= 0x10FFFF)
    return "".join(dict.fromkeys((*_ALWAYS, *sorted(edges), *extra)))


@cache
def _same_letter() -> dict[str, str]:
    """Each folded letter's other spellings."""
    found: dict[str, str] = {}
    for char in map(chr, range(0x80, 0x1F000)):
        if char.casefold() != char and (folded := fold(char)) != char:
            found[folded] = found.get(folded, folded) + char
    return found
