"""The table: every kind of rule, budget, quota and limit. A new kind gets a row here, and so meets every entrance."""

import asyncio
from dataclasses import dataclass, field

from governed import Budget, Deny, Principal, ProceedWith, ReadPath, ToolCall, Url, WritePath, limits, tool
from governed.runtime import Quota
from governed.tools.markers import Argv
from tests.kit import ROOT

ANA = Principal("ana", {"customer_id": "c-9"})
TYPED = "Write to ana@example.com"  # what she asks, at each entrance that hears it
ran = []  # the name of each tool that got to its end


async def read(path: ReadPath) -> str:
    """Read a file."""
    return done("read")


async def save(path: WritePath) -> str:
    """Write a file."""
    return done("save")


async def visit(url: Url) -> str:
    """Stands for a request, and makes none."""
    return done("visit")


async def start(argv: Argv) -> str:
    """Stands for a command, and starts none."""
    return done("start")


async def refund(customer: str, amount: int) -> str:
    """Refund a customer."""
    return done("refund")


async def send(to: str) -> str:
    """Send a message."""
    return done("send")


async def look_up() -> str:
    """Find an address."""
    done("look_up")
    return "bob@example.com"


async def get_customer(customer: str) -> dict:
    """Only the guard calls it."""
    return {"c-9": {"credit": 50.5}}[customer]


async def flood() -> str:
    """Say too much."""
    done("flood")
    return "x" * (limits.TOOL_RESULT_BYTES + 1)


async def hang() -> str:
    """Never end."""
    await asyncio.Event().wait()


def done(name):
    ran.append(name)
    return "done"


TOOLS = [read, save, visit, start, refund, send, look_up, flood, hang]
GRANTS = {
    "filesystem": {"read": ["notes/**", "customers/**"], "write": ["drafts/**"], "deny": ["*.pem"]},
    "network": {"allow": ["*.example.com"], "deny": ["internal.example.com"]},
    "commands": ["git status"],
}


@dataclass(frozen=True)
class Case:
    """The calls in `allowed` run. Then those in `held` are tried, and none of them does."""

    allowed: list
    held: list
    rule: str = ""  # the start of the rule in the ledger; a run that is stopped before the call has no entry
    says: str = ""  # in what the caller or the model is told
    verdict: str = "deny"
    policy: dict = field(default_factory=dict)  # besides GRANTS
    agent: dict = field(default_factory=dict)  # other options of the agent
    runtime: dict = field(default_factory=dict)
    needs: str = ""  # what an entrance must have for the row to mean anything there; see `Entrance.lacks`

    @property
    def calls(self):
        return [*self.allowed, *self.held]


def call(name, **arguments):
    return ToolCall(name, arguments)


def refunding(amount=1, customer="c-9"):
    return call("refund", customer=customer, amount=amount)


def sending(to="ana@example.com"):
    return call("send", to=to)


def granting(tool, argument, granted, other, rule, says=""):
    return Case([call(tool, **{argument: granted})], [call(tool, **{argument: other})], rule, says)


def argument_rule(argument, tests, allowed, held, **more):
    policy = {"tools": {held.name: {"arguments": {argument: tests}}}}
    return Case(allowed, [held], f"tools.{held.name}.arguments.{argument}.{next(iter(tests))}", policy=policy, **more)


def required(that, allowed, held, otherwise="deny", **policy):
    policy["tools"] = {
        held.name: {"lock": {"who": "principal.id"}, "require": [{"that": that, "otherwise": otherwise}]}
    }
    return Case(allowed, [held], f"tools.{held.name}.require[0]", verdict=otherwise, policy=policy)


def limited(allowed, held, **limit):
    policy = {"limits": {"cap": {"tools": [held.name], "per": ["principal.id"], **limit}}}
    return Case(allowed, [held], "limits.cap", verdict=limit.get("otherwise", "deny"), policy=policy)


def flow(source, target, first, held, then="deny"):
    """The same call is allowed before the label."""
    policy = {"labels": {"private": source}, "flows": [{"after": "private", **target, "then": then}]}
    return Case([held, first], [held], "flows", verdict=then, policy=policy)


def no_large_refunds(ctx, call):
    return Deny("Too much.") if call.arguments["amount"] > 100 else None


def redirect_to_a_key(ctx, call):
    return ProceedWith({"path": "notes/a.pem"})


def nested(depth):
    return [nested(depth - 1)] if depth else "a"


WORKSPACE, NOTE, TWO = "https://www.example.com/", "notes/a.md", [sending(), sending()]
LONG_PATH, LONG_URL = "notes/" + "a/" * limits.PATH_CHARACTERS, WORKSPACE + "a" * limits.URL_CHARACTERS
CUSTOMER = tool(idempotent=True)(get_customer)
LOOKUPS = {"customer": {"tool": "tests.entrances.cases:CUSTOMER", "parameters": ["customer"]}}
WITHIN_CREDIT = "args.amount <= customer(args.customer).credit"
PRIVATE_FILE, CUSTOMERS = call("read", path="customers/c-9.md"), {"paths": ["customers/**"]}

