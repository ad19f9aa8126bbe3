"""Business rules that ask, beside the other rules that do."""

from governed import Approval
from governed.policy.approvers import Need, needs_of
from governed.policy.business.business_facts import BusinessFacts
from governed.policy.decide import decide
from governed.policy.facts import CallFacts, Value
from governed.policy.gather import workspace_at
from tests.business.store_front import DELIVERED, LEAD, ORDERS, guarded, shop
from tests.kit import entries
from tests.policy.kit import rules_for
from tests.policy.test_approvers import FINANCE, LEGAL, asking


def test_a_business_rule_that_asks_adds_to_the_other_questions():
    clause = {"that": "false", "otherwise": "ask", "approvers": {"by": LEGAL}}
    rules = rules_for({"tools": {"act": {"require": [clause], "arguments": {"x": asking(by=FINANCE)}}}})
    facts = CallFacts(workspace_at("."), values={"x": (Value("a"),)}, business=BusinessFacts(now=0))
    assert needs_of(decide(rules, facts).asks, rules.layers) == [Need([FINANCE]), Need([LEGAL])]


def test_the_gate_can_set_aside_just_the_rules_that_ask():
    ways = {"deny": "a", "ask": "b"}
    rule = {
        "arguments": {"x": [{"one_of": [name], "otherwise": way} for way, name in ways.items()]},
        "require": [{"that": "false", "otherwise": way} for way in ways],
    }
    policy = {
        "tools": {"act": rule},
        "labels": {name: {"tools": ["act"]} for name in ways.values()},
        "flows": [{"after": name, "tools": ["act"], "then": way} for way, name in ways.items()],
        "limits": {name: {"tools": ["act"], "max_calls": 1, "otherwise": way} for way, name in ways.items()},
    }
    rules = rules_for(policy)
    asking = ["tools.act.arguments.x", "flows.b act", "tools.act.require[1]", "limits.b"]
    assert ([each.rule for each in rules.asking], rules.may_ask) == (asking, True)
    rest = rules.without(rules.asking)
    assert (rest.asking, len([*rest.arguments, *rest.flows, *rest.business.parts])) == ([], 4)


async def test_a_call_whose_rule_has_stopped_asking_is_still_on_record_as_approved():
    def approve(request):
        ORDERS["A"]["status"] = "delivered"
        return Approval(True, LEAD)

    ORDERS["A"]["status"] = "sent"
    async with guarded(
        shop({"that": DELIVERED, "otherwise": "ask", "approvers": {"by": {"role": "lead"}}}), approver=approve
    ) as guard:
        assert (await guard.call("refund")).ok
    assert entries("tool.decided")[-1]["facts"]["approved"]
