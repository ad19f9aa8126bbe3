"""Each type of entry, as a record. docs/ledger-format.md describes the fields, and `entry` makes a line of a record.

Fields are written in the order in which they stand here, and one that has its default is left out. A field that is
added needs a default, or the entries that released versions wrote would no longer read.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, get_args

import msgspec
from msgspec import Struct, field

from governed.policy.approvers import Need
from governed.policy.facts import FactsRecord
from governed.policy.tool_spec import Enforcement
from governed.policy.verdict import Verdict


class BaseRecord(Struct, frozen=True, omit_defaults=True, tag_field="type"):
    """An entry without its place in the chain: `seq`, `prev`, `time`, `mac` and `hash`."""


# The ledger itself, and the workers that write to it.


class LedgerCreated(BaseRecord, frozen=True, kw_only=True, tag="ledger.created"):
    """The first entry."""

    version: int
    origin: str


class LedgerKeyed(BaseRecord, frozen=True, kw_only=True, tag="ledger.keyed"):
    """A key signs from here on."""

    key: str
    signed: int


class LedgerAdopted(BaseRecord, frozen=True, kw_only=True, tag="ledger.adopted"):
    """Entries of an unknown writer are signed from here on."""

    from_: int = field(name="from")
    to: int


class LedgerRecovered(BaseRecord, frozen=True, kw_only=True, tag="ledger.recovered"):
    """Half a line, left by a killed writer, was set aside."""

    bytes: int
    kept_in: str


class LedgerPruned(BaseRecord, frozen=True, kw_only=True, tag="ledger.pruned"):
    """Old segments were removed."""

    from_: int = field(name="from")
    to: int
    before: str
    archived: bool
    frontier: Sequence[str]


class PayloadErased(BaseRecord, frozen=True, kw_only=True, tag="payload.erased"):
    """Stored content was erased."""

    runs: Sequence[str]
    principal: str | None
    tenant: str | None = None
    subject: str | None = None  # a keyed digest


class ManifestReviewed(BaseRecord, frozen=True, kw_only=True, tag="manifest.reviewed"):
    """The reviews of a manifest, before its first run."""

    manifest: str
    reviewers: Sequence[str]
    notes: Sequence[str]  # their signed reviews, whole
    within: str | None = None  # the wider manifest that those are of


class HaltSet(BaseRecord, frozen=True, kw_only=True, tag="halt.set"):
    """An operator stopped the calls that match."""

    halt: str
    matches: dict[str, str]  # by `agent`, `tool`, `principal`, `tenant` and `manifest`; empty for every call
    by: str
    reason: str


class HaltLifted(BaseRecord, frozen=True, kw_only=True, tag="halt.lifted"):
    """A halt ended."""

    halt: str
    by: str


class WorkerStarted(BaseRecord, frozen=True, kw_only=True, tag="worker.started"):
    """A cluster's worker began."""

    worker: str
    serves: Sequence[str]


class WorkerSeen(BaseRecord, frozen=True, kw_only=True, tag="worker.seen"):
    """It saw another worker, whose ledger an auditor should ask for."""

    worker: str
    origin: str


# Runs.


class RunRecord(BaseRecord, frozen=True, kw_only=True):
    manifest: str
    run: str


class Parent(Struct, frozen=True, omit_defaults=True):
    """Where a child run was started."""

    run: str
    manifest: str
    skill: str
    tool: str | None = None
    call: str | None = None


class Protected(Struct, frozen=True):
    """The paths that no tool may read, and those that none may write."""

    read: Sequence[str]
    write: Sequence[str]


class Follows(Struct, frozen=True):
    """The attempt before: its ledger, its worker (or nothing), and the size that its ledger had reached."""

    origin: str
    worker: str
    size: int


class RunOpening(RunRecord, frozen=True, kw_only=True):
    """All that deciding again needs, besides each call's facts."""

    agent: str
    parent: Parent | None
    principal: str | None
    workspace: str
    home: str
    protected: Protected
    labels: Sequence[str]
    sync: str
    code: str
    tenant: str | None = None
    path_values: dict[str, str] | None = None  # of each `${principal.NAME}` in a grant
    previous_manifest: str | None = None
    attempt: int | None = None
    follows: Follows | None = None
    unsettled: Sequence[str] | None = None


class RunStarted(RunOpening, frozen=True, tag="run.started"):
    """A run began."""


class RunResumed(RunOpening, frozen=True, tag="run.resumed"):
    """A run went on after a pause or a crash."""


class RunIntercepted(RunRecord, frozen=True, kw_only=True, tag="run.intercepted"):
    """An interceptor or guardrail acted on a skill, a turn, the input or the output."""

    skill: str
    point: str
    interceptor: str
    action: str
    error: str | None = None  # it broke down, where it might have refused


class RunPlanned(RunRecord, frozen=True, kw_only=True, tag="run.planned"):
    """A planner made a plan, or found none."""

    skill: str
    actions: Sequence[str]
    failure: str
    denied: Sequence[str]


class RunHandoff(RunRecord, frozen=True, kw_only=True, tag="run.handoff"):
    """One agent handed the run to another."""

    from_: str = field(name="from")
    to: str
    input: str  # the name of its class


class RunAbout(RunRecord, frozen=True, kw_only=True, tag="run.about"):
    """Whom a run is about, for erasure."""

    subjects: Sequence[str]  # keyed digests


class RunFinished(RunRecord, frozen=True, kw_only=True, tag="run.finished"):
    """A run ended or paused."""

    status: str
    usage: dict[str, int]
    error: str | None = None  # the name of its class, here and below: its text may hold anything


