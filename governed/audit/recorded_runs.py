"""Runs as the ledger tells them: the layers and the workspace of each, and what its tree has done so far."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from decimal import Decimal
from functools import lru_cache

from governed.audit.entry_stream import Placed, StoredManifests
from governed.ledger.entry import root_of
from governed.ledger.records import (
    Parent,
    Record,
    RunFinished,
    RunOpening,
    RunResumed,
    RunStarted,
    ToolEnded,
)
from governed.manifest import Manifest
from governed.manifest.manifest import rulebook_of
from governed.manifest.rulebook import Rulebook
from governed.policy.facts import CallFacts
from governed.policy.layer import Layer
from governed.policy.paths import Workspace
from governed.policy.rules import Rules

_REMEMBERED = 1_000  # completed trees, since a call under way may still be recorded after its run's end


class Fault(Exception):
    """An entry that the runtime wouldn't have written."""

    def __init__(self, check: str, message: str) -> None:
        super().__init__(message)
        self.check = check
        self.message = message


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
        if self.refused or self.asked:
            return "not_run"
        return "unknown" if self.doubtful else None


@dataclass(slots=True)
class RecordedRun:
    manifest: Manifest
    workspace: Workspace
    inherited: tuple[Layer, ...]
    principal: str | None
    above: RecordedRun | None
    tenant: str | None = None

    @property
    def rulebook(self) -> Rulebook:
        return rulebook_of(self.manifest)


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

    def begin(self, start: RunOpening) -> None:
        name, parent = start.run, start.parent
        root, manifest = root_of(name), self._manifests.get(start.manifest)
        if parent is None and name != root:
            raise Fault("run", f"run {name} has a child's id, and names no parent")
        if parent is None and isinstance(start, RunStarted):
            if root in self.trees:
                raise Fault("run", f"run {name} started twice")
            self.trees[root] = RecordedTree()
        tree = self.trees[root]
        inherited = () if parent is None else _inherited(tree, manifest, parent)
        above = None if parent is None else tree.runs[parent.run]
        protected, variables = start.protected, tuple((start.path_values or {}).items())
        workspace = _workspace(start.workspace, start.home, tuple(protected.read), tuple(protected.write), variables)
        tree.runs[name] = RecordedRun(manifest, workspace, inherited, start.principal, above, start.tenant)
        tree.labels = tree.labels.union(start.labels)
        if parent is None:
            tree.status = None

    def end(self, finished: RunFinished) -> None:
        if (tree := self.trees.get(finished.run)) is None:
            return
        tree.status = finished.status
        if tree.status == "completed" and not any(call.allowed for call in tree.calls.values()):
            self._completed[finished.run] = None
            if len(self._completed) > _REMEMBERED:
                oldest = next(iter(self._completed))
                del self._completed[oldest]
                self.trees.pop(oldest, None)
                self._forget(oldest)

    def is_ready(self, record: Record | None) -> bool:
        """False for an entry that takes up work which isn't known to have stopped."""
        if not isinstance(record, RunResumed | ToolEnded):
            return True
        if (tree := self.trees.get(root_of(record.run))) is None:
            return False
        if isinstance(record, ToolEnded):
            return record.call in tree.calls
        return tree.status is not None or record.parent is not None


def _inherited(tree: RecordedTree, manifest: Manifest, parent: Parent) -> tuple[Layer, ...]:
    if (above := tree.runs.get(parent.run)) is None:
        raise Fault("run", f"the parent run {parent.run} never started")
    if above.manifest.children.get(manifest.name) != manifest:
        raise Fault("run", f"{manifest.name} isn't a child that its parent's manifest declares")
    return above.inherited + above.rulebook.layers(parent.skill, parent.tool)


_workspace = lru_cache(maxsize=256)(Workspace)
