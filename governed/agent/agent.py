"""`Agent`: a definition that compiles to a manifest."""

from __future__ import annotations

import os
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Generic
from urllib.parse import urlsplit

from typing_extensions import TypeForm, TypeVar

from governed.agent.budget import Budget
from governed.agent.compile import defining_files
from governed.agent.compile.checks import check_marks, check_rules
from governed.agent.compile.compiler import Policies, check_name, compile_agent, policies_of
from governed.agent.loop.converse import intercept
from governed.agent.loop.guardrails import Guardrail, checked_output
from governed.agent.loop.hooks import Hook, Hooks
from governed.agent.loop.instructions import Instructions, digest_of, segments_of
from governed.agent.loop.routing import choose_skill
from governed.agent.loop.seam import AgentRun
from governed.agent.run_events import Event
from governed.agent.skills.knowledge import Knowledge
from governed.agent.skills.skill import Skill
from governed.agent.typed import Typed
from governed.errors import BuildError
from governed.formats.canonical import canonical
from governed.formats.node import DocumentNode
from governed.guard.interceptors import Interceptors, Points, ProceedWith, Substitute, name_of
from governed.manifest import Manifest
from governed.memory.memory import Memory
from governed.models.model import Model
from governed.policy.policy import Policy, written
from governed.sandbox.settings import read_settings
from governed.tools import schema
from governed.tools.context import Context
from governed.tools.declaring import Tool
from governed.tools.toolset import ToolSet

In = TypeVar("In", default=str, contravariant=True)
Out = TypeVar("Out", default=str, covariant=True)
Next = TypeVar("Next")
Router = Callable[[Context, Any], str | Awaitable[str]]


