"""A small shop for tests. `ORDERS` is its database, and `log` has each lookup and refund that ran."""

import asyncio
from contextlib import asynccontextmanager
from decimal import Decimal

from governed import Agent, Context, Principal, Runtime, ScriptedModel, ToolCall, ToolError, tool

ANA, LEAD = Principal("ana", {"customer_id": "c-9"}, "acme"), Principal("lea", {"role": "lead"}, "acme")
SECRET = "Rue Haute 12"
ORDERS, log = {}, []


def reset():
    log.clear()
    ORDERS.clear()
    for name, customer in (("A", "c-9"), ("B", "c-9"), ("X", "c-8")):
        ORDERS[name] = {"customer": customer, "status": "delivered", "total": 4321.25, "address": SECRET}


@tool(idempotent=True)
async def get_order(order_id: str) -> dict:
    log.append(f"look up {order_id}")
    await asyncio.sleep(0)
    return ORDERS[order_id]


@tool
async def identify(email: str) -> str:
    if "@" not in email:
        raise ToolError("Nobody has that address.")
    return "c-9"


@tool
async def refund(ctx: Context, order_id: str = "A", amount: Decimal = Decimal(1), how: str = "well") -> dict:
    await asyncio.sleep(0.01)
    if how in ("fail", "decline"):
        raise ToolError("The bank said no.", no_effect=how == "decline")
    log.append(f"refund {order_id}")
    if how == "hang":
        await asyncio.Event().wait()
    ORDERS[order_id]["status"] = "refunded"
    return {"checked": [*ctx.looked_up.get("order", ())]}


OWN = {"that": "o.customer == principal.customer_id", "say": "That order is someone else's."}
DELIVERED = 'o.status == "delivered"'
IDENTIFIED = "earlier.identify.exists(c, c.result == principal.customer_id)"
DAILY = {"tools": ["refund"], "per": ["principal.tenant"], "within": "24h", "sum": "args.amount", "max": 100}
ONCE = {"tools": ["refund"], "per": ["principal.tenant", "args.order_id"], "max_calls": 1}


def policy_of(*require, limits=None, record=(), **rule):
    lookups = {"order": {"tool": "get_order", "parameters": ["order_id"], "record": [*record]}}
    rule |= {"let": {"o": "order(args.order_id)"}, "require": [*require]}
    return {"lookups": lookups, "tools": {"refund": rule}, "limits": limits or {}}


def shop(*require, script=(), **policy):
    model = ScriptedModel(script)
    return Agent(
        "shop", model=model, tools=[refund, identify], lookups=[get_order], policy=policy_of(*require, **policy)
    )


def refunding(**arguments):
    return ToolCall("refund", arguments)


@asynccontextmanager
async def guarded(agent, principal=ANA, **options):
    async with Runtime(**options) as runtime, runtime.guard(agent, principal=principal) as guard:
        yield guard


async def verdicts(agent, *calls, **options):
    """Each call is the arguments of a refund. They are made in a new runtime, as after a restart."""
    async with guarded(agent, **options) as guard:
        return [str((await guard.call("refund", each)).verdict) for each in calls]
