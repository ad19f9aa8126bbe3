"""What a decision says beside its verdict, and how layers, labels and flows combine."""

import os

import pytest

from governed import Agent
from governed.policy.decide import decide_connection
from governed.policy.facts import CallFacts, UrlFact
from governed.policy.gather import workspace_at
from governed.policy.network import Address
from governed.policy.rules import Rules
from governed.runtime.dry_run.explain import explain_call
from tests.policy.kit import decision_on, rules_for

OPEN = {"filesystem": {"read": "**", "write": "**"}, "network": {"allow": "h.test"}, "commands": "ls"}
LABELS = {"labels": {"private": {"paths": ["customers/**"]}, "other": {"paths": ["other/**"]}}}
URLS = ["https://h.test"]


def flowing(then="deny", **target):
    return OPEN | LABELS | {"flows": [{"after": "private", "then": then, **target}]}


def after(*labels, **facts):
    return {"labels": frozenset(labels), **facts}


@pytest.mark.parametrize(
    ("arguments", "verdict", "rule", "reason"),
    [
        ({}, "allow", "skills.default.tools", "Skill default may call act."),
        ({"read": "a/b"}, "allow", "filesystem.read a/**", 'Reading "a/b" is granted.'),
        ({"read": "A/b"}, "deny", "filesystem.read", 'Reading "A/b" isn\'t granted. You may read: a/**.'),
        ({"read": "."}, "deny", "filesystem.read", 'Reading "." isn\'t granted. You may read: a/**.'),
        ({"read": "a/x"}, "deny", "filesystem.deny x", 'Reading "a/x" is denied by "x". You may read: */*.'),
        ({"write": "a/b"}, "deny", "filesystem.write", 'Writing "a/b" isn\'t granted. You may write nothing.'),
        ({"urls": URLS}, "allow", "network.allow h.test", 'The request "GET https://h.test/" is granted.'),
    ],
)
def test_the_first_layer_that_grants_is_the_one_that_is_named(arguments, verdict, rule, reason):
    first = {"filesystem": {"read": "a/**"}, "network": {"allow": "h.test"}}
    last = {"filesystem": {"read": "*/*", "deny": "x"}, "network": {"allow": "*.test"}}
    decision = decision_on(rules_for([first, {}, last]), **arguments)
    assert (decision.verdict, decision.rule, decision.reason) == (verdict, rule, reason)


@pytest.mark.parametrize(
    ("argv", "verdict", "rule"),
    [
        (["git", "log"], "allow", "commands git *"),
        (["git", "push"], "deny", "commands"),
        (["ls"], "deny", "commands"),
        (["git"], "deny", "commands"),
        (["git", "log", "-1"], "deny", "commands"),
        (["cat", "-n"], "allow", "commands cat -n **"),
        (["cat", "-n", "a", "b"], "allow", "commands cat -n **"),
        (["cat", "-v"], "deny", "commands"),
        (["cat"], "deny", "commands"),
        ([], "deny", "arguments"),
    ],
)
def test_a_command_must_be_granted_by_each_layer_that_speaks_of_commands(argv, verdict, rule):
    layers = [{"commands": ["git *", "cat -n **"]}, {}, {"commands": ["git log **", "ls", "cat **"]}]
    decision = decision_on(rules_for(layers, "start"), argv=argv)
    assert (decision.verdict, decision.rule) == (verdict, rule)


@pytest.mark.parametrize(("name", "arguments"), [("act", {"urls": URLS}), ("start", {"argv": ["ls"]})])
def test_what_no_layer_speaks_of_is_denied(name, arguments):
    bare = Rules("default", name, rules_for(OPEN, name).spec, [name], ())
    assert decision_on(bare, **arguments).verdict == "deny"


def test_a_tool_that_the_skill_lacks_is_denied_whatever_the_policy_grants():
    rules = rules_for(OPEN)
    decision = decision_on(Rules("default", "act", rules.spec, ["start"], rules.layers))
    assert (decision.verdict, decision.rule) == ("deny", "skills.default.tools")


def test_a_denied_tool_is_denied_by_name():
    decision = decision_on(rules_for({"tools": {"act": {"deny": True}}}))
    assert (decision.verdict, decision.rule) == ("deny", "tools.act.deny")
    assert decision.advice.startswith("The rule is tools.act.deny, in ")


@pytest.mark.parametrize(
    ("hosts", "public_only"),
    [([], False), (["h.test"], False), (["a.w.test"], True), (["a.w.test", "h.test"], True), (["in.w.test"], False)],
)
def test_a_host_that_only_a_wildcard_grants_must_be_public(hosts, public_only):
    rules = rules_for({"network": {"allow": ["h.test", "in.w.test", "*.w.test"]}})
    assert decision_on(rules, urls=[f"https://{host}" for host in hosts]).public_only is public_only


