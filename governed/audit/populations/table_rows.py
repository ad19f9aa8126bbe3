"""A row of each table. docs/auditing.md describes the columns, which stand in this order in every export."""

from __future__ import annotations

from dataclasses import dataclass, field

from msgspec import Struct

TABLES = ("calls", "approvals", "manifests")


class TableRow(Struct, kw_only=True):
    id: str
    time: str  # which puts it in a period, and in order
    ledger: str  # the origin of the one that holds its first entry


class ToolCallRow(TableRow, kw_only=True):
    """One call, however often it was decided: before a pause, after it, and once approved."""

    run: str
    agent: str = ""
    principal: str = ""
    tenant: str = ""
    skill: str
    tool: str
    arguments: str  # those in clear
    verdict: str  # `ask` if a person was ever asked, and else the last
    rule: str
    reason: str
    final_verdict: str
    final_rule: str
    approval: str = ""
    approvers: list[str] = []
    outcome: str = ""
    ended: str = ""
    times_allowed: int = 0  # over 1 if it was taken up again after a crash or a child's pause
    denied_hops: list[str] = []  # the rule of each redirect or connection that was denied
    labels: list[str] = []
    checked: str = ""  # the weakest of the audit's marks on its decisions
    manifest: str
    entries: list[str] = []  # each as `origin:seq`


class RecordedAnswer(Struct, frozen=True):
    by: str
    decision: str
    time: str
    authenticated_by: str
    attributes: dict[str, list[str]] = {}
    refusal: str = ""

    def __str__(self) -> str:
        attributes = "".join(f", {name} {' '.join(values)}" for name, values in self.attributes.items())
        refusal = f": {self.refusal}" if self.refusal else ""
        return f"{self.decision} by {self.by} ({self.authenticated_by}{attributes}) at {self.time}{refusal}"


class ApprovalRow(TableRow, kw_only=True):
    """One question, however many ledgers tell of it."""

    call: str
    run: str
    agent: str = ""
    requester: str = ""
    tenant: str = ""
    tool: str = ""
    arguments: str = ""
    rule: str = ""
    needs: str = ""
    expires: str = ""
    answer: str = "unanswered"  # `approved` only once all whom it needs have
    approvers: list[str] = []
    rejected_by: str = ""
    answered: str = ""
    end: str = "waiting"  # its last state
    ended: str = ""
    answers: list[RecordedAnswer] = []  # with those that didn't count
    manifest: str
    entries: list[str] = []


class CodeUse(Struct):
    """One digest of the files that define a manifest's tools and interceptors."""

    digest: str
    first: str
    last: str

    def __str__(self) -> str:
        return f"{self.digest} from {self.first} to {self.last}"


class ManifestReviewer(Struct, frozen=True):
    name: str
    signed: str  # empty for a review that has no time
    manifest: str  # the one that they signed, which allows all that this one does

    def __str__(self) -> str:
        return f"{self.name} signed {self.manifest} at {self.signed or 'an unknown time'}"


class ManifestRow(TableRow, kw_only=True):
    """One manifest, as far as it was used in the period. `time` is its first use there."""

    last_used: str
    agent: str = ""
    parent: str = ""  # the manifest whose review covers this one, unless it ran by itself too
    runs: int = 0
    calls: int = 0
    ledgers: list[str] = []
    code: list[CodeUse] = []
    review: str = "not checked"
    reviewers: list[ManifestReviewer] = []
    entries: list[str] = []  # the first start with each digest of code


ProvableRow = ToolCallRow | ApprovalRow | ManifestRow


class RunRow(TableRow, kw_only=True):
    """For the report, and to say whose each call is. A child run has its own."""

    agent: str
    principal: str
    tenant: str
    is_root: bool
    status: str = "unfinished"
    allowed: int = 0  # these two count its children's calls too
    denied: int = 0
    is_in_period: bool = False
    opening: str  # the entry that says whose it is


@dataclass(slots=True)
class Totals:
    """Counts of rows. Each mapping adds up to the number of its table."""

    calls: int = 0
    by_verdict: dict[str, int] = field(default_factory=dict)
    by_outcome: dict[str, int] = field(default_factory=dict)
    approvals: int = 0
    by_answer: dict[str, int] = field(default_factory=dict)
    by_end: dict[str, int] = field(default_factory=dict)
    answers: int = 0  # in those approvals
    manifests: int = 0
    earlier_calls: int = 0  # answered or run in the period, and in none of these counts, since they began before it
    earlier_since: str = ""  # when the first of those began
