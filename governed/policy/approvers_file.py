"""Reads who must approve: `approvers` beside any rule that asks, and the attributes under a `by`."""

from __future__ import annotations

from collections.abc import Mapping

from governed import limits
from governed.formats.node import DocumentNode
from governed.formats.text import quoted
from governed.policy.approvers import REQUESTERS_ATTRIBUTE
from governed.policy.policy_spec import ApproversSpec, Attributes


def read_approvers(rule: Mapping[str, DocumentNode], *, asks: bool, how: str) -> ApproversSpec | None:
    """The `approvers` among a rule's keys; None for the policy's usual ones. `how` is what makes such a rule ask."""
    if (node := rule.get("approvers")) is None:
        return None
    if not asks:
        node.fail("`approvers` stands beside a rule that never asks", f"Add `{how}`.")
    keys = node.mapping(("by", "count"))
    if not keys:
        node.fail("`approvers` names nobody", "Write, for example, `approvers: {by: {role: finance}, count: 2}`.")
    count = keys["count"].count(least=1) if "count" in keys else 1
    if count > limits.APPROVERS:
        keys["count"].fail(f"the count {limits.over('APPROVERS')}")
    spec = ApproversSpec(by=_read_own_by(keys["by"]) if "by" in keys else None, count=count)
    return None if spec == ApproversSpec() else spec


def read_by(node: DocumentNode) -> Attributes:
    if not (by := read_attributes(node)):
        node.fail("`by` names no attribute", "Write, for example, `by: {role: manager}`.")
    return by


def read_attributes(node: DocumentNode) -> Attributes:
    return {name: sorted(set(value.texts())) for name, value in node.mapping().items()}


def _read_own_by(node: DocumentNode) -> Attributes:
    for name, values in node.mapping().items():
        if not values.texts():
            values.fail(f"{quoted(name, 80)} lists no value, so nobody could approve")
        for value in values.texts():
            if value.startswith("principal."):
                values.fail(
                    f"{quoted(value, 80)} would be taken as it stands",
                    f'For the requester\'s own, write "${{{value}}}".',
                )
            if "${" in value and not REQUESTERS_ATTRIBUTE.fullmatch(value):
                advice = 'The requester\'s attribute is a whole value, such as "${principal.region}".'
                values.fail(f"{quoted(value, 80)} can't be used", advice)
    return read_by(node)
