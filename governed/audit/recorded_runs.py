"""Runs as the ledger tells them: the layers and the workspace of each, and what its tree has done so far."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from decimal import Decimal
from functools import lru_cache

from governed.audit.entry_stream import Entry, Placed, StoredManifests
from governed.ledger.entry import root_of
from governed.manifest import Manifest
from governed.manifest.manifest import rulebook_of
from governed.policy.facts import CallFacts
from governed.policy.layer import Layer
from governed.policy.paths import Workspace
from governed.policy.rules import Rules

_REMEMBERED = 1_000  # completed trees, since a call under way may still be recorded after its run's end


class Fault(Exception):
    """An entry that the runtime wouldn't have written. The arguments are a check's name and a message."""


@dataclass(slots=True)
class RecordedCall:
    asked: str | None = None  # the digest of the arguments, while a question is open
    approved: str | None = None  # the same, from the approval until the decision that uses it
    shown: dict[str, list[str]] | None = None  # the arguments in clear, as they were asked about
    refused: bool = False  # by a person, so `not_run` is due
    doubtful: bool = False  # another replica left it under way, so `unknown` may follow
    allowed: Placed | None = None  # until its outcome
    facts: CallFacts | None = None  # as it was allowed, for its redirects
    rules: Rules | None = None

    @property
    def status_due(self) -> str | None:
        """The one outcome that it may have with no decision that allowed it."""
        if self.refused:
            return "not_run"
        return "unknown" if self.doubtful else None


@dataclass(slots=True)
class RecordedRun:
    manifest: Manifest
    workspace: Workspace
    inherited: tuple[Layer, ...]
    principal: str | None
    above: RecordedRun | None


@dataclass(slots=True)
class RecordedTree:
    runs: dict[str, RecordedRun] = field(default_factory=dict)
    calls: dict[str, RecordedCall] = field(default_factory=dict)  # those that aren't settled
    counts: Counter[str] = field(default_factory=Counter)
    totals: dict[tuple[str, str], Decimal] = field(default_factory=dict)
    labels: frozenset[str] = frozenset()
    unknown: set[str] = field(default_factory=set)  # the calls whose result may still come
    status: str | None = None  # of the root, while it isn't running


class RecordedRuns:
    """Holds only the trees that may go on, so memory doesn't grow with the ledger."""

    def __init__(self, manifests: StoredManifests, forget: Callable[[str], object]) -> None:
        self.trees: dict[str, RecordedTree] = {}
        self._manifests = manifests
        self._completed: dict[str, None] = {}
        self._forget = forget

    def begin(self, entry: Entry) -> None:
        """`run.started` or `run.resumed`."""
        name, manifest = entry["run"], self._manifests.get(entry["manifest"])
        root, parent = root_of(name), entry["parent"]
        if parent is None and name != root:
            raise Fault("run", f"run {name} has a child's id, and names no parent")
        if parent is None and entry["type"] == "run.started":
            if root in self.trees:
                raise Fault("run", f"run {name} started twice")
            self.trees[root] = RecordedTree()
        tree = self.trees[root]
        inherited = () if parent is None else _inherited(tree, manifest, parent)
        protected = entry["protected"]
        workspace = _workspace(entry["workspace"], entry["home"], tuple(protected["read"]), tuple(protected["write"]))
        tree.runs[name] = RecordedRun(
            manifest, workspace, inherited, entry["principal"], parent and tree.runs[parent["run"]]
        )
        tree.labels = tree.labels.union(entry["labels"])
        if parent is None:
            tree.status = None

    def end(self, entry: Entry) -> None:
        if (tree := self.trees.get(entry["run"])) is None:
            return
        tree.status = entry["status"]
        if tree.status == "completed" and not any(call.allowed for call in tree.calls.values()):
            self._completed[entry["run"]] = None
            if len(self._completed) > _REMEMBERED:
                oldest = next(iter(self._completed))
                del self._completed[oldest]
                self.trees.pop(oldest, None)
                self._forget(oldest)

    def is_ready(self, entry: Entry) -> bool:
        """False for an entry that takes up work which isn't known to have stopped."""
        if entry.get("type") not in ("run.resumed", "tool.finished"):
            return True
        if (tree := self.trees.get(root_of(str(entry.get("run"))))) is None:
            return False
        if entry["type"] == "tool.finished":
            return str(entry.get("call")) in tree.calls
        return tree.status is not None or entry.get("parent") is not None


def _inherited(tree: RecordedTree, manifest: Manifest, parent: Entry) -> tuple[Layer, ...]:
    if (above := tree.runs.get(parent["run"])) is None:
        raise Fault("run", f"the parent run {parent['run']} never started")
    if above.manifest.children.get(manifest.name) != manifest:
        raise Fault("run", f"{manifest.name} isn't a child that its parent's manifest declares")
    return above.inherited + rulebook_of(above.manifest).layers(parent["skill"], parent.get("tool"))


_workspace = lru_cache(maxsize=256)(Workspace)
