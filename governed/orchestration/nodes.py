"""A graph's nodes: those made from your functions, and the ready-made ones."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar, overload

from governed.agent.compile.inputs import check_name
from governed.agent.definition import SkillDefinition
from governed.agent.functions import Function
from governed.agent.typed import Typed
from governed.errors import BuildError
from governed.memory.compression import Compression, WholeHistory
from governed.models.messages import Message
from governed.orchestration.steps import StepContext, StepInHand, StepProgress

In = TypeVar("In", contravariant=True)
Out = TypeVar("Out", covariant=True)
A = TypeVar("A")
B = TypeVar("B")
Visit = Callable[[StepProgress, SkillDefinition, Any], Awaitable[Any]]


@dataclass(frozen=True, slots=True, eq=False)
class NodeDefinition:
    name: str
    kind: str
    takes: Any = Any
    gives: Any = Any
    visit: Visit | None = None  # None for START and FINISH, and for a subgraph
    needs_model: bool = False
    code: object = None
    subgraph: SkillDefinition | None = None


class Node(Generic[In, Out]):
    """Get one from `node` or from a ready-made function. A `Graph` is one too."""

    _node: NodeDefinition

    @property
    def name(self) -> str:
        return self._node.name


def definition_of_node(node: Node[Any, Any]) -> NodeDefinition:
    return node._node  # noqa: SLF001


class PlainNode(Node[Any, Any]):
    def __init__(self, definition: NodeDefinition) -> None:
        self._node = definition

    def __repr__(self) -> str:
        return f"<Node {self.name}>"


def step(
    name: str, kind: str, takes: Any, gives: Any, visit: Visit, *, needs_model: bool = False, code: object = None
) -> PlainNode:
    """A node that checks its input, and then does `visit`."""
    name = check_name(name, "a node")
    typed = Typed(takes, f"the input of node {name}")

    async def checked(progress: StepProgress, graph: SkillDefinition, input: Any) -> Any:
        return await visit(progress, graph, typed.check(input))

    return PlainNode(NodeDefinition(name, kind, takes, gives, checked, needs_model, code))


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

    async def visit(progress: StepProgress, graph: SkillDefinition, input: Any) -> Any:
        in_hand = StepInHand(progress, graph)
        return await progress.checkpointed(f"node {name}", output, in_hand, partial(work, in_hand.context(), input))

    return step(name, "function", work.takes, work.returns, visit, code=function)


def ask_model(name: str = "ask_model", *, tools: bool = True) -> Node[str, Message]:
    """Says its input to the model, and gives the reply. The graph's tools are on offer unless `tools` is False."""

    async def visit(progress: StepProgress, graph: SkillDefinition, text: str) -> Message:
        await progress.dialogue.say(Message("user", text))
        return await progress.dialogue.reply(graph, tools=tools)

    return step(name, "ask_model", str, Message, visit, needs_model=True)


def run_tools(name: str = "run_tools") -> Node[Message, list[Message]]:
    """Makes a reply's calls through the guard, and gives a message with the result of each."""

    async def visit(progress: StepProgress, graph: SkillDefinition, reply: Message) -> list[Message]:
        return await progress.dialogue.run_calls(graph, reply)

    return step(name, "run_tools", Message, list[Message], visit)


def send_results(name: str = "send_results") -> Node[list[Message], Message]:
    """Gives the model those results, and gives its reply."""

    async def visit(progress: StepProgress, graph: SkillDefinition, results: list[Message]) -> Message:
        await progress.dialogue.say(*results)
        return await progress.dialogue.reply(graph, tools=True)

    return step(name, "send_results", list[Message], Message, visit, needs_model=True)


def compress_history(compression: Compression | None = None, name: str = "compress_history") -> Node[Any, Any]:
    """Puts a summary in place of the messages so far, and passes its input on."""

    async def visit(progress: StepProgress, graph: SkillDefinition, input: Any) -> Any:
        await progress.dialogue.compress(compression or WholeHistory(), graph.model)
        return input

    return step(name, "compress_history", Any, Any, visit, needs_model=True, code=compression)
