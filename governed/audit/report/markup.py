"""HTML from a ledger's text. Whatever isn't `Markup` is escaped."""

from __future__ import annotations

import html
from collections.abc import Iterable, Sequence
from itertools import islice

from governed.formats.text import inert

LISTED = 2_000  # rows of one table in the page itself, which is what prints


class Markup(str):
    __slots__ = ()


NONE = Markup('<p class="none">None.</p>')


def escaped(value: object) -> Markup:
    if isinstance(value, Markup):
        return value
    return Markup(f"{value:,}" if isinstance(value, int) else html.escape(inert(str(value))))


def tag(name: str, *content: object, kind: str = "") -> Markup:
    attribute = f' class="{escaped(kind)}"' if kind else ""
    return Markup(f"<{name}{attribute}>{together(content)}</{name}>")


def together(parts: Iterable[object]) -> Markup:
    return Markup("".join(map(escaped, parts)))


def lines(items: Iterable[object], kind: str = "") -> Markup:
    return tag("ul", *(tag("li", item) for item in items), kind=kind)


def unbroken(text: str) -> Markup:
    """A line breaks between its words, and not at a hyphen within an id."""
    return Markup(" ".join(tag("span", word, kind="word") for word in text.split(" ")))


def run_link(run: str) -> Markup:
    return tag("button", run, kind="run")


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], total: int, elsewhere: str) -> Markup:
    """`elsewhere` says where to find the rows that there is no room for."""
    if not total:
        return NONE
    head = tag("thead", tag("tr", *(tag("th", heading) for heading in headings)))
    body = tag("tbody", *(tag("tr", *(tag("td", cell) for cell in row)) for row in islice(rows, LISTED)))
    left_out = [tag("p", f"{total - LISTED:,} of these {total:,} are left out here. {elsewhere}", kind="left-out")]
    return together([tag("div", tag("table", head, body), kind="scroll"), *(left_out if total > LISTED else ())])
