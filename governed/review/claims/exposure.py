"""Whether a call can have an effect on the world once its run holds labelled data."""

from __future__ import annotations

from governed.policy.rules import Rules
from governed.policy.verdict import Verdict
from governed.review.claims.reaches import Reach, may_get
from governed.review.diff.protections import kinds_reached, runs_a_process
from governed.review.diff.tool_calls import EFFECT_OF, Reaching
from governed.review.rules.resources import Resources

KIND_OF = {effect: kind for kind, effect in EFFECT_OF.items()}
_BUILT_IN_READERS = ("read_file", "list_directory", "search_files")


def has_unknown_effects(rules: Rules) -> bool:
    """Its code runs in the agent's process, and neither `effects` nor an argument's mark says where data goes."""
    spec, kinds = rules.spec, kinds_reached(rules)
    if rules.effects or kinds & EFFECT_OF.keys() or spec.server or spec.a2a or spec.children:
        return False
    return not (rules.tool in _BUILT_IN_READERS and "read_path" in kinds)


def has_effect(rules: Rules, effect: str, resources: Resources) -> bool:
    """By its nature, by an argument, or by its process."""
    if effect in rules.effects:
        return True
    kind = KIND_OF.get(effect)
    if kind is None or kind not in kinds_reached(rules):
        return False
    ways = {rules.layers, rules.process_layers} if runs_a_process(rules) else {rules.layers}
    return any(resources.allowed(kind, layers) for layers in ways)


def meets_label_itself(rules: Rules, label: str) -> bool:
    """One call, or a server that outlives it, can take in such data before any rule has seen the label."""
    reads = "read_path" in kinds_reached(rules) and label in dict(rules.path_labels)
    return reads or (runs_a_process(rules) and (rules.spec.server is not None or label in rules.tool_labels))


def is_exposed(reach: Reach, label: str, effect: str, verdict: Verdict, resources: Resources) -> bool:
    """False only when it is sure that no call with at least this verdict has the effect after the label."""
    rules = reach.unasked if verdict is Verdict.ALLOW else reach.rules
    stopped = {flow.effect for flow in rules.flows if flow.after == label and flow.then.rank < verdict.rank}
    reaching = Reaching(rules, verdict, resources)
    sure = rules.effects | {EFFECT_OF.get(kind, "") for name, kind in reaching.marks if reaching.certain(name, kind)}
    # A flow on an effect sees the labels of the call's own paths too, though not all that a process could read.
    if not meets_label_itself(rules, label):
        stops_each_call = None in stopped or bool(stopped & sure)
    else:
        stops_each_call = bool(stopped & sure) and not runs_a_process(rules)
    if stops_each_call and verdict is Verdict.ASK:
        return False
    if any(has_effect(lookup, effect, resources) for lookup in reach.lookups):
        # No flow applies to a lookup, and it is made before anyone is asked.
        return verdict is Verdict.ASK or is_exposed(reach, label, effect, Verdict.ASK, resources)
    if stops_each_call or effect in stopped:
        return False
    return has_effect(rules, effect, resources) and may_get(rules, verdict, resources)
