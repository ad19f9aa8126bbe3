"""Each key of a policy reaches its normal form, and each rule is traced to its line."""

import time

import pytest

from governed import Agent, BuildError, Policy, Principal, limits
from governed.errors import InputError
from governed.formats.notes import SigningKey
from governed.policy.hosts import is_public
from governed.runtime.dry_run.explain import explain_call
from tests.kit import call, write
from tests.policy.kit import act, decision_on, rules_for

KEYS = sorted(str(SigningKey.generate(name).verifier) for name in ("ann", "max"))
TESTS = {"min": 1, "max": 2, "max_total": 3, "one_of": ["a"], "like": ["a*"], "equals_principal": "id"}


@pytest.mark.parametrize(
    "policy",
    [
        {},
        {"filesystem": {"read": ["a"], "write": ["b"], "deny": ["c"]}},
        {"filesystem": {"deny": ["c"]}, "network": {"allow": []}},
        {"network": {"allow": ["a.test"], "deny": ["b.test"]}, "environment": ["A"], "commands": ["ls"]},
        {"tools": {"a": {"deny": True}, "b": {"approval": "required", "max_calls": 0, "record": ["x"]}, "c": {}}},
        {"tools": {"a": {"arguments": {"x": [TESTS | {"from": ["user"], "is": ["url"], "otherwise": "ask"}]}}}},
        {"approvals": {"by": {"role": ["a", "b"]}}},
        {"approvals": {"expires": "60s", "keys": [{"key": KEYS[0], "attributes": {"role": ["a"]}}]}},
        {"labels": {"a": {"paths": ["p"], "tools": ["t"]}}},
        {"flows": [{"after": "a", "then": "ask", "effects": ["write"]}]},
        {"flows": [{"after": "a", "then": "deny", "tools": ["t"]}]},
    ],
)
def test_a_normal_form_reads_as_itself(policy):
    assert Policy.from_dict(policy).to_dict() == {"version": 1, **policy}


@pytest.mark.parametrize(
    ("written", "normal"),
    [
        ({"filesystem": {"deny": []}, "network": {"deny": []}, "approvals": {}}, {}),
        ({"tools": {"a": {"deny": False}}}, {"tools": {"a": {}}}),
        (
            {"tools": {"a": {"arguments": {"x": {"one_of": [None], "otherwise": "deny"}}}}},
            {"tools": {"a": {"arguments": {"x": [{"one_of": ["null"]}]}}}},
        ),
        ({"approvals": {"keys": KEYS[:1]}}, {"approvals": {"keys": [{"key": KEYS[0], "attributes": {}}]}}),
    ],
)
def test_what_says_nothing_is_left_out(written, normal):
    assert Policy.from_dict(written).to_dict() == {"version": 1, **normal}


@pytest.mark.parametrize(
    ("policy", "words"),
    [
        ({"version": 2}, "Upgrade"),
        ({"approvals": {"by": {}}}, "names no attribute"),
        ({"approvals": {"keys": ["max"]}}, "key"),
        ({"flows": [{"after": ["a", "b"], "then": "deny", "tools": ["t"]}]}, "one label"),
        ({"flows": [{"after": "a", "then": "deny"}]}, "restricts nothing"),
        ({"tools": {"a ": {}}}, "the name"),
        ({"commands": ["a*"]}, " in commands can't"),
    ],
)
def test_a_rule_that_could_not_hold_is_an_error(policy, words):
    with pytest.raises(BuildError, match=words):
        Policy.from_dict(policy)


def test_patterns_tools_tests_and_flows_all_count_as_rules(monkeypatch):
    policy = {"tools": {"a": {"arguments": {"x": {"max": 1}}}}, "flows": [{"after": "a", "then": "ask", "tools": "t"}]}
    monkeypatch.setattr(limits, "RULES", 4)
    Policy.from_dict(policy)
    with pytest.raises(BuildError, match="RULES"):
        Policy.from_dict(policy | {"commands": "ls"})


@pytest.mark.parametrize(
    ("arguments", "line"),
    [
        ({"read": "b"}, 5),
        ({"write": "a"}, 2),
        ({"x": "b"}, 11),
        ({"before": {"calls": 1}}, 8),
        ({"urls": ["https://h.test"]}, 1),
    ],
)
def test_advice_names_the_line_of_the_rule_or_of_the_nearest_key_above(arguments, line):
    text = """
        version: 1
        filesystem:
          deny:
            - a/b
            - b
        tools:
          act:
            max_calls: 1
            arguments:
              x:
                like: a*
        """
    write({"policy.yaml": text})
    advice = decision_on(rules_for(Policy.load("policy.yaml")), **{"x": "a"} | arguments).advice
    assert advice.endswith(f"policy.yaml:{line}.")


@pytest.mark.parametrize(
    ("name", "arguments"),
    [("read_file", {"path": "a"}), ("fetch", {"url": "https://h.test"}), ("write_file", {"path": "a", "content": ""})],
)
def test_a_later_layer_cannot_grant_what_the_first_is_silent_on(name, arguments):
    later = {"filesystem": {"read": "**", "write": "**"}, "network": {"allow": "h.test"}}
    assert explain_call(Agent("a", tools=[name], policy=[{}, later]), name, arguments).verdict == "deny"


@pytest.mark.parametrize(
    ("first", "later", "seconds"),
    [
        ({}, {}, 72 * 3600),
        ({"expires": "100h"}, {}, 360000),
        ({}, {"expires": "100h"}, 72 * 3600),
        ({"expires": "2h"}, {"expires": "1h"}, 3600),
    ],
)
async def test_a_later_layer_can_only_shorten_a_requests_life(first, later, seconds):
    policy = [{"approvals": first, "tools": {"act": {"approval": "required"}}}, {"approvals": later}]
    assert (await call(act, policy=policy)).request.expires == pytest.approx(time.time() + seconds, abs=600, rel=0)


@pytest.mark.parametrize(
    ("address", "public"),
    [
        ("2002:a00:1::", False),
        ("224.0.1.1", False),
        ("4000::1", False),
        ("64:ff9b::5db8:d822", True),
        ("::ffff:93.184.216.34", True),
        ("2002:5db8:d822::", True),
        ("2606:2800:220:1::a00:1", True),
    ],
)
def test_an_address_that_wraps_another_is_as_public_as_that_one(address, public):
    assert is_public(address) is public


@pytest.mark.parametrize(
    "text",
    ["{", "[]", '"id"', "{}", '{"id": 1}', '{"id": ""}', '{"id": "a", "attributes": []}', f'{{"id": "{"a" * 513}"}}'],
)
def test_a_principal_needs_a_printable_id_and_a_mapping(text):
    with pytest.raises(InputError, match="principal"):
        Principal.from_json(text)


def test_a_principal_keeps_its_own_copy_of_the_attributes():
    attributes = {"role": "clerk"}
    principal = Principal("a" * 512, attributes)
    attributes["role"] = "manager"
    assert principal == Principal.from_json(f'{{"id": "{principal.id}", "role": "clerk"}}')
    with pytest.raises(InputError, match="a mapping"):
        Principal("a", [])
