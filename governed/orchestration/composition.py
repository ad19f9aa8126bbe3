"""Ways to make one agent from several. A mismatch of types is an error for mypy, and again when it is built."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from types import GenericAlias
from typing import Any, Generic, TypeVar, Union, Unpack, cast, overload

from governed.agent import Agent
from governed.agent.definition import compiled
from governed.agent.functions import Function
from governed.agent.result import Stop
from governed.agent.typed import assignable, type_name
from governed.errors import BuildError, InputError
from governed.guard.interceptors import name_of
from governed.ledger.records import RunHandoff
from governed.memory.memory import at_least
from governed.orchestration.composite import (
    Composite,
    CompositionOptions,
    Member,
    Members,
    check_members,
    check_takes,
    input_type,
    output_type,
    shared_input,
)

In = TypeVar("In")
Out = TypeVar("Out")
A = TypeVar("A")
B = TypeVar("B")
C = TypeVar("C")
X = TypeVar("X")
Y = TypeVar("Y")
Z = TypeVar("Z")


@dataclass(frozen=True)
class Deliberation(Generic[In, Out]):
    """What a forum's captain is given."""

    question: In
    answers: dict[str, Out]  # by member's name


@overload
def pipeline(a: Agent[In, A], b: Agent[A, Out], /, **options: Unpack[CompositionOptions]) -> Agent[In, Out]: ...
@overload
def pipeline(
    a: Agent[In, A], b: Agent[A, B], c: Agent[B, Out], /, **options: Unpack[CompositionOptions]
) -> Agent[In, Out]: ...
@overload
def pipeline(
    a: Agent[In, A], b: Agent[A, B], c: Agent[B, C], d: Member, /, *more: Member, **options: Unpack[CompositionOptions]
) -> Agent[In, Any]: ...
def pipeline(*agents: Member, **options: Unpack[CompositionOptions]) -> Member:
    """Each one's output is the next one's input. `a >> b` is the same, without options."""
    check_members("pipeline", agents, 2)
    for earlier, later in pairwise(agents):
        check_takes(later, output_type(earlier), earlier.name)

    async def logic(run: Members, value: Any) -> Any:
        for agent in agents:
            value = await run(agent, value)
        return value

    return Composite("pipeline", agents, logic, (input_type(agents[0]), output_type(agents[-1])), options)


def joined(earlier: Member, later: Member) -> Member:
    """`>>`. A pipeline with no options dissolves into its members, so that brackets don't change the manifest."""
    agents: list[Member] = []
    for agent in (earlier, later):
        agents += agent.members if isinstance(agent, Composite) and agent.is_plain_pipeline else [agent]
    return pipeline(*agents)


@overload
def parallel(a: Agent[In, A], b: Agent[In, B], /, **options: Unpack[CompositionOptions]) -> Agent[In, tuple[A, B]]: ...
@overload
def parallel(
    a: Agent[In, A], b: Agent[In, B], c: Agent[In, C], /, **options: Unpack[CompositionOptions]
) -> Agent[In, tuple[A, B, C]]: ...
@overload
def parallel(*agents: Agent[In, Out], **options: Unpack[CompositionOptions]) -> Agent[In, tuple[Out, ...]]: ...
def parallel(*agents: Member, **options: Unpack[CompositionOptions]) -> Member:
    """All get the input at once. The output is a tuple of theirs, in order."""
    check_members("parallel", agents, 2)

    async def logic(run: Members, input: Any) -> Any:
        return tuple(await run.together(agents, input))

    output = GenericAlias(tuple, tuple(output_type(agent) for agent in agents))
    return Composite("parallel", agents, logic, (shared_input(agents), output), options)


@overload
def branch(a: Agent[A, X], b: Agent[B, Y], /, **options: Unpack[CompositionOptions]) -> Agent[A | B, X | Y]: ...
@overload
def branch(
    a: Agent[A, X], b: Agent[B, Y], c: Agent[C, Z], /, **options: Unpack[CompositionOptions]
) -> Agent[A | B | C, X | Y | Z]: ...
@overload
def branch(
    a: Member, b: Member, c: Member, d: Member, /, *more: Member, **options: Unpack[CompositionOptions]
) -> Member: ...
@overload
def branch(
    *cases: Agent[Any, X], otherwise: Agent[str, Y], **options: Unpack[CompositionOptions]
) -> Agent[Any, X | Y]: ...
def branch(*cases: Member, otherwise: Member | None = None, **options: Unpack[CompositionOptions]) -> Member:
    """The first case whose input type the value has gets it. `otherwise` gets any other value, as text.

    It takes the union of the cases' inputs, so `source >> branch(...)` builds only if every output has its case.
    """
    agents = [*cases, otherwise] if otherwise else cases
    check_members("branch", agents, 2)
    for index, case in enumerate(cases[1:], 1):
        if assignable(input_type(case), _union([input_type(each) for each in cases[:index]])):
            raise BuildError(f"{case.name} is never reached: an earlier case takes {type_name(input_type(case))}")
    if otherwise:
        check_takes(otherwise, str, "`otherwise`")

    async def logic(run: Members, value: Any) -> Any:
        for case in cases:
            if compiled(case).input.holds(value):
                return await run(case, value)
        if otherwise is None:
            raise InputError(f"no case of {run.run.agent.name} takes {type(value).__name__}")
        return await run(otherwise, value if isinstance(value, str) else run.run.agent.input.text(value))

    takes = _union([*(input_type(case) for case in cases), *([Any] if otherwise else [])])
    structure = {"cases": [type_name(input_type(case)) for case in cases]}
    return Composite("branch", agents, logic, (takes, _union([output_type(a) for a in agents])), options, structure)


