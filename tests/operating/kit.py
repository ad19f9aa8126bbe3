"""A small shop whose tools note what they did, and a model that keeps what it was asked."""

from governed import Agent, Principal, ScriptedModel, ToolCall, tool
from governed.errors import ModelError

ANA, BOB = Principal("ana", tenant="acme"), Principal("bob", tenant="acme")
OTHER_ANA = Principal("ana", tenant="other")
REFUND = ToolCall("refund", {"customer": "c-1", "amount": 5})


class Shop:
    def __init__(self):
        self.paid, self.looked_up, self.requests = [], [], []

        @tool
        async def refund(customer: str, amount: int) -> str:
            self.paid.append(amount)
            return f"Refunded {amount} to {customer}."

        @tool(idempotent=True)
        async def get_customer(customer: str) -> dict:
            self.looked_up.append(customer)
            return {"id": customer, "vip": customer == "c-vip", "note": f"secret of {customer}"}

        self.tools = [refund, get_customer]

    def agent(self, *steps, policy=None, name="shop", **options):
        """A step that is an exception is raised once, and the next step then stands in its place."""
        failures = {index: step for index, step in enumerate(steps) if isinstance(step, Exception)}
        shop = self

        class Model(ScriptedModel):
            async def respond(self, request):
                shop.requests.append([*request.messages])
                if request.step in failures:
                    raise failures.pop(request.step)
                return await super().respond(request)

        model = Model([step for step in steps if not isinstance(step, Exception)]) if steps else None
        return Agent(name, model=model, tools=self.tools, policy=policy, **options)

    def last_told(self):
        return "\n".join(message.text for message in self.requests[-1])


def outage():
    return ModelError("503")


async def verdict(runtime, agent, call=REFUND, **options):
    async with runtime.guard(agent, **options) as guard:
        return (await guard.call(call.name, call.arguments)).verdict
