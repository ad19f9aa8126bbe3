"""What the ledger says of a call that its framework handles, pauses or cuts short."""

import asyncio

import pytest

from governed import Runtime
from tests.kit import cli, entries
from tests.real.test_frameworks import LangChain, OpenAI, Pydantic, drive

pytestmark = pytest.mark.real


def statuses():
    return [entry["status"] for entry in entries("tool.finished")]


@pytest.mark.parametrize("handler", [True, "Sorry.", lambda error: f"Oh: {error}"], ids=["flag", "text", "function"])
def test_a_langchain_tool_that_handles_its_own_error_is_an_error_and_answers_as_before(handler):
    from langchain_core.tools import StructuredTool, ToolException

    def pay(amount: int) -> str:
        """Pay."""
        if amount:
            raise ToolException("No funds.")
        return "Nothing to pay."

    plain = StructuredTool.from_function(pay, handle_tool_error=handler)
    guarded = LangChain().guarded("a", [plain])
    with Runtime() as runtime, guarded.run(runtime=runtime):
        for sent in ({"amount": 1}, {"type": "tool_call", "id": "c", "name": "pay", "args": {"amount": 1}}):
            assert guarded.tools[0].invoke(sent) == asyncio.run(guarded.tools[0].ainvoke(sent)) == plain.invoke(sent)
        assert guarded.tools[0].invoke({"amount": 0}) == "Nothing to pay."
    assert statuses() == ["error"] * 4 + ["ok"]


def test_a_langgraph_interrupt_is_a_pause_and_the_call_goes_through_when_the_graph_resumes():
    from langchain_core.messages import AIMessage
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.graph import MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode
    from langgraph.types import Command, interrupt

    def pay() -> str:
        """Pay."""
        return f"Paid, as {interrupt('Who agrees?')} agreed."

    guarded, thread = LangChain().guarded("a", [pay]), {"configurable": {"thread_id": "t"}}
    graph = StateGraph(MessagesState).add_node("tools", ToolNode(guarded.tools)).set_entry_point("tools")
    graph = graph.compile(InMemorySaver())
    with Runtime() as runtime, guarded.run(runtime=runtime):
        paused = graph.invoke(
            {"messages": [AIMessage("", tool_calls=[{"name": "pay", "args": {}, "id": "c"}])]}, thread
        )
        done = graph.invoke(Command(resume="Ana"), thread)
    assert paused["__interrupt__"][0].value == "Who agrees?" and done["messages"][-1].content == "Paid, as Ana agreed."
    assert statuses() == ["paused", "ok"] and "error" not in entries("tool.finished")[0]
    assert cli("ledger", "audit").exit_code == 0


@pytest.mark.parametrize("signal", ["ApprovalRequired", "CallDeferred"])
async def test_a_call_that_pydantic_ai_defers_is_a_pause(signal):
    import pydantic_ai
    from pydantic_ai.models.test import TestModel

    def pay() -> str:
        """Pay."""
        raise getattr(pydantic_ai, signal)

    guarded = Pydantic().guarded("a", [pay])
    agent = pydantic_ai.Agent(
        TestModel(), toolsets=[guarded.toolset], output_type=[str, pydantic_ai.DeferredToolRequests]
    )
    async with Runtime() as runtime, guarded.run(runtime=runtime):
        result = await agent.run("Go")
    assert isinstance(result.output, pydantic_ai.DeferredToolRequests) and statuses() == ["paused"]


def test_a_call_that_its_framework_times_out_is_unknown():
    from agents import function_tool
    from pydantic_ai import Tool

    async def pay() -> str:
        """Pay."""
        return await asyncio.sleep(60)

    for framework, slow in ((Pydantic(), Tool(pay, timeout=0.5)), (OpenAI(), function_tool(pay, timeout=0.5))):
        assert "timed out" in drive(framework, framework.guarded("a", [slow]), [("pay", {})])[0].lower()
    assert statuses() == ["unknown", "unknown"]


def test_an_openai_tool_with_its_own_error_function_is_an_error():
    from agents import function_tool

    @function_tool(failure_error_function=lambda _, error: f"Oh: {error}")
    def pay() -> str:
        """Pay."""
        raise ValueError("No funds.")

    assert drive(OpenAI(), OpenAI().guarded("a", [pay]), [("pay", {})]) == ["Oh: No funds."]
    assert statuses() == ["error"]
