"""The gateway: an MCP server whose every request goes through the guard to the servers behind it."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from mcp import MCPError, types
from mcp.server.lowlevel import Server

from governed import limits
from governed.agent import Agent
from governed.agent.definition import compiled
from governed.errors import BuildError, GovernedError
from governed.guard import Guard, Outcome
from governed.guard.outcome import text_with_request
from governed.guard.standalone import scope_of
from governed.integrations.mcp.asking import Asker, Questions, Request, told
from governed.integrations.mcp.calling import Relay, relay
from governed.integrations.mcp.http_sessions import SessionKey
from governed.integrations.mcp.listing import as_data
from governed.integrations.mcp.serving import AgentServer, caller_of
from governed.integrations.mcp.shortcuts import Incoming, Work
from governed.integrations.mcp.tools import FeatureTool, LockedTool
from governed.models.http.history import alias
from governed.policy.arguments import USER
from governed.policy.principal import Principal, owner_of
from governed.policy.rules import Rules
from governed.policy.verdict import Verdict
from governed.runtime import Runtime
from governed.runtime.engine.runner import uninterrupted
from governed.runtime.runtime import engine_of
from governed.tools.executor import Executor

_SAMPLING = ("messages", "systemPrompt", "temperature", "stopSequences", "modelPreferences")


def gateway_for(
    agent: Agent[Any, Any], runtime: Runtime, skill: str | None, principal: Principal | None
) -> AgentServer:
    """`principal` is for a client on stdio; over HTTP each has their own."""
    engine_of(runtime).accept(agent, skill)
    gateway = _Gateway(agent, runtime, skill, principal)
    handlers: dict[str, Any] = {"on_list_tools": gateway.list_tools, "on_call_tool": gateway.handler(_Run.call_tool)}
    if gateway.serving("list_resources") or gateway.serving("read_resource"):
        handlers["on_list_resources"] = gateway.handler(_Run.list_resources)
        handlers["on_list_resource_templates"] = gateway.handler(_Run.list_templates)
        handlers["on_read_resource"] = gateway.handler(_Run.read_resource)
    if gateway.serving("list_prompts") or gateway.serving("get_prompt"):
        handlers["on_list_prompts"] = gateway.handler(_Run.list_prompts)
        handlers["on_get_prompt"] = gateway.handler(_Run.get_prompt)
    return AgentServer(agent, gateway.lifespan, handlers, gateway.incoming, gateway.end_session, gateway.instructions)


class _Gateway:
    def __init__(self, agent: Agent[Any, Any], runtime: Runtime, skill: str | None, who: Principal | None) -> None:
        self.runtime = runtime
        self._agent, self._skill, self._principal = agent, skill, who
        checked, manifest = compiled(agent), agent.manifest()
        self._granted = checked.skills[skill].tools if skill else checked.tools
        rules = [checked.rulebook.rules(checked.rulebook.skill_for(name, skill), name) for name in self._granted]
        for each in rules:
            _check_sources(each)
        self._never_asking = set() if self.serving("sample") else {each.tool for each in rules if not _can_ask(each)}
        self._on_stdio: tuple[_Run, Asker] | None = None  # and the client, as of its latest plain call
        self.incoming = Incoming(self._plain_call, {"name": agent.name, "version": manifest.hash})
        offered = [each for each in self._granted.values() if not isinstance(each.tool, FeatureTool)]
        self.names = {alias(each.name): each.name for each in offered}
        skills = [checked.skills[skill]] if skill else checked.skills.values()
        self.instructions = "\n\n".join(dict.fromkeys(text for each in skills for text in each.server_instructions))
        self._listing = [*map(_listed, offered)]
        self.structured = {self.names[each.name] for each in self._listing if each.output_schema}
        self._runs: dict[SessionKey, _Run] = {}
        self._opening = asyncio.Lock()

    def serving(self, feature: str) -> list[str]:
        """The servers for which it is granted."""
        tools = (each.tool for each in self._granted.values())
        return [each.server.name for each in tools if isinstance(each, FeatureTool) and each.feature == feature]

    async def list_tools(self, request: Request, parameters: Any) -> types.ListToolsResult:
        """From the lock: no server is started, and nothing that one says now reaches the model."""
        return types.ListToolsResult(tools=self._listing)

    def handler(self, method: Callable[[_Run, Asker, Any], Any]) -> Callable[[Request, Any], Awaitable[Any]]:
        async def handle(request: Request, parameters: Any) -> Any:
            try:
                run = await self._run_of(request)
                if request.request is None and request.params and "progress_token" not in (request.meta or ()):
                    self.incoming.accept(request.protocol_version, request.params)
                    self._on_stdio = run, Asker(request)
                return await run.serve(request, parameters, method)
            except GovernedError as error:
                raise MCPError(types.INTERNAL_ERROR, error.message) from None

        return handle

    @asynccontextmanager
    async def lifespan(self, _: Server) -> AsyncIterator[None]:
        try:
            yield
        finally:
            await self.incoming.aclose()
            for key in list(self._runs):
                await self._end(key)

    async def end_session(self, key: SessionKey) -> None:
        """The SDK is cancelling the session's requests, and their outcomes belong inside its run."""
        async with self._opening:
            run = self._runs.get(key)
        if run:
            await run.until_idle()
            await self._end(key)

    def _plain_call(self, name: str, arguments: dict[str, Any]) -> Work | None:
        """Only a call that can lead to no question for the client."""
        if self._on_stdio is None or self.names.get(name) not in self._never_asking:
            return None
        run, asker = self._on_stdio
        if run.has_unknown_outcome:
            return None
        return run.call_tool(asker, types.CallToolRequestParams(name=name, arguments=arguments))

    async def _run_of(self, request: Request) -> _Run:
        """One for a pipe or an HTTP session. The 2026 protocol has no sessions, so there a principal has one."""
        principal, session = caller_of(request, self._principal)
        key = owner_of(principal) if principal else None, session
        if key not in self._runs:
            async with self._opening:
                if key not in self._runs:
                    stack, guarding = AsyncExitStack(), self.runtime.guard
                    guard = await stack.enter_async_context(
                        guarding(self._agent, principal=principal, skill=self._skill)
                    )
                    self._runs[key] = _Run(self, guard, stack)
        return self._runs[key]

    async def _end(self, key: SessionKey) -> None:
        if run := self._runs.pop(key, None):
            await uninterrupted(run.stack.aclose())


