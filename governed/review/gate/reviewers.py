"""The `reviewers` of a trust file."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime

from governed.errors import InputError
from governed.formats.node import DocumentNode
from governed.formats.notes import VerifierKey
from governed.formats.text import inert, quoted


@dataclass(frozen=True, slots=True)
class Reviewer:
    """One way in which a person approves. Someone who has changed keys has several, under one name."""

    name: str
    key: VerifierKey | None = None
    github: str | None = None  # a login, in lower case
    first_day: date = date.min
    last_day: date = date.max
    emails: frozenset[str] = frozenset()  # in lower case

    def is_valid_at(self, time: datetime) -> bool:
        return self.first_day <= time.astimezone(UTC).date() <= self.last_day


def names_of(reviewers: Iterable[Reviewer]) -> list[str]:
    return sorted({each.name for each in reviewers})


def read_reviewers(node: DocumentNode) -> list[Reviewer]:
    found: list[Reviewer] = []
    for name, listed in node.mapping().items():
        for each in listed.items() or [listed]:
            new, others = _reviewer(name, each), [other for other in found if other.name != name]
            if new.key and any(other.key and other.key.public == new.key.public for other in others):
                each.fail(f"reviewer {inert(name)} has another reviewer's key", "One key counts once; list it once.")
            if new.github and any(other.github == new.github for other in others):
                each.fail(f"reviewer {inert(name)} has another reviewer's login", "One person counts once.")
            found.append(new)
    return found


def read_key(node: DocumentNode, owner: str) -> VerifierKey:
    text = node.text()
    try:
        return VerifierKey.parse(text)
    except InputError as error:
        node.fail(f"{owner}: {error.message}", error.advice)


def _reviewer(name: str, node: DocumentNode) -> Reviewer:
    owner = f"reviewer {inert(name)}"
    keys = {"key": node} if isinstance(node.value, str) else node.mapping(("key", "github", "from", "until", "emails"))
    if not keys.keys() & {"key", "github"}:
        node.fail(f"{owner} needs a `key` or a `github` login")
    reviewer = Reviewer(
        name,
        key=read_key(keys["key"], owner) if "key" in keys else None,
        github=_login(keys["github"]) if "github" in keys else None,
        first_day=_day(keys["from"]) if "from" in keys else date.min,
        last_day=_day(keys["until"]) if "until" in keys else date.max,
        emails=frozenset(each.strip().lower() for each in (keys["emails"].texts() if "emails" in keys else ())),
    )
    if reviewer.last_day < reviewer.first_day:
        keys["until"].fail(f"{owner}: `until` is before `from`")
    return reviewer


def _login(node: DocumentNode) -> str:
    if not re.fullmatch(r"[\w-]+", login := node.text().removeprefix("@"), re.ASCII):
        node.fail(f"{quoted(login, 80)} isn't a GitHub login", "Name one person, and not a team.")
    return login.lower()


def _day(node: DocumentNode) -> date:
    try:
        return date.fromisoformat(node.text())
    except ValueError:
        node.fail(f"expected a date such as 2027-03-31, found {quoted(node.text(), 60)}")
