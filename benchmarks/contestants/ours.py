"""Governed, always with a path policy, the ledger and the default state store."""

import asyncio
import contextlib
from unittest.mock import patch

from contestants import arguments, granted_folders, notes_read
from governed import Agent, Budget, Ledger, ProviderModel, ReadPath, Runtime, ScriptedModel, ToolCall, tool
from governed.ledger import writer
from governed.ledger.ledger import recorder_of
from governed.ledger.records import record_of
from governed.manifest.manifest import rulebook_of
from governed.policy.business.business_facts import BusinessFacts, LookupKey
from governed.policy.conditions.json_data import data_of
from governed.policy.decide import ALLOW, decide
from governed.policy.facts import CallFacts, PathFact
from governed.policy.paths import Workspace


@tool
async def read_note(path: ReadPath) -> str:
    """Read a note."""
    notes_read.append(None)
    return "note body"


@tool(idempotent=True)
async def describe_note(name: str) -> dict:
    return {"owner": "ana", "status": "final", "size": 120, "language": "en"}


FIVE = ['n.owner == "ana"', 'n.status == "final"', "n.size <= 1000", 'n.language in ["en", "fr"]', 'args.path != ""']
BUSINESS = {
    "lookups": {"note": {"tool": "describe_note", "parameters": ["name"]}},
    "tools": {"read_note": {"let": {"n": "note(args.path)"}, "require": FIVE}},
    "limits": {"reads": {"tools": ["read_note"], "within": "24h", "max_calls": 1_000_000}},
}


@contextlib.asynccontextmanager
async def agent(calls, url=None, sync="always", rules=10, business=False):
    script = [*(ToolCall("read_note", arguments(number)) for number in range(calls)), "done"]
    model = ProviderModel("openai", "m", base_url=url) if url else ScriptedModel(script)
    read = ["notes/**", *(f"{folder}**" for folder in granted_folders(rules - 2))]
    policy = {"filesystem": {"read": read, "deny": [".env"]}}
    policy, lookups = (policy | BUSINESS, [describe_note]) if business else (policy, [])
    built = Agent(
        "reader", model=model, policy=policy, tools=[read_note], lookups=lookups, budget=Budget(max_steps=None)
    )
    async with Runtime(ledger=Ledger("ledger", sync=sync)) as runtime:

        async def run():
            return (await runtime.run(built, "go")).output

        yield run


async def flushes(calls, at_once):
    async with agent(calls) as run:
        with patch.object(writer, "sync_data", wraps=writer.sync_data) as counted:
            await asyncio.gather(*(run() for _ in range(at_once)))
    return counted.call_count


def decider(folders):
    policy = {"filesystem": {"read": [f"{folder}**" for folder in folders]}}
    rules = rulebook_of(Agent("reader", policy=policy, tools=[read_note]).manifest()).rules("default", "read_note")
    site = Workspace("/srv/app", "/home/app", ["/srv/app/.governed/state"])
    return lambda path: decide(rules, CallFacts(site, (PathFact("path", "read", path, path),))).verdict is ALLOW


@tool(idempotent=True)
def get_order(order_id: str) -> dict: ...
@tool
def refund(order_id: str, amount: int, currency: str) -> str: ...


def judge(order):
    """Each decision turns the arguments and the order into facts, as cedarpy turns them into its own."""
    five = ["o.customer == principal.customer_id", 'o.status == "delivered"', "args.amount <= o.total"]
    five += ["args.amount <= 1000", 'args.currency in ["EUR", "USD"]']
    policy = {
        "lookups": {"order": {"tool": "get_order", "parameters": ["order_id"]}},
        "tools": {"refund": {"let": {"o": "order(args.order_id)"}, "require": five}},
    }
    shop = Agent("shop", policy=policy, tools=[refund], lookups=[get_order])
    rules, site = rulebook_of(shop.manifest()).rules("default", "refund"), Workspace("/srv/app", "/home/app", [])
    key, principal = LookupKey("get_order", '{"order_id":"A"}'), {"customer_id": "c-9"}

    def allows(call):
        known = BusinessFacts(now=0, arguments=data_of(call), principal=principal, looked_up={key: data_of(order)})
        return decide(rules, CallFacts(site, business=known)).verdict is ALLOW

    return allows


def appender():
    """Copies of a real decision."""

    async def one_call():
        async with agent(1, sync="os") as run:
            await run()

    asyncio.run(one_call())
    ledger = Ledger("ledger", sync="os")
    decided = next(entry for entry in ledger.entries() if entry["type"] == "tool.decided")
    recorder, record = recorder_of(ledger), record_of(decided)
    return lambda number: recorder.write(record)
