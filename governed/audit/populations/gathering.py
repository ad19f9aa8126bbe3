"""`Populations`: the rows, filled in from entries in the audit's order. A row is in the period of its first entry."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from governed.audit.entry_stream import Placed
from governed.audit.export import arguments_text
from governed.audit.populations.approval_rows import ApprovalRows
from governed.audit.populations.spool import Spool
from governed.audit.populations.table_rows import (
    ApprovalRow,
    CodeUse,
    ManifestRow,
    ProvableRow,
    RunRow,
    ToolCallRow,
    Totals,
)
from governed.audit.queries import labels_of
from governed.ledger.entry import root_of
from governed.ledger.period import Period
from governed.ledger.records import (
    ApprovalRecord,
    RunFinished,
    RunOpening,
    RunRecord,
    RunStarted,
    ToolDecided,
    ToolEnded,
    ToolLate,
)
from governed.policy.arguments import name_matches

_MARKS = ("recomputed", "attested", "", "differs")  # from the strongest; nothing if it couldn't be decided again
_MAY_HAVE_RUN = ("ok", "error", "unknown", "unfinished", "paused")


class Populations:
    def __init__(self, period: Period) -> None:
        self._period = period
        self._runs, self._calls = Spool(RunRow), Spool(ToolCallRow)
        self._approvals = ApprovalRows(self._calls)
        self.manifests: dict[str, ManifestRow] = {}  # by hash, in the order of first use
        self._earlier: dict[str, str] = {}  # when each call began that is from before the period, and went on in it

    def calls(self) -> Iterator[ToolCallRow]:
        return (row for row in self._calls if self._period.holds(row.time))

    def approvals(self) -> Iterator[ApprovalRow]:
        return (row for row in self._approvals if self._period.holds(row.time))

    def runs(self) -> Iterator[RunRow]:
        """The root runs that have any entry in the period."""
        return (row for row in self._runs if row.is_root and row.is_in_period)

    def table(self, name: str, tool: str | None = None) -> Iterator[ProvableRow]:
        if name == "manifests":
            return iter(self.manifests.values())
        rows: Iterator[ToolCallRow | ApprovalRow] = self.calls() if name == "calls" else self.approvals()
        return (row for row in rows if tool is None or name_matches(tool, row.tool))

    def observe(self, placed: Placed, origin: str, mark: str) -> None:
        record = placed.record
        if not isinstance(record, RunRecord) or mark == "repeated":
            return
        time, place = placed.time, f"{origin}:{placed.entry['seq']}"
        match record:
            case RunOpening():
                self._note_start(record, origin, place, time)
            case ToolDecided():
                self._note_decision(record, origin, place, time, mark)
            case ToolEnded() | ToolLate() if call := self._calls.get(record.call):
                if (call.outcome, record.status) != ("unknown", "not_run"):  # a repeat that is refused undoes nothing
                    call.outcome, call.ended = record.status, time
                call.labels = sorted({*call.labels, *labels_of(record)})
                call.entries.append(place)
                if record.status != "not_run":
                    self._note_progress(call, time)
            case ApprovalRecord():
                self._approvals.note_step(record, origin, place, time)
                return  # any process may record a step, so it is no use of the manifest
            # A worker that was cut off ends late, and doesn't undo a completion.
            case RunFinished() if (run := self._runs.get(record.run)) and run.status != "completed":
                run.status = record.status
        if self._period.holds(time):
            self._note_use(record, origin, time)

    def finish(self) -> Totals:
        self._approvals.join_to_calls()
        verdicts: Counter[str] = Counter()
        outcomes: Counter[str] = Counter()
        for call in self.calls():
            verdicts[call.verdict] += 1
            outcomes[call.outcome] += 1
            self.manifests[call.manifest].calls += 1
            if run := self._runs.get(root_of(call.run)):
                run.allowed += call.final_verdict == "allow"
                run.denied += call.final_verdict == "deny"
        answers: Counter[str] = Counter()
        ends: Counter[str] = Counter()
        given = 0
        for approval in self.approvals():
            answers[approval.answer] += 1
            ends[approval.end] += 1
            given += len(approval.answers)
        for approval in self._approvals if self._period.since else ():
            for answer in approval.answers:
                if asked := self._calls.get(approval.call):
                    self._note_progress(asked, answer.time)
        return Totals(
            calls=verdicts.total(),
            by_verdict=dict(verdicts),
            by_outcome=dict(outcomes),
            approvals=answers.total(),
            by_answer=dict(answers),
            by_end=dict(ends),
            answers=given,
            manifests=len(self.manifests),
            earlier_calls=len(self._earlier),
            earlier_since=min(self._earlier.values(), default=""),
        )

    def _note_progress(self, call: ToolCallRow, time: str) -> None:
        """It was answered, or began or ceased to run."""
        if call.time < (self._period.since or "") and self._period.holds(time):
            self._earlier[call.id] = call.time

    def _note_start(self, start: RunOpening, origin: str, place: str, time: str) -> None:
        run = self._runs.get(start.run)
        if run:
            run.status = "unfinished"
        else:
            new = RunRow(
                id=start.run,
                time=time,
                ledger=origin,
                agent=start.agent,
                principal=start.principal or "",
                tenant=start.tenant or "",
                is_root=start.parent is None,
                opening=place,
            )
            self._runs.add(new)
        if not self._period.holds(time):
            return
        is_first = start.manifest not in self.manifests
        row = self._manifest(start.manifest, origin, time)
        row.agent, row.runs = start.agent, row.runs + (run is None and isinstance(start, RunStarted))
        if is_first or start.parent is None:
            row.parent = start.parent.manifest if start.parent else ""
        if use := next((each for each in row.code if each.digest == start.code), None):
            use.first, use.last = min(use.first, time), max(use.last, time)
        else:
            row.code.append(CodeUse(start.code, time, time))
            row.entries.append(place)

    def _note_use(self, record: RunRecord, origin: str, time: str) -> None:
        row = self._manifest(record.manifest, origin, time)
        row.time, row.last_used = min(row.time, time), max(row.last_used, time)
        if origin not in row.ledgers:
            row.ledgers.append(origin)
        if not row.agent and (run := self._runs.get(record.run)):
            row.agent = run.agent
        if root := self._runs.get(root_of(record.run)):
            root.is_in_period = True

    def _manifest(self, name: str, origin: str, time: str) -> ManifestRow:
        if name not in self.manifests:
            self.manifests[name] = ManifestRow(id=name, time=time, ledger=origin, last_used=time)
        return self.manifests[name]

    def _note_decision(self, decided: ToolDecided, origin: str, place: str, time: str, mark: str) -> None:
        call = self._calls.get(decided.call) or self._new_call(decided, origin, time, mark)
        call.entries.append(place)
        call.checked = max(call.checked, mark, key=_MARKS.index)
        verdict = decided.verdict.value
        if decided.hop is not None:
            call.denied_hops += [decided.rule] if verdict == "deny" else []
            return
        if call.verdict != "ask":
            call.verdict, call.rule, call.reason = verdict, decided.rule, decided.reason
        call.final_verdict, call.final_rule = verdict, decided.rule
        call.arguments, call.labels = arguments_text(decided) or call.arguments, labels_of(decided)
        if verdict == "ask":
            self._approvals.note_question(decided)
        if verdict == "allow":
            self._note_progress(call, time)
            call.times_allowed += 1
            call.outcome, call.ended = "unknown" if call.outcome == "unknown" else "unfinished", ""
        elif call.outcome not in _MAY_HAVE_RUN:
            call.outcome, call.ended = ("waiting", "") if verdict == "ask" else ("not_run", time)

    def _new_call(self, decided: ToolDecided, origin: str, time: str, mark: str) -> ToolCallRow:
        call = ToolCallRow(
            id=decided.call,
            time=time,
            ledger=origin,
            run=decided.run,
            skill=decided.skill,
            tool=decided.tool,
            arguments="",
            verdict=decided.verdict.value,
            rule=decided.rule,
            reason=decided.reason,
            final_verdict=decided.verdict.value,
            final_rule=decided.rule,
            checked=mark,
            manifest=decided.manifest,
        )
        if run := self._runs.get(decided.run):
            call.agent, call.principal, call.tenant = run.agent, run.principal, run.tenant
            call.entries.append(run.opening)
        return self._calls.add(call)
