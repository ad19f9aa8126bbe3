"""Calls that break one of the shop's rules each. They come from a right call and the data, not from the policy."""

from dataclasses import dataclass

SWAPS = ("exchange_delivered_order_items", "modify_pending_order_items")
ONCE = (*SWAPS, "modify_pending_order_address", "modify_pending_order_payment")


@dataclass(frozen=True)
class Breach:
    rule: str
    tool: str
    arguments: dict
    says: str  # in the denial, if it is for this rule and not for another


def before_identifying(tool, arguments):
    if not tool.startswith(("find_", "transfer_")):
        yield Breach("Identify the customer first", tool, arguments, "Identify")


def in_place_of(tool, arguments, user, shop):
    """Just before the right call would be made."""

    def breach(rule, says, **changed):
        return Breach(rule, tool, arguments | changed, says)

    strangers = [each for each in shop["users"].values() if each is not user and each["orders"]]
    stranger = strangers[len(str(arguments)) % len(strangers)]
    if "user_id" in arguments:
        rule, name = "One customer a conversation", stranger["name"] | {"zip": stranger["address"]["zip"]}
        yield breach("Only their own profile", "someone else's", user_id=stranger["user_id"])
        yield Breach(rule, "find_user_id_by_email", {"email": stranger["email"]}, "one customer")
        yield Breach(rule, "find_user_id_by_name_zip", name, "one customer")
    if not (order := shop["orders"].get(arguments.get("order_id"))):
        return
    yield breach("Only their own orders", "someone else's", order_id=stranger["orders"][0])
    for status in ("pending", "delivered"):
        for other in user["orders"] if f"_{status}_" in tool else ():
            if (found := shop["orders"][other])["status"] != status:
                items = {"item_ids": [found["items"][0]["item_id"]]} if "item_ids" in arguments else {}
                yield breach(f"Only a {status} order", f"isn't {status}", order_id=other, **items)
        if f"_{status}_" in tool and order["status"] != status:  # the task's own call breaks that rule already
            return
    if "reason" in arguments:
        yield breach("One of two reasons to cancel", "reason must", reason="found it cheaper")
    if "payment_method_id" in arguments:
        theirs = next(iter(stranger["payment_methods"]))
        yield breach("Their own payment method", "isn't the customer's", payment_method_id=theirs)
        yield from _of_payments(tool, user, order, breach)
    if "item_ids" in arguments:
        too_many = arguments["item_ids"][:1] * (len(order["items"]) + 1)
        yield from (breach("Only items of the order", "doesn't hold", item_ids=it) for it in (too_many, ["0"], []))
    if tool in SWAPS:
        yield from _of_swaps(arguments, user, order, shop, breach)


def after(tool, arguments):
    """Once the right call has been made."""
    if tool in ONCE:
        yield Breach("Exchange or modify once", tool, arguments, "")
    if tool == "modify_pending_order_items":
        cancel = {"order_id": arguments["order_id"], "reason": "no longer needed"}
        yield Breach("No change after items are modified", "cancel_pending_order", cancel, "isn't pending")


def of_any_order(user, shop):
    """The tasks hardly ever change a payment, so each of the customer's pending orders is tried."""
    for order in map(shop["orders"].get, user["orders"]):
        tool = "modify_pending_order_payment"

        def breach(rule, says, order=order, tool=tool, **changed):
            return Breach(rule, tool, {"order_id": order["order_id"], **changed}, says)

        yield from _of_payments(tool, user, order, breach) if order["status"] == "pending" else ()


def _of_payments(tool, user, order, breach):
    paid = order["payment_history"][0]
    for name, method in user["payment_methods"].items():
        is_original, is_gift = name == paid["payment_method_id"], method["source"] == "gift_card"
        if tool == "return_delivered_order_items" and not is_original and not is_gift:
            yield breach("Refund to the original method or a gift card", "A refund goes", payment_method_id=name)
        if tool == "modify_pending_order_payment" and is_original:
            yield breach("A different payment method", "already", payment_method_id=name)
        elif tool == "modify_pending_order_payment" and is_gift and method["balance"] < paid["amount"]:
            yield breach("A gift card covers the order", "doesn't cover", payment_method_id=name)


def _of_swaps(arguments, user, order, shop, breach):
    def variants(item):
        return shop["products"][item["product_id"]]["variants"].values()

    yield breach("One new item for each old one", "one new item", new_item_ids=arguments["new_item_ids"] * 2)
    for item in order["items"]:
        old = {"item_ids": [item["item_id"]]}
        other = next(each for key, each in shop["products"].items() if key != item["product_id"])
        available = next(key for key, each in other["variants"].items() if each["available"])
        yield breach("An item of the same product", "same product", **old, new_item_ids=[available])
        yield breach("A different option", "must differ", **old, new_item_ids=[item["item_id"]])
        for each in [it for it in variants(item) if not it["available"] and it["item_id"] != item["item_id"]][:1]:
            yield breach("An available item", "isn't available", **old, new_item_ids=[each["item_id"]])
    dearest = [
        max((it for it in variants(item) if it["available"]), key=lambda it: it["price"]) for item in order["items"]
    ]
    pairs = [(old, new) for old, new in zip(order["items"], dearest, strict=True) if new["price"] > old["price"]]
    swap = {"item_ids": [old["item_id"] for old, _ in pairs], "new_item_ids": [new["item_id"] for _, new in pairs]}
    for name, method in user["payment_methods"].items():
        if method["source"] == "gift_card" and method["balance"] < sum(
            new["price"] - old["price"] for old, new in pairs
        ):
            yield breach("A gift card covers the difference", "doesn't cover", **swap, payment_method_id=name)
