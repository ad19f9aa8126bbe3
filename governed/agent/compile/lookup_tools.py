"""Finds the tool behind each lookup of an agent's policies, so that the manifest lists it and the guard can call it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from governed.agent.compile.inputs import policies_of
from governed.agent.definition import AgentDefinition
from governed.agent.loading.importing import import_object
from governed.errors import BuildError, suggest
from governed.policy.policy import Policy, WrittenPolicy, written
from governed.policy.policy_spec import LookupSpec, PolicySpec
from governed.policy.shape import Fields
from governed.tools.declaring import executor_of
from governed.tools.executor import Executor, by_name
from governed.tools.toolset import ToolSet


def with_lookup_tools(agent: AgentDefinition, spare: ToolSet) -> AgentDefinition:
    """`spare` are tools that no skill has, which a lookup may name."""
    beneath = [each for child in agent.children.values() for each in child.walk()]
    found: dict[str, Executor] = {}  # by what the policies call them
    for policy in map(written, _policies(agent)):
        for name, spec in policy.spec.lookups.items():
            known = {tool: it for each in beneath for tool, it in each.tools.items()} | dict(agent.tools)
            try:
                found[spec.tool] = _checked(spec, _executor(spec.tool, policy, agent, known, spare))
            except BuildError as error:
                raise policy.places[f"lookups.{name}"].error(f"lookups.{name}: {error.message}", error.advice) from None
    if not found:
        return agent
    # A decision knows a looked-up value by its tool's name, so that must mean one tool in the whole tree.
    by_name([*found.values(), *(executor for each in beneath for executor in each.lookups.values())])
    return replace(agent, tools=by_name([*agent.tools.values(), *found.values()]), lookups=found)


def named_as_in_manifest(policy: PolicySpec, tools: Mapping[str, Executor]) -> PolicySpec:
    """With a tool's name in place of each `module:attribute`."""
    if not policy.lookups:
        return policy
    if unfound := [name for name, spec in policy.lookups.items() if spec.tool not in tools]:
        advice = "Declare it in the policy of the agent, or of a skill or one of its tools."
        raise BuildError(f"the lookup {unfound[0]} stands in a policy that can't have one", advice)
    lookups = {name: structs.replace(spec, tool=tools[spec.tool].name) for name, spec in policy.lookups.items()}
    return structs.replace(policy, lookups=lookups)


def _policies(agent: AgentDefinition) -> Iterator[Policy]:
    yield from agent.policies
    yield from (policy for skill in agent.skills.values() for policy in skill.policies)
    yield from (policy for executor in agent.tools.values() for policy in policies_of(executor.policy))


def _executor(
    name: str, policy: WrittenPolicy, agent: AgentDefinition, known: Mapping[str, Executor], spare: ToolSet
) -> Executor:
    if ":" in name:
        tools = ToolSet(import_object(name, Path(policy.file or agent.files[0]).parent))
        if len(tools) != 1:
            raise BuildError(f"{name} isn't one tool")
        return executor_of(next(iter(tools)))
    if name in spare:
        return executor_of(spare[name])
    if name not in known:
        nearest = suggest(name, [*known, *(each.name for each in spare)])
        raise BuildError(f"no tool is named `{name}`", f"{nearest} Name one that no skill has as module:attribute.")
    return known[name]


def _checked(spec: LookupSpec, executor: Executor) -> Executor:
    name = executor.name
    if not executor.describe().idempotent:
        how = "list it under its server's `idempotent`" if executor.server else "write `@tool(idempotent=True)`"
        raise BuildError(f"{name} isn't idempotent, and the guard may call it often", f"If it only reads, {how}.")
    if executor.children:
        raise BuildError(f"{name} starts other agents, which a lookup can't")
    fields = {it.name: it for option in executor.shape if isinstance(option, Fields) for it in option.declared.values()}
    for parameter in spec.parameters:
        if parameter not in fields:
            raise BuildError(f"{name} has no argument `{parameter}`", suggest(parameter, fields))
    for field in fields.values():
        if field.is_required and field.name not in spec.parameters:
            raise BuildError(f"{name} needs the argument `{field.name}`", "List it under `parameters`.")
    return executor
