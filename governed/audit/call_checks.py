"""One call's entries, held to what the guard would have written: its decisions, its approvals and its outcome."""

from __future__ import annotations

from decimal import Decimal

from msgspec.structs import replace

from governed.audit.approval_checks import ApprovalBook, signed_statement
from governed.audit.business_checks import check_judgement
from governed.audit.entry_stream import Placed
from governed.audit.queries import recorded_arguments
from governed.audit.recorded_runs import Fault, RecordedCall, RecordedRun, RecordedTree
from governed.ledger.entry import root_of
from governed.ledger.records import (
    ApprovalDecided,
    ToolDecided,
    ToolEnded,
)
from governed.policy.arguments import added
from governed.policy.business.business_facts import BusinessFacts
from governed.policy.decide import Decision, decide, decide_connection, not_granted
from governed.policy.facts import CallFacts
from governed.policy.layer import approver_keys, required_attributes
from governed.policy.rules import Rules

_ZERO = Decimal(0)
_POLICY_STAGE = 4  # the first that can give another verdict than a denial
# The guard's own denials, which don't come from `decide`.
_OWN_RULES = ("budget.", "halts.", "limits.LEDGER_LINE_BYTES", "error", "unavailable")


def check_decision(
    placed: Placed,
    record: ToolDecided,
    run: RecordedRun,
    tree: RecordedTree,
    approvals: ApprovalBook,
    business: BusinessFacts | None,
) -> str:
    """Returns "recomputed", or "attested" if some of it rests on the guard's word. Raises `Fault`."""
    rules = run.rulebook.rules(record.skill, record.tool, run.inherited)
    recorded = replace(CallFacts.from_record(record.facts, run.workspace), business=business)
    if record.hop is not None and rules.sandbox:
        return _check_connection(record, rules, recorded, tree)
    if record.hop is not None:
        return _check_redirect(record, rules, recorded, tree.calls.get(record.call))

    if record.verdict == "ask" and record.arguments_digest is None:
        raise ValueError("a question has no arguments_digest")
    call = tree.calls.pop(record.call, None) or RecordedCall()
    totals = {name: tree.totals.get((rules.tool, name), _ZERO) for name in rules.totalled}
    facts = replace(recorded, calls=tree.counts[rules.tool], totals=totals, labels=tree.labels | recorded.labels)
    # The call is counted as it was recorded, so that one false entry is one finding.
    _take(placed, record, rules, facts, tree, call)

    if record.stage < _POLICY_STAGE or record.rule.startswith(_OWN_RULES):
        if record.verdict != "deny":
            raise Fault("verdict", f"{rules.tool} is recorded as {record.verdict} where only a denial is possible")
        return "recomputed" if not rules.granted and not_granted(rules).rule == record.rule else "attested"
    if recorded.approved and (call.approved is None or call.approved != record.arguments_digest):
        raise Fault("approval", f"the call {record.call} relies on an approval that is missing or used up")
    if recorded.approved and call.shown != recorded_arguments(record):
        raise Fault("approval", f"the call {record.call} has other arguments than those that were approved")
    if recorded.approved:
        approvals.check_use(record, decide(rules, facts), rules, run)
    judgement = _compare(record, rules, facts).judgement
    if judgement:
        check_judgement(record, rules, judgement)
    for name in ("calls", "totals", "labels"):
        if getattr(recorded, name) != getattr(facts, name):
            raise Fault("facts", f"the {name} recorded for {rules.tool} aren't what the earlier entries add up to")
    most = tree.runs[root_of(record.run)].rulebook.spec.budget.max_tool_calls
    if record.verdict == "allow" and most is not None and tree.counts.total() > most:
        raise Fault("verdict", f"{rules.tool} was allowed after the run had used up its tool calls ({most})")
    if call.allowed and record.verdict != "deny":
        raise Fault("outcome", f"the call {record.call} was decided again before its outcome was recorded")
    return "attested" if facts.attested or facts.unusable or (judgement and judgement.is_attested) else "recomputed"


