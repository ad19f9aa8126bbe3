"""An agent's skills as MCP tools. Each call is a run."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from mcp import MCPError, types
from mcp.server.lowlevel import Server

from governed.agent import Result
from governed.agent.definition import compiled
from governed.errors import InputError, RefusedError, suggest
from governed.formats.text import quoted
from governed.integrations.mcp.asking import Asker, Questions, Request, told
from governed.integrations.mcp.serving import AgentServer, caller_of
from governed.integrations.web.service import Service
from governed.models.http.history import alias
from governed.policy.principal import Principal
from governed.runtime.engine.served_results import reason_of

_OPTIONS = {
    "thread": {"type": "string", "description": "A conversation to go on with."},
    "resume": {"type": "string", "description": "The id of a paused run to carry on with, in place of an input."},
}


def server_for(service: Service, principal: Principal | None) -> AgentServer:
    """`principal` is for a client on stdio; over HTTP each has their own."""
    agent, questions = service.agent, Questions()
    # With `tools` in place of skills, the one skill has no name of its own.
    skills = {
        alias(agent.name if [*compiled(agent).routes] == ["default"] else name): name for name in compiled(agent).routes
    }
    typed = dict(compiled(agent).input.schema or {"type": "string"})
    definitions = {"$defs": typed.pop("$defs")} if "$defs" in typed else {}
    schema = {"type": "object", "properties": {"input": typed, **_OPTIONS}, "additionalProperties": False} | definitions
    listing = [
        types.Tool(
            name=name,
            description=compiled(agent).routes[skill].description or f"Ask {agent.name}.",
            input_schema=schema,
        )
        for name, skill in skills.items()
    ]

    async def list_tools(request: Request, parameters: Any) -> types.ListToolsResult:
        return types.ListToolsResult(tools=listing)

    async def call_tool(request: Request, parameters: types.CallToolRequestParams) -> Any:
        if (skill := skills.get(parameters.name)) is None:
            raise MCPError(types.INVALID_PARAMS, f"No tool is named {quoted(parameters.name, 80)}")
        who, arguments = caller_of(request, principal)[0], parameters.arguments or {}
        return await questions.serve(request, parameters, lambda asker: _run(service, asker, who, skill, arguments))

    @asynccontextmanager
    async def lifespan(_: Server) -> AsyncIterator[None]:
        try:
            yield
        finally:
            await questions.aclose()

    return AgentServer(agent, lifespan, {"on_list_tools": list_tools, "on_call_tool": call_tool})


async def _run(
    service: Service, asker: Asker, who: Principal | None, skill: str, arguments: dict[str, Any]
) -> types.CallToolResult:
    try:
        result = await _begin(service, who, skill, arguments)
        while result.status == "paused" and all([await asker.settle(service.runtime, a) for a in result.approvals]):
            result = await service.resume(result.run_id, who)
    except (InputError, RefusedError) as error:
        return told(str(error), failed=True)
    if result.status == "completed":
        reply, output = told(compiled(service.agent).output.text(result.output)), service.output(result)
        return reply.model_copy(update={"structured_content": output}) if isinstance(output, dict) else reply
    text = reason_of(result)
    if result.status == "paused":
        calls = ", ".join(request.call for request in result.approvals)
        text += f' Once a person has answered {calls}, call this tool with {{"resume": "{result.run_id}"}}.'
    return told(text, failed=True)


async def _begin(service: Service, who: Principal | None, skill: str, arguments: dict[str, Any]) -> Result[Any]:
    if unknown := arguments.keys() - {"input", *_OPTIONS}:
        raise InputError(
            f"there is no argument {quoted(min(unknown), 80)}", suggest(min(unknown), ["input", *_OPTIONS])
        )
    if arguments.get("resume"):
        return await service.resume(str(arguments["resume"]), who)
    if "input" not in arguments:
        raise InputError("`input` is missing")
    options = service.options(who, arguments.get("thread") or None, skill)
    return await service.runtime.run(service.agent, arguments["input"], **options)
