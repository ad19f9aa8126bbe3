"""The verdict that a call would get now. Nothing is run, counted or recorded, and no interceptor is asked."""

from __future__ import annotations

from collections.abc import Mapping

from governed.guard.tally import Tally
from governed.guard.ticket import invalid, validated
from governed.policy.decide import Decision, decide, not_granted
from governed.policy.gather import gather
from governed.policy.paths import Workspace
from governed.policy.principal import Principal
from governed.policy.rules import Rules
from governed.tools.declaring import Tool
from governed.tools.signature import InvalidArguments


def preview(
    rules: Rules,
    tools: Mapping[str, Tool],
    arguments: object,
    site: Workspace,
    principal: Principal | None,
    tally: Tally,
) -> Decision:
    if not rules.granted:
        return not_granted(rules)
    try:
        values = validated(tools[rules.tool], arguments)
    except InvalidArguments as error:
        return invalid(error)
    facts, _ = gather(rules, values, site, principal, tally.sources, tools[rules.tool]._shape)
    facts = tally.inform(rules, facts)
    return decide(rules, facts)
