"""The verdict that a call would get now. Nothing is run, counted or recorded, and no interceptor is asked."""

from __future__ import annotations

from collections.abc import Mapping

from msgspec.structs import replace

from governed.guard.business_step import with_arguments
from governed.guard.tally import Tally
from governed.guard.validation import validated
from governed.policy.business.business_facts import BusinessFacts
from governed.policy.decide import Decision, decide, not_granted
from governed.policy.gather import gather
from governed.policy.paths import Workspace
from governed.policy.principal import Principal
from governed.policy.rules import Rules
from governed.tools.executor import Executor


def preview(
    rules: Rules,
    executors: Mapping[str, Executor],
    arguments: object,
    workspace: Workspace,
    principal: Principal | None,
    tally: Tally,
    known: BusinessFacts | None = None,
) -> Decision:
    """Raises `InvalidArguments`, where the guard would deny before it came to the policy."""
    if not rules.granted:
        return not_granted(rules)
    executor = executors[rules.tool]
    facts, resolved = gather(rules, validated(executor, arguments), workspace, principal, tally.sources, executor.shape)
    if known:
        facts = replace(facts, business=with_arguments(known, executor.shape, resolved))
    return decide(rules, tally.completed(facts, rules))
