"""Reading text however it was saved, and showing text so that it stays text."""

from __future__ import annotations

import codecs
import os
import re
from collections.abc import Callable
from typing import TypeVar
from unicodedata import normalize

from governed import limits
from governed.errors import BuildError, InputError, Whereabouts

_MARKS = [
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
]
# Control characters, line separators, direction overrides, invisible marks and lone surrogates.
_ACTIVE = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ud800-\udfff\ufeff\U000e0000-\U000e007f]"
)

T = TypeVar("T")


def encoding_of(data: bytes) -> str:
    """UTF-8, unless a byte order mark or the zero bytes of the first two characters say otherwise."""
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    if data[1:4:2] == b"\0\0" and all(data[0:4:2]):
        return "utf-16-le"
    if data[0:4:2] == b"\0\0" and all(data[1:4:2]):
        return "utf-16-be"
    return "utf-8-sig"


def decode(data: bytes, name: str) -> str:
    encoding = encoding_of(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        message = f"{name}:{line}: this isn't UTF-8 or UTF-16 text"
        raise BuildError(message, "Save the file as UTF-8.", Whereabouts(line=line)) from None
    return text.lstrip("\ufeff").rstrip("\x1a").replace("\r\n", "\n").replace("\r", "\n")


def read_text(file: str | os.PathLike[str], limit: str = "DOCUMENT_BYTES") -> str:
    """The text of a file of at most the named limit, with Unix line ends."""
    name, most = os.fspath(file), getattr(limits, limit)
    try:
        with open(name, "rb") as stream:
            data = stream.read(most + 1)
    except OSError as error:
        raise BuildError(f"{name}: can't be read: {error.strerror}") from None
    if len(data) > most:
        raise BuildError(f"{name}: the file {limits.over(limit)}")
    return decode(data, name)


def parse_file(file: str | os.PathLike[str], parse: Callable[[str], T], limit: str = "DOCUMENT_BYTES") -> T:
    """What `parse` makes of the file's text. Its `InputError` gets the file's name."""
    text = read_text(file, limit)
    try:
        return parse(text)
    except InputError as error:
        raise InputError(f"{os.fspath(file)}: {error.message}", error.advice) from None


def prose(text: str) -> str:
    """For a digest: without what differs only by the editor that saved it."""
    return "\n".join(line.rstrip() for line in normalize("NFC", text).replace("\xa0", " ").strip().split("\n"))


def inert(text: str, keep: str = "") -> str:
    """Spell out each character that a terminal would act on or hide, except those in `keep`."""
    if text.isascii() and text.isprintable():
        return text
    return _ACTIVE.sub(lambda found: found[0] if found[0] in keep else ascii(found[0])[1:-1], text)


def quoted(text: str, most: int = 200) -> str:
    """Someone else's text, fit for the middle of a one-line message."""
    return f'"{inert(text[:most])}{"…" if len(text) > most else ""}"'
