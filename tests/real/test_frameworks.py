"""Each real framework, driven by its own kind of fake model."""

import asyncio
import json
import os
from pathlib import Path
from typing import Annotated

import pytest

from governed import BuildError, Principal, ReadPath, Runtime
from governed.errors import RefusedError
from tests.kit import cli, entries, write

pytestmark = pytest.mark.real
os.environ.update(OPENAI_AGENTS_DISABLE_TRACING="1", LANGSMITH_TRACING="false", DO_NOT_TRACK="1")
os.environ.update(PYDANTIC_AI_NO_BANNER="1", PYDANTIC_AI_NO_VERSION_CHECK="1")

POLICY = {
    "filesystem": {"read": ["notes/**"]},
    "tools": {"read_note": {"arguments": {"path": {"is": "read_path"}}}},
}


def read_note(path: str) -> str:
    """Read a note."""
    return Path(path).read_text()


class Pydantic:
    """`start` gives a sync and an async way to run the calls, each of which returns what the model was told."""

    def guarded(self, *arguments, **options):
        from governed.integrations.frameworks.pydantic_ai import Guarded

        return Guarded(*arguments, **options)

    def start(self, guarded, calls):
        from pydantic_ai import Agent
        from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
        from pydantic_ai.models.function import FunctionModel

        def script(messages, _):
            step = len(messages) // 2
            return ModelResponse([ToolCallPart(*calls[step]) if step < len(calls) else TextPart("Done.")])

        def told(result):
            return [str(message.parts[0].content) for message in result.all_messages()[2::2]]

        async def run():
            return told(await agent.run("Go"))

        agent = Agent(FunctionModel(script), toolsets=[guarded.toolset])
        return lambda: told(agent.run_sync("Go")), run


class OpenAI:
    def guarded(self, *arguments, **options):
        from governed.integrations.frameworks.openai_agents import Guarded

        return Guarded(*arguments, **options)

    def start(self, guarded, calls):
        from agents import Agent, Model, ModelResponse, Runner, Usage
        from openai.types.responses import ResponseFunctionToolCall, ResponseOutputMessage, ResponseOutputText

        class Fake(Model):
            stream_response = None

            async def get_response(self, *_, **__):
                return ModelResponse([steps.pop(0)], Usage(), None)

        def told(result):
            return [str(item.output) for item in result.new_items if item.type == "tool_call_output_item"]

        async def run():
            return told(await Runner.run(agent, "Go"))

        steps = [
            ResponseFunctionToolCall(type="function_call", name=name, arguments=json.dumps(sent), call_id=f"c{n}")
            for n, (name, sent) in enumerate(calls)
        ]
        done = [ResponseOutputText(type="output_text", text="Done.", annotations=[])]
        steps.append(ResponseOutputMessage(type="message", id="m", role="assistant", status="completed", content=done))
        agent = Agent("reader", model=Fake(), tools=guarded.tools)
        return lambda: told(Runner.run_sync(agent, "Go")), run


class LangChain:
    def guarded(self, *arguments, **options):
        from governed.integrations.frameworks.langchain import Guarded

        return Guarded(*arguments, **options)

    def start(self, guarded, calls):
        from langchain.agents import create_agent
        from langchain_core.language_models import GenericFakeChatModel
        from langchain_core.messages import AIMessage

        class Fake(GenericFakeChatModel):
            def bind_tools(self, tools, **_):
                return self

        def told(state):
            return [message.content for message in state["messages"] if message.type == "tool"]

        async def run():
            return told(await agent.ainvoke({"messages": ["Go"]}))

        steps = [AIMessage("", tool_calls=[{"name": c[0], "args": c[1], "id": f"c{n}"}]) for n, c in enumerate(calls)]
        agent = create_agent(Fake(messages=iter([*steps, AIMessage("Done.")])), tools=guarded.tools)
        return lambda: told(agent.invoke({"messages": ["Go"]})), run


@pytest.fixture(params=[Pydantic, OpenAI, LangChain])
def framework(request):
    write({"notes/a.md": "Hello", "secret.txt": "Hidden"})
    return request.param()