@overload
def loop(
    agent: Agent[A, A],
    *,
    max_rounds: int,
    until: Callable[[A], bool] | None = None,
    **options: Unpack[CompositionOptions],
) -> Agent[A, A]: ...
@overload
def loop(
    agent: Agent[In, Out],
    *,
    max_rounds: int,
    feedback: Callable[[Out], In],
    until: Callable[[Out], bool] | None = None,
    **options: Unpack[CompositionOptions],
) -> Agent[In, Out]: ...
def loop(
    agent: Member,
    *,
    max_rounds: int,
    feedback: Callable[[Any], Any] | None = None,
    until: Callable[[Any], bool] | None = None,
    **options: Unpack[CompositionOptions],
) -> Member:
    """Its output, or `feedback` of it, is its next input. If `until` never holds, the run ends as terminated."""
    check_members("loop", [agent], 1)
    at_least(1, max_rounds=max_rounds)
    functions = {name: Function(each, name) for name, each in (("feedback", feedback), ("until", until)) if each}
    for name, function in functions.items():
        if not assignable(output_type(agent), function.takes):
            gives, takes = type_name(output_type(agent)), type_name(function.takes)
            raise BuildError(f"{agent.name} gives {gives}, but `{name}` takes {takes}")
    if feedback:
        check_takes(agent, functions["feedback"].returns, "`feedback`")
    else:
        check_takes(agent, output_type(agent), agent.name)

    async def logic(run: Members, input: Any) -> Any:
        context = run.run.context(run.skill)
        for _ in range(max_rounds):
            output = await run(agent, input)
            if until and await functions["until"](context, output):
                return output
            input = await functions["feedback"](context, output) if feedback else output
        if until:
            raise Stop(f"The loop didn't reach its end: max_rounds is {max_rounds}.")
        return output

    structure = {"bounds": {"max_rounds": max_rounds}} | {key: name_of(f.function) for key, f in functions.items()}
    types = input_type(agent), output_type(agent)
    return Composite("loop", [agent], logic, types, options, structure, [feedback, until])


def wrap(instructor: Agent[In, str], agent: Agent[In, Out], /, **options: Unpack[CompositionOptions]) -> Agent[In, Out]:
    """Both get the input. The instructor's output is added to the agent's instructions."""
    check_members("wrap", [instructor, agent], 2)
    if not assignable(output_type(instructor), str):
        raise BuildError(f"{instructor.name} gives {type_name(output_type(instructor))}, but instructions are str")
    if not any(compiled(agent).models()):
        raise BuildError(f"{agent.name} has no model to instruct")

    async def logic(run: Members, input: Any) -> Any:
        return await run(agent, input, briefing=await run(instructor, input))

    types = shared_input([instructor, agent]), output_type(agent)
    return Composite("wrap", [instructor, agent], logic, types, options)


def forum(
    *members: Agent[In, A], captain: Agent[Deliberation[In, A], Out], **options: Unpack[CompositionOptions]
) -> Agent[In, Out]:
    """The members all answer at once, and the captain gives the verdict."""
    check_members("forum", [*members, captain], 2)
    takes, answers = shared_input(members), _union([output_type(member) for member in members])
    check_takes(captain, cast(Any, Deliberation)[takes, answers], "the forum")

    async def logic(run: Members, question: Any) -> Any:
        given = zip((member.name for member in members), await run.together(members, question), strict=True)
        return await run(captain, Deliberation(question, dict(given)))

    return Composite("forum", [*members, captain], logic, (takes, output_type(captain)), options)


def handoff(source: Agent[In, A], target: Agent[A, Out], /, **options: Unpack[CompositionOptions]) -> Agent[In, Out]:
    """The target gets the source's output and nothing of the thread. The ledger has a `run.handoff` entry."""
    check_members("handoff", [source, target], 2)
    check_takes(target, output_type(source), source.name)

    async def logic(run: Members, input: Any) -> Any:
        value = await run(source, input)

        async def record() -> int:
            scope = run.run.scope
            handed = RunHandoff(
                manifest=scope.rulebook.hash,
                run=scope.run_id,
                from_=source.name,
                to=target.name,
                input=type(value).__name__,
            )
            return scope.shared.recorder.write(handed)

        await run.run.effects.once("handoff", record)
        return await run(target, value, ephemeral=True)

    return Composite("handoff", [source, target], logic, (input_type(source), output_type(target)), options)


def _union(hints: Sequence[Any]) -> Any:
    return cast(Any, Union)[tuple(hints)]
