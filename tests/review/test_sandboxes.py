"""The gate, the ceiling and lint, on tools whose process has all that the layers grant."""

import pytest

from governed import tool
from governed.review import compare
from governed.review.lint.risks import risks
from governed.review.render.inspection import as_text
from tests.kit import cli, write
from tests.review.kit import agent, files, hosts, save, widenings

FLOW = {"after": "private", "effects": ["network", "write", "command"], "then": "deny"}
POLICY = {
    **files(["src/**", "customers/**"], [".env", "src/private/**"], ["out/**"]),
    **hosts(["api.example.com"]),
    "commands": ["git status"],
    "labels": {"private": {"paths": ["customers/**"]}},
    "flows": [FLOW],
}
OPT_OUT = {"unsafe_unconfined": True}


def coder(sandbox=None, **sections):
    return agent(POLICY | sections, ["run_command"], sandbox=sandbox)


def count(text: str) -> int:
    return len(text)


@pytest.mark.parametrize(
    ("change", "where"),
    [
        ({"sandbox": OPT_OUT}, "tools.run_command.sandbox.unsafe_unconfined"),
        ({"sandbox": {"system": ["/opt/node"]}}, "tools.run_command.sandbox.system"),
        ({"sandbox": {"memory_mib": 4096}}, "tools.run_command.sandbox.memory_mib"),
        ({"sandbox": {"timeout": 900}}, "tools.run_command.timeout"),
        ({"commands": ["git **"]}, "commands git **"),
        ({"environment": ["TOKEN"]}, "environment TOKEN"),
        (files(["**"], [".env", "src/private/**"], ["out/**"]), "filesystem.read **"),
        (files(["src/**", "customers/**"], ["src/private/**"], ["out/**"]), "filesystem.deny .env"),
        (hosts(["api.example.com", "b.example.com"]), "network.allow b.example.com"),
        ({"labels": {"private": {"paths": ["customers/new/**"]}}}, "labels.private.paths customers/**"),
        ({"flows": [FLOW | {"effects": ["write", "command"]}]}, "flows.private network"),
        ({"flows": [FLOW | {"effects": ["network", "command"]}]}, "flows.private write"),
        ({"flows": [FLOW | {"effects": ["network", "write"]}]}, "flows.private command"),
        ({"flows": [FLOW | {"then": "ask"}]}, "flows.private network"),
    ],
)
def test_each_way_of_giving_a_command_more_widens_and_going_back_does_not(change, where):
    assert where in [each.where for each in widenings(coder(), coder(**change))]
    assert widenings(coder(**change), coder()) == []


def test_sandboxing_a_function_narrows_and_its_description_stays_neutral():
    plain, boxed, reworded = (
        agent(tools=[tool(count, **options)])
        for options in ({}, {"sandbox": True}, {"sandbox": True, "description": "Count."})
    )
    assert {each.effect for each in compare(plain.manifest(), boxed.manifest()).changes} == {"narrows"}
    assert widenings(boxed, plain) and not widenings(boxed, reworded)


def test_the_manifest_names_the_system_folders_and_the_rules_that_hold_only_from_the_start():
    terms = coder().manifest().to_dict()["tools"]["run_command"]["sandbox"]
    assert "/usr" in terms["system"] and terms["held_at_start"] == ["filesystem.deny .env"]
    assert "/usr" in as_text(coder().manifest()) and "no sandbox" in as_text(coder(OPT_OUT).manifest())


def test_a_changed_deny_is_told_once_and_not_again_for_each_sandboxed_tool():
    fewer = coder(**files(["src/**", "customers/**"], ["src/private/**"], ["out/**"]))
    changes = compare(coder().manifest(), fewer.manifest()).changes
    assert {each.effect for each in changes} == {"widens"}


@pytest.mark.parametrize(
    ("sandbox", "why"), [(OPT_OUT, "no sandbox"), ({"system": ["/home"]}, "system folder /home"), (None, "")]
)
def test_no_setting_takes_a_command_past_a_ceiling(sandbox, why):
    write({"ceiling.yaml": "version: 1\ncommands: [git status]\n", "trust.yaml": "version: 1\nceiling: ceiling.yaml\n"})
    save("m.json", agent({"commands": ["git status"]}, ["run_command"], sandbox=sandbox))
    result = cli("manifest", "diff", "m.json", "m.json", "--trust", "trust.yaml")
    assert result.exit_code == bool(why) and why in result.stdout


@pytest.mark.parametrize(
    ("change", "checks"),
    [
        ({}, []),
        ({"sandbox": OPT_OUT}, ["unconfined"]),
        ({"commands": ["sh -c *"]}, ["broad-grant"]),
        ({"flows": [FLOW | {"effects": ["command"]}]}, ["leak"]),  # the first command could still read and send
    ],
)
def test_lint_knows_what_a_command_can_do(change, checks):
    assert [risk.check for risk in risks(coder(**change).manifest())] == checks
