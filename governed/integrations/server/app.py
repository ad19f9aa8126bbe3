"""The routes."""

from __future__ import annotations

from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route, Router
from starlette.types import ASGIApp

from governed.agent import Agent
from governed.agent.run_events import Started
from governed.errors import GovernedError
from governed.integrations.server import approver_page, bodies, openapi
from governed.integrations.server.approval_routes import LISTING, ApprovalRoutes
from governed.integrations.server.bodies import Answer, Health, Resume, Run, Said, Start, Waiting
from governed.integrations.server.handling import as_json, endpoint, link_to_next, number_in, read_body
from governed.integrations.server.runs import as_run, find_run
from governed.integrations.server.sign_in_routes import SignInRoutes
from governed.integrations.server.streaming import DETAIL, Frames, RunStream, continued
from governed.integrations.web.access import Access, rules_of
from governed.integrations.web.carrier import Carrier
from governed.integrations.web.middleware import AccessMiddleware, Refusal, principal_of
from governed.integrations.web.readiness import Readiness
from governed.integrations.web.service import Deps, Service
from governed.policy.principal import Principal, owner_of
from governed.runtime import Runtime
from governed.runtime.engine.engine import Closed, check_owner
from governed.runtime.runtime import engine_of
from governed.runtime.state.results import RUNS_KEPT

_PAGING = (
    ("limit", f"How many to give, at most {RUNS_KEPT:,}. The header Link names the next page."),
    ("after", "Where the page starts, as Link gave it."),
)


def create_app(agent: Agent[Any, Any], runtime: Runtime, access: Access, *, deps: Deps | None = None) -> ASGIApp:
    """An ASGI app, to run or to mount. `deps` makes each run's `ctx.deps` from its principal. You close the runtime."""
    service = Service(agent, runtime, deps, "http")
    carrier = Carrier(service)
    approvals = ApprovalRoutes(service, carrier)
    api, sign_in = _Api(service, approvals), SignInRoutes(rules_of(access))
    operations = [
        openapi.Operation("POST", "/runs", api.run, Start, Run),
        openapi.Operation("POST", "/runs/stream", api.stream, Start, None, DETAIL),
        openapi.Operation("GET", "/runs", api.runs, None, list[Run], _PAGING),
        openapi.Operation("GET", "/runs/{run}", api.status, None, Run),
        openapi.Operation("GET", "/runs/{run}/stream", api.follow, None, None, DETAIL),
        openapi.Operation("POST", "/runs/{run}/resume", api.resume, Resume, Run, needs_body=False),
        openapi.Operation("POST", "/runs/{run}/cancel", api.cancel, None, Run),
        openapi.Operation("GET", "/threads/{thread:path}", api.thread, None, list[Said]),
        openapi.Operation("GET", "/approvals", approvals.approvals, None, list[Waiting], LISTING),
        openapi.Operation("GET", "/approvals/{call}", approvals.approval, None, Waiting),
        openapi.Operation("POST", "/approvals/{call}", approvals.answer, Answer, Waiting),
        openapi.Operation("POST", "/approvals/{call}/withdraw", approvals.withdraw, None, Waiting),
        openapi.Operation("GET", "/me", approvals.me, None, bodies.Me),
        openapi.Operation("GET", "/sign-in", sign_in.ways, None, bodies.SignInWays),
        openapi.Operation("POST", "/sign-in", sign_in.sign_in, bodies.SignInCode, bodies.SignedIn),
        openapi.Operation("GET", "/health", api.health, None, Health),
        openapi.Operation("GET", "/ready", Readiness(runtime).ready, None, Health),
    ]

    async def describe(request: Request) -> Any:
        return openapi.document(agent, operations, request.scope.get("root_path", ""))

    routes = [Route(each.path, endpoint(each.handler), methods=[each.method]) for each in operations]
    routes += [Route("/openapi.json", endpoint(describe)), Route("/", approver_page.respond)]
    public = ("/", "/health", "/ready", "/sign-in")
    return carrier.beside(AccessMiddleware(Router(routes), access, public, sign_in="/sign-in"))


