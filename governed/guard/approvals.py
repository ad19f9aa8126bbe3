"""A question to a person, the answer, and the checks that tie one to the other."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from governed.errors import InputError
from governed.formats.notes import Note, Signer, VerifierKey
from governed.policy.arguments import spelled
from governed.policy.principal import Principal


@dataclass(frozen=True, slots=True)
class Approval:
    """An answer. `by` is a `Principal` whom you have authenticated, or a bare name, which proves nothing."""

    approved: bool
    by: Principal | str
    reason: str = ""  # the model is told this after a rejection
    _note: str = field(default="", repr=False)  # the signed note, when a key gave the answer

    def __post_init__(self) -> None:
        if not isinstance(self.approved, bool):
            raise InputError("`approved` must be True or False")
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
    required: Sequence[Mapping[str, Sequence[str]]] = ()  # each layer's `approvals.by`
    keys: Sequence[Mapping[str, Any]] = ()
    tenant: str | None = None

    def signed(self, approved: bool, signer: Signer, reason: str = "") -> Approval:
        """An answer that a key listed in `approvals.keys` vouches for."""
        note = Note(_statement(self, approved)).signed(signer)
        return Approval(approved, signer.verifier.name, reason, str(note))


def note_of(approval: Approval) -> str:
    """The signed note, if a key gave the answer."""
    return approval._note  # noqa: SLF001


def check_answer(request: ApprovalRequest, approval: Approval) -> str:
    """How the approver was authenticated. Raises `InputError` if the answer doesn't count."""
    if time.time() > request.expires:
        raise InputError(f"the request {request.call} has expired")
    approver = _key_holder(request, approval) if note_of(approval) else approval.by
    if isinstance(approver, Principal) and approver.tenant != request.tenant:
        raise InputError(f"no call {request.call} waits for {approver.id}")
    if approval.approved:  # anyone who can reach the request may stop it
        if approval.approver == request.requester:
            raise InputError(f"{approval.approver} made this request, and so can't approve it")
        for wanted in request.required:
            _check_attributes(approver, wanted)
    if note_of(approval):
        return "key"
    return "principal" if isinstance(approver, Principal) else "unauthenticated"


def _check_attributes(approver: Principal | str, wanted: Mapping[str, Sequence[str]]) -> None:
    who = " and ".join(f"{name} {' or '.join(values)}" for name, values in wanted.items())
    message = f"this call needs an approver with {who}"
    if isinstance(approver, str):
        raise InputError(message, "A name alone proves nothing: that takes an authenticated Principal or a listed key.")
    for name, values in wanted.items():
        if set(map(spelled, approver.values(name))).isdisjoint(values):
            raise InputError(message)


def _key_holder(request: ApprovalRequest, approval: Approval) -> Principal:
    listed = {VerifierKey.parse(each["key"]): each["attributes"] for each in request.keys}
    note = Note.parse(note_of(approval))
    signers = [key for key in note.signers(listed) if key.name == approval.approver]
    if not signers:
        advice = "A key that was listed after the run paused counts once the run is resumed under the new manifest."
        raise InputError(f"the key {approval.approver} isn't listed under approvals.keys", advice)
    if note.text != _statement(request, approval.approved):
        raise InputError("the signature is for another call")
    return Principal(signers[0].name, listed[signers[0]])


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
