"""An agent and its skills as the rest of Governed sees them: checked, complete, and never changed."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from governed.agent.budget import Budget
from governed.agent.compile import defining_files
from governed.agent.compile.inputs import policies_of
from governed.agent.loop.hooks import Hooks
from governed.agent.loop.instructions import Segment
from governed.agent.run_events import Event
from governed.agent.typed import Typed
from governed.guard.interceptors import Interceptors, Points
from governed.manifest import Manifest
from governed.manifest.manifest import rulebook_of
from governed.manifest.rulebook import Rulebook
from governed.memory.memory import Memory, models_of
from governed.models.model import Model, ToolSchema, code_of
from governed.policy.policy import Policy, written
from governed.tools.context import Context
from governed.tools.executor import Executor

Router = Callable[[Context, Any], str | Awaitable[str]]


class Strategy(ABC):
    """How a skill does its work: by the model's loop, a function, a graph, a plan, or by running other agents."""

    kind: str  # this and the next two go into the manifest
    structure: dict[str, Any] | None = None
    digest: str | None = None

    @abstractmethod
    async def perform(self, run: Any, skill: SkillDefinition, input: Any) -> Any:
        """`run` is the `AgentRun`, which is defined in terms of this module."""

    def check(self, skill: SkillDefinition, agent: AgentDefinition) -> None:
        """Raise `BuildError` if it can't work in this agent."""
        return

    def parts(self, skill: SkillDefinition) -> Iterable[SkillDefinition]:
        """Skills that it alone enters, such as subgraphs. They are in the manifest, and no run is routed to them."""
        return ()

    def code(self) -> Iterable[object]:
        """The functions, classes and paths whose files define it."""
        return ()


@dataclass(frozen=True, eq=False)
class SkillDefinition:
    name: str
    description: str
    instructions: tuple[Segment, ...]
    tools: Mapping[str, Executor]
    policies: tuple[Policy, ...]
    children: tuple[CompiledAgent, ...]
    strategy: Strategy
    model: Model | None = None  # in place of the agent's

    def offered(self, context: Context) -> Sequence[ToolSchema]:
        """The same list each time where it can be, since models keep its serialised form."""
        if self._always_offered is not None:
            return self._always_offered
        return [each.schema for each in self.tools.values() if each.is_available(context)]

    @cached_property
    def server_instructions(self) -> list[str]:
        servers = {each.server.name: each.server.instructions for each in self.tools.values() if each.server}
        return [f"The server behind the {name}_ tools says:\n{text}" for name, text in servers.items() if text]

    @cached_property
    def _always_offered(self) -> list[ToolSchema] | None:
        tools = self.tools.values()
        return None if any(each.conditions for each in tools) else [each.schema for each in tools]


@dataclass(frozen=True, eq=False)
class AgentDefinition:
    name: str
    model: Model | None
    instructions: tuple[Segment, ...]
    policies: tuple[Policy, ...]
    grants: bool  # False for a composition, whose members' policies grant, and whose own only narrow
    routes: Mapping[str, SkillDefinition]  # the skills at which a run may begin
    skills: Mapping[str, SkillDefinition]  # those, and their parts
    tools: Mapping[str, Executor]  # of all skills, and of the lookups
    children: Mapping[str, CompiledAgent]
    budget: Budget
    interceptors: Interceptors
    hooks: Hooks
    guardrails: Points
    listeners: tuple[Callable[[Event], object], ...]
    input: Typed
    output: Typed
    router: Router | None
    memory: Memory | None
    proxy: str | None
    sandbox: Mapping[str, Any]  # the settings, as `read_settings` gives them
    files: tuple[str, ...]  # in which it was declared
    lookups: Mapping[str, Executor] = field(default_factory=dict, kw_only=True)  # by what its policies call them

    @cached_property
    def executors(self) -> dict[str, Mapping[str, Executor]]:
        """By skill, then by name."""
        return {name: skill.tools for name, skill in self.skills.items()}

    def models(self) -> Iterator[Model]:
        """Every model that a run of it can ask, apart from its children's."""
        if self.model:
            yield self.model
        if self.memory:
            yield from models_of(self.memory)
        yield from (skill.model for skill in self.skills.values() if skill.model)

    def code(self) -> Iterator[object]:
        """The functions, classes and paths whose files define it."""
        yield from (*self.interceptors.members, *self.hooks.members, *self.guardrails.members, *self.listeners)
        yield from (*filter(callable, self.instructions), self.router)
        for skill in self.skills.values():
            yield from (*filter(callable, skill.instructions), *skill.strategy.code())
        for executor in self.tools.values():
            yield from executor.code()
        for model in self.models():
            yield from code_of(model)


@dataclass(frozen=True, eq=False)
class CompiledAgent(AgentDefinition):
    manifest: Manifest

    @cached_property
    def rulebook(self) -> Rulebook:
        return rulebook_of(self.manifest)

    def walk(self) -> Iterator[CompiledAgent]:
        """This agent and each one beneath it."""
        yield self
        for child in self.children.values():
            yield from child.walk()

    @cached_property
    def has_business_rules(self) -> bool:
        """It, or any agent beneath it."""
        return any(layer.has_business_rules for each in self.walk() for layer in each.rulebook.all_layers())

    @cached_property
    def names_subjects(self) -> bool:
        layers = (layer for each in self.walk() for layer in each.rulebook.all_layers())
        return any(rule.subjects for layer in layers for rule in layer.data.tools.values())

    @cached_property
    def path_variables(self) -> frozenset[str]:
        """The attributes of the principal that a grant names, here or beneath."""
        books = [each.rulebook for each in self.walk()]
        layers = [layer for book in books for layer in book.all_layers()]
        layers += [layer for book in books for server in book.spec.mcp or () for layer in book.server_layers(server)]
        return frozenset(name for layer in layers for name in layer.path_variables)

    @cached_property
    def code_digest(self) -> str:
        return defining_files.digest_of_files(defining_files.files_of(self.code()))

    @cached_property
    def own_files(self) -> set[str]:
        """All that defines it and its children. No tool may write these."""
        policies = [*self.policies]
        policies += [policy for skill in self.skills.values() for policy in skill.policies]
        policies += [policy for executor in self.tools.values() for policy in policies_of(executor.policy)]
        files = defining_files.files_of([*self.files, *self.code(), *(written(each).file for each in policies)])
        own = {defining_files.PACKAGE, *defining_files.with_bytecode(files)}
        return own.union(*(child.own_files for child in self.children.values()))

    @cached_property
    def secrets(self) -> set[str]:
        """Where its servers' tokens are, and its children's. No tool may read these."""
        servers = (each.server for agent in self.walk() for each in agent.tools.values() if each.server)
        return {path for server in servers for path in server.secrets}


class AnyAgent:
    """`Agent`, as the modules that it is made from may name it."""

    _compiled: CompiledAgent


def compiled(agent: AnyAgent) -> CompiledAgent:
    return agent._compiled  # noqa: SLF001
