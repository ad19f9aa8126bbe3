"""Markdown in which a manifest's text stays text."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from governed.formats.text import inert


def markdown_text(text: str) -> str:
    """Shown as typed: no markup, HTML, link or mention."""
    escaped = re.sub(r"[\\`*_\[\]<>|&~#!$]", r"\\\g<0>", inert(text))
    return re.sub(r"@|:(?=//)|(?<=www)\.", r"<!-- -->\g<0><!-- -->", escaped)


def markdown_table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    body = ([markdown_text(cell) for cell in row] for row in rows)
    return [f"| {' | '.join(cells)} |" for cells in (heads, ["---"] * len(heads), *body)]


def markdown_block(lines: Iterable[str], language: str = "text") -> list[str]:
    """Its fence is longer than any run of backticks in it."""
    body = [*map(inert, lines)]
    fence = "`" * max([3, *(len(run) + 1 for line in body for run in re.findall("`+", line))])
    return [fence + language, *body, fence]


def folded(summary: str, lines: Sequence[str], *, is_open: bool = False) -> list[str]:
    """`summary` is our own text."""
    return [f"<details{' open' if is_open else ''}><summary>{summary}</summary>", "", *lines, "", "</details>"]
