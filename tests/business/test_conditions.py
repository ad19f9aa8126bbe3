"""What a condition sees, what it tells, and how a slip in one is reported."""

import json
import subprocess
import sys

import pytest

from governed import Agent, BuildError, Principal, ReadPath, Runtime, limits, tool
from governed.audit import audit
from tests.business.store_front import ANA, DELIVERED, ORDERS, OWN, SECRET, guarded, log, refunding, shop, verdicts
from tests.integrations.mcp import kit as mcp
from tests.kit import LEDGER, ROOT, call, cli, entries, write
from tests.ledger.kit import files_holding

AGENT = """
version: 1
name: shop
tools: ["tests.business.store_front:refund"]
policy:
  lookups:
    order: {tool: "tests.business.store_front:get_order", parameters: [order_id]}
  tools:
    refund:
      require:
        - that: %s
"""


async def test_a_denial_names_its_clause_and_says_what_its_author_wrote():
    async with guarded(shop(OWN, DELIVERED)) as guard:
        theirs, mine, again = [await guard.call("refund", {"order_id": name}) for name in "XAA"]
    assert (theirs.rule, theirs.reason) == ("tools.refund.require[0]", "That order is someone else's.")
    assert mine.output == {"checked": ["A"]}
    assert (again.rule, again.reason) == ("tools.refund.require[1]", f"refund requires that {DELIVERED}.")


async def test_a_lookup_is_made_once_a_decision_and_only_when_needed():
    agent = shop("args.amount < 5", OWN, DELIVERED, "order(args.order_id).total > 0")
    assert await verdicts(agent, {"amount": 9}, {}) == ["deny", "allow"]
    assert log == ["look up A", "refund A"]


@pytest.mark.parametrize(
    ("that", "order"),
    [
        ("o.missing == 1", "A"),
        ("o.address > 1", "A"),
        ("o.address", "A"),
        ("int(o.address) > 0", "A"),
        (DELIVERED, "?"),
    ],
)
async def test_an_error_denies_even_where_a_failure_would_ask_and_tells_nothing_of_the_record(that, order):
    script = [refunding(order_id=order), lambda request: request.messages[-1].text]
    async with Runtime() as runtime:
        result = await runtime.run(shop({"that": that, "otherwise": "ask"}, script=script), "Go", principal=ANA)
    assert "couldn't be checked" in result.output and SECRET not in result.output
    assert entries("tool.decided")[0]["verdict"] == "deny" and audit(LEDGER).findings == []


async def test_a_looked_up_value_is_sealed_unless_its_lookup_records_it():
    await verdicts(shop(OWN, DELIVERED, "args.amount <= o.total", record=["status"]), {})
    assert [files_holding(text, LEDGER) for text in (SECRET, "4321.25", "c-8")] == [[], [], []]
    assert entries("lookup.finished")[0]["clear"] == '{"status":"delivered"}'


async def test_work_and_lookups_are_bounded_by_named_limits():
    ORDERS["A"]["lines"] = list(range(limits.LOOKUPS + 1))
    ORDERS.update({str(number): {"total": 1} for number in ORDERS["A"]["lines"]})
    endless = "o.lines.all(a, o.lines.all(b, o.lines.all(c, a + b + c >= 0)))"
    for that, limit in ((endless, "CONDITION_STEPS"), ("o.lines.all(n, order(string(n)).total > 0)", "LOOKUPS")):
        async with guarded(shop(that)) as guard:
            assert limit in (await guard.call("refund")).reason


async def test_a_lookup_is_held_to_the_path_rules():
    @tool(idempotent=True)
    def peek(path: ReadPath) -> str:
        return "yes"

    @tool
    def publish(name: str) -> str:
        return "done"

    policy = {"filesystem": {"read": "notes/**"}, "lookups": {"seen": {"tool": "peek", "parameters": ["path"]}}}
    policy["tools"] = {"publish": {"require": ['seen(args.name) == "yes"']}}
    async with guarded(Agent("a", tools=[publish], lookups=[peek], policy=policy)) as guard:
        assert [(await guard.call("publish", {"name": name})).ok for name in ("notes/a", ".env")] == [True, False]
        assert (await guard.call("peek", {"path": "notes/a"})).verdict == "deny"