class _Api:
    """Each handler's docstring is its summary in the OpenAPI schema."""

    def __init__(self, service: Service, approvals: ApprovalRoutes) -> None:
        self._service = service
        self._approvals = approvals

    async def run(self, request: Request) -> Run:
        """Run the agent until it ends or pauses."""
        service, who, start = self._service, _who(request), await read_body(request, Start)
        result = await service.start(start.input, service.options(who, start.thread, start.skill))
        return as_run(await service.ended(result, who))

    async def stream(self, request: Request) -> Response:
        """Run the agent, with server-sent events: started, text, partial, tool, and ended. Leaving cancels it."""
        who, start = _who(request), await read_body(request, Start)
        events = self._service.stream(start.input, self._service.options(who, start.thread, start.skill))
        if not isinstance(first := await anext(events, None), Started):
            await events.aclose()
            if self._service.engine.is_closed:
                raise Closed
            raise GovernedError("a run ended before it had started; see that the ledger can be written")
        return RunStream(first, events, self._frames(request))

    async def runs(self, request: Request) -> Response:
        """List your runs, newest first."""
        most = min(number_in(request, "limit") or RUNS_KEPT, RUNS_KEPT)
        page = await self._service.of_owner(_who(request), most, number_in(request, "after"))
        return as_json([*map(as_run, page.results)], link_to_next(request, page.next))

    async def status(self, request: Request) -> Run:
        """Get one of your runs."""
        return await find_run(self._service, request.path_params["run"], _who(request))

    async def follow(self, request: Request) -> Response:
        """Take up the stream of one of your runs after a pause. Leaving doesn't cancel it."""
        return continued(await self.status(request), self._frames(request))

    async def resume(self, request: Request) -> Run:
        """Carry on with a run of yours that is paused or resumable, or get its result if it has gone on by itself."""
        run, who = await self.status(request), _who(request)
        body = await read_body(request, Resume) if await request.body() else Resume(accept=None)
        has_paused = run.status != "cancelled" and await self._service.has_paused(run.run_id)
        if not (has_paused or run.resumable or run.status == "paused"):
            raise Refusal(409, f"the run is {run.status}, not paused")
        await self._service.go_on(run.run_id, who, body.accept)
        return await self.status(request)

    async def cancel(self, request: Request) -> Run:
        """Stop one of your runs. A paused one has its calls withdrawn."""
        run, who = await self.status(request), _who(request)
        if run.status not in ("running", "paused"):
            raise Refusal(409, f"the run is {run.status} already")
        if run.status == "running":
            await self._service.cancel(run.run_id, who)
            run = await self.status(request)
        if run.status != "paused":
            return run
        await self._service.abandon(run.run_id, who)
        return run.model_copy(update={"status": "cancelled", "approvals": []})

    async def thread(self, request: Request) -> list[Said]:
        """Get what was asked and answered in one of your threads."""
        who, thread = _who(request), request.path_params["thread"]
        check_owner(who, thread)
        turns = await engine_of(self._service.runtime).store.turns((owner_of(who), thread))
        lanes = [turn.lanes[""] for turn in turns if turn.lanes.get("")]
        return [Said(role=message.role, text=message.text) for lane in lanes for message in (lane[0], lane[-1])]

    async def health(self, request: Request) -> Health:
        """See whether runs are taken. This needs no token."""
        if engine_of(self._service.runtime).is_closed:
            raise Closed
        return Health()

    def _frames(self, request: Request) -> Frames:
        shows_calls = request.query_params.get("calls") == "true"
        return Frames(self._service, _who(request), shows_calls, self._approvals.card_of)


def _who(request: Request) -> Principal:
    return principal_of(request.scope)
