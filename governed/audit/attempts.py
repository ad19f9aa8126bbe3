"""Runs whose state is shared, each attempt at which may be in another replica's ledger.

A replica that takes a run over knows only its journal. The ledger before may hold more: a call that was allowed and
never started, or the last entries of a replica that was cut off and went on a while. So each attempt has a tree of its
own, which begins with what the attempt before it really did.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path

from governed.audit.entry_stream import Placed
from governed.audit.recorded_runs import Fault, RecordedCall, RecordedTree
from governed.formats.text import quoted
from governed.ledger import Finding, Verification
from governed.ledger.entry import root_of
from governed.ledger.records import (
    Follows,
    Record,
    RunOpening,
    RunRecord,
    RunStarted,
    ToolDecided,
    ToolEnded,
    WorkerSeen,
)
from governed.policy.arguments import added
from governed.policy.facts import Value


@dataclass(slots=True)
class Allowed:
    """What one call added to its tree."""

    tool: str
    amounts: Mapping[str, Sequence[Value]]
    labels: Sequence[str]
    ran: bool = False
    labels_met: Sequence[str] = ()


@dataclass(slots=True)
class RunAttempt:
    number: int
    tree: RecordedTree
    start: RecordedTree  # the counts, totals and labels that it began with
    allowed: dict[str, Allowed] = field(default_factory=dict)
    unsettled: Sequence[str] | None = None  # once it is taken over, the only calls that may yet turn out to have run

    def handed_over(self, unsettled: Sequence[str]) -> RecordedTree:
        """A call counts if it ran or may have. One whose outcome was lost told the model nothing, so met no label."""
        tree = _tally_of(self.start)
        for name, call in self.allowed.items():
            if call.ran or name in unsettled:
                tree.counts[call.tool] += 1
                for argument, values in call.amounts.items():
                    tree.totals[call.tool, argument] = added(tree.totals.get((call.tool, argument), Decimal(0)), values)
                tree.labels = tree.labels.union(call.labels, () if name in unsettled else call.labels_met)
        tree.runs, tree.calls = dict(self.tree.runs), {name: RecordedCall(doubtful=True) for name in unsettled}
        return tree


class Attempts:
    def __init__(self, ledgers: Sequence[Verification]) -> None:
        self._origins = {Path(each.folder): each.origin for each in ledgers}
        self._sizes: Counter[str] = Counter()
        for each in ledgers:  # a ledger and its archive have one origin
            self._sizes[each.origin] = max(self._sizes[each.origin], each.first + each.entries)
        self._read: Counter[str] = Counter()  # entries so far, by origin
        self._runs: dict[str, dict[str, RunAttempt]] = {}  # by root, the last one in each ledger
        self._current: RunAttempt | None = None  # that of the entry being checked
        self._absent: dict[str, Placed] = {}

    def forget(self, root: str) -> None:
        self._runs.pop(root, None)

    def is_ready(self, record: Record | None) -> bool | None:
        """An attempt waits for all the entries that it knew of. None for an entry of a run that isn't shared."""
        if isinstance(record, RunOpening) and (follows := record.follows):
            return self._read[follows.origin] >= min(follows.size, self._sizes[follows.origin])
        return True if self._shared_root(record) else None

    def enter(self, placed: Placed, trees: dict[str, RecordedTree]) -> None:
        """Before each entry: put the tree of its ledger's attempt in place."""
        origin = self._origin(placed)
        self._read[origin] = placed.entry["seq"] + 1
        self._current = None
        if root := self._shared_root(placed.record):
            self._current = self._runs[root].get(origin)
            trees.pop(root, None)
            if self._current:
                trees[root] = self._current.tree

    def prepare(self, placed: Placed, start: RunOpening, trees: dict[str, RecordedTree]) -> RecordedTree | None:
        """For an attempt's first entry: the tree that it goes on with, if it follows one that is known."""
        root, follows = start.run, start.follows
        if isinstance(start, RunStarted):
            if self._current and not self._current.allowed:  # it died before the journal heard of it
                del trees[root]
            return trees.get(root)
        attempts = self._runs.setdefault(root, {})
        if follows is None or start.attempt is None or start.unsettled is None:
            raise ValueError("a later attempt needs `follows` and `unsettled`")
        before = attempts.get(follows.origin)
        attempts.pop(self._origin(placed), None)
        trees.pop(root, None)
        whose = f"run {root} came here from {_named(follows)}, whose ledger"
        if follows.origin not in self._sizes:
            raise Fault("run", f"{whose} is missing")
        if self._sizes[follows.origin] < follows.size:
            raise Fault("run", f"{whose} had {follows.size:,} entries by then, and has fewer here")
        if before is None:
            return None
        if before.number < start.attempt - 1:
            raise Fault("run", f"attempt {start.attempt} at run {root} goes on from attempt {before.number}")
        if before.number < start.attempt:
            before.unsettled = start.unsettled
        trees[root] = before.handed_over(start.unsettled)
        return trees[root]

    def begin(self, placed: Placed, root: str, number: int, tree: RecordedTree) -> None:
        self._runs.setdefault(root, {})[self._origin(placed)] = RunAttempt(number, tree, _tally_of(tree))

    def note_decision(self, decided: ToolDecided) -> None:
        attempt = self._current
        if attempt is None or decided.verdict != "allow" or decided.hop is not None:
            return
        facts = attempt.tree.calls[decided.call].facts
        assert facts
        amounts = {name: facts.values.get(name, ()) for name in facts.totals}
        attempt.allowed[decided.call] = Allowed(decided.tool, amounts, decided.labels or ())
        for other in self._runs[root_of(decided.run)].values():
            if other is not attempt and other.number == attempt.number and other.allowed:
                raise Fault("run", f"two ledgers hold calls of the same attempt at run {decided.run}")

    def note_outcome(self, ended: ToolEnded) -> None:
        attempt = self._current
        if attempt is None or ended.status == "not_run" or ended.call not in attempt.allowed:
            return
        call = attempt.allowed[ended.call]
        call.ran = True
        call.labels_met = ended.labels or ()
        if attempt.unsettled is not None and ended.call not in attempt.unsettled:
            raise Fault("outcome", f"the call {ended.call} ran after its run had been taken over")

    def note_worker(self, placed: Placed, seen: WorkerSeen) -> None:
        if seen.origin not in self._sizes:
            self._absent.setdefault(_named(seen), placed)

    def absent_workers(self) -> list[Finding]:
        """Those that another worker saw. Their runs may have left no trace in these ledgers."""
        return [placed.finding("worker", f"the ledger of {name} is missing") for name, placed in self._absent.items()]

    def standing(self, trees: Mapping[str, RecordedTree]) -> Iterator[RecordedTree]:
        """Each tree that nobody took over, and so must have an outcome for every call."""
        yield from (tree for root, tree in trees.items() if root not in self._runs)
        for attempts in self._runs.values():
            yield from (each.tree for each in attempts.values() if each.unsettled is None)

    def _shared_root(self, record: Record | None) -> str | None:
        if not self._runs or not isinstance(record, RunRecord):
            return None
        root = root_of(record.run)
        return root if root in self._runs else None

    def _origin(self, placed: Placed) -> str:
        return self._origins[placed.folder]


def _tally_of(tree: RecordedTree) -> RecordedTree:
    return RecordedTree(counts=tree.counts.copy(), totals=dict(tree.totals), labels=tree.labels)


def _named(writer: Follows | WorkerSeen) -> str:
    origin = quoted(writer.origin, 200)
    return f"the worker {quoted(writer.worker, 200)} (origin {origin})" if writer.worker else f"the host {origin}"
