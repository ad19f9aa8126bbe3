"""A report's edits say what the author changed, in the author's terms."""

import pytest

from governed.review.diff.edits import edits_between, written
from governed.review.render.inspection import as_text
from tests.review.kit import agent, refund, rules

WIDE = {"min": 1, "max": 5000}


def asking(most, **more):
    return rules(amount=[WIDE, {"max": most, "otherwise": "ask", **more}])


def daily(within):
    return {"limits": {"daily": {"tools": ["refund"], "max_calls": 5, "within": within}}}


def flows(then):
    both = [{"after": "a", "effects": ["network"], "then": then}, {"after": "a", "effects": ["write"], "then": "ask"}]
    return {"labels": {"a": {"tools": ["refund"]}}, "flows": both}


def approvers(count):
    return {"tools": {"refund": {"approval": "required", "approvers": {"by": {"role": "lead"}, "count": count}}}}


@pytest.mark.parametrize(
    ("old", "new", "edit"),
    [
        (asking(100), asking(900), "tools.refund.arguments.amount[otherwise: ask].max: 100 → 900"),
        (asking(900), asking(900, otherwise="deny"), "tools.refund.arguments.amount[max: 900].otherwise: ask → deny"),
        (rules(amount=WIDE), asking(900), "tools.refund.arguments.amount: adds {max: 900, otherwise: ask}"),
        (flows("deny"), flows("ask"), "flows[after: a, effects: [network]].then: deny → ask"),
        (approvers(2), approvers(1), "tools.refund.approvers.count: 2 → 1"),
        (daily("24h"), daily("12h"), "limits.daily.within: 24h → 12h"),
        ({"approvals": {"expires": "15m"}}, {"approvals": {"expires": "7d"}}, "approvals.expires: 15m → 7d"),
    ],
)
def test_one_change_is_one_edit(old, new, edit):
    old, new = (agent(each, [refund]).manifest().to_dict() for each in (old, new))
    assert [*map(str, edits_between(old, new))] == [f"policy.{edit}"]


def test_a_schema_is_a_signature_that_leaves_nothing_out():
    fields = {"to": {"type": "string", "maxLength": 9}, "copies": {"type": "array", "items": {"type": "integer"}}}
    schema = {"type": "object", "properties": fields, "required": ["to"]}
    assert written({"parameters": schema}) == "{parameters: (to: string {maxLength: 9}, copies?: [integer], …)}"
    assert "…" not in written({"parameters": schema | {"additionalProperties": False}})


def test_inspect_gives_two_bounds_as_one_range():
    manifest = agent(rules(amount=WIDE), [refund]).manifest()
    assert "amount must be a number of at least 1 and at most 5000" in as_text(manifest)
