"""`Graph`: a skill whose strategy is drawn as nodes and edges."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Generic

from typing_extensions import TypeForm, TypeVar

from governed.agent import Agent, Skill
from governed.agent.compile.inputs import Policies
from governed.agent.definition import AgentDefinition, SkillDefinition, Strategy
from governed.agent.loop.instructions import Instructions
from governed.agent.loop.seam import AgentRun
from governed.agent.result import Stop
from governed.agent.skills.skill import check_fit
from governed.agent.typed import Typed
from governed.errors import BuildError, InputError
from governed.memory.memory import at_least
from governed.models.model import Model
from governed.orchestration.dialogue import Dialogue
from governed.orchestration.edges import FINISH, START, Arrow, Edge, arrow_of
from governed.orchestration.nodes import Node, NodeDefinition, definition_of_node
from governed.orchestration.steps import StepProgress

In = TypeVar("In", default=str, contravariant=True)
Out = TypeVar("Out", default=str, covariant=True)
_START, _FINISH = definition_of_node(START), definition_of_node(FINISH)


class Graph(Skill, Node[In, Out], Generic[In, Out]):
    """List it among an agent's `skills`, or use it as a node of another graph.

    As a subgraph it has only its own `tools`. It shares the messages and the state, keeps the policy and the
    instructions of the graph around it, and uses that one's model unless it has its own.
    """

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
        chart = Chart(name, _arrows(edges, f"graph {name}"), input, output, max_visits)
        self._work_by(chart, model)
        self._chart = chart
        self._node = NodeDefinition(self.name, "graph", input, output, subgraph=self._definition)

    def mermaid(self) -> str:
        """The graph as a Mermaid flowchart, with its subgraphs opened."""
        return "\n    ".join(["flowchart TD", *self._chart.drawn("n")]) + "\n"


class Chart(Strategy):
    """A graph's nodes and edges, checked, and the walk along them."""

    kind = "graph"

    def __init__(self, name: str, arrows: Sequence[Arrow], input: Any, output: Any, max_visits: int) -> None:
        self._arrows = arrows
        self._max_visits = max_visits
        self._input = Typed(input, f"the input of {name}")
        self._output = Typed(output, f"the output of {name}")
        self._leaving = _arrows_by_source(arrows, f"graph {name}")
        for arrow in arrows:
            given = input if arrow.source is _START else arrow.source.gives
            wanted = output if arrow.target is _FINISH else arrow.target.takes
            arrow.check(given, wanted, f"graph {name}")
        self.nodes = [node for node in self._leaving if node is not _START]
        self.structure = {
            "nodes": {node.name: node.kind for node in self.nodes},
            "edges": [arrow.describe() for arrow in sorted(arrows, key=lambda each: each.source.name)],
            "bounds": {"max_visits": max_visits},
        }

    async def perform(self, run: AgentRun, skill: SkillDefinition, input: Any) -> Any:
        progress = StepProgress(Dialogue(run, input))
        output = await self.walk(progress, skill, input)
        progress.dialogue.finish(output)
        return output

    async def walk(self, progress: StepProgress, graph: SkillDefinition, input: Any) -> Any:
        node, value = self._follow(graph, _START, self._input.check(input))
        for _ in range(self._max_visits):
            if node is _FINISH:
                break
            node, value = self._follow(graph, node, await _visit(progress, graph, node, value))
            await asyncio.sleep(0)  # nodes that never wait would keep the event loop to themselves
        if node is not _FINISH:
            raise Stop(f"The graph {graph.name} didn't reach its finish: max_visits is {self._max_visits}.")
        return self._output.check(value)

    def _follow(self, graph: SkillDefinition, node: NodeDefinition, value: Any) -> tuple[NodeDefinition, Any]:
        for arrow in self._leaving[node]:
            if arrow.accepts(value):
                return arrow.target, arrow.transform(value) if arrow.transform else value
        raise InputError(f"graph {graph.name}: no edge from {node.name} takes its output", "Add one with no `when`.")

    def parts(self, skill: SkillDefinition) -> Iterator[SkillDefinition]:
        """Each subgraph is a skill of its own, so that the guard holds it to its own tools."""
        for subgraph in (node.subgraph for node in self.nodes if node.subgraph):
            placed = replace(
                subgraph,
                name=f"{skill.name}.{subgraph.name}",
                model=subgraph.model or skill.model,
                policies=(*skill.policies, *subgraph.policies),
                instructions=(*skill.instructions, *subgraph.instructions),
            )
            yield placed
            yield from placed.strategy.parts(placed)

    def check(self, skill: SkillDefinition, agent: AgentDefinition) -> None:
        check_fit(f"graph {skill.name}", self._input.hint, self._output.hint, agent)
        for graph in (skill, *self.parts(skill)):
            asking = [node for node in _chart_of(graph).nodes if node.needs_model]
            if asking and not (graph.model or agent.model):
                raise BuildError(f"graph {graph.name}: {asking[0].name} needs a model", "Give the agent or graph one.")

    def code(self) -> Iterable[object]:
        yield from (node.code for node in self.nodes)
        yield from (code for arrow in self._arrows for code in (arrow.when, arrow.transform))

    def drawn(self, prefix: str) -> Iterator[str]:
        ids = {node: f"{prefix}{number}" for number, node in enumerate([*self._leaving, _FINISH])}
        for node, key in ids.items():
            if node.subgraph:
                yield f"subgraph {key} [{_label(node.name)}]"
                yield from _chart_of(node.subgraph).drawn(f"{key}_")
                yield "end"
            elif node in (_START, _FINISH):
                yield f"{key}([{_label(node.name)}])"
            else:
                yield f"{key}[{_label(node.name)}]"
        for arrow in self._arrows:
            when = f"|{_label(arrow.describe()['when'])}|" if arrow.when else ""
            yield f"{ids[arrow.source]} -->{when} {ids[arrow.target]}"


