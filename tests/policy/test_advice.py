"""Where a denial sends the developer, and what it tells the model."""

import pytest

from governed import Agent, BuildError, Policy, limits
from governed.manifest.manifest import rulebook_of
from governed.policy.decide import decide_url, flow_inside
from governed.policy.facts import UrlFact
from governed.policy.layer import Layer
from governed.policy.network import Address
from governed.policy.rules import Rules
from tests.kit import not_on_windows, write
from tests.policy.kit import act, decision_on, rules_for, start

POLICY = """\
version: 1
filesystem:
  read:
    - notes/**
  deny:
    - .env
    - key pair
commands:
  - ls
tools:
  act:
    arguments:
      x:
        - is: text
        - otherwise: ask
          one_of: [a]
approvals:
  expires: 1h
labels:
  private:
    tools: [start]
flows:
  - after: private
    then: ask
    effects: [command]
  - after: private
    then: deny
    effects: [write]
lookups:
  order: {tool: "tests.business.store_front:get_order", parameters: [order_id]}
limits:
  daily:
    tools: [start]
    max_calls: 1
"""


@pytest.mark.parametrize(
    ("rule", "line"),
    [
        ("filesystem.read", 3),
        ("filesystem.write", 2),
        ("tools.other", 10),
        ("filesystem.deny key pair", 7),
        ("filesystem.deny other", 5),
        ("commands ls", 9),
        ("tools.act.arguments.x", 13),
        ("tools.act.arguments.x.one_of", 16),
        ("approvals.expires", 18),
        ("labels.private", 20),
        ("flows.private write", 26),
        ("lookups.order", 30),
        ("limits.daily", 32),
        ("network.allow", 1),
    ],
)
def test_a_rule_is_found_on_its_own_line_or_else_on_that_of_the_key_above(rule, line):
    write({"policy.yaml": POLICY})
    [layer] = rulebook_of(Agent("a", tools=[act, start], policy=Policy.load("policy.yaml")).manifest()).layers()
    assert str(layer.place(rule)) == f"policy.yaml:{line}"


def test_a_bad_name_is_reported_on_its_own_line():
    write({"policy.yaml": "version: 1\ntools:\n  act: {}\n  '!act':\n    deny: true\n"})
    with pytest.raises(BuildError, match=r"^policy\.yaml:4: "):
        Policy.load("policy.yaml")


@pytest.mark.parametrize(
    ("argv", "wanted"),
    [
        (["git"], "git"),
        (["git", "status"], "git status"),
        (["git", "stash", "pop"], "git stash **"),
        (["cat", "notes/a"], "cat **"),
        (["./run me"], ""),
    ],
)
def test_a_denied_command_suggests_its_program_and_subcommand(argv, wanted):
    assert decision_on(rules_for({"commands": "ls"}, "start"), argv=argv).wanted == wanted


@not_on_windows("such a path gets a drive there")
@pytest.mark.parametrize(("path", "is_hinted"), [("/Notes/a", True), ("/notes/a", False), ("/other", False)])
def test_a_path_that_is_granted_but_for_its_first_slash_gets_a_hint(path, is_hinted):
    reason = decision_on(rules_for({"filesystem": {"read": "Notes/**"}}), read=path).reason
    assert reason.endswith(f'did you mean "{path[1:]}"?') is is_hinted


@pytest.mark.parametrize(("count", "end"), [(8, "f06, f07."), (9, "f06, f07 and 1 more.")])
def test_the_model_is_offered_the_first_grants(count, end):
    grants = [f"f{number:02}" for number in range(count)]
    layers = [{"filesystem": {"read": grants}}, {"filesystem": {"deny": "x"}}]
    assert decision_on(rules_for(layers), read="x").reason.endswith(end)


@pytest.mark.parametrize(("count", "end"), [(0, ": nothing."), (12, "v10, v11."), (13, "v10, v11, ….")])
def test_the_model_is_offered_the_first_values(count, end):
    rule = {"arguments": {"x": {"one_of": [f"v{number:02}" for number in range(count)]}}}
    assert decision_on(rules_for({"tools": {"act": rule}}), x="a").reason.endswith(end)


def test_a_confirmation_is_asked_for_by_that_name_and_says_nothing_of_an_earlier_attempts_fate():
    rules = rules_for({"tools": {"act": {"confirm": True}}})
    assert decision_on(rules).reason == "act needs the requester's confirmation."
    again = decision_on(rules, before={"repeats_unknown": True})
    assert [each.rule for each in again.asks] == ["tools.act.confirm", "unknown_outcome"]
    approved = decision_on(rules_for({"tools": {"act": {"approval": "required"}}}), before={"repeats_unknown": True})
    assert [each.rule for each in approved.asks] == ["tools.act.approval"]


def test_confirm_false_asks_nobody():
    assert decision_on(rules_for({"tools": {"act": {"confirm": False}}})).verdict == "allow"


def test_a_flow_names_its_effect():
    flow = {"after": "private", "effects": ["write"], "then": "deny"}
    policy = {"filesystem": {"write": "a"}, "labels": {"private": {"tools": ["act"]}}, "flows": [flow]}
    denial = decision_on(rules_for(policy), write="a", before={"labels": frozenset(["private"])})
    assert (denial.reason, denial.asks) == ("After private data, the effect write is denied.", ())


def test_a_layer_with_no_source_is_named_for_its_place_in_the_manifest():
    layer = Layer("policy[0]", rules_for({"tools": {"act": {"deny": True}}}).layers[0].data)
    denial = decision_on(Rules("default", "act", rules_for({}).spec, ["act"], [layer]))
    assert denial.advice == "The rule is tools.act.deny, in policy[0]."


def test_a_connection_is_named_with_no_method_and_told_why_it_is_denied():
    flow = {"after": "private", "effects": ["network"], "then": "deny"}
    rules = rules_for({"network": {"allow": "h.test"}, "labels": {"private": {"tools": ["act"]}}, "flows": [flow]})
    assert decide_url(rules, UrlFact("", None, Address.parse("https://no.test")[0])).wanted == "https://no.test/"
    assert flow_inside(rules, "network", frozenset(["private"]), True).reason.endswith("network is denied.")


def test_each_tools_rule_counts_against_the_limit(monkeypatch):
    monkeypatch.setattr(limits, "RULES", 1)
    with pytest.raises(BuildError, match="RULES"):
        Policy.from_dict({"tools": {"a": {"deny": True}, "b": {"deny": True}}})
