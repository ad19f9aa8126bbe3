"""An agent whose tool and interceptor are ordinary sync functions, and so may use the ORM."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.db import connections

from django_shop.models import Order
from governed import Agent, Context, ScriptedModel, ToolCall, tool
from governed.guard import Deny


def uses_orm(function: Callable[..., Any]) -> Callable[..., Any]:
    """Sync code runs on a worker thread, whose connection Django doesn't close at the end of the request."""

    @wraps(function)
    def closing(*arguments: Any, **options: Any) -> Any:
        try:
            return function(*arguments, **options)
        finally:
            connections.close_all()

    return closing


@tool(risk="high")
@uses_orm
def cancel_order(ctx: Context, order_id: int) -> str:
    """Cancel an order."""
    changed = Order.objects.filter(pk=order_id, status="pending").update(status="cancelled")
    return "Cancelled." if changed else "The order isn't pending."


@uses_orm
def own_orders_only(ctx: Context, call: ToolCall) -> Deny | None:
    is_theirs = Order.objects.filter(pk=call.arguments["order_id"], customer=ctx.principal.id).exists()
    return None if is_theirs else Deny("That order is someone else's.")


agent = Agent(
    "django_shop",
    model=ScriptedModel([ToolCall("cancel_order", {"order_id": 1}), lambda request: request.messages[-1].text]),
    tools=[cancel_order],
    interceptors=[own_orders_only],
    policy={"tool_errors": "hidden", "tools": {"cancel_order": {"confirm": True}}},
)
