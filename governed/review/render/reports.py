"""Each format of the gate's report, and the two that programs read: JSON, and SARIF for a code scanner."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import asdict
from hashlib import sha256
from pathlib import PurePath
from typing import Any
from urllib.parse import quote

from governed.errors import InputError
from governed.formats.node import Place
from governed.formats.text import inert, read_text
from governed.review.diff.changes import Change, place_of
from governed.review.gate.gate_report import GateReport
from governed.review.gate.ruling import Ruling
from governed.review.render.markdown_report import as_markdown
from governed.review.render.text_report import as_text
from governed.review.render.wording import refutation_lines

_SARIF_RULES = {
    "widened": "A change lets the agent do something that it couldn't before.",
    "above-ceiling": "The agent may do something that the organisation's ceiling doesn't allow.",
    "stale": "The committed manifest isn't what the agent compiles to.",
    "claim": "A claim of the trust file isn't proven.",
    "remark": "Something beside the manifests needs a look.",
}
_MOST_EDITS = 10  # in one result's message


def as_json(report: GateReport) -> str:
    """`changes` holds every agent's. Among several agents, each `where` starts with its file."""
    rulings = report.rulings
    changes = [
        change.to_dict() | ({"where": f"{ruling.file}: {change.where}"} if len(rulings) > 1 else {})
        for ruling in rulings
        for change in ruling.comparison.changes
    ]
    data = {
        "widened": any(ruling.comparison.widened for ruling in rulings),
        "changes": changes,
        "passed": report.passed,
        "agents": [ruling.to_dict() for ruling in rulings],
        "claims": [answer.to_dict() for answer in report.claims],
        "remarks": [asdict(remark) for remark in report.remarks],
        "bounds": asdict(report.bounds),
    }
    return json.dumps(data, indent=2)


def as_sarif(report: GateReport) -> str:
    rules = [{"id": name, "shortDescription": {"text": text}} for name, text in _SARIF_RULES.items()]
    run = {
        "tool": {"driver": {"name": "Governed", "rules": rules}},
        "results": [*(result for ruling in report.rulings for result in _sarif_results(ruling)), *_others(report)],
        "properties": {
            "edits": [f"{ruling.file}: {edit}" for ruling in report.rulings for edit in ruling.edits],
            "bounds": asdict(report.bounds),
        },
    }
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return json.dumps({"$schema": schema, "version": "2.1.0", "runs": [run]}, indent=2)


FORMATS: dict[str, Callable[[GateReport], str]] = {
    "text": as_text,
    "json": as_json,
    "markdown": as_markdown,
    "sarif": as_sarif,
}


def _sarif_results(ruling: Ruling) -> Iterator[dict[str, Any]]:
    found = [("above-ceiling", "error", change) for change in ruling.excesses]
    level = "error" if ruling.unreviewed else "note"
    found += [("widened", level, change) for change in ruling.comparison.changes if change.effect == "widens"]
    if ruling.stale:
        found.append(("stale", "error", Change("neutral", "hash", _SARIF_RULES["stale"])))
    for rule, level, change in found:
        place = place_of(change) or _in_manifest(ruling.file, change.where)
        text = f"{ruling.agent}: {change.where}: {change.summary}{_edits_text(ruling)}"
        yield _result(rule, level, text, place, f"{ruling.agent} {change.where}")


def _others(report: GateReport) -> Iterator[dict[str, Any]]:
    for answer in (each for each in report.claims if each.status != "proven"):
        text = " ".join([f"{answer.claim.name} is {answer.status}: {answer.reason}", *refutation_lines(answer)])
        yield _result("claim", "error", text, answer.claim.place, answer.claim.name)
    for remark in report.remarks:
        yield _result("remark", "error" if remark.fails else "note", remark.text, Place(remark.file, 1), remark.text)


def _edits_text(ruling: Ruling) -> str:
    more = f"; and {len(ruling.edits) - _MOST_EDITS} more" if len(ruling.edits) > _MOST_EDITS else ""
    return f". Edits: {'; '.join(map(str, ruling.edits[:_MOST_EDITS]))}{more}" if ruling.edits else ""


def _result(rule: str, level: str, text: str, place: Place, identity: str) -> dict[str, Any]:
    uri = quote(PurePath(os.path.relpath(place.file)).as_posix())
    message = re.sub(r"[\\\[\]]", r"\\\g<0>", inert(text))
    return {
        "ruleId": rule,
        "level": level,
        "message": {"text": message.replace("{", "{{").replace("}", "}}")},  # SARIF 2.1.0, 3.11.5 and 3.11.6
        "locations": [{"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": place.line}}}],
        "partialFingerprints": {"change/v1": sha256(identity.encode()).hexdigest()},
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
