"""The routes by which people see and answer calls. Each handler's docstring is its summary in the OpenAPI schema."""

from __future__ import annotations

from msgspec.structs import replace
from starlette.requests import Request
from starlette.responses import Response

from governed.formats.text import quoted
from governed.guard.approvals import Approval, NoSuchCall
from governed.integrations.server.bodies import Answer, Me, Waiting
from governed.integrations.server.cards import card_for
from governed.integrations.server.handling import as_json, link_to_next, number_in, read_body
from governed.integrations.web.carrier import Carrier
from governed.integrations.web.middleware import Refusal, principal_of
from governed.integrations.web.service import Service
from governed.manifest.manifest import rulebook_of, walk
from governed.policy.principal import Principal
from governed.runtime.approvals.broker import TooLate
from governed.runtime.approvals.cases import Case
from governed.runtime.approvals.inbox import Inbox, may_see

LISTING = (
    ("limit", "How many to give. With it, the header Link names the next page. Without it, all are given."),
    ("after", "Where the page starts, as Link gave it."),
    ("state", "`waiting`, the default; or `answered`, for all that no longer wait, newest first."),
    ("mine", "`true` for your own requests alone."),
    ("tool", "Only the calls of this tool."),
    ("q", "Words that must each occur in the call's id, tool, requester, arguments or the requester's last words."),
)
_ALL = 10**9
_SEARCH_WORDS = 10


class ApprovalRoutes:
    def __init__(self, service: Service, carrier: Carrier) -> None:
        self._service = service
        self._carrier = carrier
        self._broker = service.engine.broker
        self._manifests = {manifest.hash: manifest for manifest in walk(service.agent.manifest())}

    async def me(self, request: Request) -> Me:
        """See who you are to this server."""
        who, agent = principal_of(request.scope), self._service.agent.name
        tools = {tool for manifest in self._manifests.values() for tool in rulebook_of(manifest).spec.tools}
        approves = bool(await Inbox(self._broker, agent, who).audiences())
        return Me(id=who.id, tenant=who.tenant, agent=agent, tools=sorted(tools), approves=approves)

    async def approvals(self, request: Request) -> Response:
        """List the calls that you asked for or may approve, oldest first. X-Total-Count counts up to 1,000."""
        who, query = principal_of(request.scope), request.query_params
        if query.get("state", "waiting") not in ("waiting", "answered"):
            raise Refusal(422, "state must be waiting or answered")
        page = await Inbox(self._broker, self._service.agent.name, who).page(
            is_waiting=query.get("state") != "answered",
            only_own=query.get("mine") == "true",
            tool=query.get("tool", ""),
            words=query.get("q", "")[:500].split()[:_SEARCH_WORDS],
            after=number_in(request, "after"),
            most=number_in(request, "limit") or _ALL,
        )
        headers = {"X-Total-Count": str(page.total), **link_to_next(request, page.next)}
        return as_json([self._card(case, who) for case in page.cases], headers)

    async def approval(self, request: Request) -> Waiting:
        """See one call, and what became of it."""
        return await self.card_of(request.path_params["call"], principal_of(request.scope))

    async def card_of(self, call: str, who: Principal) -> Waiting:
        return self._card(await self._visible(call, who), who)

    async def answer(self, request: Request) -> Waiting:
        """Approve, confirm or reject one call. The same answer again returns the first. Its run goes on by itself."""
        who, call, answer = principal_of(request.scope), request.path_params["call"], await read_body(request, Answer)

        def admit(case: Case) -> None:
            self._check_visible(case, who)
            if answer.arguments_digest != case.request.arguments_digest or answer.approval not in (None, case.id):
                raise TooLate("the call isn't the one that you saw; look at it again")

        try:
            case = await self._broker.answer(call, Approval(answer.approved, who, answer.reason), admit)
        except NoSuchCall:
            raise _not_found(call) from None
        return self._card(await self._carry_on(case), who)

    async def withdraw(self, request: Request) -> Waiting:
        """Take back a call that you asked for. Its run goes on without it."""
        who, call = principal_of(request.scope), request.path_params["call"]
        await self._visible(call, who)
        return self._card(await self._carry_on(await self._broker.withdraw(call, who)), who)

    async def _visible(self, call: str, who: Principal) -> Case:
        if (case := await self._broker.find(call)) is None:
            raise _not_found(call)
        self._check_visible(case, who)
        return case

    def _check_visible(self, case: Case, who: Principal) -> None:
        """Other agents may share the state."""
        if case.agent != self._service.agent.name or not may_see(who, case.request):
            raise _not_found(case.call)

    async def _carry_on(self, case: Case) -> Case:
        """Version 1 didn't say which runs were served, so one that is answered here is taken for one."""
        if case.is_migrated and case.can_pause and not case.surface:
            case = await self._broker.change(case.call, lambda now: replace(now, surface=self._service.surface))
        self._carrier.wake()
        return case

    def _card(self, case: Case, who: Principal) -> Waiting:
        can_go_on = case.request.manifest in self._manifests or self._service.engine.asking.carries_over
        return card_for(case, who, can_go_on=can_go_on)


def _not_found(call: str) -> NoSuchCall:
    return NoSuchCall(f"no call {quoted(call, 80)} waits for you")
