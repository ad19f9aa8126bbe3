"""Agents made of agents, and skills made of steps: strategy graphs, and a planner.

All of it is logic over the seam in `governed.agent.loop.seam`, so it runs, pauses, resumes and compiles like any agent.
"""

from governed.orchestration.composition import Deliberation, branch, forum, handoff, loop, parallel, pipeline, wrap
from governed.orchestration.edges import FINISH, START, Edge, edge, on_text, on_tool_call, text_of
from governed.orchestration.graph import Graph
from governed.orchestration.nodes import Node, ask_model, compress_history, node, run_tools, send_results
from governed.orchestration.planner import Planner, Stuck
from governed.orchestration.search import Action, Goal
from governed.orchestration.steps import StepContext
from governed.orchestration.strategies import chat, react

__all__ = [
    "FINISH",
    "START",
    "Action",
    "Deliberation",
    "Edge",
    "Goal",
    "Graph",
    "Node",
    "Planner",
    "StepContext",
    "Stuck",
    "ask_model",
    "branch",
    "chat",
    "compress_history",
    "edge",
    "forum",
    "handoff",
    "loop",
    "node",
    "on_text",
    "on_tool_call",
    "parallel",
    "pipeline",
    "react",
    "run_tools",
    "send_results",
    "text_of",
    "wrap",
]
