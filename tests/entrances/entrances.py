"""Every way in to the guard. Each makes a case's calls in order, as Ana, and returns all that it was told."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from mcp import Client, MCPError

from governed import Agent, Context, Runtime, ScriptedModel, Skill, tool
from governed.integrations.mcp.gateway import gateway_for
from governed.integrations.server import Access, create_app
from governed.models import Usage
from governed.orchestration import FINISH, START, Graph, StepContext, edge, node
from tests.entrances.cases import ANA, GRANTS, TOOLS, TYPED
from tests.integrations.kit import caller, hosted, token
from tests.integrations.mcp.kit import text
from tests.real.test_frameworks import LangChain, OpenAI, Pydantic

OUR_TOOLS = [*map(tool, TOOLS)]
WIDE_OPEN = {
    "filesystem": {"read": ["/**"], "write": ["/**"]},
    "network": {"allow": ["*.example.com", "example.org"]},
    "commands": ["git **"],
}


class Caller(ScriptedModel):
    """Makes one call a step, at ten tokens each, and keeps what it is told."""

    def __init__(self, case):
        super().__init__([*case.calls, "Done."])
        self.told = []

    async def respond(self, request):
        self.told.append(request.messages[-1].text)
        return replace(await super().respond(request), usage=Usage(input_tokens=10))


def limits_of(case):
    return {"policy": GRANTS | case.policy, **case.agent}


def agent_of(case, model=None):
    return Agent("clerk", model=model, tools=OUR_TOOLS, **limits_of(case))


def parent_of(child, **options):
    async def delegate(ctx: Context, input: str) -> str:
        return (await ctx.run(child, input)).output

    return Agent("parent", skills=[Skill("delegate", function=delegate, children=[child])], **options)


async def reason_of_run(case, agent):
    async with Runtime(**case.runtime) as runtime:
        result = await runtime.run(agent, TYPED, principal=ANA)
    assert result.status != "failed", result.reason
    return result.reason


async def through_run(case):
    model = Caller(case)
    return [await reason_of_run(case, agent_of(case, model)), *model.told]


async def through_guard(case):
    async with Runtime(**case.runtime) as runtime, runtime.guard(agent_of(case), principal=ANA, input=TYPED) as guard:
        return [(await guard.call(call.name, call.arguments)).text for call in case.calls]


async def through_child_with_the_limits(case):
    model = Caller(case)
    return [await reason_of_run(case, parent_of(agent_of(case, model), policy=WIDE_OPEN)), *model.told]


async def through_parent_with_the_limits(case):
    model = Caller(case)
    child = Agent("clerk", model=model, tools=OUR_TOOLS, policy=WIDE_OPEN)
    return [await reason_of_run(case, parent_of(child, **limits_of(case))), *model.told]


async def through_graph_node(case):
    told = []

    @node
    async def make_calls(ctx: StepContext, input: str) -> str:
        for call in case.calls:
            told.append((await ctx.call(call.name, call.arguments)).text)
        return "Done."

    graph = Graph("steps", [edge(START, make_calls), edge(make_calls, FINISH)], tools=OUR_TOOLS)
    return [await reason_of_run(case, Agent("clerk", skills=[graph], **limits_of(case))), *told]


async def through_gateway(case):
    async with Runtime(**case.runtime) as runtime, Client(gateway_for(agent_of(case), runtime, None, ANA)) as client:
        try:
            return [text(await client.call_tool(call.name, call.arguments)) for call in case.calls]
        except MCPError as refusal:
            return [str(refusal)]


async def through_serve(case):
    model, access = Caller(case), Access(tokens={token("ana"): ANA})
    async with (
        Runtime(**case.runtime) as runtime,
        hosted(create_app(agent_of(case, model), runtime, access)) as url,
        caller(url, "ana", timeout=60) as http,
    ):
        response = await http.post("/runs", json={"input": TYPED})
    return [response.text, *model.told]


async def through_adapter(framework, case):
    guarded = framework.guarded("clerk", TOOLS, **limits_of(case))
    _, run = framework.start(guarded, [(call.name, call.arguments) for call in case.calls])
    async with Runtime(**case.runtime) as runtime, guarded.run(runtime=runtime, principal=ANA, input=TYPED):
        return await run()


async def through_worker(case, temporal, postgres):
    from governed.integrations.cluster import Cluster, Worker

    model, state = Caller(case), postgres.new_database()
    agent = agent_of(case, model)
    async with Runtime(state=state, **case.runtime) as runtime, Cluster(temporal.address, state=state) as cluster:
        worker = Worker(runtime, [agent], temporal=temporal.address)
        working = asyncio.create_task(worker.run())
        try:
            result = await cluster.run(agent, TYPED, principal=ANA)
        finally:
            worker.stop()
            await working
    return [result.reason, *model.told]


@dataclass(frozen=True)
class Entrance:
    enter: Callable
    # "model": the loop is someone else's, so no step or token is ours to count.
    # "typed text": it never sees what the user typed, and refuses a policy that relies on that.
    # "interceptors": an agent's interceptors see its own calls, and not its children's.
    lacks: tuple = ()
    real: bool = False
    servers: tuple = ()  # fixtures, which `enter` takes after the case


ENTRANCES = {
    "run": Entrance(through_run),
    "guard": Entrance(through_guard, lacks=("model",)),
    "child": Entrance(through_child_with_the_limits),
    "parent": Entrance(through_parent_with_the_limits, lacks=("interceptors",)),
    "graph node": Entrance(through_graph_node, lacks=("model",)),
    "gateway": Entrance(through_gateway, lacks=("model", "typed text")),
    "serve": Entrance(through_serve),
    "pydantic-ai": Entrance(partial(through_adapter, Pydantic()), lacks=("model",), real=True),
    "openai-agents": Entrance(partial(through_adapter, OpenAI()), lacks=("model",), real=True),
    "langchain": Entrance(partial(through_adapter, LangChain()), lacks=("model",), real=True),
    "worker": Entrance(through_worker, real=True, servers=("temporal", "postgres")),
}
