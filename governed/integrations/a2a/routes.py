"""The A2A routes: the card, and JSON-RPC in both versions."""

from __future__ import annotations

from typing import Any

from a2a import types
from a2a.auth.user import User
from a2a.server.context import ServerCallContext
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.request_handlers.response_helpers import agent_card_to_dict
from a2a.server.routes import create_jsonrpc_routes
from a2a.server.routes.common import DefaultServerCallContextBuilder
from a2a.utils.constants import AGENT_CARD_WELL_KNOWN_PATH
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route, Router
from starlette.types import ASGIApp

from governed.agent import Agent
from governed.agent.definition import compiled
from governed.integrations.a2a.task_executor import TaskExecutor, task_of
from governed.integrations.a2a.task_store import Tasks
from governed.integrations.web import readiness
from governed.integrations.web.access import Access
from governed.integrations.web.carrier import Carrier
from governed.integrations.web.middleware import AccessMiddleware, principal_of
from governed.integrations.web.service import Service
from governed.policy.principal import owner_of

_IDLE_SECONDS = 60  # after which a paused task keeps only its record


def app_for(service: Service, access: Access) -> ASGIApp:
    async def describe(request: Request) -> JSONResponse:
        url = f"{request.url.scheme}://{request.headers['host']}{request.scope.get('root_path', '')}/"
        return JSONResponse(agent_card_to_dict(_card(service.agent, url)))

    handler = _Requests(service)
    routes = create_jsonrpc_routes(handler, "/", _Contexts(), enable_v0_3_compat=True)
    routes += [Route(AGENT_CARD_WELL_KNOWN_PATH, describe), readiness.route_for(service.runtime)]
    return Carrier(service).beside(AccessMiddleware(Router(routes), access, [readiness.PATH]))


def _card(agent: Agent[Any, Any], url: str) -> types.AgentCard:
    skills = [
        types.AgentSkill(id=name, name=name, description=skill.description or agent.name, tags=[name])
        for name, skill in compiled(agent).routes.items()
    ]
    bearer = types.SecurityScheme(http_auth_security_scheme=types.HTTPAuthSecurityScheme(scheme="bearer"))
    return types.AgentCard(
        name=agent.name,
        description="; ".join(dict.fromkeys(skill.description for skill in skills)),
        version=agent.manifest().hash,
        supported_interfaces=[
            types.AgentInterface(url=url, protocol_binding="JSONRPC", protocol_version=each) for each in ("1.0", "0.3")
        ],
        capabilities=types.AgentCapabilities(streaming=True),
        default_input_modes=["text/plain", *(["application/json"] if compiled(agent).input.schema else ())],
        default_output_modes=["application/json" if compiled(agent).output.schema else "text/plain"],
        skills=skills,
        security_schemes={"token": bearer},
        security_requirements=[types.SecurityRequirement(schemes={"token": types.StringList()})],
    )


class _Caller(User):
    def __init__(self, name: str) -> None:
        self._name = name

    @property
    def is_authenticated(self) -> bool:
        return True

    @property
    def user_name(self) -> str:
        return self._name


class _Contexts(DefaultServerCallContextBuilder):
    """The SDK keeps each user's tasks apart, so the principal is its user."""

    def build(self, request: Request) -> ServerCallContext:
        context = super().build(request)
        context.state["principal"] = principal_of(request.scope)
        return context

    def build_user(self, request: Request) -> User:
        return _Caller(owner_of(principal_of(request.scope)))


class _Requests(DefaultRequestHandler):
    """A task that went on by itself shows its end to whoever asks. A message to it gets the same, and no error."""

    def __init__(self, service: Service) -> None:
        card = _card(service.agent, "/")
        super().__init__(TaskExecutor(service), Tasks(service), card, interrupted_task_timeout=_IDLE_SECONDS)
        self._service = service

    async def on_get_task(self, params: types.GetTaskRequest, context: ServerCallContext) -> types.Task | None:
        task: types.Task | None = await super().on_get_task(params, context)
        if task is None or task.status.state != types.TaskState.TASK_STATE_INPUT_REQUIRED:
            return task
        stored = await self._service.of_task(task.id, context.state["principal"])
        return task_of(stored) if stored and stored.status != "paused" else task
