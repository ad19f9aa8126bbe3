"""`audit`: verify, then decide every call again from its stored manifest and its recorded facts."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from governed.audit.approval_checks import ApprovalBook
from governed.audit.attempts import Attempts
from governed.audit.business_checks import BusinessAudit
from governed.audit.call_checks import check_approval, check_decision, check_outcome
from governed.audit.cut_short import OpenStretches
from governed.audit.entry_stream import MALFORMED, STARTS, Placed, StoredManifests, joined
from governed.audit.recorded_runs import Fault, RecordedRun, RecordedRuns
from governed.audit.reviewed import Reviewed
from governed.errors import InputError
from governed.formats.text import quoted
from governed.ledger import Finding, Verification
from governed.ledger.checkpoints import Keys, PathName
from governed.ledger.entry import root_of
from governed.ledger.findings import Status, describe_adoption, worst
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
from governed.ledger.several import verify_together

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
    approvals: int = 0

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
) -> Audit:
    """Audit one ledger, or several whose runs are joined.

    With a `trust` file, no manifest may be wider than every reviewed one. `reviewed` adds those that no ledger holds.
    With the `payload_key`, business rules are decided again from their sealed facts too.
    """
    return Auditor(verify_together(folders, keys, checkpoints), payload_key).run(trust, reviewed)


class Auditor:
    def __init__(self, ledgers: list[Verification], payload_key: PathName | None = None) -> None:
        self.result = Audit(ledgers, [finding for each in ledgers for finding in each.findings])
        self._folders = [Path(each.folder) for each in ledgers]
        self.manifests = StoredManifests(self._folders)
        self._business = BusinessAudit(self._folders, payload_key)
        self._attempts = Attempts(ledgers)
        self._open = OpenStretches()
        self._runs = RecordedRuns(self.manifests, self._attempts.forget)
        self._first_used: dict[str, Placed] = {}  # by the manifest of a root run
        self._approvals = ApprovalBook()
        self._notes_seen: set[str] = set()
        self._unknown: set[str] = set()  # runs that can't be followed, each of which is reported once
        starts = {(each.origin, each.first + each.entries) for each in ledgers}
        self._pruned = any(each.first and (each.origin, each.first) not in starts for each in ledgers)

    def run(
        self, trust: PathName | None = None, reviewed: Sequence[PathName] = (), observe: Observer | None = None
    ) -> Audit:
        """`observe` is told of each entry, its run, and its mark: "recomputed", "attested", "differs" or nothing.

        An approval's step that came before has the mark "repeated".
        """
        if reviewed and trust is None:
            raise InputError("reviewed manifests count only under a trust file", "Name one: `--trust FILE`.")
        reviews = None if trust is None else Reviewed(trust, reviewed)
        for placed in joined(self._folders, self._is_ready):
            self._open.note(placed)
            self._attempts.enter(placed, self._runs.trees)
            kind = placed.entry.get("type")
            mark = "" if kind in _UNCHECKED else self._follow(placed)
            if kind == type_of(LedgerAdopted):  # however its fields read
                self.result.open.append(placed.finding("author", describe_adoption(placed.entry)))
            if reviews and isinstance(placed.record, ManifestReviewed):
                reviews.note(placed.record)
            if observe:
                observe(placed, self._run_of(str(placed.entry.get("run"))), mark)
        self._find_open_calls()
        for finding in self._business.counts.contradictions():
            self._find(finding)
        self.result.open += self._attempts.absent_workers()
        for manifest, placed in self._first_used.items():
            if reviews and (
                objection := reviews.objection(self.manifests.get(manifest), self.manifests, _time(placed))
            ):
                self._find(placed.finding("review", objection))
        return self.result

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
            self._find(placed.finding(fault.check, fault.message))
        except InputError as error:
            self._find(placed.finding("manifest", error.message))
        except UnknownType:
            message = f"no entry has the type {quoted(str(kind), 80)}, unless a newer release wrote it"
            self._find(placed.finding("entry", message))
        except MALFORMED as error:
            self._find(placed.finding("entry", f"this {kind} entry is malformed: {error!r:.100}"))
        if kind in STARTS:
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
                self.result.approvals += isinstance(record, ApprovalDecided)
            case ToolDecided() | ToolEnded() | ApprovalDecided() | ModelCalled():
                if run := self._run_of(record.run):
                    return self._check_in_run(placed, record, run)
                self._lacks_start(placed, record.run)
            case _:
                raise UnknownType(type_of(record))
        return ""

    def _check_start(self, placed: Placed, start: RunOpening) -> None:
        tree = self._runs.trees.get(root_of(start.run))
        is_new = isinstance(start, RunStarted)
        begins_a_tree = is_new and start.parent is None
        if start.attempt is not None:
            is_new = is_new and not self._attempts.knows(start.run)
            tree = self._attempts.prepare(placed, start, self._runs.trees)
        if tree is None and not begins_a_tree:
            self._lacks_start(placed, start.run)
            return
        self._runs.begin(start)
        self._business.note_start(start, self._runs.trees[root_of(start.run)])
        self.result.runs += is_new
        if start.attempt is not None:
            self._attempts.begin(placed, start.run, start.attempt, self._runs.trees[start.run])
        if start.parent is None:
            self._first_used.setdefault(start.manifest, placed)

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
                self.result.approvals += 1
                check_approval(record, run, tree, self._notes_seen)
            case ToolDecided():
                business = self._business.facts_of(placed, record, run)
                mark = check_decision(placed, record, run, tree, self._approvals, business)
                self._business.check_sources(record)
                self._attempts.note_decision(record)
                self.result.recomputed += mark == "recomputed"
                self.result.attested += mark == "attested"
                return mark
        return ""

    def _lacks_start(self, placed: Placed, run: str) -> None:
        if run in self._unknown or root_of(run) in self._unknown:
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
                if call.allowed is None:
                    continue
                message = f"the call {name} to {call.allowed.entry['tool']} was allowed, and has no outcome"
                if tree.status is None:
                    self.result.open.append(call.allowed.finding("outcome", f"{message}: it runs still, or crashed"))
                else:
                    self._find(call.allowed.finding("outcome", f"{message}, though its run has ended"))

    def _find(self, finding: Finding) -> None:
        if len(self.result.findings) < _MOST_FINDINGS:
            self.result.findings.append(finding)
        elif self.result.findings[-1].check != "more":
            self.result.findings.append(Finding("more", f"there are more findings than these {_MOST_FINDINGS:,}"))


def _time(placed: Placed) -> datetime:
    try:
        return datetime.fromisoformat(str(placed.entry.get("time"))).astimezone(UTC)
    except ValueError:
        return datetime.now(UTC)
