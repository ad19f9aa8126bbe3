"""`decide` and `gather` on facts that a well-formed call of a Python tool never gives them."""

import pytest
from msgspec.structs import replace

from governed import Agent, Principal, Url, tool
from governed.manifest.manifest import rulebook_of
from governed.policy.arguments import name_matches
from governed.policy.decide import decide
from governed.policy.facts import CallFacts, PathFact
from governed.policy.gather import gather
from governed.policy.paths import Workspace
from governed.policy.rules import Rules
from governed.tools.markers import Argv
from tests.kit import call

WORKSPACE = Workspace("/absent/w", "/absent/home")


@tool
def mirror(urls: list[Url]) -> str:
    """Copy pages."""
    return "done"


@tool
def both(first: Argv, second: Argv) -> str:
    """Start two programs."""
    return "done"


@tool
def pay(customer: str, amount: int) -> str:
    """Pay."""
    return "done"


def rules_of(name, policy=None):
    tools = ["read_file", "fetch", both, pay]
    return rulebook_of(Agent("a", tools=tools, policy=policy).manifest()).rules("default", name)


@pytest.mark.parametrize("hosts", [("no", "yes"), ("yes", "no")])
async def test_one_denied_url_denies_the_call(hosts):
    urls = [f"https://{host}.test" for host in hosts]
    assert (await call(mirror, {"urls": urls}, policy={"network": {"allow": "yes.test"}})).verdict == "deny"


@pytest.mark.parametrize("programs", [("no", "yes"), ("yes", "no")])
def test_one_denied_command_denies_the_call(programs):
    rules = rules_of("both", {"commands": "yes"})
    facts, _ = gather(rules, {"first": [programs[0]], "second": [programs[1]]}, WORKSPACE)
    assert decide(rules, facts).verdict == "deny"


def test_an_approval_does_not_lift_a_denial():
    rules = rules_of("pay", {"tools": {"pay": {"arguments": {"amount": {"max": 5}}}}})
    facts, _ = gather(rules, {"customer": "c", "amount": 6}, WORKSPACE)
    facts = replace(facts, approved=True)
    assert decide(rules, facts).verdict == "deny"


def test_a_missing_value_or_layer_denies():
    limited = rules_of("pay", {"tools": {"pay": {"arguments": {"amount": {"max": 5}}}}})
    assert decide(limited, CallFacts(WORKSPACE)).reason == "The value of amount isn't known."
    bare = Rules("default", "read_file", rules_of("read_file").spec, ["read_file"], ())
    assert decide(bare, CallFacts(WORKSPACE, (PathFact("path", "read", "/a", "/a"),))).verdict == "deny"


@pytest.mark.parametrize(
    ("name", "arguments", "words"),
    [
        ("read_file", {"path": 7}, "isn't a path"),
        ("fetch", {"url": "https://a.test", "method": "TRACE"}, "method isn't known"),
        ("both", {"first": ["yes", "a\0b"], "second": ["yes"]}, "first can't be used"),
    ],
)
def test_a_resource_that_is_not_one_is_denied(name, arguments, words):
    rules = rules_of(name, {"filesystem": {"read": "**"}, "network": {"allow": "*"}, "commands": "yes **"})
    decision = decide(rules, gather(rules, arguments, WORKSPACE)[0])
    assert (decision.verdict, words in decision.reason) == ("deny", True)


def test_an_attribute_that_cannot_be_compared_equals_nothing():
    rules = rules_of("pay", {"tools": {"pay": {"arguments": {"customer": {"equals_principal": "id2"}}}}})
    principal = Principal("u")
    object.__setattr__(principal, "attributes", {"id2": b"x"})
    assert decide(rules, gather(rules, {"customer": "bytes", "amount": 1}, WORKSPACE, principal)[0]).verdict == "deny"


@pytest.mark.parametrize(("name", "matches"), [("a_x_z", True), ("a_y_z", False), ("a_z", False)])
def test_each_piece_between_stars_must_occur(name, matches):
    assert name_matches("a*x*z", name) is matches
