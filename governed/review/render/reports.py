"""The gate's rulings as text, JSON, Markdown for a pull request, and SARIF for a code scanner."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from hashlib import sha256
from pathlib import PurePath
from typing import Any
from urllib.parse import quote

from governed.errors import InputError
from governed.formats.node import Place
from governed.formats.text import inert, read_text
from governed.review.diff.changes import Change, place_of
from governed.review.gate.ruling import Ruling

_SARIF_RULES = {
    "widened": "A change lets the agent do something that it couldn't before.",
    "above-ceiling": "The agent may do something that the organisation's ceiling doesn't allow.",
    "stale": "The committed manifest isn't what the agent compiles to.",
}


def as_text(rulings: Sequence[Ruling]) -> str:
    lines = []
    for ruling in rulings:
        lines.append(inert(f"{'ok' if ruling.passed else 'FAILED'}  {ruling.agent} ({ruling.file}): {ruling.status}"))
        lines += [*(change_as_text(*row) for row in _rows(ruling)), *_advice(ruling)]
    return "\n".join(lines)


def change_as_text(effect: str, change: Change) -> str:
    written_at = place_of(change)
    place = f" ({written_at})" if written_at else ""
    return f"  {effect:8} {inert(change.where + place)}\n           {inert(change.summary)}"


def as_json(rulings: Sequence[Ruling]) -> str:
    """`changes` holds every agent's. Among several agents, each `where` starts with its file."""
    changes = [
        change.to_dict() | ({"where": f"{ruling.file}: {change.where}"} if len(rulings) > 1 else {})
        for ruling in rulings
        for change in ruling.comparison.changes
    ]
    report = {
        "widened": any(ruling.comparison.widened for ruling in rulings),
        "changes": changes,
        "passed": all(ruling.passed for ruling in rulings),
        "agents": [ruling.to_dict() for ruling in rulings],
    }
    return json.dumps(report, indent=2)


def as_markdown(rulings: Sequence[Ruling]) -> str:
    lines = [f"## Agent permissions: {'passed' if all(ruling.passed for ruling in rulings) else 'failed'}"]
    for ruling in rulings:
        lines += ["", f"### {markdown_text(f'{ruling.agent} ({ruling.file}): {ruling.status}')}"]
        if rows := [(effect, change.where, change.summary) for effect, change in _rows(ruling)]:
            lines += ["", *markdown_table(("Effect", "Where", "What"), rows)]
        lines += [line for advice in _advice(ruling) for line in ("", advice)]
    return "\n".join(lines)


def as_sarif(rulings: Sequence[Ruling]) -> str:
    rules = [{"id": name, "shortDescription": {"text": text}} for name, text in _SARIF_RULES.items()]
    run = {
        "tool": {"driver": {"name": "Governed", "rules": rules}},
        "results": [result for ruling in rulings for result in _sarif_results(ruling)],
    }
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return json.dumps({"$schema": schema, "version": "2.1.0", "runs": [run]}, indent=2)


FORMATS: dict[str, Callable[[Sequence[Ruling]], str]] = {
    "text": as_text,
    "json": as_json,
    "markdown": as_markdown,
    "sarif": as_sarif,
}


def markdown_text(text: str) -> str:
    """Shown as typed: no markup, HTML, link or mention."""
    escaped = re.sub(r"[\\`*_\[\]<>|&~#!$]", r"\\\g<0>", inert(text))
    return re.sub(r"@|:(?=//)|(?<=www)\.", r"<!-- -->\g<0><!-- -->", escaped)


def markdown_table(heads: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    body = ([markdown_text(cell) for cell in row] for row in rows)
    return [f"| {' | '.join(cells)} |" for cells in (heads, ["---"] * len(heads), *body)]


def _rows(ruling: Ruling) -> Iterator[tuple[str, Change]]:
    yield from (("exceeds", change) for change in ruling.excesses)
    yield from ((change.effect, change) for change in ruling.comparison.changes)


def _advice(ruling: Ruling) -> Iterator[str]:
    if ruling.stale:
        yield "The manifest isn't what the agent compiles to. Run `governed manifest generate` again, and commit it."
    if ruling.excesses:
        yield "No review can allow what exceeds the ceiling. Narrow the policy."
    elif ruling.unreviewed:
        count = f"{len(ruling.approvers)} of {ruling.threshold}"
        yield f"A widening needs review, and has {count} approvals. A reviewer runs `governed manifest approve`."
        yield from map(inert, ruling.passed_over)


def _sarif_results(ruling: Ruling) -> Iterator[dict[str, Any]]:
    found = [("above-ceiling", "error", change) for change in ruling.excesses]
    level = "error" if ruling.unreviewed else "note"
    found += [("widened", level, change) for change in ruling.comparison.changes if change.effect == "widens"]
    if ruling.stale:
        found.append(("stale", "error", Change("neutral", "hash", _SARIF_RULES["stale"])))
    for rule, level, change in found:
        place = place_of(change) or _in_manifest(ruling.file, change.where)
        uri = quote(PurePath(os.path.relpath(place.file)).as_posix())
        message = re.sub(r"[\\\[\]]", r"\\\g<0>", inert(f"{ruling.agent}: {change.where}: {change.summary}"))
        yield {
            "ruleId": rule,
            "level": level,
            "message": {"text": message.replace("{", "{{").replace("}", "}}")},  # SARIF 2.1.0, 3.11.5 and 3.11.6
            "locations": [
                {"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": place.line}}}
            ],
            "partialFingerprints": {"change/v1": sha256(f"{ruling.agent} {change.where}".encode()).hexdigest()},
        }


def _in_manifest(file: str, where: str) -> Place:
    """With no source map, the manifest's own line for the rule, or else for its key."""
    key, _, pattern = where.partition(" ")
    try:
        text = read_text(file, "MANIFEST_BYTES")
    except InputError:
        return Place(file, 1)
    for word in filter(None, (pattern, *reversed(key.split(".")))):
        if (offset := text.find(json.dumps(word, ensure_ascii=False))) >= 0:
            return Place(file, text.count("\n", 0, offset) + 1)
    return Place(file, 1)
