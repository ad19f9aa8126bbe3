"""The routes."""

from __future__ import annotations

import logging
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import to_json
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route, Router
from starlette.types import ASGIApp

from governed.agent import Agent
from governed.agent.run_events import Started
from governed.errors import GovernedError, InputError, RefusedError
from governed.formats import strict_json
from governed.formats.text import quoted
from governed.guard import Approval
from governed.integrations.server import approver_page, openapi, waiting_calls
from governed.integrations.server.bodies import Answer, Body, Health, Run, Said, Start, Waiting
from governed.integrations.server.registry import RunRegistry
from governed.integrations.server.streaming import RunStream
from governed.integrations.web.access import Access
from governed.integrations.web.middleware import AccessMiddleware, Refusal, principal_of
from governed.integrations.web.service import Deps, NoSuchRun, Service, root_of
from governed.policy.principal import Principal, owner_of
from governed.runtime import Runtime
from governed.runtime.engine.engine import check_owner
from governed.runtime.runtime import engine_of

B = TypeVar("B", bound=Body)


def create_app(agent: Agent[Any, Any], runtime: Runtime, access: Access, *, deps: Deps | None = None) -> ASGIApp:
    """An ASGI app, to run or to mount. `deps` makes each run's `ctx.deps` from its principal. You close the runtime."""
    api = _Api(Service(agent, runtime, deps))
    operations = [
        openapi.Operation("POST", "/runs", api.run, Start, Run),
        openapi.Operation("POST", "/runs/stream", api.stream, Start, None),
        openapi.Operation("GET", "/runs", api.runs, None, list[Run]),
        openapi.Operation("GET", "/runs/{run}", api.status, None, Run),
        openapi.Operation("POST", "/runs/{run}/resume", api.resume, None, Run),
        openapi.Operation("POST", "/runs/{run}/cancel", api.cancel, None, Run),
        openapi.Operation("GET", "/threads/{thread:path}", api.thread, None, list[Said]),
        openapi.Operation("GET", "/approvals", api.approvals, None, list[Waiting]),
        openapi.Operation("POST", "/approvals/{call}", api.answer, Answer, Waiting),
        openapi.Operation("GET", "/health", api.health, None, Health),
    ]

    async def describe(request: Request) -> Any:
        return openapi.document(agent, operations, request.scope.get("root_path", ""))

    routes = [Route(each.path, _endpoint(each.handler), methods=[each.method]) for each in operations]
    routes += [Route("/openapi.json", _endpoint(describe)), Route("/", approver_page.respond)]
    return AccessMiddleware(Router(routes), access, public=("/", "/health"))


class _Api:
    """Each handler's docstring is its summary in the OpenAPI schema."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._register = RunRegistry(service)

    async def run(self, request: Request) -> Run:
        """Run the agent until it ends or pauses."""
        service, who, start = self._service, _who(request), await _read(request, Start)
        handle = service.runtime.spawn(service.agent, start.input, **service.options(who, start.thread, start.skill))
        self._register.started(handle.run_id, who, start.thread)
        return self._register.ended(await handle, who)

    async def stream(self, request: Request) -> Response:
        """Run the agent, with server-sent events: started, text, partial, tool, and ended. Leaving cancels it."""
        who, start = _who(request), await _read(request, Start)
        events = self._service.stream(start.input, self._service.options(who, start.thread, start.skill))
        if not isinstance(first := await anext(events, None), Started):
            await events.aclose()
            raise GovernedError("a run ended before it had started; see that the ledger can be written")
        return RunStream(first, events, self._register, who)

    async def runs(self, request: Request) -> list[Run]:
        """List your latest runs in this process, newest first."""
        return self._register.of(_who(request))

    async def status(self, request: Request) -> Run:
        """Get one of your runs."""
        return await self._register.find(request.path_params["run"], _who(request))

    async def resume(self, request: Request) -> Run:
        """Carry on with one of your paused runs."""
        if (run := await self.status(request)).status != "paused":
            raise Refusal(409, f"the run is {run.status}, not paused")
        return await self._register.resume(run, _who(request))

    async def cancel(self, request: Request) -> Run:
        """Stop one of your runs. A paused one has its questions withdrawn."""
        run = await self.status(request)
        if run.status != "paused" and not self._service.runtime.cancel(run.run_id):
            raise Refusal(409, f"the run is {run.status} already")
        cancelled = self._register.keep(run.model_copy(update={"status": "cancelled", "approvals": []}), _who(request))
        await self._service.abandon(run.run_id)
        return cancelled

    async def thread(self, request: Request) -> list[Said]:
        """Get what was asked and answered in one of your threads."""
        who, thread = _who(request), request.path_params["thread"]
        check_owner(who, thread)
        turns = await engine_of(self._service.runtime).store.turns((owner_of(who), thread))
        lanes = [turn.lanes[""] for turn in turns if turn.lanes.get("")]
        return [Said(role=message.role, text=message.text) for lane in lanes for message in (lane[0], lane[-1])]

    async def approvals(self, request: Request) -> list[Waiting]:
        """List the waiting calls that you asked for or may approve, oldest first."""
        return [*(await waiting_calls.visible(self._service, _who(request))).values()]

    async def answer(self, request: Request) -> Waiting:
        """Approve or reject one call. Its run goes on once it has all its answers."""
        who, call, answer = _who(request), request.path_params["call"], await _read(request, Answer)
        if (waiting := (await waiting_calls.visible(self._service, who)).get(call)) is None:
            raise Refusal(404, f"no call {quoted(call, 80)} waits for you")
        if answer.arguments_digest != waiting.arguments_digest:
            raise Refusal(409, "the call isn't the one that you saw; look at it again")
        if answer.approved and not waiting.may_approve:
            raise Refusal(403, "you made this request, and so can't approve it")
        answered = await self._service.runtime.answer(call, Approval(answer.approved, who, answer.reason))
        self._register.review(root_of(answered))
        return waiting

    async def health(self, request: Request) -> Health:
        """See whether runs are taken. This needs no token."""
        if engine_of(self._service.runtime).is_closed:
            raise Refusal(503, "the runtime has been closed")
        return Health()


def _endpoint(handler: Callable[[Request], Awaitable[Any]]) -> Callable[[Request], Awaitable[Response]]:
    async def respond(request: Request) -> Response:
        try:
            reply = await handler(request)
        except Refusal as refusal:
            return refusal.response
        except GovernedError as error:
            return _refusal(error).response
        if isinstance(reply, Response):
            return reply
        return Response(to_json(reply), media_type="application/json", headers={"Cache-Control": "no-store"})

    return respond


def _refusal(error: GovernedError) -> Refusal:
    for kind, status in ((NoSuchRun, 404), (InputError, 422), (RefusedError, 409)):
        if isinstance(error, kind):
            return Refusal(status, error.message)
    logging.getLogger("governed").error("%s", error)
    return Refusal(500, f"{type(error).__name__}; the server's log says why")


async def _read(request: Request, kind: type[B]) -> B:
    """A form on another site can't send this type without the browser asking first."""
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise Refusal(415, "send JSON, with Content-Type: application/json")
    try:
        return kind.model_validate(strict_json.loads((await request.body()).decode("utf-8-sig")))
    except ValidationError as error:
        problems = (
            f"{'.'.join(map(str, each['loc']))[:80] or 'the body'}: {each['msg']}" for each in error.errors()[:8]
        )
        raise Refusal(422, "; ".join(problems)) from None
    except ValueError as error:
        raise Refusal(400, f"the body isn't valid JSON: {error}") from None


def _who(request: Request) -> Principal:
    return principal_of(request.scope)
