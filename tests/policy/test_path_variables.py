"""`${principal.NAME}` in a path grant."""

import pytest

from governed import Agent, BuildError, Principal
from governed.policy.path_variables import filled, values_of
from governed.policy.paths import PathPattern
from governed.runtime.dry_run.explain import explain_call
from tests.policy.kit import act

TEAMS = {"filesystem": {"read": "teams/${principal.team}/**"}}


def verdict(policy, principal, **arguments):
    return explain_call(Agent("a", tools=[act], policy=policy), "act", arguments, principal=principal).verdict


@pytest.mark.parametrize(
    "name", [None, "", "..", "a/b", "*", "acme/../other", ["acme", "other"], True, "a" * 256, "cafe\u0301"]
)
def test_an_attribute_that_is_not_one_plain_name_fills_nothing_in(name):
    assert values_of(Principal("u", {"team": name}), ["team"]) == {}
    assert not isinstance(name, str) or [*filled(["${principal.team}/**"], {"team": name})] == []


@pytest.mark.parametrize("name", ["acme", 7, "a" * 255, "café"], ids=lambda name: str(name)[:5])
def test_a_principal_is_granted_their_own_folder_in_its_own_case_and_no_other(name):
    found = [verdict(TEAMS, Principal("u", {"team": name}), read=f"teams/{each}/a") for each in (name, "ACME")]
    assert found == ["allow", "deny"]


@pytest.mark.parametrize("principal", [None, Principal("u")])
def test_with_no_such_attribute_only_the_other_grants_stand(principal):
    policy = {"filesystem": {"read": ["teams/${principal.team}/**", "common/**"]}}
    assert [verdict(policy, principal, read=path) for path in ("teams/a", "common/a")] == ["deny", "allow"]


def test_a_layer_that_names_the_principal_for_one_access_says_nothing_of_the_other():
    layers = [{"filesystem": {"read": "**", "write": "**"}}, {"filesystem": {"write": "${principal.tenant}"}}]
    ana = Principal("ana", {"tenant": "other"}, "acme")
    assert [verdict(layers, ana, write=path) for path in ("acme", "acme/a", "other")] == ["allow", "deny", "deny"]
    assert verdict(layers, ana, read="other") == "allow"
    assert verdict(layers, Principal("ana", {"tenant": "other"}), write="other") == "allow"


def test_a_name_is_never_the_home_folder_and_a_grant_keeps_its_anchor():
    policy = {"filesystem": {"read": ["${principal.id}/**", "~/shared/${principal.id}/**"]}}
    found = [verdict(policy, Principal("~"), read=path) for path in ("~/a", "~/shared/~/a")]
    assert found == ["deny", "allow"]


def test_each_variable_stands_as_a_name_of_its_own():
    pattern = PathPattern.parse("${principal.a}/x/${principal.b}", deny=False)
    assert pattern == PathPattern("workspace", ("${principal.a}", "x", "${principal.b}"))


@pytest.mark.parametrize(
    ("filesystem", "words"),
    [({"read": "team-${principal.team}/**"}, "a whole name"), ({"deny": "${principal.team}/**"}, "only a grant")],
)
def test_a_variable_that_cannot_be_filled_in_is_a_build_error(filesystem, words):
    with pytest.raises(BuildError, match=words):
        Agent("a", tools=[act], policy={"filesystem": filesystem})
