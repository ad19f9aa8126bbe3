"""One row for each question, from its steps in any order, or from what a ledger without steps holds."""

from __future__ import annotations

from collections.abc import Iterator

from governed.audit.populations.spool import Spool
from governed.audit.populations.table_rows import ApprovalRow, RecordedAnswer, ToolCallRow
from governed.ledger.records import ApprovalAsked, ApprovalDecided, ApprovalMoved, ApprovalRecord, ToolDecided

_OPEN_STATES = ("waiting", "approved", "taken")
_END_BY_OUTCOME = {"ok": "ran", "substituted": "ran", "error": "failed", "unknown": "unknown", "not_run": "denied"}


class ApprovalRows:
    def __init__(self, calls: Spool[ToolCallRow]) -> None:
        self._rows, self._calls = Spool(ApprovalRow), calls
        self._last_step: dict[str, int] = {}  # by row, in the order of their first entries; 0 for one with no steps
        self._asking: dict[str, str] = {}  # the digest of each call that was to be asked about
        self._by_digest: dict[str, str] = {}  # the last row for these arguments, which are salted by root run

    def __iter__(self) -> Iterator[ApprovalRow]:
        return iter(self._rows)

    def note_question(self, decided: ToolDecided) -> None:
        self._asking[decided.call] = decided.arguments_digest or decided.call

    def note_step(self, step: ApprovalRecord, origin: str, place: str, time: str) -> None:
        """Only once for each step."""
        time, name = step.at or time, step.approval or self._unused_name(step.call)
        row = self._rows.get(name) or self._rows.add(
            ApprovalRow(id=name, time=time, ledger=origin, call=step.call, run=step.run, manifest=step.manifest)
        )
        row.entries.append(place)
        last = self._last_step.setdefault(name, 0)
        match step:
            case ApprovalAsked():
                row.time, row.ledger, row.expires = time, step.copied_from or origin, step.expires
                row.tool, row.requester, row.tenant = step.tool, step.requester or "", step.tenant or ""
                row.needs = " and ".join(map(str, step.needs))
                self._by_digest[step.arguments_digest] = name
            case ApprovalDecided():
                _add_answer(row, step, time)
                self._by_digest[step.arguments_digest] = name
            case ApprovalMoved():
                if step.state in ("approved", "rejected"):
                    row.answer, row.answered = step.state, time
                if step.step > last:
                    row.end, row.ended = step.state, "" if step.state in _OPEN_STATES else time
                    self._last_step[name] = step.step

    def join_to_calls(self) -> None:
        """Once every entry is read. A call that repeats a waiting one shares its question."""
        for name in self._last_step:
            if (row := self._rows.get(name)) and (call := self._calls.get(row.call)):
                self._join(row, call)
        for name, digest in self._asking.items():
            if (call := self._calls.get(name)) is None or call.approval:
                continue
            if row := self._rows.get(self._by_digest.get(digest, "")):
                _tell_call(row, call)
                continue
            row = ApprovalRow(
                id=name, time=call.time, ledger=call.ledger, call=name, run=call.run, manifest=call.manifest
            )
            row.end = "denied" if call.outcome == "not_run" else "waiting"  # denied if nobody could have approved
            self._by_digest[digest] = name
            self._join(self._rows.add(row), call)

    def _join(self, row: ApprovalRow, call: ToolCallRow) -> None:
        row.agent, row.tool, row.arguments, row.rule = call.agent, call.tool, call.arguments, call.rule
        row.requester, row.tenant = call.principal, call.tenant
        if not row.expires:  # it has no steps, so only its call says when it was asked and what came of it
            row.time, row.ledger = call.time, call.ledger
            if row.answer == "approved":
                row.end, row.ended = _END_BY_OUTCOME.get(call.outcome, "taken"), call.ended
        own = row.entries
        row.entries = [*dict.fromkeys([*call.entries, *own])]
        call.entries += own
        _tell_call(row, call)

    def _unused_name(self, call: str) -> str:
        """With no steps, each answer is a question of its own."""
        return call if call not in self._last_step else f"{call}#{len(self._last_step)}"


def _add_answer(row: ApprovalRow, step: ApprovalDecided, time: str) -> None:
    answer = RecordedAnswer(
        step.approver, step.decision, time, step.authenticated_by, step.attributes, step.refusal or ""
    )
    row.answers = sorted([*row.answers, answer], key=lambda each: each.time)
    row.approvers = [each.by for each in row.answers if each.decision == "approve"]
    if step.decision == "reject":
        row.rejected_by = step.approver
    if not step.approval:
        row.answer, row.answered = "approved" if step.decision == "approve" else "rejected", time
        row.end, row.ended = row.answer, time


def _tell_call(row: ApprovalRow, call: ToolCallRow) -> None:
    call.approval, call.approvers = row.id, row.approvers
    if call.outcome == "waiting" and row.end not in ("waiting", "approved"):
        call.outcome, call.ended = "not_run", row.ended
