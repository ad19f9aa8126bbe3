"""What layers hold besides verdicts: label sources, the terms of approval, variables, and what a process can reach.

No single call shows the loss of one of these, so none has a witness.
"""

from __future__ import annotations

from collections.abc import Iterator

from governed.policy.layer import approval_seconds, approver_keys, required_attributes, variables_of
from governed.policy.rules import Rules
from governed.review.rules.path_gains import unlabelled
from governed.review.rules.reach import Layers
from governed.review.rules.resources import KINDS, Resources, methods_of

Loss = tuple[str, str]  # the rule, and what happened in words


def runs_a_process(rules: Rules) -> bool:
    """Whether the layers bound what the tool itself can reach, and not only its arguments."""
    is_command = "command" in rules.effects.union(*rules.resources.values())
    enforcement = rules.spec.enforcement
    return is_command or bool(rules.sandbox) or "kernel" in (enforcement.files, enforcement.network)


def kinds_reached(rules: Rules) -> set[str]:
    """The kinds of resource that the tool's arguments name, or that its process can reach by itself."""
    kinds = set().union(*rules.resources.values())
    return kinds | {"read_path", "write_path", "url"} if runs_a_process(rules) else kinds


def tool_losses(old: Rules, new: Rules, resources: Resources) -> Iterator[Loss]:
    """For a tool that can be called under the new rules."""
    kinds = set().union(*new.resources.values())
    is_process = runs_a_process(new)
    for label in sorted(old.tool_labels - new.tool_labels):
        yield f"labels.{label}.tools", f"the result of {new.tool} is no longer labelled {label}"
    if is_process or "read_path" in kinds:
        yield from _label_losses(old.layers, new.layers, resources)
    if is_process:
        yield from process_gains(old.process_layers, new.process_layers, resources)
        yield from flow_losses(old, new, resources)
    elif "url" in kinds:
        yield from _private_hosts(old, new, resources)
    for name in sorted({*old.totalled} - {*new.totalled}):
        rule = next(
            each.rule for each in old.arguments if each.argument == name and "max_total" in each.constraint.tests
        )
        yield f"{rule}.max_total", f"{name} of {new.tool} no longer counts towards the run's total"
    if old.hides_errors and not new.hides_errors:
        yield "tool_errors", "the model is now told the text of a tool's exception"
    for name in sorted(old.subjects - new.subjects):
        yield f"tools.{new.tool}.subjects", f"erasing a subject no longer reaches the runs that name them in {name}"
    if old.business:
        from governed.review.rules.business_gains import NO_RULES, business_losses

        yield from business_losses(new.tool, old.business, new.business or NO_RULES)
    yield from approval_losses(old.layers, new.layers)


def process_gains(old: Layers, new: Layers, resources: Resources) -> Iterator[Loss]:
    """A command or a server has all that the layers grant, whatever the arguments of a call say."""
    for kind, verb in zip(KINDS[:3], ("read", "write", "reach"), strict=True):
        gains = resources.gains(kind, old, new)
        for gain in gains or (resources.newly_private(old, new) if kind == "url" else ()):
            yield gain.rule, f"a process that it starts may now {verb} {gain.value or 'more'}, {gain.cause}"
    yield from variable_gains(old, new)


def variable_gains(old: Layers, new: Layers) -> Iterator[Loss]:
    for name in sorted(variables_of(new) - variables_of(old)):
        yield f"environment {name}", f"child processes now inherit the variable {name}"


def approval_losses(old: Layers, new: Layers) -> Iterator[Loss]:
    was, now = approval_seconds(old), approval_seconds(new)
    if now > was:
        yield "approvals.expires", f"a request for approval now lasts {now}s, and lasted {was}s"
    required = [(name, set(values)) for by in required_attributes(new) for name, values in by.items()]
    for by in required_attributes(old):
        for name, values in by.items():
            if not any(other == name and allowed <= set(values) for other, allowed in required):
                yield "approvals.by", f"an approver need no longer have {name} {' or '.join(values)}"
    # Of a key that is listed twice the last entry counts, here as in the guard.
    known = {each.key: each.attributes for each in approver_keys(old)}
    listed = {each.key: each.attributes for each in approver_keys(new)}
    for key, attributes in listed.items():
        if key not in known or any({*values} - {*known[key].get(name, ())} for name, values in attributes.items()):
            yield "approvals.keys", f"the key {key.partition('+')[0]} may now approve more"


def flow_losses(old: Rules, new: Rules, resources: Resources) -> Iterator[Loss]:
    """These flows hold inside a sandbox, where they change no call's verdict."""
    for effect, kind in (("network", "url"), ("write", "write_path")):
        for flow in (each for each in old.flows if each.effect == effect):
            kept = [each.then.rank for each in new.flows if (each.after, each.effect) == (flow.after, effect)]
            if not any(rank <= flow.then.rank for rank in kept) and resources.allowed(kind, new.process_layers):
                yield flow.rule, f"after {flow.after} data, a process of {new.tool} may now have the effect {effect}"


def _private_hosts(old: Rules, new: Rules, resources: Resources) -> Iterator[Loss]:
    for gain in resources.newly_private(old.layers, new.layers, methods_of(new)):
        yield gain.rule, f"{gain.rule} names a host that only a wildcard granted, so it may now be a private address"


def _label_losses(old: Layers, new: Layers, resources: Resources) -> Iterator[Loss]:
    before, after = _label_paths(old), _label_paths(new)
    for label, patterns in before.items():
        for text in unlabelled(patterns, after.get(label, frozenset()), resources.effort):
            yield f"labels.{label}.paths {text}", f"what is read from {text} is no longer always labelled {label}"


def _label_paths(layers: Layers) -> dict[str, frozenset[str]]:
    found: dict[str, frozenset[str]] = {}
    for layer in layers:
        for label, paths in layer.path_labels:
            found[label] = found.get(label, frozenset()).union(paths.patterns)
    return found
