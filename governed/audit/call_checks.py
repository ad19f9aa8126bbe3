"""One call's entries, held to what the guard would have written: its decisions, its approvals and its outcome."""

from __future__ import annotations

from decimal import Decimal

from msgspec import convert
from msgspec.structs import replace

from governed.audit.entry_stream import Entry, Placed
from governed.audit.queries import recorded_arguments
from governed.audit.recorded_runs import Fault, RecordedCall, RecordedRun, RecordedTree
from governed.errors import InputError
from governed.formats.notes import Note, VerifierKey
from governed.ledger.entry import root_of
from governed.manifest.manifest import rulebook_of
from governed.policy.arguments import added
from governed.policy.decide import Decision, decide, decide_connection, not_granted
from governed.policy.facts import CallFacts, FactsRecord
from governed.policy.layer import approver_keys, required_attributes
from governed.policy.policy_spec import ApproverKey
from governed.policy.rules import Rules

_ZERO = Decimal(0)
# The guard's own denials, which don't come from `decide`.
_OWN_RULES = ("budget.", "limits.", "error", "unavailable")


def check_decision(placed: Placed, run: RecordedRun, tree: RecordedTree) -> str:
    """Returns "recomputed", or "attested" if some of it rests on the guard's word. Raises `Fault`."""
    entry = placed.entry
    rules = rulebook_of(run.manifest).rules(entry["skill"], entry["tool"], run.inherited)
    recorded = CallFacts.from_record(convert(entry["facts"], FactsRecord), run.workspace)
    if "hop" in entry and rules.sandbox:
        return _check_connection(entry, rules, recorded, tree)
    if "hop" in entry:
        return _check_redirect(entry, rules, recorded, tree.calls.get(entry["call"]))

    call = tree.calls.pop(entry["call"], None) or RecordedCall()
    totals = {name: tree.totals.get((rules.tool, name), _ZERO) for name in rules.totalled}
    facts = replace(recorded, calls=tree.counts[rules.tool], totals=totals, labels=tree.labels | recorded.labels)
    # The call is counted as it was recorded, so that one false entry is one finding.
    _take(placed, rules, facts, tree, call)

    if entry["stage"] < 4 or entry["rule"].startswith(_OWN_RULES):
        if entry["verdict"] != "deny":
            raise Fault("verdict", f"{rules.tool} is recorded as {entry['verdict']} where only a denial is possible")
        return "recomputed" if not rules.granted and not_granted(rules).rule == entry["rule"] else "attested"
    if recorded.approved and call.approved != entry["arguments_digest"]:
        raise Fault("approval", f"the call {entry['call']} relies on an approval that is missing or used up")
    if recorded.approved and call.shown != recorded_arguments(entry):
        raise Fault("approval", f"the call {entry['call']} has other arguments than those that were approved")
    _compare(entry, rules, facts)
    for name in ("calls", "totals", "labels"):
        if getattr(recorded, name) != getattr(facts, name):
            raise Fault("facts", f"the {name} recorded for {rules.tool} aren't what the earlier entries add up to")
    most = rulebook_of(tree.runs[root_of(entry["run"])].manifest).data["budget"].get("max_tool_calls")
    if entry["verdict"] == "allow" and most is not None and tree.counts.total() > most:
        raise Fault("verdict", f"{rules.tool} was allowed after the run had used up its tool calls ({most})")
    if call.allowed and entry["verdict"] != "deny":
        raise Fault("outcome", f"the call {entry['call']} was decided again before its outcome was recorded")
    return "attested" if facts.attested or facts.unusable else "recomputed"


def check_approval(entry: Entry, run: RecordedRun, tree: RecordedTree, notes_seen: set[str]) -> None:
    call = tree.calls.get(entry["call"])
    if call is None or call.rules is None or call.asked != entry["arguments_digest"]:
        raise Fault("approval", f"the call {entry['call']} has an answer with no open question, or a second answer")
    call.asked, call.refused = None, entry["decision"] != "approve"
    if call.refused:
        return
    call.approved = entry["arguments_digest"]
    if entry["approver"] == run.principal:
        raise Fault("approval", f"{entry['approver']} approved their own request")
    if entry["authenticated_by"] not in ("principal", "key") and required_attributes(call.rules.layers):
        raise Fault("approval", f"the policy needs an authenticated approver, and {entry['approver']} wasn't")
    if entry["authenticated_by"] == "key":
        statement = _signed_statement(entry, approver_keys(call.rules.layers))
        if statement in notes_seen:
            raise Fault("approval", f"the approval signed by {entry['approver']} was used twice")
        notes_seen.add(statement)


