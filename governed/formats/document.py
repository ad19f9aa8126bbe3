"""Strict YAML, and so JSON, read into nodes with line numbers. Nothing is constructed, so nothing can run."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import yaml

from governed import limits
from governed.errors import BuildError
from governed.formats import strict_json
from governed.formats.node import DocumentNode, Place
from governed.formats.text import inert, read_text

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_NULLS = {"", "~", "null", "Null", "NULL"}
_TAGS = {None, *(f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "seq", "map"))}
_BARE_STAR = re.compile(r"(?:^|[\s\[,])(\*[^\s,\]]*)")
_QUOTE_IT = 'Quote it, as in "{}": YAML reads a bare `*` as a reference to an anchor.'


def load(file: str | os.PathLike[str]) -> DocumentNode:
    return parse(read_text(file), os.fspath(file))


def parse(text: str, name: str) -> DocumentNode:
    try:
        return _Composer(yaml.parse(text, Loader=_LOADER), name).document()
    except yaml.YAMLError as error:
        try:  # A few things are JSON and not YAML, such as an escaped surrogate pair.
            return DocumentNode.of(strict_json.loads(text), name)
        except ValueError:
            raise _explained(error, text, name) from None


class _Composer:
    """Builds the tree from parser events, counting depth and size as if each alias were written out."""

    def __init__(self, events: Iterator[Any], name: str) -> None:
        self._events = events
        self._name = name
        self._anchors: dict[str, tuple[DocumentNode, int, int, int]] = {}
        self._size = 0
        self._characters = 0
        self._deepest = 0

    def document(self) -> DocumentNode:
        found = [
            self._node(next(self._events), 0) for event in self._events if isinstance(event, yaml.DocumentStartEvent)
        ]
        filled = [node for node in found if node.value is not None]
        if len(filled) > 1:
            filled[1].fail("a second document starts here", "Keep one document in each file.")
        return filled[0] if filled else DocumentNode(None, Place(self._name, 1))

    def _node(self, event: Any, depth: int) -> DocumentNode:
        place = Place(self._name, event.start_mark.line + 1)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise place.error(f"no anchor is named {event.anchor}", _QUOTE_IT.format(f"*{event.anchor}"))
            node, size, height, characters = self._anchors[str(event.anchor)]
            self._characters += characters
            if self._characters > limits.DOCUMENT_BYTES:
                raise place.error(f"the text, with each alias written out, {limits.over('DOCUMENT_BYTES')}")
            self._count(size, depth + height, place)
            return replace(node)
        if event.tag not in _TAGS:
            advice = "Quote text that starts with `!`. To take something out of a grant, list it under `deny`."
            raise place.error(f"the tag {inert(event.tag)} isn't supported", advice)
        before, deepest, self._deepest = self._size, self._deepest, depth
        characters_before = self._characters
        self._count(1, depth, place)
        if isinstance(event, yaml.ScalarEvent):
            self._characters += len(event.value)
            plain = not event.style and event.tag != "tag:yaml.org,2002:str"
            node = DocumentNode(None if plain and event.value in _NULLS else event.value, place, plain)
        elif isinstance(event, yaml.SequenceStartEvent):
            node = DocumentNode(list(self._children(depth)), place)
        else:
            node = DocumentNode(self._mapping(depth), place)
        if event.anchor:
            characters = self._characters - characters_before
            self._anchors[event.anchor] = node, self._size - before, self._deepest - depth, characters
        self._deepest = max(self._deepest, deepest)
        return node

    def _children(self, depth: int) -> Iterator[DocumentNode]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield self._node(event, depth + 1)

    def _mapping(self, depth: int) -> dict[str, DocumentNode]:
        entries: dict[str, DocumentNode] = {}
        children = self._children(depth)
        for key, value in zip(children, children, strict=True):
            if (word := key.text()) in entries:
                first = entries[word].key_place or key.place
                key.fail(f"`{inert(word)}` stands twice, on lines {first.line} and {key.place.line}", "Merge the two.")
            value.key_place = key.place
            entries[word] = value
        if merged := entries.pop("<<", None):
            for source in merged.items():
                entries = source.mapping() | entries
        return entries

    def _count(self, size: int, depth: int, place: Place) -> None:
        self._size += size
        self._deepest = max(self._deepest, depth)
        if self._size > limits.DOCUMENT_NODES:
            raise place.error(f"the number of values {limits.over('DOCUMENT_NODES')}")
        if depth > limits.NESTING:
            raise place.error(f"the nesting {limits.over('NESTING')}")


def _explained(error: yaml.YAMLError, text: str, name: str) -> BuildError:
    if isinstance(error, yaml.reader.ReaderError):
        line = text.count("\n", 0, text.find(chr(max(error.character, 0)))) + 1
        return Place(name, line).error("a control character isn't allowed here", "Remove it.")
    mark = getattr(error, "problem_mark", None)
    lines = text.split("\n")
    number = min(mark.line, len(lines) - 1) if mark else 0
    line_text, advice = lines[number], ""
    # PyYAML tells its errors apart only in words. They choose the explanation; the file is refused either way.
    if "nesting depth" in str(error):  # the parser's own limit, which its look-ahead can reach before ours
        return Place(name, number + 1).error(f"the nesting {limits.over('NESTING')}")
    if "alias" in str(error) and (star := _BARE_STAR.search(line_text)):
        advice = _QUOTE_IT.format(inert(star[1]))
    elif line_text.startswith("```"):
        advice = "Remove the ``` lines round it."
    elif "\xa0" in "".join(lines[max(number - 1, 0) : number + 1]):
        advice = "Put an ordinary space in place of each non-breaking one."
    elif "\t" in line_text:
        advice = "Indent with spaces, not tabs."
    elif "escape" in str(error):
        advice = "Write paths with `/`, or put text with backslashes in single quotes."
    elif "mapping values" in str(error):
        advice = "Check the indentation, and quote text that holds `: `."
    return Place(name, number + 1).error(f"this isn't valid YAML: {getattr(error, 'problem', error)}", advice)
