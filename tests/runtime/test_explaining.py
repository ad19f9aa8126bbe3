"""`policy explain` and `policy test` on agents that have children."""

import pytest

from governed import Agent, ScriptedModel, ToolCall
from governed.errors import InputError
from governed.orchestration import pipeline
from governed.runtime.dry_run.explain import explain_call
from governed.runtime.dry_run.policy_tests import try_examples
from tests.kit import entries, run

ABOVE = {
    "filesystem": {"deny": ["notes/secret"]},
    "flows": [{"after": "private", "effects": ["write"], "then": "deny"}],
    "examples": [{"tool": "read_file", "arguments": {"path": "notes/secret"}, "expect": "deny"}],
}


def member(name, tool, *script, **policy):
    grants = {"filesystem": {"read": ["notes/**"], "write": ["out/**"]}}
    return Agent(name, model=ScriptedModel([*script, "Done."]), tools=[tool], policy=grants | policy)


def chain(*script):
    reader = member("reader", "read_file", *script, labels={"private": {"paths": ["notes/customers"]}})
    return pipeline(reader, member("writer", "write_file"), policy=ABOVE)


@pytest.mark.parametrize(("path", "verdict"), [("notes/a", "allow"), ("notes/secret", "deny"), ("other", "deny")])
async def test_a_members_call_is_explained_as_the_guard_decides_it(path, verdict):
    agent = chain(ToolCall("read_file", {"path": path}))
    decision = explain_call(agent, "read_file", {"path": path})
    await run(agent)
    [entry] = entries("tool.decided")
    assert (decision.verdict, decision.rule) == (entry["verdict"], entry["rule"]) and decision.verdict == verdict


def test_a_label_that_one_member_gives_can_be_tried_on_another():
    arguments = {"path": "out/a", "content": ""}
    assert explain_call(chain(), "write_file", arguments).verdict == "allow"
    assert explain_call(chain(), "write_file", arguments, labels=["private"]).rule == "flows.private write"


def test_when_several_members_have_the_tool_one_must_be_named():
    agent = member("a", "read_file") >> member("b", "read_file", filesystem={"read": []})
    with pytest.raises(InputError, match="a/default, b/default"):
        explain_call(agent, "read_file", {"path": "notes/a"})
    verdicts = [explain_call(agent, "read_file", {"path": "notes/a"}, skill=f"{n}/default").verdict for n in "ab"]
    assert verdicts == ["allow", "deny"]
    with pytest.raises(InputError, match="Did you mean `b/default`"):
        explain_call(agent, "read_file", {"path": "notes/a"}, skill="b/defalt")


def test_a_compositions_examples_may_name_its_members_tools():
    assert [(each.passed, each.decision.rule) for each in try_examples(chain(), ".")] == [
        (True, "filesystem.deny notes/secret")
    ]