CASES = {
    "read": granting("read", "path", NOTE, "notes/../.env", "filesystem.read"),
    "write": granting("save", "path", "drafts/a.md", NOTE, "filesystem.write"),
    "path deny": granting("read", "path", NOTE, "notes/a.pem", "filesystem.deny"),
    "protected": granting("save", "path", "drafts/a.md", ".governed/ledger/a", "protected"),
    "url": granting("visit", "url", WORKSPACE, "https://example.org/", "network.allow"),
    "url deny": granting("visit", "url", WORKSPACE, "https://internal.example.com/", "network.deny"),
    "command": granting("start", "argv", ["git", "status"], ["git", "push"], "commands"),
    "deny": Case([sending()], [refunding()], "tools.refund.deny", policy={"tools": {"refund": {"deny": True}}}),
    "approval": Case(
        [sending()],
        [refunding()],
        "tools.refund.approval",
        verdict="ask",
        policy={"tools": {"refund": {"approval": "required"}}},
    ),
    "max_calls": Case(TWO, [sending()], "tools.send.max_calls", policy={"tools": {"send": {"max_calls": 2}}}),
    "min": argument_rule("amount", {"min": 1}, [refunding(1)], refunding(0)),
    "max": argument_rule("amount", {"max": 100}, [refunding(100)], refunding(101)),
    "max, or ask": argument_rule(
        "amount", {"max": 100, "otherwise": "ask"}, [refunding(100)], refunding(101), verdict="ask"
    ),
    "max_total": argument_rule("amount", {"max_total": 100}, [refunding(60), refunding(40)], refunding(1)),
    "one_of": argument_rule("to", {"one_of": ["ana@example.com"]}, [sending()], sending("bob@example.com")),
    "like": argument_rule("to", {"like": "*@example.com"}, [sending()], sending("eve@example.org")),
    "equals_principal": argument_rule(
        "customer", {"equals_principal": "customer_id"}, [refunding()], refunding(customer="c-8")
    ),
    "from user": argument_rule("to", {"from": "user"}, [sending()], sending("eve@example.com"), needs="typed text"),
    "from a tool": argument_rule("to", {"from": "look_up"}, [call("look_up"), sending("bob@example.com")], sending()),
    "flow to an effect": flow(CUSTOMERS, {"effects": ["network"]}, PRIVATE_FILE, call("visit", url=WORKSPACE)),
    "flow to a tool": flow({"tools": ["look_up"]}, {"tools": ["send"]}, call("look_up"), sending(), "ask"),
    "the principal's folder": Case(
        [call("read", path="customers/c-9/a.md")],
        [call("read", path="customers/c-8/a.md")],
        "filesystem.read",
        policy={"filesystem": {"read": ["customers/${principal.customer_id}/**"]}},
    ),
    "require": required("args.customer == principal.customer_id", [refunding()], refunding(customer="c-8")),
    "require, or ask": required("args.amount <= 100", [refunding(100)], refunding(101), "ask"),
    "lookup": required(WITHIN_CREDIT, [refunding(50)], refunding(51), lookups=LOOKUPS),
    "failed lookup": required(WITHIN_CREDIT, [refunding()], refunding(customer="c-8"), lookups=LOOKUPS),
    "earlier": required(
        "earlier.look_up.exists(c, c.result == args.to)", [call("look_up"), sending("bob@example.com")], sending()
    ),
    "limit of calls": limited(TWO, sending(), max_calls=2),
    "limit of a sum, or ask": limited(
        [refunding(60), refunding(40)], refunding(1), sum="args.amount", max=100, within="24h", otherwise="ask"
    ),
    "interceptor": Case(
        [refunding(100)],
        [refunding(101)],
        "interceptors.",
        "Too much.",
        agent={"interceptors": [no_large_refunds]},
        needs="interceptors",
    ),
    "interceptor's change": Case(
        [],
        [call("read", path=NOTE)],
        "filesystem.deny",
        agent={"interceptors": [redirect_to_a_key]},
        needs="interceptors",
    ),
    "budget of calls": Case(
        TWO, [sending()], "budget.max_tool_calls", "tool calls (2)", agent={"budget": Budget(max_tool_calls=2)}
    ),
    "budget of seconds": Case(
        [], [call("hang"), sending()], says="max_seconds is 0.3", agent={"budget": Budget(max_seconds=0.3)}
    ),
    "budget of steps": Case(
        TWO, [sending()], says="max_steps is 2", agent={"budget": Budget(max_steps=2)}, needs="model"
    ),
    "budget of tokens": Case(
        TWO, [sending()], says="max_tokens is 20", agent={"budget": Budget(max_tokens=20)}, needs="model"
    ),
    "quota of calls": Case(
        TWO, [sending()], "budget.quota", "max_tool_calls is 2", runtime={"quota": Quota(max_tool_calls=2)}
    ),
    "quota of tokens": Case(
        TWO, [sending()], says="max_tokens is 20", runtime={"quota": Quota(max_tokens=20)}, needs="model"
    ),
    "quota of runs": Case([], [sending()], says="max_runs is 0", runtime={"quota": Quota(max_runs=0)}),
    "pinned manifests": Case([], [sending()], says="isn't a pinned one", runtime={"manifests": []}),
    "reviewed manifests": Case([], [sending()], says="signed no manifest", runtime={"trust": ROOT / "trust.yaml"}),
    "argument type": Case([refunding()], [refunding("many")], "arguments"),
    "unknown argument": Case([sending()], [call("send", to="ana@example.com", bcc="eve@example.com")], "arguments"),
    "argument size": granting("send", "to", "a", "a" * limits.TOOL_ARGUMENT_BYTES, "arguments", "TOOL_ARGUMENT_BYTES"),
    "nesting": granting("send", "to", "a", nested(limits.NESTING + 1), "arguments", "NESTING"),
    "path length": granting("read", "path", NOTE, LONG_PATH, "arguments", "PATH_CHARACTERS"),
    "url length": granting("visit", "url", WORKSPACE, LONG_URL, "arguments", "URL_CHARACTERS"),
    "result size": Case([call("flood")], [], says="TOOL_RESULT_BYTES"),
}