class ModelCalled(RunRecord, frozen=True, kw_only=True, tag="model.called"):
    """One request to a model, whether or not it was answered."""

    endpoint: str
    model: str
    usage: dict[str, int]
    labels: Sequence[str]
    error: str | None = None


# Calls.


class ToolDecided(RunRecord, frozen=True, kw_only=True, tag="tool.decided"):
    """The guard's verdict on a call, written before the tool starts."""

    call: str
    skill: str
    tool: str
    stage: int
    verdict: Verdict
    rule: str
    reason: str
    enforcement: Enforcement | None  # None for a name that no tool has
    facts: FactsRecord
    arguments_digest: str | None = None
    labels: Sequence[str] | None = None
    hop: int | None = None
    payload_digest: str | None = None
    facts_digest: str | None = None
    error: str | None = None  # an interceptor broke down, where it might have refused


class ToolShadowed(RunRecord, frozen=True, kw_only=True, tag="tool.shadowed"):
    """What a candidate manifest would have decided."""

    call: str
    tool: str
    shadow: str
    enforced: Verdict
    would: str  # a verdict, or "unknown"
    rule: str
    reason: str


class ApprovalRecord(RunRecord, frozen=True, kw_only=True):
    """One step in an approval's life. Entries with the same `approval` and `step` tell the same one."""

    call: str
    approval: str = ""  # this and the next two are absent only from version 1's `approval.decided`
    step: int = 0
    at: str = ""  # when it happened, which a copy keeps
    copied_from: str | None = None  # the origin of the ledger that told it first
    payload_digest: str | None = None


class ApprovalAsked(ApprovalRecord, frozen=True, kw_only=True, tag="approval.asked"):
    """A call began to wait for people."""

    tool: str
    arguments_digest: str
    requester: str | None
    tenant: str | None = None
    requester_attributes: dict[str, list[str]] = {}  # those that the policy's `by` names
    needs: Sequence[Need]
    expires: str


class ApprovalDecided(ApprovalRecord, frozen=True, kw_only=True, tag="approval.decided"):
    """Someone answered."""

    arguments_digest: str
    decision: str
    approver: str
    authenticated_by: str
    tenant: str | None = None
    attributes: dict[str, list[str]] = {}  # those that qualified the approver
    note: str | None = None  # the signed statement
    reason_digest: str | None = None  # of the approver's own words
    refusal: str | None = None  # why it is `invalid`


class ApprovalMoved(ApprovalRecord, frozen=True, kw_only=True, tag="approval.moved"):
    """An approval changed its state, as by expiring or being used."""

    state: str
    by: str | None = None
    cause: str | None = None
    taken_by: str | None = None  # the call that is decided again, and its digest under the running manifest
    arguments_digest: str | None = None


class ToolEnded(RunRecord, frozen=True, kw_only=True, tag="tool.finished"):
    """What came of a call."""

    call: str
    status: str
    labels: Sequence[str] | None = None
    error: str | None = None
    no_effect: bool = False  # the tool's own word, on which its shares of limits were given back
    payload_digest: str | None = None


class LookupDecided(RunRecord, frozen=True, kw_only=True, tag="lookup.decided"):
    """The verdict on a lookup, under the call that needs it."""

    call: str
    number: int
    tool: str
    verdict: Verdict
    rule: str
    reason: str
    facts: FactsRecord
    hop: int | None = None
    shadow: str | None = None  # the candidate manifest that needed it


class LookupFinished(RunRecord, frozen=True, kw_only=True, tag="lookup.finished"):
    """What came of a lookup."""

    call: str
    number: int
    status: str
    error: str | None = None
    digest: str | None = None
    clear: str | None = None


class LimitReleased(BaseRecord, frozen=True, kw_only=True, tag="limit.released"):
    """An operator gave a call's shares back."""

    call: str
    counters: Sequence[str]
    by: str
    reason: str


class ToolLate(RunRecord, frozen=True, kw_only=True, tag="tool.late"):
    """A call that stood as `unknown` ended after all."""

    call: str
    status: str


Record = (
    LedgerCreated
    | LedgerKeyed
    | LedgerAdopted
    | LedgerRecovered
    | LedgerPruned
    | PayloadErased
    | ManifestReviewed
    | HaltSet
    | HaltLifted
    | WorkerStarted
    | WorkerSeen
    | RunStarted
    | RunResumed
    | RunIntercepted
    | RunPlanned
    | RunHandoff
    | RunAbout
    | RunFinished
    | ModelCalled
    | ToolDecided
    | ToolShadowed
    | ApprovalAsked
    | ApprovalDecided
    | ApprovalMoved
    | ToolEnded
    | ToolLate
    | LookupDecided
    | LookupFinished
    | LimitReleased
)


class UnknownType(ValueError):
    """No record has this `type`. A newer release may have written it."""


def type_of(record: BaseRecord | type[BaseRecord]) -> str:
    return str(record.__struct_config__.tag)


_BY_TYPE: dict[str, type[Record]] = {type_of(each): each for each in get_args(Record)}


def record_of(fields: Mapping[str, Any]) -> Record:
    """Raises `UnknownType`, or another `ValueError` if the fields aren't those of their type. Others are ignored."""
    kind = str(fields.get("type"))
    if kind not in _BY_TYPE:
        raise UnknownType(kind)
    try:
        return msgspec.convert(fields, _BY_TYPE[kind])
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from None


def as_json(record: BaseRecord) -> bytes:
    return _ENCODER.encode(record)


def _as_builtin(value: object) -> object:
    """An application's id or name may be of a subclass of `str`, and its counts of a subclass of `int`."""
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int):
        return int(value)
    raise TypeError(f"a {type(value).__name__} can't be recorded")


_ENCODER = msgspec.json.Encoder(enc_hook=_as_builtin)
