"""`Agent`: a definition that compiles to a manifest."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib import import_module
from typing import Any, Generic

from typing_extensions import TypeForm, TypeVar

from governed.agent.budget import Budget
from governed.agent.compile.compiler import compile_agent
from governed.agent.compile.defining_files import declaring_files
from governed.agent.compile.inputs import Policies, check_name, policies_of
from governed.agent.compile.lookup_tools import with_lookup_tools
from governed.agent.definition import AgentDefinition, AnyAgent, CompiledAgent, Router, SkillDefinition
from governed.agent.delegation import AgentTool
from governed.agent.loop.guardrails import Guardrail
from governed.agent.loop.hooks import Hook, Hooks
from governed.agent.loop.instructions import Instructions, segments_of
from governed.agent.run_events import Event
from governed.agent.skills.skill import Skill, children_of, definition_of
from governed.agent.typed import Typed
from governed.errors import BuildError
from governed.formats.node import DocumentNode
from governed.guard.interceptors import Interceptors, Points
from governed.manifest import Manifest
from governed.memory.memory import Memory
from governed.models.model import Model
from governed.policy.policy import Policy
from governed.sandbox.settings import read_settings
from governed.tools.declaring import Tool
from governed.tools.executor import Executor, by_name
from governed.tools.toolset import ToolSet

In = TypeVar("In", default=str, contravariant=True)
Out = TypeVar("Out", default=str, covariant=True)
Next = TypeVar("Next")
Named = TypeVar("Named", SkillDefinition, CompiledAgent)


class Agent(AnyAgent, Generic[In, Out]):
    """Immutable and reusable. A definition that can't work raises `BuildError` here.

    The first `policy` grants and any others narrow; with none, no path, host or command is granted. `tools` is short
    for a single skill. Among several skills the `router` chooses, or else the model. `lookups` are tools that the
    model never gets, for a policy's lookups to name.
    """

    _grants = True  # False for a composition

    def __init__(
        self,
        name: str,
        *,
        model: Model | None = None,
        instructions: Instructions = None,
        policy: Policies = None,
        skills: Iterable[Skill | Iterable[Skill]] = (),
        tools: object = (),
        budget: Budget | None = None,
        interceptors: Sequence[object] = (),
        hooks: Sequence[Hook] = (),
        guardrails: Sequence[Guardrail] = (),
        listeners: Sequence[Callable[[Event], object]] = (),
        input: TypeForm[In] = str,  # type: ignore[assignment]
        output: TypeForm[Out] = str,  # type: ignore[assignment]
        router: Router | None = None,
        memory: Memory | None = None,
        proxy: str | None = None,
        sandbox: Mapping[str, Any] | None = None,
        lookups: object = (),
    ) -> None:
        name = check_name(name, "an agent")
        for value, kind in ((model, Model), (budget, Budget), (memory, Memory)):
            if value is not None and not isinstance(value, kind):
                raise BuildError(f"{name}: expected a {kind.__name__}, not {value!r:.60}")
        _check_lists(
            name, skills=skills, interceptors=interceptors, hooks=hooks, guardrails=guardrails, listeners=listeners
        )
        listeners = tuple(listeners)
        if not all(map(callable, listeners)):
            raise BuildError(f"{name}: a listener must be a function of one event")

        routes = _routes(name, skills, tools)
        parts = [part for skill in routes.values() for part in (skill, *skill.strategy.parts(skill))]
        executors = by_name(executor for skill in parts for executor in skill.tools.values())
        definition = AgentDefinition(
            name=name,
            model=model,
            instructions=segments_of(instructions, name),
            policies=policies_of(policy) or ((Policy.from_dict({}),) if self._grants else ()),
            grants=self._grants,
            routes=routes,
            skills=_by_name(parts, "skill"),
            tools=executors,
            children=_children(parts, executors.values()),
            budget=budget or (Budget(max_tool_calls=100) if model else Budget(max_steps=None)),
            interceptors=Interceptors(interceptors),
            hooks=Hooks(hooks),
            guardrails=Points(guardrails, Guardrail),
            listeners=listeners,
            input=Typed(input, f"the input of {name}"),
            output=Typed(output, f"the output of {name}"),
            router=router,
            memory=memory,
            proxy=proxy,
            sandbox=read_settings(DocumentNode.of(sandbox or {}, "sandbox")),
            files=declaring_files(),
        )
        self._compiled = compile_agent(with_lookup_tools(definition, ToolSet(lookups)))

    @staticmethod
    def load(file: str | os.PathLike[str], *, profile: str | None = None) -> Agent[Any, Any]:
        """Build the agent that a YAML file describes. This imports the modules that the file names."""
        from governed.agent.loading.agent_file import read_agent

        agent: Agent[Any, Any] = read_agent(file, profile, Agent)
        return agent

    @property
    def name(self) -> str:
        return self._compiled.name

    def manifest(self) -> Manifest:
        return self._compiled.manifest

    def as_tool(self, description: str, *, name: str | None = None) -> Tool:
        """A tool that runs this agent as a child. Its one argument is `input`."""
        return AgentTool(self, description, name)

    def __rshift__(self, following: Agent[Out, Next]) -> Agent[In, Next]:
        """A pipeline: this agent's output is the next one's input."""
        # Compositions are agents, so they are built on this module, and it can know them only by name.
        pipeline: Agent[In, Next] = import_module("governed.orchestration.composition").joined(self, following)
        return pipeline

    def __repr__(self) -> str:
        return f"<Agent {self.name}>"


def _check_lists(agent: str, **lists: object) -> None:
    for key, members in lists.items():
        if not isinstance(members, Iterable):
            raise BuildError(f"{agent}: {key} must be a list", f"Write {key}=[...].")


def _routes(agent: str, skills: Iterable[Skill | Iterable[Skill]], tools: object) -> dict[str, SkillDefinition]:
    listed = [skill for each in skills for skill in (each if isinstance(each, Iterable) else [each])]
    for skill in listed:
        if not isinstance(skill, Skill):
            raise BuildError(f"expected a Skill, not {skill!r:.60}")
    if listed and ToolSet(tools):
        raise BuildError(f"{agent} has both `skills` and `tools`", "List each tool under the skill that uses it.")
    return _by_name(map(definition_of, listed or [Skill("default", tools=tools)]), "skill")


def _children(skills: Iterable[SkillDefinition], executors: Iterable[Executor]) -> dict[str, CompiledAgent]:
    of_skills = [child for skill in skills for child in skill.children]
    of_tools = [child for executor in executors for child in children_of(executor.children)]
    return _by_name([*of_skills, *of_tools], "agent")


def _by_name(members: Iterable[Named], what: str) -> dict[str, Named]:
    found: dict[str, Named] = {}
    for member in members:
        if found.setdefault(member.name, member) is not member:
            raise BuildError(f"two different {what}s are named {member.name}", "Rename one.")
    return found
