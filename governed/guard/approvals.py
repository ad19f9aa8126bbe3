"""A question to a person, the answer, and the checks that tie one to the other."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from governed.errors import InputError
from governed.formats.notes import Note, Signer, VerifierKey
from governed.policy.approvers import Need, Person, Quorum, attributes_of
from governed.policy.principal import Principal


class NoSuchCall(InputError):
    """Another tenant's call gets the same answer as one that never was."""


class OwnRequest(InputError):
    pass


@dataclass(frozen=True, slots=True)
class Approval:
    """An answer. `by` is a `Principal` whom you have authenticated, or a bare name, which proves nothing."""

    approved: bool
    by: Principal | str
    reason: str = ""  # the approver's note; after a rejection the model and the requester are told it
    _note: str = field(default="", repr=False)  # the signed note, when a key gave the answer

    def __post_init__(self) -> None:
        if not isinstance(self.approved, bool):
            raise InputError("`approved` must be True or False")
        if not isinstance(self.reason, str):
            raise InputError("`reason` must be text")
        if not isinstance(self.by, Principal):
            Principal(self.by)  # a name must be as fit for the ledger as an id

    @property
    def approver(self) -> str:
        return self.by.id if isinstance(self.by, Principal) else self.by


@dataclass(frozen=True, slots=True)
class ApprovalRequest:
    """One exact call that waits. `arguments` are as the tool will get them, with paths resolved."""

    call: str
    run: str
    agent: str
    manifest: str
    skill: str
    tool: str
    arguments: Mapping[str, Any]
    arguments_digest: str  # binds the manifest, the tool and the arguments
    rule: str
    reason: str
    requester: str | None
    expires: float  # seconds since the epoch
    required: Sequence[Mapping[str, Sequence[str]]] = ()  # each `by` of `needs`
    keys: Sequence[Mapping[str, Any]] = ()
    tenant: str | None = None
    asked: float = 0  # seconds since the epoch
    needs: Sequence[Need] = ()  # who must say yes, as distinct people
    reasons: Sequence[str] = ()  # of every rule that asks; `rule` and `reason` are the first's
    approved_by: Sequence[str] = ()  # so far

    def signed(self, approved: bool, signer: Signer, reason: str = "") -> Approval:
        """An answer that a key listed in `approvals.keys` vouches for."""
        note = Note(_statement(self, approved)).signed(signer)
        return Approval(approved, signer.verifier.name, reason, str(note))


def note_of(approval: Approval) -> str:
    """The signed note, if a key gave the answer."""
    return approval._note  # noqa: SLF001


@dataclass(frozen=True, slots=True)
class Vetted:
    """Who gave an answer that may count."""

    person: Person
    authenticated_by: str  # "principal", "key" or "unauthenticated"
    tenant: str | None


def quorum_of(request: ApprovalRequest) -> Quorum:
    """A request of version 1 has no `needs`."""
    return Quorum(request.needs or [Need(request.required)], request.requester)


def vet(request: ApprovalRequest, approval: Approval) -> Vetted:
    """Raises `InputError` if the answer could never count. Anyone of the tenant who can reach a call may reject it."""
    approver = _key_holder(request, approval) if note_of(approval) else approval.by
    if isinstance(approver, str):
        vetted = Vetted(Person(approver, False, {}), "unauthenticated", None)
    elif approver.tenant != request.tenant:
        raise NoSuchCall(f"no call {request.call} waits for {approver.id}")
    else:
        vetted = Vetted(person_for(request, approver), "key" if note_of(approval) else "principal", approver.tenant)
    if approval.approved:
        _check_qualified(quorum_of(request), vetted.person)
    return vetted


def check_answer(request: ApprovalRequest, approval: Approval) -> None:
    """Raises `InputError` unless the answer is worth asking for now."""
    if time.time() > request.expires:
        raise InputError(f"the request {request.call} has expired")
    if approval.approver in request.approved_by:
        raise InputError(f"{approval.approver} has approved {request.call} already")
    vet(request, approval)


def person_for(request: ApprovalRequest, principal: Principal) -> Person:
    """With only those values of their attributes that the call asks for."""
    wanted: dict[str, set[str]] = {}
    for name, values in (pair for need in quorum_of(request).needs for by in need.by for pair in by.items()):
        wanted.setdefault(name, set()).update(values)
    held = attributes_of(principal, wanted)
    matching = {name: sorted(wanted[name].intersection(values)) for name, values in held.items()}
    return Person(principal.id, True, {name: values for name, values in matching.items() if values})


def person_at_hand(request: ApprovalRequest, name: str) -> Principal | str:
    """Whoever drives the run, at a terminal or an MCP client: its requester if they must confirm, or else a name."""
    must_confirm = any(need.confirm for need in request.needs) and request.requester not in request.approved_by
    return Principal(request.requester, tenant=request.tenant) if must_confirm and request.requester else name


def _check_qualified(quorum: Quorum, person: Person) -> None:
    if any(quorum.qualifies(person, need) for need in quorum.needs):
        return
    if person.name == quorum.requester and not any(need.confirm for need in quorum.needs):
        raise OwnRequest(f"{person.name} made this request, and so can't approve it")
    advice = "A name alone proves nothing: that takes an authenticated Principal or a listed key."
    message = f"this call needs {' and '.join(map(str, quorum.needs))}"
    raise InputError(message, "" if person.is_authenticated else advice)


def _key_holder(request: ApprovalRequest, approval: Approval) -> Principal:
    listed = {VerifierKey.parse(each["key"]): each["attributes"] for each in request.keys}
    note = Note.parse(note_of(approval))
    signers = [key for key in note.signers(listed) if key.name == approval.approver]
    if not signers:
        advice = "A key that was listed after the run paused counts once the run is resumed under the new manifest."
        raise InputError(f"the key {approval.approver} isn't listed under approvals.keys", advice)
    if note.text != _statement(request, approval.approved):
        raise InputError("the signature is for another call")
    attributes = listed[signers[0]]
    if request.tenant is not None and request.tenant not in attributes.get("tenant", ()):
        advice = "List the key with `attributes: {tenant: NAME}`."
        raise InputError(f"the key {approval.approver} isn't listed for this call's tenant", advice)
    return Principal(signers[0].name, attributes, request.tenant)


def _statement(request: ApprovalRequest, approved: bool) -> str:
    lines = (
        "governed approval v1",
        request.manifest,
        request.call,
        request.arguments_digest,
        f"{request.expires:.6f}",
        "approve" if approved else "reject",
    )
    return "\n".join(lines) + "\n"