async def test_an_mcp_tool_has_conditions_and_limits_and_serves_as_a_lookup():
    policy = {
        "lookups": {"note": {"tool": "u_read", "parameters": ["path"]}},
        "tools": {"u_echo": {"require": ['args.text == note("notes/a.md") && args.times == 1']}},
        "limits": {"once": {"tools": ["u_echo"], "max_calls": 1}},
    }
    async with mcp.guarded(policy, {"idempotent": ["read"]}) as guard:
        rules = [(await guard.call("u_echo", {"text": text})).rule for text in ("Bye", "Hello", "Hello")]
    assert (rules[0], rules[2]) == ("tools.u_echo.require[0]", "limits.once")
    assert [entry["verdict"] for entry in entries("tool.decided")] == ["deny", "allow", "deny"]
    assert audit(LEDGER).findings == []


@pytest.mark.parametrize(("team", "verdict"), [("acme", "allow"), ("*", "deny")])
async def test_the_guard_and_the_audit_fill_in_the_principals_attribute(team, verdict):
    write({"teams/acme/a.md": "Hello"})
    policy = {"filesystem": {"read": "teams/${principal.team}/**"}}
    outcome = await call(
        "read_file", {"path": "teams/acme/a.md"}, policy=policy, principal=Principal("u", {"team": team})
    )
    assert (outcome.verdict, audit(LEDGER).findings) == (verdict, [])


@pytest.mark.parametrize(
    ("that", "says"),
    [
        ("args.amuont < 5", "`amount`"),
        ("ordr(args.order_id).total > 0", "`order`"),
        ("principle.id == 'a'", "`principal`"),
        ("size(earlier.refnd) == 0", "`refund`"),
        ("args.amount > 1 and args.amount < 5", "CEL writes `&&`"),
        ("args.order_id = 'A'", "write `==`"),
        ("size(args.order_id) > 'five'", "number and text"),
        ("now - duration('3 days') < now", "duration"),
        ("args.amount + 1", "true or false"),
    ],
)
def test_a_slip_is_a_build_error_at_its_place(that, says):
    write({"agent.yaml": AGENT % that})
    with pytest.raises(BuildError) as raised:
        Agent.load("agent.yaml").manifest()
    assert "agent.yaml:10" in str(raised.value) and says in str(raised.value)


def test_explain_takes_what_is_given_and_says_what_it_lacks():
    write({"agent.yaml": AGENT % 'order(args.order_id).status == "delivered"'})
    explain = ["policy", "explain", "agent.yaml", "refund", "{}"]
    assert 'needs order("A")' in cli(*explain).stderr
    for status, code in (("delivered", 0), ("pending", 1)):
        assert cli(*explain, "--given", json.dumps({"lookups": {"order": {"status": status}}})).exit_code == code
    assert log == []


def test_the_shops_examples_pass_and_lint_finds_nothing():
    agent = ROOT / "examples/shop/agent.yaml"
    assert [cli("policy", command, agent).exit_code for command in ("test", "lint")] == [0, 0]


def test_an_agent_with_no_business_rule_imports_neither_cel_nor_the_solver():
    script = """
import sys
from governed import Agent, Runtime, ScriptedModel, ToolCall
from governed.review import compare

model = ScriptedModel([ToolCall("list_directory", {"path": "."}), "ok"])
old, new = (Agent("a", model=model, tools=["list_directory"], policy={"filesystem": {"read": it}}) for it in "a*")
with Runtime() as runtime:
    print(runtime.run_sync(new, "Go").output, compare(old.manifest(), new.manifest()).widened)
print([name for name in ("cel_expr_python", "z3") if name in sys.modules])
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "ok True\n[]\n"
