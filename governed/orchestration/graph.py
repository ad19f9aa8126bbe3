"""`Graph`: a skill whose strategy is drawn as nodes and edges."""

from __future__ import annotations

import asyncio
import copy
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Generic

from typing_extensions import TypeForm, TypeVar

from governed.agent import Agent, Skill
from governed.agent.compile.compiler import Policies
from governed.agent.loop.instructions import Instructions
from governed.agent.loop.seam import AgentRun
from governed.agent.result import Stop
from governed.agent.skills.skill import check_fit
from governed.agent.typed import Typed
from governed.errors import BuildError, InputError
from governed.memory.memory import at_least
from governed.models.model import Model
from governed.orchestration.dialogue import Dialogue
from governed.orchestration.edges import FINISH, START, Edge
from governed.orchestration.nodes import Node
from governed.orchestration.steps import Stepped, StepProgress

In = TypeVar("In", default=str, contravariant=True)
Out = TypeVar("Out", default=str, covariant=True)
AnyNode = Node[Any, Any]


class Graph(Stepped, Node[In, Out], Generic[In, Out]):
    """List it among an agent's `skills`, or use it as a node of another graph.

    As a subgraph it has only its own `tools`. It shares the messages and the state, keeps the policy and the
    instructions of the graph around it, and uses that one's model unless it has its own.
    """

    _kind = "graph"

    def __init__(
        self,
        name: str,
        edges: Sequence[Edge],
        *,
        input: TypeForm[In] = str,  # type: ignore[assignment]
        output: TypeForm[Out] = str,  # type: ignore[assignment]
        description: str = "",
        instructions: Instructions = None,
        tools: object = (),
        policy: Policies = None,
        model: Model | None = None,
        children: Sequence[Agent[Any, Any]] = (),
        max_visits: int = 1_000,
    ) -> None:
        super().__init__(
            name, description=description, instructions=instructions, tools=tools, policy=policy, children=children
        )
        at_least(1, max_visits=max_visits)
        self._use(model)
        self._takes, self._gives, self._max_visits = input, output, max_visits
        self._input, self._output = Typed(input, f"the input of {name}"), Typed(output, f"the output of {name}")
        self._edges = tuple(edges)
        self._leaving = _edges_by_source(self._edges, f"graph {name}")
        for each in self._edges:
            given = input if each._source is START else each._source._gives
            each._check(given, output if each._target is FINISH else each._target._takes, f"graph {name}")

    def mermaid(self) -> str:
        """The graph as a Mermaid flowchart, with its subgraphs opened."""
        return "\n    ".join(["flowchart TD", *self._drawn("n")]) + "\n"

    async def _perform(self, run: AgentRun, input: Any) -> Any:
        progress = StepProgress(Dialogue(run, input))
        output = await self._walk(progress, input)
        progress.dialogue.finish(output)
        return output

    async def _visit(self, progress: StepProgress, graph: Stepped, input: Any) -> Any:
        placed = progress.dialogue.run.agent._skills[f"{graph.name}.{self.name}"]
        assert isinstance(placed, Graph)
        return await placed._walk(progress, input)

    async def _walk(self, progress: StepProgress, input: Any) -> Any:
        node, value = self._follow(START, self._input.check(input))
        for _ in range(self._max_visits):
            if node is FINISH:
                break
            node, value = self._follow(node, await node._visit(progress, self, value))
            await asyncio.sleep(0)  # nodes that never wait would keep the event loop to themselves
        if node is not FINISH:
            raise Stop(f"The graph {self.name} didn't reach its finish: max_visits is {self._max_visits}.")
        return self._output.check(value)

    def _follow(self, node: AnyNode, value: Any) -> tuple[AnyNode, Any]:
        for each in self._leaving[node]:
            if each._accepts(value):
                return each._target, each._transform(value) if each._transform else value
        raise InputError(f"graph {self.name}: no edge from {node.name} takes its output", "Add one with no `when`.")

    def _parts(self) -> Iterator[Skill]:
        """Each subgraph is a skill of its own, so that the guard holds it to its own tools."""
        for subgraph in self._leaving:
            if isinstance(subgraph, Graph):
                placed = copy.copy(subgraph)
                placed._name, placed._model = f"{self.name}.{subgraph.name}", subgraph._model or self._model
                placed._policies = (*self._policies, *subgraph._policies)
                placed._instructions = (*self._instructions, *subgraph._instructions)
                yield placed
                yield from placed._parts()

    def _check(self, agent: Agent[Any, Any]) -> None:
        check_fit(f"graph {self.name}", self._takes, self._gives, agent)
        for graph in (self, *self._parts()):
            assert isinstance(graph, Graph)
            if not (graph._model or agent._model) and (asking := [each for each in graph._leaving if each._asks]):
                raise BuildError(f"graph {graph.name}: {asking[0].name} needs a model", "Give the agent or graph one.")

    def _describe(self) -> dict[str, Any]:
        structure = {
            "nodes": {node.name: node._kind for node in self._leaving if node is not START},
            "edges": [each._describe() for each in sorted(self._edges, key=lambda each: each._source.name)],
            "bounds": {"max_visits": self._max_visits},
        }
        return super()._describe() | {"kind": "graph", "structure": structure}

    def _code(self) -> Iterable[object]:
        yield from super()._code()
        yield from (code for node in self._leaving for code in node._node_code())
        yield from (code for each in self._edges for code in (each._when, each._transform))

    def _drawn(self, prefix: str) -> Iterator[str]:
        ids = {node: f"{prefix}{number}" for number, node in enumerate([*self._leaving, FINISH])}
        for node, key in ids.items():
            if isinstance(node, Graph):
                yield from (f"subgraph {key} [{_label(node.name)}]", *node._drawn(f"{key}_"), "end")
            else:
                yield f"{key}([{_label(node.name)}])" if node in (START, FINISH) else f"{key}[{_label(node.name)}]"
        for each in self._edges:
            when = f"|{_label(each._describe()['when'])}|" if each._when else ""
            yield f"{ids[each._source]} -->{when} {ids[each._target]}"


