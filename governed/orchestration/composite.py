"""`Composite`: an agent whose one skill does nothing but run its members as children."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypedDict

from governed.agent import Agent, Budget, Skill
from governed.agent.compile.inputs import Policies
from governed.agent.definition import SkillDefinition, Strategy, compiled
from governed.agent.loop.seam import AgentRun, Origin
from governed.agent.result import Pause, propagate
from governed.agent.typed import assignable, type_name
from governed.errors import BuildError, suggest
from governed.formats.canonical import digest

Member = Agent[Any, Any]


class CompositionOptions(TypedDict, total=False):
    name: str  # by default, made from the members' names
    policy: Policies  # narrows every member
    budget: Budget  # for all members together


@dataclass(frozen=True, slots=True)
class Members:
    """How a composition's logic runs its members. One that doesn't complete ends the composition in the same way."""

    run: AgentRun
    skill: str

    async def __call__(self, agent: Member, input: Any, *, ephemeral: bool = False, briefing: str = "") -> Any:
        origin = Origin(self.skill, ephemeral=ephemeral, briefing=briefing)
        result = await self.run.child(compiled(agent), input, origin)
        propagate(result)
        return result.output

    async def together(self, agents: Iterable[Member], input: Any) -> list[Any]:
        """Each runs to its own end, so that one's pause or failure leaves no call of another half done."""
        outputs = await asyncio.gather(*(self(agent, input) for agent in agents), return_exceptions=True)
        if stops := [each for each in outputs if isinstance(each, BaseException)]:
            raise min(stops, key=lambda stop: isinstance(stop, Pause))
        return outputs


Logic = Callable[[Members, Any], Awaitable[Any]]


class Composite(Agent[Any, Any]):
    _grants = False

    def __init__(
        self,
        kind: str,
        members: Sequence[Member],
        logic: Logic,
        types: tuple[Any, Any],
        options: CompositionOptions,
        structure: Mapping[str, Any] | None = None,
        code: Sequence[object] = (),
    ) -> None:
        """`structure` is what the manifest says of it besides its members, and `code` holds the user's functions."""
        if unknown := options.keys() - CompositionOptions.__annotations__.keys():
            raise BuildError(
                f"{kind} has no option `{min(unknown)}`", suggest(min(unknown), CompositionOptions.__annotations__)
            )
        self.members = tuple(members)
        self.is_plain_pipeline = kind == "pipeline" and not options
        for agent, times in Counter(self.placed()).items():
            if times > 1:
                raise BuildError(f"the agent {agent.name} is placed twice", "Build another one, with its own name.")
        super().__init__(
            options.get("name") or _name_for(kind, members),
            skills=[_Composed(kind, members, logic, structure or {}, code)],
            policy=options.get("policy"),
            budget=options.get("budget"),
            input=types[0],
            output=types[1],
        )

    def placed(self) -> Iterator[Member]:
        """Its members, and theirs."""
        for member in self.members:
            yield member
            if isinstance(member, Composite):
                yield from member.placed()


class _Composed(Skill):
    def __init__(
        self, kind: str, members: Sequence[Member], logic: Logic, structure: Mapping[str, Any], code: Sequence[object]
    ) -> None:
        super().__init__(kind, children=members)
        names = [member.name for member in members]
        self._work_by(_ByMembers(kind, logic, {"members": names, **structure}, code))


class _ByMembers(Strategy):
    def __init__(self, kind: str, logic: Logic, structure: dict[str, Any], code: Sequence[object]) -> None:
        self.kind = kind
        self.structure = structure
        self._logic = logic
        self._code = code

    async def perform(self, run: AgentRun, skill: SkillDefinition, input: Any) -> Any:
        return await self._logic(Members(run, skill.name), input)

    def code(self) -> Iterable[object]:
        return self._code


def input_type(agent: Member) -> Any:
    return compiled(agent).input.hint


def output_type(agent: Member) -> Any:
    return compiled(agent).output.hint


def check_members(kind: str, members: Sequence[object], least: int) -> None:
    for member in members:
        if not isinstance(member, Agent):
            raise BuildError(f"{kind} takes agents, not {member!r:.60}")
    if len(members) < least:
        raise BuildError(f"{kind} needs at least {least} agents")


def check_takes(agent: Member, given: Any, giver: str) -> None:
    if not assignable(given, input_type(agent)):
        raise BuildError(f"{giver} gives {type_name(given)}, but {agent.name} takes {type_name(input_type(agent))}")


def shared_input(agents: Sequence[Member]) -> Any:
    """The input type of one of them that all the others take too."""
    hints = [input_type(agent) for agent in agents]
    for hint in sorted(hints, key=lambda hint: hint is Any):
        if all(assignable(hint, other) for other in hints) and (hint is not Any or set(hints) == {Any}):
            return hint
    listed = ", ".join(f"{agent.name} takes {type_name(input_type(agent))}" for agent in agents)
    raise BuildError(f"these agents can't share an input: {listed}")


def _name_for(kind: str, members: Sequence[Member]) -> str:
    name = "-".join([kind, *(member.name for member in members)])
    return name if len(name) <= 64 else f"{name[:55]}-{digest(name)[-8:]}"