def drive(framework, guarded, calls, **options):
    async def run():
        async with Runtime() as runtime, guarded.run(runtime=runtime, **options):
            return await framework.start(guarded, calls)[1]()

    return asyncio.run(run())


@pytest.mark.parametrize("manner", ["sync", "async"])
def test_one_call_is_allowed_and_one_denied_and_the_ledger_passes_audit(framework, manner):
    guarded = framework.guarded("reader", [read_note], policy=POLICY)
    calls = [("read_note", {"path": "notes/a.md"}), ("read_note", {"path": "secret.txt"})]
    if manner == "sync":
        with Runtime() as runtime, guarded.run(runtime=runtime):
            allowed, denied = framework.start(guarded, calls)[0]()
    else:
        allowed, denied = drive(framework, guarded, calls)
    assert allowed == "Hello" and denied.startswith('Denied: Reading "secret.txt" isn\'t granted.')
    assert [entry["verdict"] for entry in entries("tool.decided")] == ["allow", "deny"]
    assert entries("run.finished")[0]["status"] == "completed"
    audit = cli("ledger", "audit", ".governed/ledger")
    assert audit.exit_code == 0, audit.output


def test_a_tool_does_not_run_outside_a_run(framework):
    def touch() -> str:
        """Make a file."""
        return str(Path("touched").write_text(""))

    with pytest.raises(Exception, match="touch was called outside a run") as raised:
        framework.start(framework.guarded("toucher", [touch]), [("touch", {})])[0]()
    assert isinstance(raised.value.__cause__ or raised.value, RefusedError) and not Path("touched").exists()


def test_a_likely_path_needs_a_mark_which_an_annotation_can_give(framework, work):
    def where(path: ReadPath) -> str:
        """Say where a note is."""
        return f"{path.is_file()} {path}"

    with pytest.raises(BuildError, match="`path` of read_note looks like a path"):
        framework.guarded("reader", [read_note])
    guarded = framework.guarded("reader", [where], policy={"filesystem": {"read": ["notes/**"]}})
    told = drive(framework, guarded, [("where", {"path": "notes/../notes/a.md"}), ("where", {"path": "secret.txt"})])
    assert told[0] == f"True {work}/notes/a.md" and told[1].startswith("Denied")


def test_rules_see_defaults_and_the_principal_and_malformed_calls_are_recorded(framework):
    async def refund(customer: str, amount: int = 500) -> str:
        """Refund a customer."""
        return f"Refunded {amount}."

    rules = {"amount": {"max": 100}, "customer": {"equals_principal": "id"}}
    guarded = framework.guarded("refunder", [refund], policy={"tools": {"refund": {"arguments": rules}}})
    calls = [{"customer": "c-9", "amount": 5}, {"customer": "c-9"}, {"customer": "c-1", "amount": 5}, {"amount": "x"}]
    told = drive(framework, guarded, [("refund", each) for each in calls], principal=Principal("c-9"))
    assert told[0] == "Refunded 5." and all(text.startswith("Denied") for text in told[1:])
    assert [entry["verdict"] for entry in entries("tool.decided")] == ["allow", "deny", "deny", "deny"]


async def test_a_call_that_needs_approval_goes_through_once_after_it(framework):
    policy = POLICY | {"tools": {"read_note": POLICY["tools"]["read_note"] | {"approval": "required"}}}
    guarded, calls = framework.guarded("reader", [read_note], policy=policy), [("read_note", {"path": "notes/a.md"})]
    async with Runtime() as runtime, guarded.run(runtime=runtime):
        (waiting,) = await framework.start(guarded, calls)[1]()
        (request,) = await runtime.approvals()
        await runtime.approve(request.call, by="ana")
        first, second = await framework.start(guarded, calls * 2)[1]()
    assert request.call in waiting and first == "Hello" and second.startswith("Not run yet")


def test_the_gate_reads_the_adapters_manifest(framework):
    module = type(framework.guarded("reader", [])).__module__
    source = f"""
        from {module} import Guarded
        def read_note(path: str) -> str:
            "Read a note."
        guarded = Guarded("reader", [read_note], policy="policy.json")
    """
    write({"app.py": source, "policy.json": json.dumps({"version": 1, **POLICY})})
    assert cli("manifest", "generate", "app:guarded.agent", "-o", "manifest.json").exit_code == 0
    write({"policy.json": json.dumps({"version": 1, **POLICY, "filesystem": {"read": ["**"]}})})
    verified = cli("manifest", "verify", "app:guarded.agent", "--manifest", "manifest.json")
    assert verified.exit_code == 1 and "can now call read_note" in verified.stdout