class _Run:
    def __init__(self, gateway: _Gateway, guard: Guard, stack: AsyncExitStack) -> None:
        self._questions = Questions()
        self._under_way: set[asyncio.Future[None]] = set()
        self.stack = stack
        stack.push_async_callback(self._questions.aclose)
        self._gateway, self._guard = gateway, guard
        self._owners: dict[str, str] = {}  # the server of each URI, and of each template's start

    @property
    def has_unknown_outcome(self) -> bool:
        return bool(scope_of(self._guard).shared.tally.unknown)

    async def serve(self, request: Request, parameters: Any, method: Callable[[_Run, Asker, Any], Any]) -> Any:
        served = asyncio.get_running_loop().create_future()
        self._under_way.add(served)
        try:
            return await self._questions.serve(request, parameters, lambda asker: method(self, asker, parameters))
        finally:
            self._under_way.remove(served)
            served.set_result(None)

    async def until_idle(self) -> None:
        while self._under_way:
            await asyncio.wait(self._under_way)

    async def call_tool(self, asker: Asker, parameters: types.CallToolRequestParams) -> types.CallToolResult:
        name = self._gateway.names.get(parameters.name, parameters.name)
        outcome, result = await self._call(asker, name, parameters.arguments or {})
        if isinstance(result, types.CallToolResult) and not _was_cut(outcome):
            result.meta = None  # it may point the client to resources or pages that nobody granted
            return result
        # A client refuses a success that lacks the structured content which the tool's listing promised.
        return told(text_with_request(outcome), failed=not outcome.ok or name in self._gateway.structured)

    async def list_resources(self, asker: Asker, _: object) -> types.ListResourcesResult:
        return types.ListResourcesResult(resources=await self._resources(asker, "resources", "uri"))

    async def list_templates(self, asker: Asker, _: object) -> types.ListResourceTemplatesResult:
        templates = await self._resources(asker, "resourceTemplates", "uriTemplate")
        return types.ListResourceTemplatesResult(resource_templates=templates)

    async def read_resource(self, asker: Asker, parameters: types.ReadResourceRequestParams) -> Any:
        """A URI goes to one server only. Trying each in turn would tell them all what was asked for."""
        uri, servers = str(parameters.uri), self._gateway.serving("read_resource")
        if starts := [start for start in self._owners if uri.startswith(start)]:
            servers = [self._owners[max(starts, key=len)]]
        if len(servers) != 1:
            raise MCPError(types.INVALID_PARAMS, "No server has listed that resource")
        return await self._use(asker, f"{servers[0]}.read_resource", {"uri": uri})

    async def list_prompts(self, asker: Asker, _: object) -> types.ListPromptsResult:
        found = []
        for server in self._gateway.serving("list_prompts"):
            listed = await self._use(asker, f"{server}.list_prompts", {})
            found += [each | {"name": f"{server}_{each['name']}"} for each in listed["prompts"]]
        return types.ListPromptsResult(prompts=found)

    async def get_prompt(self, asker: Asker, parameters: types.GetPromptRequestParams) -> Any:
        owners = [each for each in self._gateway.serving("get_prompt") if parameters.name.startswith(f"{each}_")]
        if not (server := max(owners, key=len, default="")):
            raise MCPError(types.INVALID_PARAMS, "No prompt has that name")
        arguments = {"name": parameters.name[len(server) + 1 :], "arguments": parameters.arguments or {}}
        return await self._use(asker, f"{server}.get_prompt", arguments)

    async def _resources(self, asker: Asker, kind: str, key: str) -> list[Any]:
        found = []
        for server in self._gateway.serving("list_resources"):
            for each in (await self._use(asker, f"{server}.list_resources", {}))[kind]:
                self._owners.setdefault(each[key].partition("{")[0], server)
                found.append(each)
        return found

    async def _use(self, asker: Asker, tool: str, arguments: dict[str, Any]) -> Any:
        """For requests whose results have no place for an error."""
        outcome, result = await self._call(asker, tool, arguments)
        if result is None or _was_cut(outcome):
            text = f"The result {limits.over('TOOL_RESULT_BYTES')}" if result else text_with_request(outcome)
            raise MCPError(types.INVALID_PARAMS, text)
        return result

    async def _call(self, asker: Asker, tool: str, arguments: dict[str, Any]) -> tuple[Outcome, Any]:
        """The outcome, and the server's own result if the call got that far."""

        async def sample(server: str, request: types.CreateMessageRequestParams) -> Any:
            # The client's other context, and its tools, are not this server's to ask for.
            data = {key: each for key, each in as_data(request).items() if key in _SAMPLING}
            try:
                return await self._use(asker, f"{server}.sample", {"max_tokens": request.max_tokens, "request": data})
            except MCPError as refusal:
                return refusal.error

        async def ask_model(final: dict[str, Any]) -> Any:
            data = final["request"] | {"maxTokens": final["max_tokens"]}
            return await asker.ask_model(types.CreateMessageRequestParams.model_validate(data))

        async def report(progress: float, total: float | None, message: str | None) -> None:
            await asker.request.session.report_progress(progress, total, message)

        way = Relay(sample, ask_model, report if "progress_token" in (asker.request.meta or ()) else None)
        token = relay.set(way)
        try:
            outcome = await self._guard.call(tool, arguments)
            if outcome.request and await asker.settle(self._gateway.runtime, outcome.request):
                outcome = await self._guard.call(tool, arguments)
        finally:
            relay.reset(token)
        spec = scope_of(self._guard).rulebook.spec.tools.get(tool)
        return outcome, way.result if spec and spec.server else None


def _listed(executor: Executor) -> types.Tool:
    schema, tool = executor.schema, executor.tool
    pin = tool.pin if isinstance(tool, LockedTool) else {}
    shown = {"title": pin.get("title"), "annotations": pin.get("annotations"), "output_schema": pin.get("outputSchema")}
    return types.Tool(
        name=alias(executor.name), description=schema.description, input_schema={**schema.parameters}, **shown
    )


def _was_cut(outcome: Outcome) -> bool:
    return len(outcome.text.encode()) > limits.TOOL_RESULT_BYTES


def _can_ask(rules: Rules) -> bool:
    verdicts = (*(flow.then for flow in rules.flows), *(each.constraint.otherwise for each in rules.arguments))
    return bool(rules.approvals) or Verdict.ASK in verdicts


def _check_sources(rules: Rules) -> None:
    for each in rules.arguments:
        if USER in (each.constraint.data.from_ or ()):
            place = each.layer.place(f"{each.rule}.from") or each.layer.name
            message = f"{place}: `from: user` can't work in a gateway, which never sees what the user typed"
            raise BuildError(message, "Use `one_of`, `like` or `approval: required`.")