async def _visit(progress: StepProgress, graph: SkillDefinition, node: NodeDefinition, input: Any) -> Any:
    if node.visit:
        return await node.visit(progress, graph, input)
    placed = progress.dialogue.run.agent.skills[f"{graph.name}.{node.name}"]
    return await _chart_of(placed).walk(progress, placed, input)


def _chart_of(graph: SkillDefinition) -> Chart:
    assert isinstance(graph.strategy, Chart)
    return graph.strategy


def _arrows(edges: Iterable[Edge], owner: str) -> list[Arrow]:
    arrows = []
    for each in edges:
        if not isinstance(each, Edge):
            raise BuildError(f"{owner}: expected an edge, not {each!r:.60}")
        arrows.append(arrow_of(each))
    return arrows


def _arrows_by_source(edges: Sequence[Arrow], owner: str) -> dict[NodeDefinition, list[Arrow]]:
    """Raises `BuildError` unless every edge can be taken, and every node is on a way from START to FINISH."""
    leaving: dict[NodeDefinition, list[Arrow]] = {_START: []}
    named = {_START.name: _START, _FINISH.name: _FINISH}
    for each in edges:
        for end in (each.source, each.target):
            if named.setdefault(end.name, end) is not end:
                raise BuildError(f"{owner}, edge {each}: two different nodes are named {end.name}", "Rename one.")
        earlier = leaving.setdefault(each.source, [])
        if earlier and earlier[-1].when is None:
            raise BuildError(f"{owner}, edge {each}: it is never taken, since {earlier[-1]} has no condition")
        earlier.append(each)
    if not leaving[_START]:
        raise BuildError(f"{owner}: no edge leaves START")
    reached = _reachable(_START, [(each.source, each.target) for each in edges])
    finishing = _reachable(_FINISH, [(each.target, each.source) for each in edges])
    for each in edges:
        if each.source not in reached:
            raise BuildError(f"{owner}, edge {each}: no way leads from START to {each.source.name}")
        if each.target not in finishing:
            raise BuildError(f"{owner}, edge {each}: no way leads from {each.target.name} to FINISH")
    return leaving


def _reachable(first: NodeDefinition, arrows: Sequence[tuple[NodeDefinition, NodeDefinition]]) -> set[NodeDefinition]:
    found = {first}
    while new := {target for source, target in arrows if source in found} - found:
        found |= new
    return found


def _label(text: str) -> str:
    """Quoted, with all that Mermaid or HTML could act on as entities."""
    return '"' + re.sub(r"[^\w .,()-]", lambda found: f"#{ord(found[0])};", text) + '"'