class Agent(Generic[In, Out]):
    """Immutable and reusable. A definition that can't work raises `BuildError` here.

    The first `policy` grants and any others narrow; with none, no path, host or command is granted. `tools` is short
    for a single skill. Among several skills the `router` chooses, or else the model.
    """

    _grants = True  # False for a composition, whose members' policies grant, and whose own only narrow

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
    ) -> None:
        self._name = check_name(name, "an agent")
        for value, kind in ((model, Model), (budget, Budget), (memory, Memory)):
            if value is not None and not isinstance(value, kind):
                raise BuildError(f"{name}: expected a {kind.__name__}, not {value!r:.60}")
        lists = {"interceptors": interceptors, "hooks": hooks, "guardrails": guardrails, "listeners": listeners}
        for key, members in {"skills": skills, **lists}.items():
            if not isinstance(members, Iterable):
                raise BuildError(f"{name}: {key} must be a list", f"Write {key}=[...].")
        self._model = model
        self._instructions = segments_of(instructions, name)
        self._policies = policies_of(policy) or ((Policy.from_dict({}),) if self._grants else ())
        listed = [skill for each in skills for skill in (each if isinstance(each, Iterable) else [each])]
        self._routes = _by_name(listed or [Skill("default", tools=tools)], Skill)
        self._skills = _by_name([part for each in self._routes.values() for part in (each, *each._parts())], Skill)
        if listed and ToolSet(tools):
            raise BuildError(f"{name} has both `skills` and `tools`", "List each tool under the skill that uses it.")
        self._budget = budget or (Budget(max_tool_calls=100) if model else Budget(max_steps=None))
        self._interceptors = Interceptors(interceptors)
        self._hooks = Hooks(hooks)
        self._guardrails = Points(guardrails, Guardrail)
        self._listeners = tuple(listeners)
        if not all(map(callable, self._listeners)):
            raise BuildError(f"{name}: a listener must be a function of one event")
        self._input = Typed(input, f"the input of {name}")
        self._output = Typed(output, f"the output of {name}")
        self._router = router
        self._memory = memory
        self._proxy = proxy
        self._sandbox = read_settings(DocumentNode.of(sandbox or {}, "sandbox"))
        self._tools = ToolSet(*(skill._tools for skill in self._skills.values()))
        self._executors = {key: {each.name: each for each in skill._tools} for key, skill in self._skills.items()}
        declared = [*(skill._children for skill in self._skills.values()), *(each.children for each in self._tools)]
        self._children = _by_name([child for children in declared for child in children], Agent)
        self._definition = [defining_files.calling_file()]
        for skill in self._routes.values():
            skill._check(self)
        self._manifest = compile_agent(self)
        check_rules(self._manifest)
        check_marks(self._manifest, {each.name for each in self._tools if each._foreign})

    @staticmethod
    def load(file: str | os.PathLike[str], *, profile: str | None = None) -> Agent[Any, Any]:
        """Build the agent that a YAML file describes. This imports the modules that the file names."""
        from governed.agent.loading.agent_file import read_agent

        return read_agent(file, profile)

    @property
    def name(self) -> str:
        return self._name

    def manifest(self) -> Manifest:
        return self._manifest

    def as_tool(self, description: str, *, name: str | None = None) -> Tool:
        """A tool that runs this agent as a child. Its one argument is `input`."""
        from governed.agent.delegation import AgentTool

        return AgentTool(self, description, name)

    def __rshift__(self, following: Agent[Out, Next]) -> Agent[In, Next]:
        """A pipeline: this agent's output is the next one's input."""
        from governed.orchestration.composition import joined

        return joined(self, following)

    def __repr__(self) -> str:
        return f"<Agent {self.name}>"

    async def _drive(self, run: AgentRun, input: Any, skill: str | None) -> Any:
        """The run's logic, from its checked input to its checked output."""
        return await checked_output(run, self._output.check(await self._answer(run, input, skill)))

    async def _answer(self, run: AgentRun, input: Any, skill: str | None) -> Any:
        for hook in self._guardrails.at["check_input"]:
            match await intercept(run, hook, run.scope.context(), input, "check_input"):
                case ProceedWith(changed):
                    input = self._input.check(changed)
                    run.said = self._input.message(input)
                case Substitute(result):
                    return result
        chosen = self._skills[skill or await choose_skill(run, input)]
        for hook in self._interceptors.before_skill:
            match await intercept(run, hook, run.scope.context(chosen.name), input, "before_skill"):
                case ProceedWith(changed):
                    input = self._input.check(changed)
                case Substitute(result):
                    return result
        return await chosen._perform(run, input)

    def _describe(self) -> dict[str, Any]:
        """The manifest's fields, except policy, skills, tools and children."""
        endpoints = {canonical(each): each for model in self._models() for each in model.endpoints()}
        optional = {
            "proxy": self._proxy and _without_credentials(self._proxy),
            "input": None if self._input.schema is None else schema.normalised(self._input.schema),
            "output": None if self._output.schema is None else schema.normalised(self._output.schema),
            "hooks": self._hooks.names or None,
            "guardrails": self._guardrails.names or None,
            "listeners": sorted(map(name_of, self._listeners)) or None,
            "router": self._router and name_of(self._router),
            "knowledge": {each.name: each._source() for each in self._tools if isinstance(each, Knowledge)} or None,
            "memory": self._memory and self._memory._describe(),
        }
        return {
            "name": self.name,
            "instructions": digest_of(self._instructions),
            "models": [endpoints[key] for key in sorted(endpoints)],
            "budget": self._budget._describe(),
            "interceptors": self._interceptors.names,
        } | {key: value for key, value in optional.items() if value is not None}

    def _models(self) -> Iterator[Model]:
        """Every model that a run of it can ask, apart from its children's."""
        yield from filter(None, [self._model])
        yield from self._memory._models() if self._memory else ()
        for skill in self._skills.values():
            yield from skill._models()

    def _walk(self) -> Iterator[Agent[Any, Any]]:
        yield self
        for child in self._children.values():
            yield from child._walk()

    def _code(self) -> Iterator[object]:
        yield from (*self._interceptors.members, *filter(callable, self._instructions), self._router)
        yield from (*self._hooks.members, *self._guardrails.members, *self._listeners)
        for part in (*self._skills.values(), *self._tools, *self._models()):
            yield from part._code()

    @cached_property
    def _code_digest(self) -> str:
        return defining_files.digest_of_files(defining_files.files_of(self._code()))

    @cached_property
    def _own_files(self) -> set[str]:
        """All that defines it and its children."""
        policies = [*self._policies, *(policy for skill in self._skills.values() for policy in skill._policies)]
        policies += [policy for each in self._tools for policy in policies_of(each.policy)]
        files = defining_files.files_of(
            [*self._definition, *self._code(), *(written(policy).file for policy in policies)]
        )
        return {defining_files.PACKAGE, *defining_files.with_bytecode(files)}.union(
            *(c._own_files for c in self._children.values())
        )


Named = TypeVar("Named", Skill, Agent[Any, Any])


def _by_name(members: Iterable[Named], kind: type) -> dict[str, Named]:
    found: dict[str, Named] = {}
    for member in members:
        if not isinstance(member, kind):
            raise BuildError(f"expected a {kind.__name__}, not {member!r:.60}")
        if found.setdefault(member.name, member) is not member:
            raise BuildError(f"two different {kind.__name__.lower()}s are named {member.name}", "Rename one.")
    return found


def _without_credentials(proxy: str) -> str:
    try:
        parts = urlsplit(proxy)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return f"{parts.scheme}://{parts.netloc.rpartition('@')[2].lower()}"
    except ValueError:
        pass
    raise BuildError("the proxy isn't an HTTP or HTTPS URL", "Write it as http://host:port.")
