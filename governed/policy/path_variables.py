"""`${principal.NAME}` in a path grant: one whole segment, which the run's principal fills in."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from unicodedata import normalize

from governed.policy.principal import Principal

VARIABLE = re.compile(r"(?<![^/])\$\{principal\.([\w.-]+)\}(?![^/])")
_NO_NAME = re.compile(r"[/\\*?\[\]{}:\x00-\x1f\x7f-\xa0\u200b\ufeff]|\.\.|^[.\s]*$|[\s“”‘’]$")


def variables_in(patterns: Iterable[str]) -> set[str]:
    return {name for text in patterns for name in VARIABLE.findall(text)}


def values_of(principal: Principal | None, names: Iterable[str]) -> dict[str, str]:
    """An attribute is left out, and so grants nothing, unless it is one plain name."""
    if principal is None:
        return {}
    found = {}
    for name in sorted(names):
        match principal.values(name):
            case [str() | int() as value] if not isinstance(value, bool) and _is_a_name(str(value)):
                found[name] = str(value)
    return found


def filled(patterns: Iterable[str], values: Mapping[str, str]) -> Iterator[str]:
    for text in patterns:
        names = VARIABLE.findall(text)
        if all(name in values and _is_a_name(values[name]) for name in names):
            start = "./" if VARIABLE.match(text) else ""  # so that a name such as `~` is only a name
            yield start + VARIABLE.sub(lambda found: values[found[1]], text)


def widest(text: str) -> str:
    """A pattern that matches all that this one could, for any principal."""
    return VARIABLE.sub("*", text)


def _is_a_name(value: str) -> bool:
    return len(value) <= 255 and not _NO_NAME.search(value) and value == normalize("NFC", value)
