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

from governed.audit.entry_stream import MALFORMED, Entry, Placed
from governed.audit.recorded_runs import Fault, RecordedCall, RecordedTree
from governed.formats.text import quoted
from governed.ledger import Finding, Verification
from governed.ledger.entry import root_of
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

    def knows(self, root: str) -> bool:
        return root in self._runs

    def forget(self, root: str) -> None:
        self._runs.pop(root, None)

    def is_ready(self, placed: Placed) -> bool | None:
        """An attempt waits for all the entries that it knew of. None for an entry of a run that isn't shared."""
        try:
            if follows := placed.entry.get("follows"):
                return bool(self._read[follows["origin"]] >= min(follows["size"], self._sizes[follows["origin"]]))
        except MALFORMED:  # which checking it reports
            return True
        return True if self._runs and root_of(str(placed.entry.get("run"))) in self._runs else None

    def enter(self, placed: Placed, trees: dict[str, RecordedTree]) -> None:
        """Before each entry: put the tree of its ledger's attempt in place."""
        origin = self._origin(placed)
        self._read[origin], self._current = placed.entry["seq"] + 1, None
        if self._runs and (root := root_of(str(placed.entry.get("run")))) in self._runs:
            self._current = self._runs[root].get(origin)
            trees.pop(root, None)
            if self._current:
                trees[root] = self._current.tree

    def prepare(self, placed: Placed, trees: dict[str, RecordedTree]) -> RecordedTree | None:
        """For an attempt's first entry: the tree that it goes on with, if it follows one that is known."""
        entry, root = placed.entry, placed.entry["run"]
        if entry["type"] == "run.started":
            if self._current and not self._current.allowed:  # it died before the journal heard of it
                del trees[root]
            return trees.get(root)
        attempts, follows = self._runs.setdefault(root, {}), entry["follows"]
        before = attempts.get(follows["origin"])
        attempts.pop(self._origin(placed), None)
        trees.pop(root, None)
        whose = f"run {root} came here from {_named(follows)}, whose ledger"
        if follows["origin"] not in self._sizes:
            raise Fault("run", f"{whose} is missing")
        if self._sizes[follows["origin"]] < follows["size"]:
            raise Fault("run", f"{whose} had {follows['size']:,} entries by then, and has fewer here")
        if before is None:
            return None
        if before.number < entry["attempt"] - 1:
            raise Fault("run", f"attempt {entry['attempt']} at run {root} goes on from attempt {before.number}")
        if before.number < entry["attempt"]:
            before.unsettled = entry["unsettled"]
        trees[root] = before.handed_over(entry["unsettled"])
        return trees[root]

    def begin(self, placed: Placed, tree: RecordedTree) -> None:
        attempt = RunAttempt(placed.entry["attempt"], tree, _tally_of(tree))
        self._runs.setdefault(placed.entry["run"], {})[self._origin(placed)] = attempt

    def note_decision(self, placed: Placed) -> None:
        entry, attempt = placed.entry, self._current
        if attempt is None or entry["verdict"] != "allow" or "hop" in entry:
            return
        facts = attempt.tree.calls[entry["call"]].facts
        assert facts
        amounts = {name: facts.values.get(name, ()) for name in facts.totals}
        attempt.allowed[entry["call"]] = Allowed(entry["tool"], amounts, entry.get("labels", ()))
        for other in self._runs[root_of(entry["run"])].values():
            if other is not attempt and other.number == attempt.number and other.allowed:
                raise Fault("run", f"two ledgers hold calls of the same attempt at run {entry['run']}")

    def note_outcome(self, placed: Placed) -> None:
        entry, attempt = placed.entry, self._current
        if attempt is None or entry["status"] == "not_run" or entry["call"] not in attempt.allowed:
            return
        call = attempt.allowed[entry["call"]]
        call.ran, call.labels_met = True, entry.get("labels", ())
        if attempt.unsettled is not None and entry["call"] not in attempt.unsettled:
            raise Fault("outcome", f"the call {entry['call']} ran after its run had been taken over")

    def note_worker(self, placed: Placed) -> None:
        if placed.entry["origin"] not in self._sizes:
            self._absent.setdefault(_named(placed.entry), placed)

    def absent_workers(self) -> list[Finding]:
        """Those that another worker saw. Their runs may have left no trace in these ledgers."""
        return [placed.finding("worker", f"the ledger of {name} is missing") for name, placed in self._absent.items()]

    def standing(self, trees: Mapping[str, RecordedTree]) -> Iterator[RecordedTree]:
        """Each tree that nobody took over, and so must have an outcome for every call."""
        yield from (tree for root, tree in trees.items() if root not in self._runs)
        for attempts in self._runs.values():
            yield from (each.tree for each in attempts.values() if each.unsettled is None)

    def _origin(self, placed: Placed) -> str:
        return self._origins[placed.folder]


def _tally_of(tree: RecordedTree) -> RecordedTree:
    return RecordedTree(counts=tree.counts.copy(), totals=dict(tree.totals), labels=tree.labels)


def _named(fields: Entry) -> str:
    origin = quoted(fields["origin"], 200)
    return f"the worker {quoted(fields['worker'], 200)} (origin {origin})" if fields["worker"] else f"the host {origin}"
