"""Ready-made graphs."""

from __future__ import annotations

from typing import Any, TypedDict, Unpack

from governed.agent.compile.inputs import Policies
from governed.agent.definition import SkillDefinition
from governed.agent.loop.instructions import Instructions
from governed.memory.memory import at_least
from governed.models.messages import Message
from governed.models.model import Model
from governed.orchestration.edges import FINISH, START, edge, on_tool_call, text_of
from governed.orchestration.graph import Graph
from governed.orchestration.nodes import ask_model, run_tools, send_results, step
from governed.orchestration.steps import StepProgress

_THINK = "Think about the task and about what you have learnt so far, and say what to do next."
_ACT = "Go on: call a tool, or give the final answer."


class GraphOptions(TypedDict, total=False):
    description: str
    instructions: Instructions
    tools: object
    policy: Policies
    model: Model


def chat(name: str = "chat", **options: Unpack[GraphOptions]) -> Graph[str, str]:
    """Ask the model and make its calls, until it answers in text."""
    ask, run, send = ask_model(), run_tools(), send_results()
    edges = [edge(START, ask), edge(run, send)]
    for replying in (ask, send):
        edges += [edge(replying, run, when=on_tool_call()), edge(replying, FINISH, transform=text_of)]
    return Graph(name, edges, **options)


def react(name: str = "react", *, reasoning_interval: int = 1, **options: Unpack[GraphOptions]) -> Graph[str, str]:
    """The model reasons with no tool on offer: at the start, and after each `reasoning_interval` rounds of calls."""
    at_least(1, reasoning_interval=reasoning_interval)

    async def begin(progress: StepProgress, graph: SkillDefinition, task: str) -> list[Message]:
        progress.state[f"{graph.name}.rounds"] = 0
        return [Message("user", task)]

    async def reason(progress: StepProgress, graph: SkillDefinition, news: list[Message]) -> list[Message]:
        rounds = progress.state[f"{graph.name}.rounds"]
        progress.state[f"{graph.name}.rounds"] += 1
        if rounds % reasoning_interval:
            return news
        await progress.dialogue.say(*news, Message("user", _THINK))
        await progress.dialogue.reply(graph, tools=False)
        return [Message("user", _ACT)]

    messages: Any = list[Message]
    first, think = step("begin", "react", str, messages, begin), step("reason", "react", messages, messages, reason)
    act, run = send_results("act"), run_tools()
    edges = [edge(START, first), edge(first, think), edge(think, act), edge(run, think)]
    return Graph(name, [*edges, edge(act, run, when=on_tool_call()), edge(act, FINISH, transform=text_of)], **options)
