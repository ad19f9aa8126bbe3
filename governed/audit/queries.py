"""Choosing entries: by time, run, principal, tool, verdict, label or recorded argument."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from msgspec import UNSET

from governed.audit.entry_stream import MALFORMED, Entry
from governed.ledger.entry import root_of
from governed.ledger.records import (
    ModelCalled,
    Record,
    RunFinished,
    RunOpening,
    ToolDecided,
    ToolEnded,
    UnknownType,
    record_of,
)
from governed.policy.arguments import as_number, name_matches, spelled
from governed.policy.facts import ValueRecord


@dataclass(slots=True)
class Query:
    """Give `matches` every entry in order, since it learns whose a run is from the run's start.

    A decision that matches brings along its call's approval and outcome. A run brings along its children.
    """

    since: str | None = None
    until: str | None = None
    run: str | None = None
    principal: str | None = None
    tool: str | None = None
    verdict: str | None = None
    label: str | None = None
    arguments: Mapping[str, str] = field(default_factory=dict)
    tenant: str | None = None
    _roots: set[str] = field(default_factory=set)  # of the principal
    _calls: set[str] = field(default_factory=set)  # that matched, and haven't finished
    _workspaces: dict[str, str] = field(default_factory=dict)  # of the runs under way

    def matches(self, entry: Entry) -> bool:
        try:
            in_run, about_call = self._in_run(entry), self._about_call(entry)
            in_time = (self.since or "") <= entry["time"] and (self.until is None or entry["time"] < self.until)
        except MALFORMED:
            return True  # a filter mustn't hide what it can't read
        return bool(in_run and about_call and in_time)

    def _in_run(self, entry: Entry) -> bool:
        run = entry.get("run", "")
        owner = {"principal": self.principal, "tenant": self.tenant}
        wanted = {key: name for key, name in owner.items() if name is not None}
        if wanted and "principal" in entry and wanted.items() <= entry.items():
            self._roots.add(root_of(run))
        elif wanted and not (run and root_of(run) in self._roots):
            return False
        if self.run is None or self.run in entry.get("runs", ()):
            return True
        return run == self.run or str(run).startswith((f"{self.run}.", f"{self.run}-"))

    def _about_call(self, entry: Entry) -> bool:
        if self.tool is None and self.verdict is None and self.label is None and not self.arguments:
            return True
        try:
            record = record_of(entry)
        except UnknownType:
            return entry.get("call") in self._calls
        if self.arguments:
            self._follow_workspace(record)
        labelled = self.label is None or self.label in labels_of(record)
        if isinstance(record, ToolDecided):
            return labelled and self._takes_decision(record)
        follows = entry.get("call") in self._calls
        if isinstance(record, ToolEnded):
            self._calls.discard(record.call)
        return follows or (labelled and not (self.tool or self.verdict or self.arguments))

    def _takes_decision(self, decided: ToolDecided) -> bool:
        recorded = self._spellings(decided) if self.arguments else {}
        matched = (
            (self.tool is None or name_matches(self.tool, decided.tool))
            and self.verdict in (None, decided.verdict)
            and all(_has(recorded.get(name, ()), wanted) for name, wanted in self.arguments.items())
        )
        if matched and decided.verdict != "deny":
            self._calls.add(decided.call)
        return matched

    def _follow_workspace(self, record: Record) -> None:
        if isinstance(record, RunOpening):
            self._workspaces[record.run] = record.workspace
        elif isinstance(record, RunFinished):
            self._workspaces.pop(record.run, None)

    def _spellings(self, decided: ToolDecided) -> dict[str, list[str]]:
        """Entries hold absolute paths, and people ask for them as the policy spells them."""
        recorded = recorded_arguments(decided)
        if workspace := self._workspaces.get(decided.run):
            for fact in decided.facts.paths:
                recorded[fact.argument].append(fact.path.removeprefix(workspace.rstrip("/") + "/"))
        return recorded


def labels_of(record: Record) -> list[str]:
    """Those that the run had, and those that it took on."""
    match record:
        case ToolDecided():
            return sorted({*(record.labels or ()), *record.facts.labels})
        case RunOpening() | ModelCalled() | ToolEnded():
            return sorted(set(record.labels or ()))
    return []


def recorded_arguments(decided: ToolDecided) -> dict[str, list[str]]:
    """What a decision holds in clear, as text."""
    facts = decided.facts
    found: dict[str, list[str]] = {}
    for name, values in facts.values.items():
        if clear := [_spelled(value) for value in values if value.digest is None]:
            found[name] = clear
    places = [(fact.argument, fact.path) for fact in facts.paths] + [(fact.argument, fact.url) for fact in facts.urls]
    for argument, place in places:
        if place not in found.setdefault(argument, []):
            found[argument].append(place)
    return found


def _spelled(value: ValueRecord) -> str:
    if value.number is not None:
        return str(value.number)
    return spelled(None if value.value is UNSET else value.value)


def _has(values: Sequence[str], wanted: str) -> bool:
    number = as_number(wanted)
    return any(name_matches(wanted, value) or (number is not None and as_number(value) == number) for value in values)
