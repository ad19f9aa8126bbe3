"""A value that knows where it was written, and is read as the type that its reader expects.

A scalar keeps the text that was typed, so `NO`, `010` and `22:22` are strings wherever a string is expected.
"""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NoReturn

from governed import limits
from governed.errors import BuildError, Whereabouts, suggest
from governed.formats.canonical import SAFE_INTEGER
from governed.formats.durations import DURATION, UNIT_SECONDS
from governed.formats.text import inert, quoted

_NUMBER = re.compile(r"[-+]?(\d[\d_]*(\.\d*)?|\.\d+)([eE][-+]?\d{1,3})?", re.ASCII)
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}

_AFTER_A_COMMA = "Inside {…} a comma ends a value. Put text in quotes, and write numbers without one."


@dataclass(frozen=True, slots=True)
class Place:
    """A file and line; for a value from Python, a dotted path and no line."""

    file: str
    line: int = 0

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file

    def error(self, message: str, advice: str = "") -> BuildError:
        return BuildError(f"{self}: {message}", advice, Whereabouts(line=self.line))


@dataclass(slots=True)
class DocumentNode:
    value: dict[str, DocumentNode] | list[DocumentNode] | str | None
    place: Place
    plain: bool = False  # an unquoted scalar, which may be a number or a boolean
    key_place: Place | None = None

    @classmethod
    def of(cls, value: object, name: str, depth: int = 0) -> DocumentNode:
        """Python data as nodes, so that it gets the same checks as a file."""
        place = Place(name)
        if depth > limits.NESTING:
            raise BuildError(f"{name[:80]}: the nesting {limits.over('NESTING')}")
        if value is None or isinstance(value, str):
            return cls(None if value is None else str.__str__(value), place)
        if isinstance(value, bool):
            return cls(str(value).lower(), place, plain=True)
        if isinstance(value, int | float | Decimal):
            return cls(str(value), place, plain=True)
        if isinstance(value, os.PathLike):
            return cls(os.fspath(value), place)
        if isinstance(value, Mapping):
            return cls({str(key): cls.of(item, f"{name}.{key}", depth + 1) for key, item in value.items()}, place)
        if isinstance(value, list | tuple | set | frozenset):
            return cls([cls.of(item, name, depth + 1) for item in value], place)
        raise BuildError(f"{name}: expected text, a number, a list or a mapping, not {type(value).__name__}")

    def fail(self, message: str, advice: str = "") -> NoReturn:
        raise self.place.error(message, advice)

    def mapping(self, keys: Collection[str] | None = None, required: Collection[str] = ()) -> dict[str, DocumentNode]:
        """The entries, which may have only these keys. Nothing at all reads as an empty mapping."""
        entries = {} if self.value is None else self.value
        if not isinstance(entries, dict):
            self._expected("a mapping of keys to values")
        if keys is not None:
            for key, node in entries.items():
                if key not in keys:
                    is_cut_off = node.value is None and (" " in key or key.isdigit())
                    advice = _AFTER_A_COMMA if is_cut_off else suggest(key, keys)
                    raise (node.key_place or self.place).error(f"unknown key `{inert(key)}`", advice)
        for key in required:
            if key not in entries:
                self.fail(f"`{key}` is missing")
        return entries

    def items(self) -> list[DocumentNode]:
        """The items of a list. One value stands for a list of one, and nothing for an empty list."""
        if self.value is None:
            return []
        return self.value if isinstance(self.value, list) else [self]

    def text(self) -> str:
        if not isinstance(self.value, str):
            self._expected("text")
        try:
            self.value.encode()
        except UnicodeEncodeError:
            self.fail("this text holds a lone surrogate")
        return self.value

    def texts(self) -> list[str]:
        return [item.text() for item in self.items()]

    def choice(self, words: Collection[str]) -> str:
        if (word := self.text()) not in words:
            self.fail(f"{quoted(word)} isn't valid here", suggest(word, words))
        return word

    def number(self) -> Decimal:
        if not isinstance(self.value, str) or not _NUMBER.fullmatch(self.value):
            self._expected("a number")
        number = Decimal(self.value.replace("_", ""))
        if max(len(self.value), abs(number.adjusted())) > limits.NUMBER_DIGITS:
            self.fail(f"the number {limits.over('NUMBER_DIGITS')}")
        return number

    def count(self, least: int = 0) -> int:
        number = self.number()
        if number != number.to_integral_value() or not least <= number <= SAFE_INTEGER:
            self._expected(f"a whole number from {least} up")
        return int(number)

    def boolean(self) -> bool:
        if not isinstance(self.value, str) or self.value.lower() not in _BOOLEANS:
            self._expected("true or false")
        return _BOOLEANS[self.value.lower()]

    def seconds(self) -> int:
        if not isinstance(self.value, str) or not (found := DURATION.fullmatch(self.value)) or not int(found[1]):
            self._expected("a duration such as 30s, 15m, 72h or 7d")
        if (seconds := int(found[1]) * UNIT_SECONDS[found[2]]) >= 10**10:  # so that it can be read again as seconds
            self._expected("a duration of at most 300 years")
        return seconds

    def data(self) -> Any:
        """Plain Python data, for a part whose shape belongs to someone else. Scalars follow JSON."""
        if isinstance(self.value, dict):
            return {key: node.data() for key, node in self.value.items()}
        if isinstance(self.value, list):
            return [node.data() for node in self.value]
        if not self.plain or self.value is None:
            return self.value
        if self.value.lower() in ("true", "false"):
            return self.boolean()
        if _NUMBER.fullmatch(self.value) and not re.match(r"[-+]?0\d", self.value):
            return float(self.number()) if set(self.value) & set(".eE") else int(self.number())
        return self.value

    def require_version(self, kind: str, newest: int = 1) -> None:
        """Checked before any other key, since a newer file may have keys that this release doesn't know."""
        if (node := self.mapping().get("version")) is None:
            self.fail(f"the {kind} has no `version`", f"Start it with `version: {newest}`.")
        if (version := node.count(least=1)) > newest:
            node.fail(f"this {kind} is version {version}, and this release reads up to {newest}", "Upgrade Governed.")

    def _expected(self, kind: str) -> NoReturn:
        if isinstance(self.value, str):
            self.fail(f"expected {kind}, found {quoted(self.value, 60)}")
        found = "nothing" if self.value is None else "a list" if isinstance(self.value, list) else "a mapping"
        self.fail(f"expected {kind}, found {found}")