def _edges_by_source(edges: Sequence[Edge], owner: str) -> dict[AnyNode, list[Edge]]:
    """Raises `BuildError` unless every edge can be taken, and every node is on a way from START to FINISH."""
    leaving: dict[AnyNode, list[Edge]] = {START: []}
    named = {START.name: START, FINISH.name: FINISH}
    for each in edges:
        if not isinstance(each, Edge):
            raise BuildError(f"{owner}: expected an edge, not {each!r:.60}")
        for end in (each._source, each._target):
            if named.setdefault(end.name, end) is not end:
                raise BuildError(f"{owner}, edge {each}: two different nodes are named {end.name}", "Rename one.")
        earlier = leaving.setdefault(each._source, [])
        if earlier and earlier[-1]._when is None:
            raise BuildError(f"{owner}, edge {each}: it is never taken, since {earlier[-1]} has no condition")
        earlier.append(each)
    if not leaving[START]:
        raise BuildError(f"{owner}: no edge leaves START")
    reached = _reachable(START, [(each._source, each._target) for each in edges])
    finishing = _reachable(FINISH, [(each._target, each._source) for each in edges])
    for each in edges:
        if each._source not in reached:
            raise BuildError(f"{owner}, edge {each}: no way leads from START to {each._source.name}")
        if each._target not in finishing:
            raise BuildError(f"{owner}, edge {each}: no way leads from {each._target.name} to FINISH")
    return leaving


def _reachable(first: AnyNode, arrows: Sequence[tuple[AnyNode, AnyNode]]) -> set[AnyNode]:
    found = {first}
    while new := {target for source, target in arrows if source in found} - found:
        found |= new
    return found


def _label(text: str) -> str:
    """Quoted, with all that Mermaid or HTML could act on as entities."""
    return '"' + re.sub(r"[^\w .,()-]", lambda found: f"#{ord(found[0])};", text) + '"'