def check_outcome(entry: Entry, tree: RecordedTree) -> None:
    call = tree.calls.pop(entry["call"], None)
    tree.labels = tree.labels.union(entry.get("labels", ()))
    if entry["status"] == "unknown":
        tree.unknown.add(entry["call"])
    if call is None or not (call.allowed or entry["status"] == call.status_due):
        raise Fault("outcome", f"the call {entry['call']} has an outcome, and no decision that allowed it")


def _take(placed: Placed, rules: Rules, facts: CallFacts, tree: RecordedTree, before: RecordedCall) -> None:
    entry = placed.entry
    if entry["verdict"] == "ask":
        tree.calls[entry["call"]] = RecordedCall(
            asked=entry["arguments_digest"], shown=recorded_arguments(entry), rules=rules
        )
    elif entry["verdict"] == "allow":
        tree.calls[entry["call"]] = RecordedCall(allowed=placed, facts=facts, rules=rules)
        tree.counts[rules.tool] += 1
        for name, total in facts.totals.items():
            tree.totals[rules.tool, name] = added(total, facts.values.get(name, ()))
        tree.labels = tree.labels.union(entry.get("labels", ()))
    elif before.allowed:
        tree.calls[entry["call"]] = before


def _check_redirect(entry: Entry, rules: Rules, recorded: CallFacts, call: RecordedCall | None) -> str:
    if call is None or call.facts is None or call.rules is not rules:
        raise Fault("outcome", f"the call {entry['call']} was redirected, and no decision allowed it")
    if entry["verdict"] == "deny" and entry["rule"].startswith(_OWN_RULES):
        return "attested"
    first = call.facts
    facts = replace(recorded, calls=first.calls, totals=first.totals, labels=first.labels, approved=False)
    _compare(entry, rules, facts)
    return "attested" if facts.attested or facts.unusable else "recomputed"


def _check_connection(entry: Entry, rules: Rules, recorded: CallFacts, tree: RecordedTree) -> str:
    call = tree.calls.get(entry["call"])
    if call is None or call.facts is None or call.rules is not rules:
        raise Fault("outcome", f"the call {entry['call']} made a connection, and no decision allowed it")
    facts = replace(recorded, labels=tree.labels | recorded.labels, approved=call.facts.approved)
    _compare_verdict(entry, rules, decide_connection(rules, facts))
    return "recomputed"


def _compare_verdict(entry: Entry, rules: Rules, decision: Decision) -> None:
    if (decision.verdict, decision.rule) != (entry["verdict"], entry["rule"]):
        raise Fault(
            "verdict",
            f"{rules.tool} is recorded as {entry['verdict']} ({entry['rule']}),"
            f" and the manifest gives {decision.verdict} ({decision.rule}): {decision.reason}",
        )


def _compare(entry: Entry, rules: Rules, facts: CallFacts) -> None:
    _compare_verdict(entry, rules, decision := decide(rules, facts))
    if decision.verdict == "deny":
        return
    if decision.labels != set(entry.get("labels", ())):
        raise Fault("facts", f"{rules.tool} gives the labels {sorted(decision.labels)}, and others are recorded")
    if "hop" not in entry:
        _check_marked_arguments(rules, facts)


def _check_marked_arguments(rules: Rules, facts: CallFacts) -> None:
    """Finds the calls that SECURITY.md's advisory describes, whose paths or URLs the guard never saw."""
    seen = {*facts.empty, *(fact.argument for fact in facts.paths), *(fact.argument for fact in facts.urls)}
    for name in rules.always_marked:
        if name not in seen:
            doubt = "unless it was an empty list, the tool got a path or URL that wasn't checked"
            raise Fault("facts", f"{rules.tool} always has a {name}, and none is recorded: {doubt}")


def _signed_statement(entry: Entry, listed: list[ApproverKey]) -> str:
    try:
        note = Note.parse(entry["note"])
        signers = note.signers(VerifierKey.parse(each.key) for each in listed)
    except InputError as error:
        raise Fault("approval", f"the approval's signature doesn't hold: {error.message}") from None
    _, manifest, _, digest, _, decision = note.text.splitlines()
    if entry["approver"] not in [key.name for key in signers]:
        raise Fault("approval", f"no key that the manifest lists as {entry['approver']} signed this approval")
    if (manifest, digest, decision) != (entry["manifest"], entry["arguments_digest"], "approve"):
        raise Fault("approval", "the approval's signature is for another call")
    return note.text
