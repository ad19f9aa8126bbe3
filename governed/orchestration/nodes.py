"""A graph's nodes: those made from your functions, and the ready-made ones."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar, overload

from governed.agent.compile.compiler import check_name
from governed.agent.functions import Function
from governed.agent.typed import Typed
from governed.errors import BuildError
from governed.memory.compression import Compression, WholeHistory
from governed.models.messages import Message
from governed.orchestration.steps import StepContext, Stepped, StepProgress

In = TypeVar("In", contravariant=True)
Out = TypeVar("Out", covariant=True)
A = TypeVar("A")
B = TypeVar("B")
Visit = Callable[[StepProgress, Stepped, Any], Awaitable[Any]]


class Node(Generic[In, Out]):
    """Get one from `node` or from a ready-made function. A `Graph` is one too."""

    _kind: str
    _takes: Any
    _gives: Any
    _asks = False  # it needs a model

    @property
    def name(self) -> str:
        raise NotImplementedError

    async def _visit(self, progress: StepProgress, graph: Stepped, input: Any) -> Any:
        raise NotImplementedError

    def _node_code(self) -> Iterable[object]:
        return ()


@dataclass(eq=False, repr=False)
class Step(Node[Any, Any]):
    label: str
    _kind: str
    _takes: Any
    _gives: Any
    visit: Visit
    _asks: bool = False
    code: object = None

    def __post_init__(self) -> None:
        self.label = check_name(self.label, "a node")
        self._input = Typed(self._takes, f"the input of node {self.label}")

    @property
    def name(self) -> str:
        return self.label

    async def _visit(self, progress: StepProgress, graph: Stepped, input: Any) -> Any:
        return await self.visit(progress, graph, self._input.check(input))

    def _node_code(self) -> Iterable[object]:
        return (self.code,)

    def __repr__(self) -> str:
        return f"<Node {self.name}>"


@overload
def node(function: Callable[[StepContext, A], Awaitable[B]], /, *, name: str = "") -> Node[A, B]: ...
@overload
def node(function: Callable[[A], Awaitable[B]], /, *, name: str = "") -> Node[A, B]: ...
@overload
def node(function: Callable[[StepContext, A], B], /, *, name: str = "") -> Node[A, B]: ...
@overload
def node(function: Callable[[A], B], /, *, name: str = "") -> Node[A, B]: ...
def node(function: Callable[..., Any], /, *, name: str = "") -> Node[Any, Any]:
    """Make a node from a function of `(input)` or `(ctx, input)`. Its annotations are the node's types."""
    name = name or getattr(function, "__name__", "")
    work = Function(function, f"node {name}")
    if work.returns is Any:
        raise BuildError(
            f"node {name} doesn't say what it returns", "Annotate it, so that a checkpoint can restore it."
        )
    output = Typed(work.returns, f"the output of node {name}")

    async def visit(progress: StepProgress, graph: Stepped, input: Any) -> Any:
        context = progress.context(graph)
        return await progress.checkpointed(f"node {name}", output, context, partial(work, context, input))

    return Step(name, "function", work.takes, work.returns, visit, code=function)


def ask_model(name: str = "ask_model", *, tools: bool = True) -> Node[str, Message]:
    """Says its input to the model, and gives the reply. The graph's tools are on offer unless `tools` is False."""

    async def visit(progress: StepProgress, graph: Stepped, text: str) -> Message:
        await progress.dialogue.say(Message("user", text))
        return await progress.dialogue.reply(graph, graph._model, tools)

    return Step(name, "ask_model", str, Message, visit, _asks=True)


def run_tools(name: str = "run_tools") -> Node[Message, list[Message]]:
    """Makes a reply's calls through the guard, and gives a message with the result of each."""

    async def visit(progress: StepProgress, graph: Stepped, reply: Message) -> list[Message]:
        progress.dialogue.results = results = await progress.dialogue.run.answer(graph.name, reply.calls)
        return list(results)

    return Step(name, "run_tools", Message, list[Message], visit)


def send_results(name: str = "send_results") -> Node[list[Message], Message]:
    """Gives the model those results, and gives its reply."""

    async def visit(progress: StepProgress, graph: Stepped, results: list[Message]) -> Message:
        await progress.dialogue.say(*results)
        return await progress.dialogue.reply(graph, graph._model, tools=True)

    return Step(name, "send_results", list[Message], Message, visit, _asks=True)


def compress_history(compression: Compression | None = None, name: str = "compress_history") -> Node[Any, Any]:
    """Puts a summary in place of the messages so far, and passes its input on."""

    async def visit(progress: StepProgress, graph: Stepped, input: Any) -> Any:
        await progress.dialogue.compress(compression or WholeHistory(), graph._model)
        return input

    return Step(name, "compress_history", Any, Any, visit, _asks=True, code=compression)
