"""Whom a call needs, and whether some people are enough."""

import random
from itertools import permutations

import pytest

from governed import Principal
from governed.policy.approvers import Need, Person, Quorum, attributes_of, need_of, needs_of
from governed.policy.decide import flow_inside
from tests.policy.kit import decision_on, rules_for

FINANCE, LEGAL = {"role": ["finance"]}, {"role": ["legal"]}


def asking(**approvers):
    return {"one_of": ["never"], "otherwise": "ask"} | ({"approvers": approvers} if approvers else {})


def needs_under(policy):
    rules = rules_for(policy)
    return needs_of(decision_on(rules, x="a").asks, rules.layers)


def test_a_rules_own_by_replaces_that_of_its_policy_and_no_other():
    policy = {"approvals": {"by": LEGAL}, "tools": {"act": {"arguments": {"x": asking(by=FINANCE)}}}}
    assert needs_under(policy) == [Need([FINANCE])]
    rules, ceiling = rules_for(policy), rules_for({"approvals": {"by": {"region": "eu"}}})
    assert need_of(rules.asking[0], [*ceiling.layers, *rules.layers]) == Need([FINANCE, {"region": ["eu"]}])


def test_rules_that_want_the_same_people_take_the_larger_count_and_the_confirmation_is_first():
    tests = [asking(by=FINANCE, count=count) for count in (1, 3)]
    policy = {"tools": {"act": {"confirm": True, "arguments": {"x": tests}}}}
    rules = rules_for(policy)
    for order in permutations(rules.asking):
        assert needs_of(order, rules.layers) == [Need([], confirm=True), Need([FINANCE], 3)]


def test_only_the_attributes_that_a_principal_has_are_known():
    assert attributes_of(Principal("ana", {"region": "eu"}), ["region", "role"]) == {"region": ["eu"]}
    assert attributes_of(None, ["region"]) == {}


@pytest.mark.parametrize(
    ("needs", "counts"),
    [
        ([Need()], True),
        ([Need(confirm=True), Need()], True),
        ([Need(count=2)], False),
        ([Need([FINANCE])], False),
    ],
)
def test_a_bare_name_counts_only_as_the_one_approver_whom_no_by_describes(needs, counts):
    assert Quorum(needs, "ana").qualifies(Person("op", False, FINANCE), needs[-1]) is counts


def test_people_fill_as_many_places_as_any_seating_could():
    chance, roles = random.Random(7), ["a", "b", "c"]
    for _ in range(300):
        wanted = chance.choices(roles, k=3)
        held = [chance.sample(roles, chance.randint(0, 2)) for _ in range(4)]
        best = max(
            sum(role in has for role, has in zip(wanted, seating, strict=True)) for seating in permutations(held, 3)
        )
        people = [Person(str(number), True, {"role": has}) for number, has in enumerate(held)]
        quorum = Quorum([Need([{"role": [role]}]) for role in wanted], None)
        seated = [name for names in quorum.places(people) for name in names]
        assert (quorum.lacking(people), len(set(seated))) == (3 - best, best)


@pytest.mark.parametrize(
    ("need", "words"),
    [
        (Need(), "an approver"),
        (Need([{"role": ["a", "b"]}, {"region": ["eu"]}], 2), "2 approvers with role a or b and region eu"),
    ],
)
def test_a_need_in_words(need, words):
    assert str(need) == words


@pytest.mark.parametrize(
    ("rule", "approved", "passes"),
    [
        ({"approval": "required", "approvers": {"by": FINANCE, "count": 2}}, True, True),
        ({"approval": "required", "approvers": {"by": FINANCE, "count": 3}, "confirm": True}, True, True),
        ({"approval": "required", "approvers": {"by": FINANCE, "count": 2}}, False, False),
        ({"approval": "required", "approvers": {"by": FINANCE}}, True, False),
        ({"approval": "required", "approvers": {"by": LEGAL, "count": 2}}, True, False),
        ({"confirm": True}, True, False),
    ],
)
def test_inside_a_sandbox_a_flow_passes_only_if_its_own_people_approved_the_call(rule, approved, passes):
    flow = {"after": "private", "effects": ["network"], "then": "ask", "approvers": {"by": FINANCE, "count": 2}}
    rules = rules_for({"labels": {"private": {"tools": ["act"]}}, "flows": [flow], "tools": {"act": rule}})
    denial = flow_inside(rules, "network", frozenset(["private"]), approved)
    assert denial is None if passes else denial.reason.endswith("network needs a call that was approved.")
