"""The trust file: who may approve a widening, how many of them it takes, and what none of them can lift."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime

from governed.formats import document
from governed.formats.node import DocumentNode
from governed.formats.notes import VerifierKey
from governed.formats.text import read_text
from governed.policy.layer import Layer
from governed.policy.policy import granting
from governed.policy.policy_file import read_policy
from governed.review.claims.claims_file import AnyClaim, read_claims
from governed.review.gate.reviewers import Reviewer, names_of, read_key, read_reviewers

Server = tuple[str, ...] | str  # an MCP server's command, or its URL


@dataclass(frozen=True, slots=True)
class Ceiling:
    """`models`, `mcp` and `a2a` are None when the file doesn't list them, and then restrict nothing."""

    layer: Layer
    models: frozenset[str] | None = None
    mcp: frozenset[Server] | None = None
    a2a: frozenset[str] | None = None

    @classmethod
    def from_node(cls, node: DocumentNode) -> Ceiling:
        node.require_version("ceiling")
        data, places = read_policy(node, ("version", "$schema", "examples", "models", "mcp", "a2a"))
        keys = node.mapping()
        return cls(
            Layer("ceiling", granting(data), places),
            frozenset(text.rstrip("/") for text in keys["models"].texts()) if "models" in keys else None,
            frozenset(map(_server, keys["mcp"].items())) if "mcp" in keys else None,
            frozenset(text.rstrip("/") for text in keys["a2a"].texts()) if "a2a" in keys else None,
        )


@dataclass(frozen=True, slots=True)
class Trust:
    """With no reviewers, no widening passes."""

    reviewers: Sequence[Reviewer] = ()
    threshold: int = 1
    ceiling: Ceiling | None = None
    ceiling_file: str | None = None
    ci_key: VerifierKey | None = None  # signs for the reviewers who approve on GitHub
    claims: Sequence[AnyClaim] = ()
    exclude: Sequence[str] = ()  # where the gate looks for no agent, as lines of a .gitignore

    @classmethod
    def load(cls, file: str | os.PathLike[str], read: Callable[[str], str] = read_text) -> Trust:
        """`read` gives a file's text, and so can take it from a git ref. The ceiling is relative to the trust file."""
        trust = cls.load_without_ceiling(file, read)
        if (name := trust.ceiling_file) is None:
            return trust
        return replace(trust, ceiling=Ceiling.from_node(document.parse(read(name), name)))

    @classmethod
    def load_without_ceiling(cls, file: str | os.PathLike[str], read: Callable[[str], str] = read_text) -> Trust:
        """For whatever doesn't apply the ceiling, and so needs no copy of its file."""
        name = os.fspath(file)
        root = document.parse(read(name), name)
        root.require_version("trust file")
        keys = root.mapping(("version", "$schema", "reviewers", "threshold", "ceiling", "ci_key", "claims", "exclude"))
        reviewers = read_reviewers(keys["reviewers"]) if "reviewers" in keys else []
        threshold, people = keys["threshold"].count(least=1) if "threshold" in keys else 1, len(names_of(reviewers))
        if threshold > max(people, 1):
            keys["threshold"].fail(f"the threshold is {threshold}, and the reviewers number {people}")
        ceiling = None
        if "ceiling" in keys:
            ceiling = os.path.normpath(os.path.join(os.path.dirname(name), keys["ceiling"].text()))
        return cls(
            reviewers,
            threshold,
            ceiling_file=ceiling,
            ci_key=read_key(keys["ci_key"], "ci_key") if "ci_key" in keys else None,
            claims=read_claims(keys["claims"]) if "claims" in keys else (),
            exclude=keys["exclude"].texts() if "exclude" in keys else (),
        )


def with_dates_missed(message: str, signings: Iterable[tuple[Sequence[Reviewer], datetime]]) -> str:
    """Adds a sentence for each review outside its signer's dates. `signings` are each one's signers and time."""
    missed = [
        f"The review by {each.name} doesn't count: its date, {time.astimezone(UTC).date()},"
        f" is outside the dates that the trust file gives them ({_dates(each)})"
        for signers, time in signings
        for each in signers
        if not any(same.name == each.name and same.is_valid_at(time) for same in signers)
    ]
    return ". ".join([message, *dict.fromkeys(missed)])


def _dates(reviewer: Reviewer) -> str:
    ends = {"from": reviewer.first_day, "until": reviewer.last_day}
    return " ".join(f"{word} {day}" for word, day in ends.items() if day not in (date.min, date.max))


def _server(node: DocumentNode) -> Server:
    keys = node.mapping(("command", "url"))
    if len(keys) != 1:
        node.fail("a server has either `command` or `url`")
    return keys["url"].text() if "url" in keys else tuple(keys["command"].texts())
