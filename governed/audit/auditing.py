"""`audit`: verify, then decide every call again from its stored manifest and its recorded facts."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from governed.audit.attempts import Attempts
from governed.audit.call_checks import check_approval, check_decision, check_outcome
from governed.audit.entry_stream import MALFORMED, STARTS, Placed, StoredManifests, joined
from governed.audit.recorded_runs import Fault, RecordedRun, RecordedRuns
from governed.audit.reviewed import Reviewed
from governed.errors import InputError
from governed.formats.text import quoted
from governed.ledger import Finding, Verification
from governed.ledger.checkpoints import Keys, PathName
from governed.ledger.entry import root_of
from governed.ledger.findings import Status, describe_adoption, worst
from governed.ledger.several import verify_together
from governed.manifest.manifest import rulebook_of

Observer = Callable[[Placed, RecordedRun | None, str], None]

_MOST_FINDINGS = 10_000
_CHECKED: tuple[str, ...] = (
    *STARTS,
    "run.finished",
    "tool.decided",
    "tool.finished",
    "approval.decided",
    "worker.seen",
)
_CHECKED += ("model.called", "tool.late")
_UNCHECKED: tuple[str, ...] = ("run.intercepted", "run.planned", "run.handoff", "payload.erased", "worker.started")
_UNCHECKED += ("ledger.created", "ledger.keyed", "ledger.adopted", "ledger.recovered", "ledger.pruned")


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
) -> Audit:
    """Audit one ledger, or several whose runs are joined.

    With a `trust` file, no manifest may be wider than every reviewed one. `reviewed` adds those that no ledger holds.
    """
    return Auditor(verify_together(folders, keys, checkpoints)).run(trust, reviewed)


class Auditor:
    def __init__(self, ledgers: list[Verification]) -> None:
        self.result = Audit(ledgers, [finding for each in ledgers for finding in each.findings])
        self._folders = [Path(each.folder) for each in ledgers]
        self.manifests = StoredManifests(self._folders)
        self._attempts = Attempts(ledgers)
        self._runs = RecordedRuns(self.manifests, self._attempts.forget)
        self._first_used: dict[str, Placed] = {}  # by the manifest of a root run
        self._notes_seen: set[str] = set()
        self._unknown: set[str] = set()  # runs that can't be followed, each of which is reported once
        starts = {(each.origin, each.first + each.entries) for each in ledgers}
        self._pruned = any(each.first and (each.origin, each.first) not in starts for each in ledgers)

    def run(
        self, trust: PathName | None = None, reviewed: Sequence[PathName] = (), observe: Observer | None = None
    ) -> Audit:
        """`observe` is told of each entry, its run, and its mark: "recomputed", "attested", "differs" or nothing."""
        if reviewed and trust is None:
            raise InputError("reviewed manifests count only under a trust file", "Name one: `--trust FILE`.")
        reviews = None if trust is None else Reviewed(trust, reviewed)
        for placed in joined(self._folders, self._is_ready):
            self._attempts.enter(placed, self._runs.trees)
            mark = self._follow(placed) if placed.entry.get("type") not in _UNCHECKED else ""
            if placed.entry.get("type") == "ledger.adopted":
                self.result.open.append(placed.finding("author", describe_adoption(placed.entry)))
            if observe:
                observe(placed, self._run_of(str(placed.entry.get("run"))), mark)
        self._find_open_calls()
        self.result.open += self._attempts.absent_workers()
        for manifest, placed in self._first_used.items():
            if reviews and (objection := reviews.objection(self.manifests.get(manifest), self.manifests)):
                self._find(placed.finding("review", objection))
        return self.result

    def _is_ready(self, placed: Placed) -> bool:
        ready = self._attempts.is_ready(placed)
        return self._runs.is_ready(placed.entry) if ready is None else ready

    def _follow(self, placed: Placed) -> str:
        try:
            return self._check(placed)
        except Fault as fault:
            self._find(placed.finding(*fault.args))
        except InputError as error:
            self._find(placed.finding("manifest", error.message))
        except MALFORMED as error:
            self._find(placed.finding("entry", f"this {placed.entry['type']} entry is malformed: {error!r:.100}"))
        if placed.entry["type"] in STARTS:
            self._unknown.add(str(placed.entry.get("run")))
        return "differs"

    def _check(self, placed: Placed) -> str:
        entry, kind = placed.entry, placed.entry["type"]
        if kind not in _CHECKED:
            raise Fault("entry", f"no entry has the type {quoted(kind, 80)}, unless a newer release wrote it")
        if kind == "worker.seen":
            self._attempts.note_worker(placed)
            return ""
        tree, is_new = self._runs.trees.get(root_of(entry["run"])), kind == "run.started"
        if kind in STARTS and "attempt" in entry:
            is_new &= not self._attempts.knows(entry["run"])
            tree = self._attempts.prepare(placed, self._runs.trees)
        if kind in STARTS and (tree or (kind == "run.started" and entry["parent"] is None)):
            self._runs.begin(entry)
            self.result.runs += is_new
            if "attempt" in entry:
                self._attempts.begin(placed, self._runs.trees[entry["run"]])
            if entry["parent"] is None:
                self._first_used.setdefault(entry["manifest"], placed)
            return ""
        if kind == "tool.late":  # its run may have ended long ago, and been forgotten
            if tree and entry["call"] not in tree.unknown:
                raise Fault("outcome", f"the call {entry['call']} has a late result, and its outcome wasn't unknown")
        elif tree is None or (run := tree.runs.get(entry["run"])) is None:
            self._lacks_start(placed)
        elif kind == "run.finished":
            self._runs.end(entry)
        elif kind == "tool.finished":
            check_outcome(entry, tree)
            self._attempts.note_outcome(placed)
        elif entry["manifest"] != run.manifest.hash:
            raise Fault("run", f"the entry names another manifest than run {entry['run']} started under")
        elif kind == "model.called":
            if entry["endpoint"] not in {each["endpoint"] for each in rulebook_of(run.manifest).data["models"]}:
                raise Fault("model", f"a model was asked at {quoted(entry['endpoint'])}, which isn't in the manifest")
        elif kind == "approval.decided":
            self.result.approvals += 1
            check_approval(entry, run, tree, self._notes_seen)
        else:
            mark = check_decision(placed, run, tree)
            self._attempts.note_decision(placed)
            self.result.recomputed += mark == "recomputed"
            self.result.attested += mark == "attested"
            return mark
        return ""

    def _lacks_start(self, placed: Placed) -> None:
        run = placed.entry["run"]
        if run in self._unknown or root_of(run) in self._unknown or placed.entry["type"] == "run.finished":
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
