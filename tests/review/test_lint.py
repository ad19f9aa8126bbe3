import json

import pytest

from governed import Agent, Budget, ScriptedModel, tool
from governed.review.lint.risks import risks
from tests.kit import cli, write
from tests.review.kit import agent, files, hosts, start


@tool
def export(output_dir: str, callbackUrl: str, profile: str, files: int) -> str:
    """Export."""


def found(policy, tools=("read_file",), **options):
    return [(risk.check, risk.where) for risk in risks(agent(policy, tools, **options).manifest())]


@pytest.mark.parametrize(
    ("policy", "tools", "check", "where"),
    [
        (files(write=["out/**"]), ["read_file"], "dead-grant", "filesystem.write out/**"),
        (files(["keys/*.pem"], ["*.pem"]), ["read_file"], "dead-grant", "filesystem.read keys/*.pem"),
        (hosts(["a.h.test"], ["*.h.test"]), ["fetch"], "dead-grant", "network.allow a.h.test"),
        (files(["**"]), ["read_file"], "broad-grant", "filesystem.read **"),
        (files(["~/"]), ["read_file"], "broad-grant", "filesystem.read ~/"),
        (hosts(["*.com"]), ["fetch"], "broad-grant", "network.allow *.com"),
        ({"commands": ["sh -c *", "git status"]}, [start], "broad-grant", "commands sh -c *"),
    ],
)
def test_a_dead_or_broad_grant_is_found(policy, tools, check, where):
    assert found(policy, tools) == [(check, where)]


def test_a_skills_grant_outside_the_agents_is_dead():
    assert found(files(["a/**"]), narrowing=files(["a/**", "b/**"])) == [("dead-grant", "filesystem.read b/**")]


def test_an_unmarked_path_or_url_is_found_until_it_is_settled():
    assert {where.rpartition(".")[2] for _, where in found({}, [export])} == {"output_dir", "callbackUrl"}
    marks = {"output_dir": {"is": "write_path"}, "callbackUrl": {"is": "text"}}
    assert found({"tools": {"export": {"arguments": marks}}}, [export]) == []


def test_private_data_untrusted_input_and_a_way_out_need_a_flow():
    policy, tools = files(["customers/**"]) | hosts(["h.test"]), ["read_file", "fetch"]
    assert found(policy, tools) == [("leak", "skills.answer.tools fetch")]
    policy |= {"labels": {"private": {"paths": ["customers"]}}}
    assert found(policy | {"flows": [{"after": "private", "effects": ["network"], "then": "deny"}]}, tools) == []
    assert found(policy | {"flows": [{"after": "private", "effects": ["write"], "then": "deny"}]}, tools) != []


def test_the_command_finds_a_folder_granted_without_its_contents():
    write({"agent.yaml": "version: 1\nname: a\ntools: read_file\npolicy:\n  filesystem: {read: notes}", "notes/a": ""})
    done = cli("policy", "lint", "agent.yaml", "--json")
    [risk] = json.loads(done.stdout)
    assert (done.exit_code, risk["check"], risk["place"]) == (1, "folder-grant", "agent.yaml:5")
    assert cli("policy", "lint", "agent.yaml", "--ignore", "folder-grant").exit_code == 0
    assert cli("policy", "lint", "agent.yaml", "--ignore", "folder-grants").exit_code == 2


def test_a_budget_that_drops_the_default_cap_on_calls_is_found_unless_a_parent_has_one():
    def uncapped(name, tools, budget):
        built = Agent(name, model=ScriptedModel(["ok"]), tools=tools, budget=budget)
        return built, [risk.where for risk in risks(built.manifest()) if risk.check == "uncapped-calls"]

    child, found = uncapped("child", ["read_file"], Budget(max_tokens=1_000))
    assert found == ["budget"] and child.manifest().to_dict()["budget"] == {"max_steps": 25, "max_tokens": 1_000}
    assert uncapped("a", ["read_file"], Budget(max_tokens=1_000, max_tool_calls=9))[1] == []
    assert uncapped("a", [child.as_tool("Reads.")], None)[1] == []
    assert uncapped("a", [child.as_tool("Reads.")], Budget())[1] == ["budget", "children.child.budget"]
