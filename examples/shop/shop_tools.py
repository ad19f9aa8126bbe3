"""A shop's tools, which do as they are told and check nothing. `policy.yaml` holds the rules.

They work on the run's `deps`, or else on the small invented database beside this file.
"""

import json
from pathlib import Path
from typing import Any

from governed import Context, ToolError, tool

Record = dict[str, Any]

SAMPLE: Record = json.loads(Path(__file__).with_name("database.json").read_text())
reads = tool(idempotent=True)
changes = tool(risk="high")


def table(ctx: Context, name: str) -> dict[str, Record]:
    return (ctx.deps or SAMPLE)[name]


def address(*parts: str) -> Record:
    return dict(zip(("address1", "address2", "city", "state", "country", "zip"), parts, strict=True))


def pay(ctx: Context, order: Record, method_id: str, amount: float) -> None:
    """A negative amount is a refund."""
    kind = "payment" if amount > 0 else "refund"
    order["payment_history"].append({"transaction_type": kind, "amount": abs(amount), "payment_method_id": method_id})
    method = table(ctx, "users")[order["user_id"]]["payment_methods"][method_id]
    if method["source"] == "gift_card":
        method["balance"] = round(method["balance"] - amount, 2)


@reads
async def find_user_id_by_email(ctx: Context, email: str) -> str:
    """Identify a customer by their email address."""
    for user in table(ctx, "users").values():
        if user["email"].lower() == email.lower():
            return user["user_id"]
    raise ToolError("No customer has that address.")


@reads
async def find_user_id_by_name_zip(ctx: Context, first_name: str, last_name: str, zip: str) -> str:
    """Identify a customer by their name and zip code."""
    for user in table(ctx, "users").values():
        name = user["name"]["first_name"].lower(), user["name"]["last_name"].lower()
        if name == (first_name.lower(), last_name.lower()) and user["address"]["zip"] == zip:
            return user["user_id"]
    raise ToolError("No customer has that name and zip code.")


@reads
async def get_user_details(ctx: Context, user_id: str) -> Record:
    """A customer's profile, payment methods and orders."""
    return table(ctx, "users")[user_id]


@reads
async def get_order_details(ctx: Context, order_id: str) -> Record:
    """An order's status, items and payments."""
    return table(ctx, "orders")[order_id]


@reads
async def get_product_details(ctx: Context, product_id: str) -> Record:
    """A product, with each item that it comes as."""
    return table(ctx, "products")[product_id]


@reads
async def get_item_details(ctx: Context, item_id: str) -> Record:
    """One item's options, price and availability."""
    return {key: item for each in table(ctx, "products").values() for key, item in each["variants"].items()}[item_id]


@changes
async def cancel_pending_order(ctx: Context, order_id: str, reason: str) -> Record:
    """Cancel an order, and refund it."""
    order = table(ctx, "orders")[order_id]
    for each in [*order["payment_history"]]:
        sign = -1 if each["transaction_type"] == "payment" else 1
        pay(ctx, order, each["payment_method_id"], sign * each["amount"])
    order.update(status="cancelled", cancel_reason=reason)
    return order


@changes
async def modify_pending_order_address(
    ctx: Context, order_id: str, address1: str, address2: str, city: str, state: str, country: str, zip: str
) -> Record:
    """Send an order to another address."""
    order = table(ctx, "orders")[order_id]
    order["address"] = address(address1, address2, city, state, country, zip)
    return order


@changes
async def modify_pending_order_payment(ctx: Context, order_id: str, payment_method_id: str) -> Record:
    """Pay for an order in another way."""
    order = table(ctx, "orders")[order_id]
    first = order["payment_history"][0]
    pay(ctx, order, payment_method_id, first["amount"])
    pay(ctx, order, first["payment_method_id"], -first["amount"])
    return order


@changes
async def modify_pending_order_items(
    ctx: Context, order_id: str, item_ids: list[str], new_item_ids: list[str], payment_method_id: str
) -> Record:
    """Change items of an order that hasn't been sent, and settle the difference."""
    order, difference = table(ctx, "orders")[order_id], 0
    for old_id, new_id in zip(item_ids, new_item_ids, strict=False):
        item = next(each for each in order["items"] if each["item_id"] == old_id)
        new = table(ctx, "products")[item["product_id"]]["variants"][new_id]
        difference += new["price"] - item["price"]
        item.update(item_id=new_id, price=new["price"], options=new["options"])
    pay(ctx, order, payment_method_id, round(difference, 2))
    order["status"] = "pending (item modified)"
    return order


@changes
async def return_delivered_order_items(
    ctx: Context, order_id: str, item_ids: list[str], payment_method_id: str
) -> Record:
    """Start the return of some items."""
    order = table(ctx, "orders")[order_id]
    order.update(status="return requested", return_items=item_ids, refund_to=payment_method_id)
    return order


@changes
async def exchange_delivered_order_items(
    ctx: Context, order_id: str, item_ids: list[str], new_item_ids: list[str], payment_method_id: str
) -> Record:
    """Start the exchange of some items."""
    order = table(ctx, "orders")[order_id]
    order.update(status="exchange requested", exchange=[item_ids, new_item_ids], settle_with=payment_method_id)
    return order


@changes
async def modify_user_address(
    ctx: Context, user_id: str, address1: str, address2: str, city: str, state: str, country: str, zip: str
) -> Record:
    """Change a customer's default address."""
    user = table(ctx, "users")[user_id]
    user["address"] = address(address1, address2, city, state, country, zip)
    return user


@tool
async def transfer_to_human_agents(summary: str) -> str:
    """Hand the conversation to a person."""
    return "Transferred."


TOOLS = [
    find_user_id_by_email,
    find_user_id_by_name_zip,
    get_user_details,
    get_order_details,
    get_product_details,
    get_item_details,
    cancel_pending_order,
    modify_pending_order_address,
    modify_pending_order_payment,
    modify_pending_order_items,
    return_delivered_order_items,
    exchange_delivered_order_items,
    modify_user_address,
    transfer_to_human_agents,
]
