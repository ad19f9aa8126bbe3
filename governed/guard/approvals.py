"""A question to a person, the answer, and the checks that tie one to the other."""

from __future__ import annotations

import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from governed.errors import InputError
from governed.formats.notes import Note, Signer, VerifierKey
from governed.policy.arguments import spelled
from governed.policy.layer import Layer, approval_terms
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

    def _to_data(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def _from_data(cls, data: Mapping[str, Any]) -> Approval:
        by = data["by"] if isinstance(data["by"], str) else Principal(**data["by"])
        return cls(data["approved"], by, data["reason"], data["_note"])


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

    def signed(self, approved: bool, signer: Signer, reason: str = "") -> Approval:
        """An answer that a key listed in `approvals.keys` vouches for."""
        return Approval(approved, signer.verifier.name, reason, str(Note(self._statement(approved)).signed(signer)))

    def _to_data(self) -> dict[str, Any]:
        return asdict(self)

    def _as_first_asked(self, stored: ApprovalRequest) -> ApprovalRequest:
        """What the approver saw, held to the terms of the running manifest rather than to stored ones."""
        return replace(stored, requester=self.requester, required=self.required, keys=self.keys)

    def _check(self, approval: Approval) -> str:
        """How the approver was authenticated. Raises `InputError` if the answer doesn't count."""
        if time.time() > self.expires:
            raise InputError(f"the request {self.call} has expired")
        approver = self._key_holder(approval) if approval._note else approval.by
        if approval.approved:  # anyone who can reach the request may stop it
            if approval.approver == self.requester:
                raise InputError(f"{approval.approver} made this request, and so can't approve it")
            for wanted in self.required:
                if not (isinstance(approver, Principal) and _has(approver, wanted)):
                    who = " and ".join(f"{name} {' or '.join(values)}" for name, values in wanted.items())
                    advice = "A name alone proves nothing: that takes an authenticated Principal or a listed key."
                    raise InputError(
                        f"this call needs an approver with {who}", advice if isinstance(approver, str) else ""
                    )
        return "key" if approval._note else "principal" if isinstance(approver, Principal) else "unauthenticated"

    def _key_holder(self, approval: Approval) -> Principal:
        listed = {VerifierKey.parse(each["key"]): each["attributes"] for each in self.keys}
        note = Note.parse(approval._note)
        signers = [key for key in note.signers(listed) if key.name == approval.approver]
        if not signers:
            advice = "A key that was listed after the run paused counts once the run is resumed under the new manifest."
            raise InputError(f"the key {approval.approver} isn't listed under approvals.keys", advice)
        if note.text != self._statement(approval.approved):
            raise InputError("the signature is for another call")
        return Principal(signers[0].name, listed[signers[0]])

    def _statement(self, approved: bool) -> str:
        decision = "approve" if approved else "reject"
        lines = "governed approval v1", self.manifest, self.call, self.arguments_digest, f"{self.expires:.6f}", decision
        return "\n".join(lines) + "\n"


def terms_of(layers: Sequence[Layer]) -> dict[str, Any]:
    """What the layers ask of an approval."""
    terms = approval_terms(layers)
    return {"expires": time.time() + terms.seconds, "required": terms.required, "keys": terms.keys}


def _has(approver: Principal, wanted: Mapping[str, Iterable[str]]) -> bool:
    return all(set(map(spelled, approver.values(name))).intersection(values) for name, values in wanted.items())