def check_approval(record: ApprovalDecided, run: RecordedRun, tree: RecordedTree, notes_seen: set[str]) -> None:
    """For an answer of version 1, which its run recorded as it used it."""
    call = tree.calls.get(record.call)
    if call is None or call.rules is None or call.asked != record.arguments_digest:
        raise Fault("approval", f"the call {record.call} has an answer with no open question, or a second answer")
    call.asked, call.refused = None, record.decision != "approve"
    if call.refused:
        return
    call.approved = record.arguments_digest
    if record.approver == run.principal:
        raise Fault("approval", f"{record.approver} approved their own request")
    if record.authenticated_by not in ("principal", "key") and required_attributes(call.rules.layers):
        raise Fault("approval", f"the policy needs an authenticated approver, and {record.approver} wasn't")
    if record.authenticated_by == "key":
        statement, _ = signed_statement(record, approver_keys(call.rules.layers))
        if statement in notes_seen:
            raise Fault("approval", f"the approval signed by {record.approver} was used twice")
        notes_seen.add(statement)


def check_outcome(record: ToolEnded, tree: RecordedTree) -> None:
    call = tree.calls.pop(record.call, None)
    tree.labels = tree.labels.union(record.labels or ())
    if record.status == "unknown":
        tree.unknown.add(record.call)
    if call is None or not (call.allowed or record.status == call.status_due):
        raise Fault("outcome", f"the call {record.call} has an outcome, and no decision that allowed it")


def _take(
    placed: Placed, record: ToolDecided, rules: Rules, facts: CallFacts, tree: RecordedTree, before: RecordedCall
) -> None:
    if record.verdict == "ask":
        tree.calls[record.call] = RecordedCall(
            asked=record.arguments_digest, shown=recorded_arguments(record), rules=rules
        )
    elif record.verdict == "allow":
        tree.calls[record.call] = RecordedCall(allowed=placed, facts=facts, rules=rules)
        tree.counts[rules.tool] += 1
        for name, total in facts.totals.items():
            tree.totals[rules.tool, name] = added(total, facts.values.get(name, ()))
        tree.labels = tree.labels.union(record.labels or ())
    elif before.allowed:
        tree.calls[record.call] = before


def _check_redirect(record: ToolDecided, rules: Rules, recorded: CallFacts, call: RecordedCall | None) -> str:
    if call is None or call.facts is None or call.rules is not rules:
        raise Fault("outcome", f"the call {record.call} was redirected, and no decision allowed it")
    if record.verdict == "deny" and record.rule.startswith(_OWN_RULES):
        return "attested"
    first = call.facts
    facts = replace(recorded, calls=first.calls, totals=first.totals, labels=first.labels, approved=False)
    _compare(record, rules, facts)
    return "attested" if facts.attested or facts.unusable else "recomputed"


def _check_connection(record: ToolDecided, rules: Rules, recorded: CallFacts, tree: RecordedTree) -> str:
    call = tree.calls.get(record.call)
    if call is None or call.facts is None or call.rules is not rules:
        raise Fault("outcome", f"the call {record.call} made a connection, and no decision allowed it")
    facts = replace(recorded, labels=tree.labels | recorded.labels, approved=call.facts.approved)
    _compare_verdict(record, rules, decide_connection(rules, facts))
    return "recomputed"


def _compare_verdict(record: ToolDecided, rules: Rules, decision: Decision) -> None:
    if (decision.verdict, decision.rule) != (record.verdict, record.rule):
        raise Fault(
            "verdict",
            f"{rules.tool} is recorded as {record.verdict} ({record.rule}),"
            f" and the manifest gives {decision.verdict} ({decision.rule}): {decision.reason}",
        )


def _compare(record: ToolDecided, rules: Rules, facts: CallFacts) -> Decision:
    decision = decide(rules, facts)
    _compare_verdict(record, rules, decision)
    if decision.verdict == "deny":
        return decision
    if decision.labels != set(record.labels or ()):
        raise Fault("facts", f"{rules.tool} gives the labels {sorted(decision.labels)}, and others are recorded")
    if record.hop is None:
        _check_marked_arguments(rules, facts)
    return decision


def _check_marked_arguments(rules: Rules, facts: CallFacts) -> None:
    """Finds the calls that SECURITY.md's advisory describes, whose paths or URLs the guard never saw."""
    seen = {*facts.empty, *(fact.argument for fact in facts.paths), *(fact.argument for fact in facts.urls)}
    for name in rules.always_marked:
        if name not in seen:
            doubt = "unless it was an empty list, the tool got a path or URL that wasn't checked"
            raise Fault("facts", f"{rules.tool} always has a {name}, and none is recorded: {doubt}")
