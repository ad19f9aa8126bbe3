"""`audit`: verify, then decide every call again from its stored manifest and its recorded facts."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import pairwise
from pathlib import Path

from governed.audit.approval_checks import ApprovalBook
from governed.audit.attempts import Attempts
from governed.audit.bundle.unpacking import GivenEvidence, opened_evidence
from governed.audit.business_checks import BusinessAudit
from governed.audit.call_checks import check_approval, check_decision, check_outcome
from governed.audit.cut_short import OpenStretches
from governed.audit.deployments import Deployments
from governed.audit.entry_stream import MALFORMED, STARTS, Placed, StoredManifests, joined
from governed.audit.halt_checks import objection_to, recorded_halts
from governed.audit.period_notes import earlier_calls_note
from governed.audit.populations.gathering import Populations
from governed.audit.populations.table_rows import Totals
from governed.audit.recorded_runs import Fault, RecordedRun, RecordedRuns
from governed.audit.reviewed import SIGNED_BEFORE, SIGNED_THEN, UNDATED, Reviewed
from governed.errors import InputError
from governed.formats.text import quoted
from governed.ledger import Finding, Verification
from governed.ledger.anchors import Anchors, Files
from governed.ledger.checkpoints import Keys, PathName
from governed.ledger.entry import root_of
from governed.ledger.findings import Status, describe_adoption, worst
from governed.ledger.period import ALL_TIME, Period, in_utc, period_of
from governed.ledger.records import (
    ApprovalAsked,
    ApprovalDecided,
    ApprovalMoved,
    HaltLifted,
    HaltSet,
    LedgerAdopted,
    LedgerCreated,
    LedgerKeyed,
    LedgerPruned,
    LedgerRecovered,
    LimitReleased,
    LookupDecided,
    LookupFinished,
    ManifestReviewed,
    ModelCalled,
    PayloadErased,
    Record,
    RunAbout,
    RunFinished,
    RunHandoff,
    RunIntercepted,
    RunOpening,
    RunPlanned,
    RunResumed,
    RunStarted,
    ToolDecided,
    ToolEnded,
    ToolLate,
    ToolShadowed,
    UnknownType,
    WorkerSeen,
    WorkerStarted,
    record_of,
    type_of,
)
from governed.ledger.several import Examination

Observer = Callable[[Placed, RecordedRun | None, str], None]

_MOST_FINDINGS = 10_000
# The audit takes nothing from these. Any other type needs a case in `Auditor._check`, or is a finding.
_UNCHECKED_RECORDS: tuple[type[Record], ...] = (
    *(RunIntercepted, RunPlanned, RunHandoff, PayloadErased, WorkerStarted),
    *(ManifestReviewed, RunAbout, ToolShadowed, HaltSet, HaltLifted),
    *(LedgerCreated, LedgerKeyed, LedgerAdopted, LedgerRecovered, LedgerPruned),
)
_UNCHECKED = tuple(map(type_of, _UNCHECKED_RECORDS))


@dataclass(slots=True)
class Audit:
    """`ok` only if the ledgers verify, nothing was found, and nothing is left open."""

    ledgers: list[Verification]
    findings: list[Finding] = field(default_factory=list)  # those of verifying come first
    open: list[Finding] = field(default_factory=list)  # what can't be judged from these entries
    runs: int = 0
    recomputed: int = 0  # decisions made again from facts in clear
    attested: int = 0  # decisions that rest in part on the guard's word, as for a test of sealed text
    approvals: int = 0  # answers that people gave; `totals` counts the questions
    totals: Totals = field(default_factory=Totals)
    period: Period = ALL_TIME  # all of the above but `ledgers` is about this
    notes: list[str] = field(default_factory=list)  # what an auditor would want to know, though it breaks no rule
    unproven: list[str] = field(default_factory=list)  # as of each ledger, but of them all

    @property
    def status(self) -> Status:
        own: Status = "failed" if self.findings else "incomplete" if self.open else "ok"
        return worst([own, *(each.status for each in self.ledgers)])

    @property
    def ok(self) -> bool:
        return self.status == "ok"

    def __bool__(self) -> bool:
        return self.ok


def audit(
    folders: Iterable[PathName] | PathName,
    *,
    keys: Keys = (),
    checkpoints: Sequence[PathName] = (),
    trust: PathName | None = None,
    reviewed: Sequence[PathName] = (),
    payload_key: PathName | None = None,
    witness_keys: Files = (),
    tsa_roots: Files = (),
    witnessed: Files = (),
    since: datetime | str | None = None,
    until: datetime | str | None = None,
) -> Audit:
    """Audit one ledger, several whose runs are joined, or a bundle.

    With a `trust` file, each manifest that ran needs a review. `reviewed` adds those that no ledger holds.
    With the `payload_key`, business rules are decided again from their sealed facts too.
    With `witness_keys` or `tsa_roots`, each entry needs a voucher. `witnessed` are files from `governed witness list`.
    """
    anchors = Anchors.load(keys, checkpoints, witness_keys, tsa_roots, witnessed)
    with opened_evidence(folders) as evidence:
        return Auditor(evidence, evidence.verify(anchors, period_of(since, until)), payload_key).run(trust, reviewed)


class Auditor:
    """`populations` is whole once `run` has returned."""

    def __init__(self, evidence: GivenEvidence, examined: Examination, payload_key: PathName | None = None) -> None:
        ledgers = examined.ledgers
        findings = [finding for each in ledgers for finding in each.findings]
        self.result = Audit(ledgers, findings, [*examined.missing], period=examined.period, unproven=examined.unproven)
        self.anchors = examined.anchors
        self.populations = Populations(examined.period)
        self.manifests = StoredManifests(evidence.folders)
        self.halts = recorded_halts(evidence.folders)
        self._evidence, self._period = evidence, examined.period
        self.origins = {folder: each.origin for folder, each in zip(evidence.folders, ledgers, strict=True)}
        self._business = BusinessAudit(evidence.folders, payload_key)
        self._attempts = Attempts(ledgers)
        self._open = OpenStretches()
        self._runs = RecordedRuns(self.manifests, self._attempts.forget)
        self._deployments = Deployments(examined.period)
        self._approvals = ApprovalBook()
        self._notes_seen: set[str] = set()
        self._unknown: set[str] = set()  # runs that can't be followed, each of which is reported once
        self._outside = 0  # findings about entries of other periods
        self._in_period = {folder: range(0) for folder in evidence.folders}  # from the first such `seq` to the last
        starts = {(each.origin, each.first + each.entries) for each in ledgers}
        whole = (each for each, copy in zip(ledgers, evidence.copies, strict=True) if not copy.given_start)
        self._pruned = any(each.first and (each.origin, each.first) not in starts for each in whole)

    def run(
        self, trust: PathName | None = None, reviewed: Sequence[PathName] = (), observe: Observer | None = None
    ) -> Audit:
        """`observe` is told of each entry, its run, and its mark: "recomputed", "attested", "differs" or nothing.

        An approval's step that came before has the mark "repeated".
        """
        if reviewed and trust is None:
            raise InputError("reviewed manifests count only under a trust file", "Name one: `--trust FILE`.")
        given = [*reviewed, *self._evidence.bundled("reviewed")]
        reviews = None if trust is None else Reviewed(trust, given, self._evidence.bundled("reviews"), self.manifests)
        for placed in joined(self._evidence.folders, self._is_ready):
            mark = self._read(placed)
            self.populations.observe(placed, self.origins[placed.folder], mark)
            if reviews and isinstance(placed.record, ManifestReviewed):
                reviews.note(placed.record, placed.time)
            if observe:
                observe(placed, self._run_of(str(placed.entry.get("run"))), mark)
        self._find_open_calls()
        for finding in self._business.counts.contradictions():
            self._find(finding, finding.seq in self._in_period[Path(finding.file).parent])
        self.result.open += self._attempts.absent_workers()
        self._count()
        if reviews is None:
            self.result.unproven.append("With no trust file, the manifests may never have been reviewed.")
        else:
            self._judge_reviews(reviews)
        return self._as_shown()

    def _read(self, placed: Placed) -> str:
        self._open.note(placed)
        self._attempts.enter(placed, self._runs.trees)
        kind, seq = placed.entry.get("type"), placed.entry["seq"]
        if self._period.holds(placed.time):
            so_far = self._in_period[placed.folder]
            self._in_period[placed.folder] = range(so_far.start if so_far else seq, seq + 1)
        if kind == type_of(LedgerAdopted) and (self._period.since or "") <= placed.time:  # however its fields read
            self.result.open.append(placed.finding("author", describe_adoption(placed.entry)))
        return "" if kind in _UNCHECKED else self._follow(placed)

    def _count(self) -> None:
        result = self.result
        result.totals = self.populations.finish()
        result.approvals = result.totals.answers
        if earlier := earlier_calls_note(result.totals, self._period):
            result.notes.append(earlier)
        for row in self.populations.manifests.values():
            result.runs += row.runs
            for before, code in pairwise(row.code):
                change = f"changed from {before.digest[:19]} to {code.digest[:19]} at {in_utc(code.first)}"
                result.notes.append(f"Under the one manifest {row.id[:19]}, the code of {row.agent} {change}.")
        if self._outside and not self._evidence.unpacked:  # a bundle holds parts of other periods' runs
            result.notes.append(f"Findings about entries outside the period aren't shown: {self._outside:,}.")

    def _judge_reviews(self, reviews: Reviewed) -> None:
        rows, judged = self.populations.manifests, reviews.judge(self._deployments)
        for each in (each for each in judged.manifests if each.manifest in rows):
            rows[each.manifest].review, rows[each.manifest].reviewers = each.standing, [*each.reviewers]
            if each.finding:
                self._find(each.finding)
        for row in rows.values():
            if row.parent in rows:
                row.review, row.reviewers = rows[row.parent].review, rows[row.parent].reviewers
        self.result.notes += judged.notes
        if any(row.review == UNDATED for row in rows.values()):
            self.result.unproven.append("Some reviews carry no time, so they may have come after the use.")
        if any(row.review in (SIGNED_BEFORE, SIGNED_THEN) for row in rows.values()):
            self.result.unproven.append("A review that no ledger holds has only its signer's word for its time.")

    def _as_shown(self) -> Audit:
        result, evidence = self.result, self._evidence
        result.ledgers = [evidence.shown_ledger(each) for each in result.ledgers]
        result.findings, result.open = evidence.shown_findings(result.findings), evidence.shown_findings(result.open)
        return result

    def _is_ready(self, placed: Placed) -> bool:
        ready = self._attempts.is_ready(placed.record)
        if ready is not None:
            return ready
        record = placed.record
        return self._runs.is_ready(record) or (isinstance(record, RunResumed) and self._open.was_cut_short(record.run))

    def _follow(self, placed: Placed) -> str:
        kind = placed.entry.get("type")
        try:
            return self._check(placed, placed.record or record_of(placed.entry))  # which then raises the cause
        except Fault as fault:
            self._find_at(placed, fault.check, fault.message)
        except InputError as error:
            self._find_at(placed, "manifest", error.message)
        except UnknownType:
            message = f"no entry has the type {quoted(str(kind), 80)}, unless a newer release wrote it"
            self._find_at(placed, "entry", message)
        except MALFORMED as error:
            self._find_at(placed, "entry", f"this {kind} entry is malformed: {error!r:.100}")
        if kind in STARTS and self._period.holds(placed.time):
            self._unknown.add(str(placed.entry.get("run")))
        return "differs"

    def _check(self, placed: Placed, record: Record) -> str:
        """Returns the entry's mark. Raises `Fault`."""
        match record:
            case WorkerSeen():
                self._attempts.note_worker(placed, record)
            case RunOpening():
                self._check_start(placed, record)
            case ToolLate():
                tree = self._runs.trees.get(root_of(record.run))  # it may have ended long ago, and been forgotten
                if tree and record.call not in tree.unknown:
                    message = f"the call {record.call} has a late result, and its outcome wasn't unknown"
                    raise Fault("outcome", message)
            case LimitReleased():
                self._business.counts.give_back(record.call)
            case LookupDecided() | LookupFinished():
                if run := self._run_of(record.run):
                    self._business.check_lookup(record, run)
                else:
                    self._lacks_start(placed, record.run)
            case RunFinished():
                if self._run_of(record.run):
                    self._runs.end(record)
            case ApprovalAsked() | ApprovalDecided() | ApprovalMoved() if record.approval:
                if not self._approvals.note(record, self._runs.trees.get(root_of(record.run))):
                    return "repeated"
            case ToolDecided() | ToolEnded() | ApprovalDecided() | ModelCalled():
                if run := self._run_of(record.run):
                    return self._check_in_run(placed, record, run)
                self._lacks_start(placed, record.run)
            case _:
                raise UnknownType(type_of(record))
        return ""

    def _check_start(self, placed: Placed, start: RunOpening) -> None:
        tree = self._runs.trees.get(root_of(start.run))
        begins_a_tree = isinstance(start, RunStarted) and start.parent is None
        if start.attempt is not None:
            tree = self._attempts.prepare(placed, start, self._runs.trees)
        if tree is None and not begins_a_tree:
            self._lacks_start(placed, start.run)
            return
        self._runs.begin(start)
        self._business.note_start(start, self._runs.trees[root_of(start.run)])
        if start.attempt is not None:
            self._attempts.begin(placed, start.run, start.attempt, self._runs.trees[start.run])
        if start.parent is None:
            self._deployments.note(placed, start, self.manifests.get(start.manifest))

    def _check_in_run(
        self, placed: Placed, record: ToolDecided | ToolEnded | ApprovalDecided | ModelCalled, run: RecordedRun
    ) -> str:
        tree = self._runs.trees[root_of(record.run)]
        # An outcome may be written after a crash, by a run that went on under another manifest.
        if not isinstance(record, ToolEnded) and record.manifest != run.manifest.hash:
            raise Fault("run", f"the entry names another manifest than run {record.run} started under")
        match record:
            case ToolEnded():
                self._business.note_outcome(record, tree)
                check_outcome(record, tree)
                self._approvals.note_outcome(record)
                self._attempts.note_outcome(record)
            case ModelCalled():
                if all(model.endpoint != record.endpoint for model in run.rulebook.spec.models):
                    raise Fault("model", f"a model was asked at {quoted(record.endpoint)}, which isn't in the manifest")
            case ApprovalDecided():
                check_approval(record, run, tree, self._notes_seen)
            case ToolDecided():
                business = self._business.facts_of(placed, record, run)
                mark = check_decision(placed, record, run, tree, self._approvals, business)
                self._business.check_sources(record)
                self._attempts.note_decision(record)
                if self.halts and (objection := objection_to(record, placed.time, run, self.halts)):
                    raise Fault("halt", objection)
                if self._period.holds(placed.time):
                    self.result.recomputed += mark == "recomputed"
                    self.result.attested += mark == "attested"
                return mark
        return ""

    def _lacks_start(self, placed: Placed, run: str) -> None:
        if run in self._unknown or root_of(run) in self._unknown or not self._period.holds(placed.time):
            return
        self._unknown.add(run)
        message = f"run {run} started in none of these ledgers, so its calls can't be decided again"
        if self._pruned:
            self.result.open.append(placed.finding("run", f"{message}; add the archive of pruned entries"))
        else:
            self._find(placed.finding("run", f"{message}; add the ledger where it began"))

    def _run_of(self, name: str) -> RecordedRun | None:
        tree = self._runs.trees.get(root_of(name))
        return tree.runs.get(name) if tree else None

    def _find_open_calls(self) -> None:
        for tree in self._attempts.standing(self._runs.trees):
            for name, call in tree.calls.items():
                if call.allowed is None or not self._period.holds(call.allowed.time):
                    continue
                message = f"the call {name} to {call.allowed.entry['tool']} was allowed, and has no outcome"
                if tree.status is None:
                    self.result.open.append(call.allowed.finding("outcome", f"{message}: it runs still, or crashed"))
                else:
                    self._find(call.allowed.finding("outcome", f"{message}, though its run has ended"))

    def _find_at(self, placed: Placed, check: str, message: str) -> None:
        self._find(placed.finding(check, message), self._period.holds(placed.time))

    def _find(self, finding: Finding, is_in_period: bool = True) -> None:
        if not is_in_period:
            self._outside += 1
        elif len(self.result.findings) < _MOST_FINDINGS:
            self.result.findings.append(finding)
        elif self.result.findings[-1].check != "more":
            self.result.findings.append(Finding("more", f"there are more findings than these {_MOST_FINDINGS:,}"))
