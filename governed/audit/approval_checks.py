"""Approvals as the ledgers tell them. An answer grants nothing by itself, so each is checked when a call relies on it.

Any process may record a step, and the one that runs the call copies those that its ledger lacks. So a step may come
twice, before its run is known, or with no run in these ledgers at all.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from governed import limits
from governed.audit.queries import recorded_arguments
from governed.audit.recorded_runs import Fault, RecordedRun, RecordedTree
from governed.errors import InputError
from governed.formats.notes import Note, VerifierKey
from governed.ledger.records import ApprovalAsked, ApprovalDecided, ApprovalMoved, ToolDecided, ToolEnded
from governed.policy.approvers import Need, Person, Quorum, for_requester, needs_of
from governed.policy.decide import Decision
from governed.policy.layer import approver_keys
from governed.policy.policy_spec import ApproverKey
from governed.policy.rules import Rules

ApprovalStep = ApprovalAsked | ApprovalDecided | ApprovalMoved
_REFUSALS = ("rejected", "expired", "withdrawn")


@dataclass(slots=True)
class RecordedApproval:
    steps: set[int] = field(default_factory=set)
    asked: ApprovalAsked | None = None
    shown: dict[str, list[str]] = field(default_factory=dict)  # the arguments in clear, as they were asked about
    answers: list[ApprovalDecided] = field(default_factory=list)  # those that approve
    refusal: str = ""
    taken: ApprovalMoved | None = None
    used_by: str | None = None
    has_run: bool = False


class ApprovalBook:
    def __init__(self) -> None:
        self.signatures: dict[str, str] = {}  # the approval in which each signed statement counted
        self._approvals: dict[str, RecordedApproval] = {}
        self._offered: dict[str, RecordedApproval] = {}  # by the call that is about to be decided again
        self._in_use: dict[str, RecordedApproval] = {}  # by the call, until its outcome

    def note(self, step: ApprovalStep, tree: RecordedTree | None) -> bool:
        """False for a step that came before."""
        approval = self._approvals.setdefault(step.approval, RecordedApproval())
        if tree:
            self._tie_to_call(step, approval, tree)
        if step.step in approval.steps:
            return False
        approval.steps.add(step.step)
        if isinstance(step, ApprovalAsked):
            approval.asked = step
        elif isinstance(step, ApprovalDecided) and step.decision == "approve":
            approval.answers.append(step)
        elif isinstance(step, ApprovalDecided) and step.decision == "reject":
            approval.refusal = "rejected"
        elif isinstance(step, ApprovalMoved) and step.state in _REFUSALS:
            approval.refusal = step.state
        if approval.refusal and approval.used_by:
            raise Fault("approval", f"the call {approval.used_by} relied on an approval that was {approval.refusal}")
        return True

    def check_use(self, decided: ToolDecided, decision: Decision, rules: Rules, run: RecordedRun) -> None:
        """For a decision whose facts say that it was approved."""
        needs = needs_of(decision.asks, rules.layers)
        if (approval := self._offered.pop(decided.call, None)) is None:  # by an entry from before approvals had steps
            if any(ask.approvers or ask.confirms for ask in decision.asks):
                raise _missing(decided, needs)
            return
        asked = approval.asked
        if asked is None or approval.has_run or approval.used_by not in (None, decided.call):
            raise _missing(decided, needs)
        if approval.refusal:
            raise Fault("approval", f"the call {decided.call} relies on an approval that was {approval.refusal}")
        _check_same_call(decided, approval, asked)
        quorum = Quorum([for_requester(need, asked.requester_attributes) for need in needs], run.principal)
        people = [self._person(answer, asked, rules, run) for answer in approval.answers]
        if quorum.lacking(people) or not people:
            _explain_shortfall(quorum, people)
            raise _missing(decided, quorum.needs)
        _check_times(approval, asked)
        if decided.verdict == "allow":
            approval.used_by = decided.call
            self._in_use[decided.call] = approval

    def note_outcome(self, ended: ToolEnded) -> None:
        """An approval whose call never started may be taken again."""
        if (approval := self._in_use.pop(ended.call, None)) and ended.status != "not_run":
            approval.has_run = True
            approval.asked, approval.taken, approval.shown, approval.answers = None, None, {}, []  # to save memory

    def _tie_to_call(self, step: ApprovalStep, approval: RecordedApproval, tree: RecordedTree) -> None:
        if isinstance(step, ApprovalAsked):
            if (call := tree.calls.get(step.call)) and call.asked == step.arguments_digest:
                approval.shown = call.shown or {}
        elif isinstance(step, ApprovalMoved) and step.taken_by:
            call = tree.calls.get(step.taken_by)
            if call and call.asked is not None and call.asked == step.arguments_digest:
                call.approved, approval.taken = call.asked, step
                self._offered[step.taken_by] = approval

    def _person(self, answer: ApprovalDecided, asked: ApprovalAsked, rules: Rules, run: RecordedRun) -> Person:
        if (answer.manifest, answer.arguments_digest) != (asked.manifest, asked.arguments_digest):
            raise Fault("approval", f"the call {answer.call} has an answer with no open question")
        is_authenticated = answer.authenticated_by in ("principal", "key")
        if is_authenticated and answer.tenant != run.tenant:
            raise Fault("approval", f"{answer.approver} approved a call of another tenant")
        if answer.authenticated_by != "key":
            return Person(answer.approver, is_authenticated, answer.attributes if is_authenticated else {})
        listed = approver_keys(rules.layers)
        if asked.manifest != run.manifest.hash and not any(_name_of(each) == answer.approver for each in listed):
            return Person(answer.approver, False, {})  # a deploy has dropped the key, and the others must do
        statement, key = signed_statement(answer, listed)
        if self.signatures.setdefault(statement, asked.approval) != asked.approval:
            raise Fault("approval", f"the approval signed by {answer.approver} was used twice")
        if run.tenant is not None and run.tenant not in key.attributes.get("tenant", ()):
            raise Fault("approval", f"the key {answer.approver} isn't listed for the tenant {run.tenant}")
        return Person(answer.approver, True, key.attributes | {"id": [answer.approver]})


def signed_statement(record: ApprovalDecided, listed: list[ApproverKey]) -> tuple[str, ApproverKey]:
    if record.note is None:
        raise ValueError("an approval by key has no note")
    by_key = {VerifierKey.parse(each.key): each for each in listed}
    try:
        note = Note.parse(record.note)
        signers = [key for key in note.signers(by_key) if key.name == record.approver]
    except InputError as error:
        raise Fault("approval", f"the approval's signature doesn't hold: {error.message}") from None
    _, manifest, _, digest, _, decision = note.text.splitlines()
    if not signers:
        raise Fault("approval", f"no key that the manifest lists as {record.approver} signed this approval")
    if (manifest, digest, decision) != (record.manifest, record.arguments_digest, "approve"):
        raise Fault("approval", "the approval's signature is for another call")
    return note.text, by_key[signers[0]]


def _name_of(listed: ApproverKey) -> str:
    return VerifierKey.parse(listed.key).name


def _check_same_call(decided: ToolDecided, approval: RecordedApproval, asked: ApprovalAsked) -> None:
    """A digest binds its manifest. After a deploy only what both decisions hold in clear can be compared."""
    now = recorded_arguments(decided)
    if asked.manifest == decided.manifest:
        is_same = asked.arguments_digest == decided.arguments_digest
    else:
        is_same = asked.call == decided.call and all(now.get(name, was) == was for name, was in approval.shown.items())
    if not is_same or asked.tool != decided.tool:
        raise Fault("approval", f"the call {decided.call} has other arguments than those that were approved")


def _explain_shortfall(quorum: Quorum, people: Sequence[Person]) -> None:
    for person in (each for each in people if not any(quorum.qualifies(each, need) for need in quorum.needs)):
        if not person.is_authenticated:
            raise Fault("approval", f"the policy needs an authenticated approver, and {person.name} wasn't")
        if person.name == quorum.requester:
            raise Fault("approval", f"{person.name} approved their own request")


def _check_times(approval: RecordedApproval, asked: ApprovalAsked) -> None:
    assert approval.taken
    last = max(answer.at for answer in approval.answers)
    if last > asked.expires:
        raise Fault("approval", f"the call {asked.call} was approved after its request had expired")
    waited = datetime.fromisoformat(approval.taken.at) - datetime.fromisoformat(last)
    if waited.total_seconds() > limits.APPROVAL_SECONDS + 1:
        raise Fault("approval", f"the approval of {asked.call} was used after it had lapsed")


def _missing(decided: ToolDecided, needs: Sequence[Need]) -> Fault:
    wanted = f": it needs {' and '.join(map(str, needs))}" if needs else ""
    return Fault("approval", f"the call {decided.call} relies on an approval that is missing or used up{wanted}")
