from decimal import Decimal

import pytest
from pydantic import BaseModel

import governed
from governed import Agent, BuildError, Policy, Principal, ReadPath, Runtime, ScriptedModel, Skill, ToolCall, Url, tool
from tests.kit import call, entries, write


class Line(BaseModel):
    sku: str
    count: int = 1


@tool
async def order(
    amount: Decimal = Decimal(1), weight: float = 1, to: str = "", copies: list[str] = (), lines: list[Line] = ()
) -> str:
    return to


@tool
async def read(path: ReadPath) -> str:
    return "ann@example.com"


@tool
async def send(url: Url) -> str:
    return "sent"


def rules(**arguments):
    return {"tools": {"order": {"arguments": arguments}}}


async def verdicts(policy, *calls, **options):
    agent = Agent("a", tools=[order, read, send], policy=policy)
    async with Runtime() as runtime, runtime.guard(agent, **options) as guard:
        return [(await guard.call(*(each if isinstance(each, tuple) else ("order", each)))).verdict for each in calls]


async def in_one_step(policy, calls):
    await governed.run(Agent("a", model=ScriptedModel([calls, "ok"]), tools=[order, read, send], policy=policy), "go")
    return [entry["verdict"] for entry in entries("tool.decided")]


@pytest.mark.parametrize(
    ("argument", "rule", "allowed", "denied"),
    [
        ("amount", {"min": 0, "max": 100}, [0, "100", "1e2", 99.5], ["100.000000000000001", -1, "NaN", "Infinity"]),
        ("weight", {"max": 0.1}, [0.1], [0.10000001, float("nan"), "nan", "-inf"]),
        ("to", {"like": "*@example.com"}, ["x@example.com"], ["x@other.test,y@example.com", "a b@example.com"]),
        ("to", {"like": "*@example.com"}, [], ["x@example.com\n", "<x@other.test>@example.com", "x@example.com.test"]),
        ("to", {"one_of": ["EUR", "010"]}, ["EUR", "010"], ["eur", "10", ""]),
        ("copies", {"like": "*@example.com"}, [["a@example.com"]], [[], ["a@example.com", "b@other.test"]]),
    ],
)
async def test_a_rule_tests_the_value_that_the_executor_will_get(argument, rule, allowed, denied):
    found = await verdicts(rules(**{argument: rule}), *({argument: value} for value in allowed + denied))
    assert found == ["allow"] * len(allowed) + ["deny"] * len(denied)
    assert [entry["verdict"] for entry in entries("tool.decided")] == found


async def test_rules_see_defaults_and_nested_fields():
    policy = rules(**{"lines.count": {"min": 2}})
    lines = [{"sku": "a", "count": 2}], [{"sku": "a", "count": 2}, {"sku": "b"}]
    assert await verdicts(policy, *({"lines": each} for each in lines)) == ["allow", "deny"]


async def test_a_total_asks_once_it_is_passed_and_a_negative_amount_does_not_lower_it():
    policy = rules(amount=[{"max": 5000}, {"max": 100, "max_total": 200, "otherwise": "ask"}])
    amounts = [100, 101, 5001, -500, 100, "0.01"]
    expected = ["allow", "ask", "deny", "allow", "allow", "ask"]
    assert await verdicts(policy, *({"amount": amount} for amount in amounts)) == expected


async def test_parallel_calls_are_counted_in_the_models_order():
    found = await in_one_step({"tools": {"order": {"max_calls": 3}}}, [ToolCall("order")] * 5)
    assert found == ["allow"] * 3 + ["deny"] * 2


@pytest.mark.parametrize(
    ("principal", "verdict"),
    [
        (Principal("u", {"id_": "c-9"}), "allow"),
        (Principal("u", {"id_": "c-1"}), "deny"),
        (Principal("u"), "deny"),
        (None, "deny"),
    ],
)
async def test_an_argument_can_be_tied_to_the_principal(principal, verdict):
    assert await verdicts(rules(to={"equals_principal": "id_"}), {"to": "c-9"}, principal=principal) == [verdict]


async def test_from_user_needs_a_whole_token_of_what_the_user_typed():
    calls = [{"to": to} for to in ("bob@example.com", "bob@example.co", "ob@example.com", "")]
    found = await verdicts(rules(to={"from": "user"}), *calls, input="Write to bob@example.com.")
    assert found == ["allow", "deny", "deny", "deny"]


