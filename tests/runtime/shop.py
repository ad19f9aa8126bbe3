"""A shop whose refunds take the customer's confirmation and two people from finance."""

from dataclasses import replace
from pathlib import Path

from governed import Agent, Context, Principal, ScriptedModel, ToolCall, tool
from governed.models import Message

FINANCE = {"by": {"role": "finance"}, "count": 2}
POLICY = {
    "tools": {
        "refund": {"confirm": True, "arguments": {"amount": {"max": 100, "otherwise": "ask", "approvers": FINANCE}}}
    }
}
ANA = Principal("ana", {"region": "eu"}, "acme")
FAY, FRED, FLO = (Principal(name, {"role": "finance", "salary": 1}, "acme") for name in ("fay", "fred", "flo"))


@tool
async def get_order(order: str) -> str:
    return "delivered"


@tool
async def refund(ctx: Context, order: str, amount: int) -> str:
    with open("refunds", "a") as stream:
        stream.write(f"{ctx.call_id}\n")
    return f"Refunded {amount}."


def refunds():
    return Path("refunds").read_text().split() if Path("refunds").exists() else []


class Explaining(ScriptedModel):
    """Says why, as it asks for the refund."""

    async def respond(self, request):
        reply = await super().respond(request)
        words = "The lamp arrived broken, so I will refund it in full."
        return (
            replace(reply, message=Message("assistant", words, calls=reply.message.calls))
            if request.step == 1
            else reply
        )


def shop(prompt="Be kind.", policy=POLICY, **options):
    calls = ToolCall("get_order", {"order": "A-1042"}), ToolCall("refund", {"order": "A-1042", "amount": 900})
    model = Explaining([*calls, lambda request: request.messages[-1].text])
    return Agent("shop", instructions=prompt, model=model, tools=[get_order, refund], policy=policy, **options)


before, after = shop(), shop("Be very kind.")