def test_a_link_is_denied_and_labelled_by_its_own_name_in_any_case():
    os.symlink("plain", "Customers")
    os.symlink("plain", "KEYS")
    rules = rules_for(LABELS | {"filesystem": {"read": "**", "deny": "keys"}})
    assert decision_on(rules, read="KEYS").verdict == "deny"
    assert decision_on(rules, read="Customers/a").labels == {"private"}


@pytest.mark.parametrize(
    ("arguments", "labels"),
    [({"read": "customers/a"}, {"private"}), ({"write": "customers/a"}, set()), ({"read": "a"}, set())],
)
def test_only_reading_a_labelled_path_takes_its_label(arguments, labels):
    assert decision_on(rules_for(OPEN | LABELS), **arguments).labels == labels


def test_a_label_on_a_tool_comes_with_that_tool_alone():
    policy = OPEN | {"labels": {"web": {"tools": ["ac*", "none*"]}, "local": {"tools": ["start"]}}}
    assert decision_on(rules_for(policy)).labels == {"web"}


@pytest.mark.parametrize("effect", ["network", "write", "command"])
def test_a_flow_stops_its_own_effect_after_its_own_label(effect):
    calls = {
        "network": ("act", {"urls": URLS}),
        "write": ("act", {"read": "a", "write": "b"}),
        "command": ("start", {"argv": ["ls"]}),
        "none": ("act", {"read": "a"}),
    }
    for kind, (name, arguments) in calls.items():
        rules = rules_for(flowing(effects=[effect]), name)
        found = [decision_on(rules, before=after(label), **arguments).verdict for label in ("private", "other")]
        assert found == ["deny" if kind == effect else "allow", "allow"]


@pytest.mark.parametrize(("path", "verdict"), [("customers/a", "deny"), ("other/a", "allow")])
def test_what_a_call_reads_counts_against_what_it_sends(path, verdict):
    assert decision_on(rules_for(flowing(effects=["network"])), read=path, urls=URLS).verdict == verdict


@pytest.mark.parametrize(("then", "words"), [("deny", "is denied"), ("ask", "needs approval")])
def test_a_flow_that_names_a_tool_stops_it_once_the_label_is_on_the_run(then, words):
    rules = rules_for(flowing(then, tools=["act"]))
    stopped = decision_on(rules, before=after("private"))
    assert (stopped.verdict, stopped.reason) == (then, f"After private data, act {words}.")
    assert decision_on(rules, before=after("other"), read="customers/a").verdict == "allow"
    assert decision_on(rules_for(flowing(then, tools=["start"])), before=after("private")).verdict == "allow"


@pytest.mark.parametrize(
    ("host", "flow", "before", "verdict"),
    [
        ("h.test", ("deny", "network"), after("other"), "allow"),
        ("h.test", ("deny", "write"), after("private"), "allow"),
        ("h.test", ("deny", "network"), after("private", approved=True), "deny"),
        ("h.test", ("ask", "network"), after("private"), "deny"),
        ("h.test", ("ask", "network"), after("private", approved=True), "allow"),
        ("no.test", ("deny", "network"), after("private"), "deny"),
    ],
)
def test_a_connection_of_a_process_cannot_wait_for_approval(host, flow, before, verdict):
    url = UrlFact("", None, Address.parse(f"https://{host}")[0])
    rules = rules_for(flowing(flow[0], effects=[flow[1]]), "start")
    decision = decide_connection(rules, CallFacts(workspace_at("."), urls=(url,), **before))
    assert decision.verdict == verdict
    assert (decision.rule == "network.allow") is (host == "no.test")


def test_a_denial_outranks_a_question_and_every_question_tells_of_an_earlier_attempt():
    rules = rules_for({"tools": {"act": {"approval": "required", "arguments": {"x": {"one_of": ["a"]}}}}})
    denied, asked = (decision_on(rules, x=x, before={"repeats_unknown": True}) for x in "ba")
    assert (denied.verdict, denied.reason) == ("deny", "The argument x must be one of: a.")
    assert asked.reason == "The same call was started before, and may have taken effect. act needs approval."
    approved = decision_on(rules, x="a", before={"approved": True})
    assert (approved.verdict, approved.rule) == ("allow", "tools.act.approval")


def test_advice_is_for_a_call_that_was_stopped_and_says_what_to_add():
    rules = rules_for({"network": {"allow": "h.test"}})
    assert decision_on(rules, urls=URLS).advice == ""
    advice = decision_on(rules, urls=["https://no.test"]).advice
    assert advice.startswith('To allow it, add "GET https://no.test/" to network.allow in policy')


@pytest.mark.parametrize(("is_unconfined", "verdict"), [(True, "deny"), (False, "allow")])
def test_a_process_takes_the_labels_in_its_reach_and_an_unconfined_one_may_send_them(is_unconfined, verdict):
    sandbox = {"unsafe_unconfined": True} if is_unconfined else None
    agent = Agent("a", tools=["run_command"], policy=flowing(effects=["network"]), sandbox=sandbox)
    decision = explain_call(agent, "run_command", {"argv": ["ls"]})
    assert (decision.verdict, decision.labels) == (verdict, set() if is_unconfined else {"private", "other"})