async def test_from_trusts_a_named_tools_result_once_it_has_come():
    policy = rules(to={"from": ["user", "read"]}) | {"filesystem": {"read": ["**"]}}
    mail = {"to": "ann@example.com"}
    assert await verdicts(policy, mail, ("read", {"path": "a"}), mail) == ["deny", "allow", "allow"]


async def test_a_private_read_closes_the_network_within_the_same_step():
    policy = {
        "filesystem": {"read": ["**"]},
        "network": {"allow": ["h.test"]},
        "labels": {"private": {"paths": ["customers/**"]}},
        "flows": [{"after": "private", "effects": ["network"], "then": "deny"}],
    }
    out = ToolCall("send", {"url": "https://h.test"})
    calls = [ToolCall("read", {"path": "notes/a"}), out, ToolCall("read", {"path": "Customers/a"}), out]
    assert await in_one_step(policy, calls) == ["allow", "allow", "allow", "deny"]


async def test_is_marks_an_argument_of_a_tool_that_someone_else_wrote(work):
    policy = rules(to={"is": "read_path"}) | {"filesystem": {"read": ["data/**"]}}
    assert (await call(order, {"to": "data/a"}, policy=policy)).output == (work / "data/a").as_posix()
    assert (await call(order, {"to": "b"}, policy=policy)).verdict == "deny"


async def test_text_is_sealed_in_the_ledger_unless_it_is_listed_under_record():
    policy = {"tools": {"order": {"record": ["copies"], "arguments": {"to": {"like": "x*"}, "amount": {"max": 9}}}}}
    await verdicts(policy, {"to": "hunter2", "copies": ["shown"], "amount": 7, "lines": [{"sku": "hunter2"}]})
    values = entries("tool.decided")[0]["facts"]["values"]
    assert (values["copies"], values["amount"]) == ([{"value": "shown"}], [{"number": 7}])
    assert "hunter2" not in str(entries())


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ({"tools": {"ordr": {"deny": True}}}, "no tool is named `ordr`\nDid you mean `order`"),
        (rules(amuont={"max": 1}), "no argument `amuont`\nDid you mean `amount`"),
        (rules(**{"lines.cuont": {"max": 1}}), "Did you mean `lines.count`"),
        ({"tools": {"order": {"record": ["too"]}}}, "no argument `too`"),
        (rules(to={"from": "usr"}), "neither `user` nor a tool"),
        ({"flows": [{"after": "private", "effects": ["network"], "then": "deny"}]}, "no label is named `private`"),
        ({"labels": {"x": {"tools": ["raed"]}}}, "no tool is named `raed`"),
        ({"tools": {"read": {"arguments": {"path": {"is": "text"}}}}}, "can't undo"),
    ],
)
def test_a_name_that_does_not_exist_is_a_build_error(policy, message):
    with pytest.raises(BuildError, match=message):
        Agent("a", tools=[order, read], policy=policy)


async def test_a_name_with_a_star_may_match_nothing_or_many():
    policy = {"tools": {"nothing*": {"arguments": {"x": {"max": 1}}}, "or*": {"deny": True}}}
    assert await verdicts(policy, {}) == ["deny"]


async def test_every_layer_must_allow_and_a_narrowing_layer_cannot_grant():
    def reads(*patterns):
        return {"filesystem": {"read": patterns}}

    own = tool(read.run, policy=reads("*/1/**", "*/2/**"))
    skill = Skill("s", tools=[own], policy=[reads("a/**", "c/**"), {"network": {"allow": []}}])
    agent = Agent("a", skills=[skill], policy=[reads("a/**", "b/**"), {"filesystem": {"deny": ["a/2/**"]}}])
    async with Runtime() as runtime, runtime.guard(agent) as guard:
        found = [(await guard.call("read", {"path": path})).verdict for path in ("a/1", "a/2", "a/3", "b/1", "c/1")]
    assert found == ["allow", "deny", "deny", "deny", "deny"]


async def test_a_denial_tells_the_developer_the_rule_the_file_and_what_to_add():
    write({"policy.yaml": "version: 1\nfilesystem:\n  read: [notes/**]\n"})
    outcome = await call(read, {"path": "data/a"}, policy=Policy.load("policy.yaml"))
    assert outcome.advice == 'To allow it, add "data/a" to filesystem.read in policy.yaml:3.'
