"""A graph's edges, its two ends, and ready-made conditions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar, overload

from governed.agent.functions import Function
from governed.agent.typed import alternatives, assignable, type_name
from governed.errors import BuildError
from governed.guard.interceptors import name_of
from governed.models.messages import Message
from governed.orchestration.nodes import Node, NodeDefinition, PlainNode, definition_of_node
from governed.tools.threads import is_async

A = TypeVar("A")
B = TypeVar("B")
Condition = Callable[[A], bool]


START: Node[Any, Any] = PlainNode(NodeDefinition("START", "start"))  # gives the graph's input
FINISH: Node[Any, Any] = PlainNode(NodeDefinition("FINISH", "finish"))  # takes its output


@dataclass(frozen=True, slots=True)
class Edge:
    """Get one from `edge`."""

    _arrow: Arrow

    def __str__(self) -> str:
        return str(self._arrow)


def arrow_of(edge: Edge) -> Arrow:
    return edge._arrow  # noqa: SLF001


@dataclass(frozen=True, slots=True)
class Arrow:
    source: NodeDefinition
    target: NodeDefinition
    when: Callable[[Any], Any] | None
    transform: Callable[[Any], Any] | None

    def __str__(self) -> str:
        return f"{self.source.name} -> {self.target.name}"

    def accepts(self, value: Any) -> bool:
        if isinstance(self.when, type):
            return isinstance(value, self.when)
        return self.when is None or bool(self.when(value))

    def check(self, given: Any, wanted: Any, owner: str) -> None:
        """Follow the type from the source, through the condition and the transform, to the target."""
        place, giver = f"{owner}, edge {self}", self.source.name

        def check(taker: str, takes: Any) -> None:
            if not assignable(given, takes):
                raise BuildError(f"{place}: {giver} gives {type_name(given)}, but {taker} takes {type_name(takes)}")

        if isinstance(kind := self.when, type):
            if not any(assignable(kind, each) or assignable(each, kind) for each in alternatives(given)):
                raise BuildError(f"{place}: {giver} gives {type_name(given)}, and never {kind.__name__}")
            given = kind
        elif self.when:
            check("the condition", _types_of(self.when, place)[0])
        if self.transform:
            takes, gives = _types_of(self.transform, place)
            check("the transform", takes)
            given, giver = gives, "the transform"
        check(self.target.name, wanted)

    def describe(self) -> dict[str, str]:
        functions = {"when": self.when, "transform": self.transform}
        named = {key: name_of(function) for key, function in functions.items() if function}
        return {"from": self.source.name, "to": self.target.name, **named}


@overload
def edge(source: Node[Any, Any], target: Node[A, Any], *, when: type[A]) -> Edge: ...
@overload
def edge(source: Node[Any, Any], target: Node[B, Any], *, when: type[A], transform: Callable[[A], B]) -> Edge: ...
@overload
def edge(source: Node[Any, A], target: Node[A, Any], *, when: Condition[A] | None = None) -> Edge: ...
@overload
def edge(
    source: Node[Any, A], target: Node[B, Any], *, when: Condition[A] | None = None, transform: Callable[[A], B]
) -> Edge: ...
def edge(source: Node[Any, Any], target: Node[Any, Any], *, when: Any = None, transform: Any = None) -> Edge:
    """A node's edges are tried in order. `when` is a class or a test of its output, and both functions must be pure."""
    for end in (source, target):
        if not isinstance(end, Node):
            raise BuildError(f"an edge joins nodes, not {end!r:.60}", "Make one from a function with @node.")
    made = Edge(Arrow(definition_of_node(source), definition_of_node(target), when, transform))
    if source is FINISH or target is START:
        raise BuildError(f"edge {made}: nothing comes before START or after FINISH")
    if any(each is not None and (not callable(each) or is_async(each)) for each in (when, transform)):
        raise BuildError(f"edge {made}: `when` and `transform` take plain functions", "Await things in a node.")
    return made


def on_text(containing: str = "") -> Condition[Message]:
    """A reply that calls no tool, and holds this text in any letter case."""

    def condition(reply: Message) -> bool:
        return not reply.calls and containing.casefold() in reply.text.casefold()

    condition.__qualname__ = f"on_text({containing})"
    return condition


def on_tool_call(*names: str) -> Condition[Message]:
    """A reply that calls one of these tools; with no names, any tool."""

    def condition(reply: Message) -> bool:
        return any(not names or call.name in names for call in reply.calls)

    condition.__qualname__ = f"on_tool_call({', '.join(names)})"
    return condition


def text_of(reply: Message) -> str:
    return reply.text


def _types_of(function: Callable[..., Any], place: str) -> tuple[Any, Any]:
    """What it takes and gives, as far as it says."""
    if isinstance(function, type):
        return Any, function
    if not hasattr(function, "__annotations__"):
        return Any, Any
    declared = Function(function, place)
    return declared.takes, declared.returns
