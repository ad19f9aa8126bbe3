"""Finds the arguments that look like paths or URLs, and that nothing has marked as one or the other."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

from governed.policy.arguments import name_matches
from governed.policy.rules import Rules
from governed.policy.shape import Leaf, places, shape_of
from governed.review.rules import parameters

_WORDS = {
    **dict.fromkeys(("path", "file", "filename", "filepath", "dir", "directory", "directories", "folder"), "path"),
    **dict.fromkeys(("source", "destination", "src", "dest", "cwd"), "path"),
    **dict.fromkeys(("url", "uri", "href", "link"), "url"),
}
_FORMATS = {"path": "path", "file-path": "path", "directory-path": "path", "uri": "url", "url": "url"}


def lookalikes(schema: Mapping[str, Any]) -> dict[str, str]:
    """For each dotted name that takes free text and is named or typed like one: "path" or "url"."""
    found = {}
    found_at = places(shape_of(schema))
    may_be_text = (
        each.name for each in found_at if isinstance(each.option, Leaf) and each.option.type in ("string", None)
    )
    for name in dict.fromkeys(filter(None, may_be_text)):
        leaves = [leaf for leaf in parameters.leaves(schema, name.split(".")) if leaf != {"default": True}]
        texts = [leaf for leaf in leaves if leaf.get("type", "string") == "string" and not _is_closed(leaf)]
        word = re.split(r"[._-]|(?<=[a-z])(?=[A-Z])", name)[-1].lower()
        kinds = [_FORMATS.get(leaf.get("format", "")) for leaf in texts]
        kinds += [_WORDS.get(word), _WORDS.get(word.removesuffix("s"))]
        if texts and (kind := next(filter(None, kinds), None)):
            found[name] = kind
    return found


def unmarked(rules: Rules) -> Iterator[tuple[str, str]]:
    """Each name with its likely kind. `is: text` and `one_of` settle the matter too."""
    settled = [
        pattern
        for layer in rules.layers
        for _, rule in layer.tool_rules(rules.tool)
        for pattern, constraints in (rule.arguments or {}).items()
        if any(each.is_ is not None or each.one_of is not None for each in constraints)
    ]
    for name, kind in lookalikes(rules.spec.parameters).items():
        if name not in rules.resources and not any(name_matches(pattern, name) for pattern in settled):
            yield name, kind


def _is_closed(leaf: Mapping[str, Any]) -> bool:
    return bool(leaf.keys() & {"enum", "const", "properties"})
