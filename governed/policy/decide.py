"""`decide(rules, facts)`: the verdict on one call. It does no I/O, and reads no clock.

The guard, `policy explain`, the gate's witnesses and the auditor all call this one function. A reason never repeats a
call's text, only its paths and addresses, since reasons stay in the ledger for good.
"""

from __future__ import annotations

from collections.abc import Sequence
from decimal import Decimal
from functools import cache
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from governed.formats.text import quoted
from governed.policy.approvers import need_of
from governed.policy.business.business_facts import Judgement
from governed.policy.commands import pattern_for
from governed.policy.facts import CallFacts, PathFact, UrlFact, Value
from governed.policy.layer import Layer
from governed.policy.paths import Location, Workspace
from governed.policy.policy_spec import ApproversSpec
from governed.policy.regions import labels_in_reach
from governed.policy.rules import Flow, Restriction, Rules
from governed.policy.verdict import Verdict

if TYPE_CHECKING:
    from governed.policy.business.judging import Judge

DENY, ASK, ALLOW = Verdict.DENY, Verdict.ASK, Verdict.ALLOW
_ZERO = Decimal(0)


class Decision(Struct, frozen=True):
    verdict: Verdict
    rule: str
    reason: str
    layer: Layer | None = None
    wanted: str = ""  # the grant that is missing
    labels: frozenset[str] = frozenset()  # what the run takes on if the call goes ahead
    public_only: bool = False  # a host was granted by a wildcard, so it may not resolve to a private address
    approvers: ApproversSpec | None = None  # whom this rule asks, if not the usual ones
    confirms: bool = False  # this rule asks the requester
    asks: tuple[Decision, ...] = ()  # of every rule that asks about the call, also once it is approved
    judgement: Judgement | None = None  # of the business rules, if it came to those

    @property
    def advice(self) -> str:
        """For the developer: which rule, in which file, and what to add."""
        if self.layer is None or self.verdict is ALLOW:
            return ""
        where = self.layer.place(self.rule) or self.layer.name
        if self.judgement and self.judgement.cause:
            return f"The rule is {self.rule}, in {where}. It stopped because {self.judgement.cause}."
        if self.wanted:
            return f"To allow it, add {quoted(self.wanted)} to {self.rule} in {where}."
        return f"The rule is {self.rule}, in {where}."


def decide(rules: Rules, facts: CallFacts) -> Decision:
    """The lowest verdict that any layer gives."""
    # 1. Skills are what grant tools.
    if not rules.granted:
        return not_granted(rules)
    if facts.unusable:
        return Decision(DENY, "arguments", facts.unusable)
    if rules.denials:
        denial = rules.denials[0]
        return Decision(DENY, denial.rule, f"{rules.tool} is denied by the policy.", denial.layer)

    # 2. Every path, URL and command must be granted by each layer that speaks of it, and denied by none.
    allowed = Decision(ALLOW, f"skills.{rules.skill}.tools", f"Skill {rules.skill} may call {rules.tool}.")
    public_only = False
    carried: frozenset[str] = frozenset()
    for path in facts.paths:
        if (allowed := decide_path(rules, facts.workspace, path)).verdict is DENY:
            return allowed
        carried |= allowed.labels
    for url in facts.urls:
        if (allowed := decide_url(rules, url)).verdict is DENY:
            return allowed
        public_only |= allowed.public_only
    for command in facts.commands:
        if (allowed := _decide_command(rules, command)).verdict is DENY:
            return allowed

    if rules.is_unconfined:  # it could read anything, and nothing holds it afterwards
        carried |= {label for label, _ in rules.path_labels}

    # 3. Tool rules and flows only restrict: they deny, or they ask.
    restriction = _restriction(rules, facts, carried)
    judgement = None
    if rules.business and not (restriction and restriction.verdict is DENY):
        restriction, judgement = _with_business_rules(rules, facts, restriction)
    if restriction is None:
        decision = allowed
    elif restriction.verdict is DENY:
        return restriction
    elif facts.approved:
        decision = Decision(ALLOW, restriction.rule, "Approved.", restriction.layer, asks=restriction.asks)
    else:
        decision = restriction
    labels = carried | rules.tool_labels
    if rules.sandbox and rules.path_labels:  # these count inside the sandbox: see `flow_inside`
        system = tuple(rules.sandbox.system)
        labels |= labels_in_reach(rules.process_layers, rules.layers, facts.workspace, system)
    return replace(decision, labels=labels, public_only=public_only, judgement=judgement)


def not_granted(rules: Rules) -> Decision:
    offer = _offer("call", rules.allowlist)
    if not rules.known:
        return Decision(DENY, "unknown_tool", f"No tool has that name. {offer}")
    return Decision(DENY, f"skills.{rules.skill}.tools", f"Skill {rules.skill} doesn't have {rules.tool}. {offer}")


