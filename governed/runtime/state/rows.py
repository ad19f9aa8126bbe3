"""Each kind of row in a journal. A field that is added needs a default, or paused runs would no longer read."""

from __future__ import annotations

import json
from decimal import Decimal
from typing import Any, Literal

import msgspec
import orjson
from msgspec import Struct

from governed.agent.result import Status as RunStatus
from governed.errors import StateError
from governed.guard.outcome import Outcome, Status
from governed.policy.principal import Principal, owner_key
from governed.policy.verdict import Verdict
from governed.runtime.state.encoding import VERSION, encode
from governed.runtime.state.results import Served

Json = dict[str, Any]  # a message or a reply, in the form of `governed.models`


class StoredPrincipal(Struct, frozen=True, omit_defaults=True):
    id: str
    attributes: dict[str, Any]
    tenant: str | None = None

    @classmethod
    def of(cls, principal: Principal | None) -> StoredPrincipal | None:
        return cls(principal.id, dict(principal.attributes), principal.tenant) if principal else None

    def restored(self) -> Principal:
        return Principal(self.id, self.attributes, self.tenant)


class StoredOutcome(Struct, frozen=True, array_like=True):
    call_id: str
    tool: str
    verdict: Verdict
    rule: str
    reason: str
    status: Status
    form: Literal["none", "text", "json"]  # how `text` gives the output back
    text: str
    seq: int

    @classmethod
    def of(cls, outcome: Outcome) -> StoredOutcome:
        form: Literal["none", "text", "json"] = "text" if isinstance(outcome.output, str) else "json"
        decision = outcome.verdict, outcome.rule, outcome.reason
        form = "none" if outcome.output is None else form
        return cls(outcome.call_id, outcome.tool, *decision, outcome.status, form, outcome.text, outcome.seq)

    def restored(self) -> Outcome:
        """Its output is JSON data."""
        output = None
        if self.form != "none":
            output = self.text if self.form == "text" else orjson.loads(self.text)
        decision = self.verdict, self.rule, self.reason
        return Outcome(self.call_id, self.tool, *decision, self.status, output, self.text, seq=self.seq)


class BaseRow(Struct, frozen=True, kw_only=True, omit_defaults=True, tag_field="kind"):
    run: str
    size: int | None = None  # in a shared store: how many entries the writer's ledger had by then


# The root run.


class AttemptRow(BaseRow, frozen=True, kw_only=True):
    """Begins one stretch of a root run in one process, and says where the ledger tells of it."""

    manifest: str
    ledger: str  # its folder
    seq: int  # of `run.started` or `run.resumed`
    boot: str
    time: str
    origin: str | None = None  # this and the next, in a shared store
    worker: str | None = None


class Header(AttemptRow, frozen=True, kw_only=True, tag="header"):
    version: int
    agent: str
    input: str
    member: int | None = None
    skill: str | None
    principal: StoredPrincipal | None
    workspace: str
    thread: str | None
    turns: int  # how many of the thread's came before it
    labels: list[str]
    salt: str
    served: Served | None = None

    @property
    def owner(self) -> str:
        return owner_key(self.principal.id, self.principal.tenant) if self.principal else ""


class Resumed(AttemptRow, frozen=True, tag="resumed"):
    pass


class PausedRow(BaseRow, frozen=True, kw_only=True, tag="paused"):
    seconds: float  # that the attempt ran for


class GaveUp(BaseRow, frozen=True, kw_only=True, tag="gave-up"):
    """The attempt ended on a model's failure. The next one makes that request again, in a child too."""

    error: str
    seconds: float


# Any run.


class ChildBegan(BaseRow, frozen=True, kw_only=True, tag="began"):
    agent: str
    input: str
    call: str | None
    ephemeral: bool


class RunEnded(BaseRow, frozen=True, kw_only=True, tag="ended"):
    status: RunStatus
    reason: str
    output: str | None = None
    member: int | None = None
    # What a child adds to the thread, if it has a place there.
    lane: str | None = None
    messages: list[Json] = []
    notes: dict[str, dict[str, Any]] = {}


class Replied(BaseRow, frozen=True, kw_only=True, tag="reply"):
    reply: Json


class ModelFailed(BaseRow, frozen=True, kw_only=True, tag="unanswered"):
    error: str


class Computed(BaseRow, frozen=True, kw_only=True, tag="value"):
    name: str
    value: Any


# Calls.


class CallRow(BaseRow, frozen=True, kw_only=True):
    call: str
    tool: str
    fingerprint: str


class CallWaiting(CallRow, frozen=True, tag="waiting"):
    pass


class CallStarting(CallRow, frozen=True, kw_only=True, tag="starting"):
    seq: int
    amounts: dict[str, Decimal]
    labels: list[str]


class CallFinished(CallRow, frozen=True, kw_only=True, tag="finished"):
    outcome: StoredOutcome
    labels: list[str]  # that the tool took on as it worked
    digest: str
    asked: bool
    output_class: str | None = None
    remembered: str | None = None  # what `earlier` holds of it


class CallChecked(BaseRow, frozen=True, kw_only=True, tag="checked"):
    """What was fetched for a call's business rules, for a replay to decide on."""

    call: str
    facts: str


class OrphanCall(BaseRow, frozen=True, kw_only=True, tag="orphan"):
    """An allowed call that only the ledger knew of."""

    call: str
    tool: str
    seq: int
    amounts: dict[str, Decimal]
    labels: list[str]
    digest: str
    doubtful: bool  # it may have started


Row = (
    Header
    | Resumed
    | PausedRow
    | GaveUp
    | ChildBegan
    | RunEnded
    | Replied
    | ModelFailed
    | Computed
    | CallWaiting
    | CallStarting
    | CallFinished
    | CallChecked
    | OrphanCall
)


def encode_row(row: Row) -> bytes:
    """One line of JSON."""
    return encode(row)


def decode_row(run: str, number: int, content: bytes) -> Row:
    """Raises `StateError`, which names the run and the row's number."""
    try:
        data = json.loads(content)
        if data["kind"] == "header" and data["version"] != VERSION:
            raise StateError(f"a newer release wrote the journal of run {run}", "Upgrade Governed.")
        row: Row = msgspec.convert(data, Row)
    except (ValueError, LookupError, TypeError, RecursionError, msgspec.ValidationError) as error:
        raise damaged(run, number, error) from None
    return row


def damaged(run: str, number: int, error: Exception) -> StateError:
    return StateError(f"the journal of run {run} is damaged at line {number}: {error}")