def test_a_tools_exception_is_recorded_and_then_handled_as_its_framework_would():
    from pydantic_ai import ModelRetry

    def fussy() -> str:
        """Never content."""
        raise ModelRetry("Try again.")

    assert drive(Pydantic(), Pydantic().guarded("a", [fussy]), [("fussy", {})]) == ["Try again."]
    assert "error occurred" in drive(OpenAI(), OpenAI().guarded("a", [fussy]), [("fussy", {})])[0]
    with pytest.raises(ModelRetry):
        drive(LangChain(), LangChain().guarded("a", [fussy]), [("fussy", {})])
    assert [entry["status"] for entry in entries("tool.finished")] == ["error"] * 3


def test_what_a_framework_injects_still_arrives():
    from agents import RunContextWrapper
    from langchain.tools import InjectedState, ToolRuntime
    from pydantic_ai import RunContext

    def with_context(ctx: RunContext, word: str) -> str:
        """Uses the context."""
        return f"{ctx.prompt} {word}"

    def with_wrapper(ctx: RunContextWrapper, word: str) -> str:
        """Uses the context."""
        return f"{ctx.context} {word}"

    def with_state(word: str, state: Annotated[dict, InjectedState], runtime: ToolRuntime) -> str:
        """Uses the graph's state."""
        return f"{state['messages'][0].content} {runtime.tool_call_id} {word}"

    cases = (Pydantic(), with_context, "Go x"), (OpenAI(), with_wrapper, "None x"), (LangChain(), with_state, "Go c0 x")
    for framework, function, expected in cases:
        assert drive(framework, framework.guarded("a", [function]), [(function.__name__, {"word": "x"})]) == [expected]


def test_langchain_injects_what_a_tools_own_schema_leaves_out():
    from langchain.tools import ToolRuntime
    from langchain_core.tools import BaseTool, StructuredTool
    from pydantic import BaseModel

    class Word(BaseModel):
        word: str

    def function(word: str, runtime: ToolRuntime) -> str:
        return f"{runtime.tool_call_id} {word}"

    class Subclass(BaseTool):
        def _run(self, word: str, runtime: ToolRuntime) -> str:
            return function(word, runtime)

    given = {"name": "say", "description": "Says it.", "args_schema": Word}
    runtime = ToolRuntime(state={}, context=None, config={}, stream_writer=print, tool_call_id="c0", store=None)
    for tool in (StructuredTool(func=function, **given), Subclass(**given)):
        guarded = LangChain().guarded("a", [tool])
        with guarded.run():
            assert guarded.tools[0].invoke({"word": "x", "runtime": runtime}) == "c0 x"


def test_a_function_may_take_any_keyword_unless_it_has_a_marked_argument():
    def tag(name: str, **others: str) -> str:
        """Tag."""
        return f"{name} {others}"

    def show(path: ReadPath, **others: str) -> str:
        """Show."""

    guarded = Pydantic().guarded("a", [tag, show], policy={"filesystem": {"read": ["**"]}})
    calls = [("tag", {"name": "a", "x": "b"}), ("tag", {"name": "a", "x": 1}), ("show", {"path": "a", "file": "b"})]
    allowed, *denied = drive(Pydantic(), guarded, calls)
    assert allowed == "a {'x': 'b'}" and all(text.startswith("Denied") for text in denied)


@pytest.mark.parametrize("size", [8, 2_000_000])
def test_an_image_reaches_the_framework_whole(size):
    blocks = [{"type": "image", "base64": "A" * size, "mime_type": "image/png"}]

    def draw() -> list:
        """Draw."""
        return blocks

    guarded = LangChain().guarded("a", [draw])
    with Runtime() as runtime, guarded.run(runtime=runtime):
        assert guarded.tools[0].invoke({"type": "tool_call", "id": "c", "name": "draw", "args": {}}).content == blocks