def decide_path(rules: Rules, workspace: Workspace, path: PathFact) -> Decision:
    """One path alone. Grants see it resolved; denies and labels see it as given too, and ignore case."""
    access, shown = path.access, workspace.shorten(path.resolved)
    folded: list[Location] = [workspace.locate(path.resolved, folded=True)]
    if path.given == path.resolved:
        subject = quoted(shown)
    else:
        subject = f"{quoted(workspace.shorten(path.given))}, which points to {quoted(shown)},"
        folded.append(workspace.locate(path.given, folded=True))
    subject = f"Reading {subject}" if access == "read" else f"Writing {subject}"

    for location in folded:
        if workspace.protects(access, location[0]):
            return Decision(DENY, "protected", f"{subject} is never allowed: it is one of the runtime's own files.")
        for layer in rules.layers:
            if layer.path_denies and (pattern := layer.path_denies.match(location)):
                offer = _offer(access, _path_grants(rules, workspace, access))
                reason = f"{subject} is denied by {quoted(pattern)}. {offer}"
                return Decision(DENY, f"filesystem.deny {pattern}", reason, layer)

    location = workspace.locate(path.resolved, folded=False)
    decision = None
    for layer in rules.layers:
        if (grants := layer.path_grants(workspace).get(access)) is None:
            continue
        if (pattern := grants.match(location)) is None:
            reason = f"{subject} isn't granted. {_offer(access, grants.patterns)}"
            if shown.startswith("/") and grants.match(workspace.locate(workspace.root + shown, folded=False)):
                meant = f"A path in the workspace has no `/` in front: did you mean {quoted(shown[1:])}?"
                return Decision(DENY, f"filesystem.{access}", f"{reason} {meant}", layer)
            return Decision(DENY, f"filesystem.{access}", reason, layer, wanted=shown)
        decision = decision or Decision(ALLOW, f"filesystem.{access} {pattern}", f"{subject} is granted.", layer)
    if decision is None:
        return Decision(DENY, f"filesystem.{access}", f"{subject} isn't granted. {_offer(access, ())}")
    if rules.path_labels and access == "read":
        labels = frozenset(label for label, paths in rules.path_labels if any(map(paths.match, folded)))
        return replace(decision, labels=labels)
    return decision


def decide_url(rules: Rules, url: UrlFact) -> Decision:
    """One URL alone."""
    request = f"{url.method} {url.address}" if url.method else str(url.address)
    subject = f"The request {quoted(request)}"
    for layer in rules.layers:
        if layer.url_denies and (found := layer.url_denies.match(url.method, url.address)):
            return Decision(DENY, f"network.deny {found[0]}", f"{subject} is denied by {quoted(found[0])}.", layer)

    decision = None
    for layer in rules.layers:
        if (grants := layer.url_grants) is None:
            continue
        if (found := grants.match(url.method, url.address)) is None:
            reason = f"{subject} isn't granted. {_offer('reach', grants.patterns)}"
            return Decision(DENY, "network.allow", reason, layer, wanted=request)
        decision = decision or Decision(ALLOW, f"network.allow {found[0]}", f"{subject} is granted.", layer)
        if found[1]:
            decision = replace(decision, public_only=True)
    return decision or Decision(DENY, "network.allow", f"{subject} isn't granted. {_offer('reach', ())}")


def decide_connection(rules: Rules, facts: CallFacts) -> Decision:
    """One connection of a sandboxed process, whose call was allowed."""
    decision = decide_url(Rules(rules.skill, rules.tool, None, (), rules.process_layers), facts.urls[0])
    if decision.verdict is DENY:
        return decision
    return flow_inside(rules, "network", facts.labels, facts.approved) or decision


def flow_inside(rules: Rules, effect: str, labels: frozenset[str], approved: bool) -> Decision | None:
    """The denial of an effect to a sandboxed process. It can't wait, so `ask` passes only if its call was approved."""
    for flow in rules.flows:
        if (
            flow.effect == effect
            and flow.after in labels
            and (flow.then is DENY or not _is_approved(rules, flow, approved))
        ):
            then = "is denied" if flow.then is DENY else "needs a call that was approved"
            return Decision(DENY, flow.rule, f"After {flow.after} data, the effect {effect} {then}.", flow.layer)
    return None


def _is_approved(rules: Rules, flow: Flow, approved: bool) -> bool:
    """Only if every approval of this tool's calls is by the people whom the flow asks. A confirmation isn't one."""
    if not approved or not rules.names_approvers:
        return approved
    wanted = need_of(flow, rules.layers)
    given = (need_of(each, rules.layers) for each in rules.approvals)
    return any(need.kind == wanted.kind and need.count >= wanted.count for need in given)


def _decide_command(rules: Rules, command: Value) -> Decision:
    matched = {test.removeprefix("command:") for test in command.holds}
    decision = None
    for layer in rules.layers:
        if layer.commands is None:
            continue
        if not (patterns := matched & layer.commands.texts):
            reason = f"That command isn't granted. {_offer('run', layer.commands.patterns)}"
            return Decision(DENY, "commands", reason, layer, wanted=pattern_for(str(command.data).split("\0")))
        decision = decision or Decision(ALLOW, f"commands {min(patterns)}", "That command is granted.", layer)
    return decision or Decision(DENY, "commands", f"That command isn't granted. {_offer('run', ())}")


def _restriction(rules: Rules, facts: CallFacts, carried: frozenset[str]) -> Decision | None:
    """A denial if there is one, else a question if there is one."""
    found: list[Decision] = []
    for limit in rules.call_limits:
        if facts.calls >= limit.most:
            reason = f"{rules.tool} has used up its calls for this run ({limit.most})."
            return Decision(DENY, limit.rule, reason, limit.layer)
    for each in rules.arguments:
        constraint = each.constraint
        if (values := facts.values.get(each.argument)) is None:
            return Decision(DENY, each.rule, f"The value of {each.argument} isn't known.", each.layer)
        if test := constraint.failed(values, facts.totals.get(each.argument, _ZERO)):
            start = "Without approval, " if constraint.otherwise is ASK else "The argument "
            reason = f"{start}{each.argument} must {constraint.wanted(test)}."
            found.append(replace(decision_by(each, constraint.otherwise, reason), rule=f"{each.rule}.{test}"))
    if rules.flows and (facts.labels or carried):
        effects = effects_of(rules, facts)
        for flow in rules.flows:
            # One call can read and send, so what it reads itself counts against its own effects.
            if (flow.after in facts.labels and flow.effect is None) or (
                flow.effect in effects and (flow.after in facts.labels or flow.after in carried)
            ):
                what = f"the effect {flow.effect}" if flow.effect else rules.tool
                then = "is denied" if flow.then is DENY else "needs approval"
                found.append(decision_by(flow, flow.then, f"After {flow.after} data, {what} {then}."))
    for approval in rules.approvals:
        wanted = "the requester's confirmation" if approval.confirms else "approval"
        found.append(decision_by(approval, ASK, f"{rules.tool} needs {wanted}."))
    if facts.repeats_unknown:
        doubt = "The same call was started before, and may have taken effect."
        # Whichever rule asks, the approver must hear of it.
        found = [replace(each, reason=f"{doubt} {each.reason}") if each.verdict is ASK else each for each in found]
        if all(each.confirms for each in found):
            found.append(Decision(ASK, "unknown_outcome", doubt))
    return _lowest(found) if found else None


def _with_business_rules(
    rules: Rules, facts: CallFacts, question: Decision | None
) -> tuple[Decision | None, Judgement | None]:
    """They come last, so that nothing is looked up or counted for a call that another rule denies."""
    if rules.business is None or facts.business is None:
        return Decision(DENY, "error", f"{rules.tool} couldn't be checked: the facts of its rules aren't known."), None
    judgement, objections = _judge()(rules.business, rules.tool, facts.business, facts.labels).judge()
    if not objections:
        return question, judgement
    found = [*(question.asks if question else ()), *(decision_by(it.part, it.verdict, it.reason) for it in objections)]
    return replace(_lowest(found), judgement=judgement), judgement


@cache
def _judge() -> type[Judge]:
    """An agent with no business rule never loads it."""
    from governed.policy.business.judging import Judge

    return Judge


def decision_by(restriction: Restriction, verdict: Verdict, reason: str) -> Decision:
    """A rule's own verdict, with whom it asks. The approver is shown the reason of each rule that asks."""
    approvers, confirms = restriction.approvers, restriction.confirms
    return Decision(verdict, restriction.rule, reason, restriction.layer, approvers=approvers, confirms=confirms)


def _lowest(found: Sequence[Decision]) -> Decision:
    """The first denial, or else the first question, with all the questions as its `asks`."""
    lowest = min(found, key=lambda decision: decision.verdict.rank)
    return replace(lowest, asks=tuple(found)) if lowest.verdict is ASK else lowest


def effects_of(rules: Rules, facts: CallFacts) -> set[str]:
    """What the call does to the world, as flows name it."""
    effects = set(rules.effects)
    if facts.urls:
        effects.add("network")
    if facts.commands:
        effects.add("command")
    if any(path.access == "write" for path in facts.paths):
        effects.add("write")
    return effects


def _path_grants(rules: Rules, workspace: Workspace, access: str) -> Sequence[str]:
    """The innermost layer's, which is the narrowest as a rule."""
    grants = (layer.path_grants(workspace) for layer in reversed(rules.layers))
    return next((each[access].patterns for each in grants if access in each), ())


def _offer(verb: str, grants: Sequence[str]) -> str:
    """Tells the model what it may do instead."""
    if not grants:
        return f"You may {verb} nothing."
    more = f" and {len(grants) - 8} more" if len(grants) > 8 else ""
    return f"You may {verb}: {', '.join(grants[:8])}{more}."
