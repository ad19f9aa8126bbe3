"""Questions to a client in the middle of its request, in either era of the protocol.

Before 2026 a server sends a request of its own. Since then it answers "input required", and the client asks again with
the reply; the work waits in a task meanwhile.
"""

from __future__ import annotations

import asyncio
import getpass
import secrets
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from mcp import MCPError, types
from mcp.server.context import ServerRequestContext
from mcp.shared.message import ServerMessageMetadata
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from governed.errors import InputError, ToolError
from governed.guard import Approval, ApprovalRequest
from governed.guard.approvals import check_answer, person_at_hand
from governed.runtime import Runtime
from governed.runtime.approvals.terminal import describe

Request = ServerRequestContext[Any, Any]
Question = types.ElicitRequest | types.CreateMessageRequest
Handler = Callable[["Asker"], Coroutine[Any, Any, Any]]

_PATIENCE_SECONDS = 3_600
_FORM = {
    "type": "object",
    "properties": {"approve": {"type": "boolean", "title": "Approve this call", "default": False}},
    "required": ["approve"],
}


class Asker:
    """The client of one request."""

    def __init__(self, request: Request, waiting: _WaitingWork | None = None) -> None:
        self._first_request = request
        self._waiting = waiting
        self._has = _capabilities(request)

    @property
    def request(self) -> Request:
        """The latest, since a client that replies to a question does so in a new one."""
        return self._waiting.request if self._waiting else self._first_request

    async def ask_model(self, parameters: types.CreateMessageRequestParams) -> types.CreateMessageResult:
        if self._has.sampling is None:
            raise ToolError("The client has no model to offer.")
        reply = await self._ask(types.CreateMessageRequest(params=parameters), types.CreateMessageResult)
        if not isinstance(reply, types.CreateMessageResult):
            raise ToolError("The client's model gave no answer.")
        return reply

    async def settle(self, runtime: Runtime, waiting: ApprovalRequest) -> bool:
        """Ask the person at the client. False if the call still waits.

        They are the requester where there is one, and otherwise only a name, so not every call is theirs to approve.
        """
        forms = self._has.elicitation
        try:
            name = person_at_hand(waiting, waiting.requester or f"{getpass.getuser()} (MCP client)")
            check_answer(waiting, Approval(True, name))
        except (InputError, OSError, KeyError):
            return False
        if forms is None or (forms.form is None and forms.url is not None):
            return False
        form = types.ElicitRequestFormParams(message=describe(waiting), requested_schema=_FORM)
        reply = await self._ask(types.ElicitRequest(params=form), types.ElicitResult)
        if not isinstance(reply, types.ElicitResult) or reply.action == "cancel":
            return False
        approved = reply.action == "accept" and (reply.content or {}).get("approve") is True
        with suppress(InputError):  # someone else has answered meanwhile, and theirs counts
            await runtime.answer(waiting.call, Approval(approved, name))
        return True

    async def _ask(self, question: Question, kind: Any) -> Any:
        """None if the client gives no reply."""
        if self._waiting:
            return await self._waiting.ask(question)
        with suppress(MCPError, ValueError):
            related = ServerMessageMetadata(related_request_id=self.request.request_id)
            return await self.request.session.send_request(question, kind, metadata=related)
        return None


class _WaitingWork:
    """The work for one request in the 2026 protocol. It is a task, which outlives each "input required"."""

    def __init__(self, request: Request, work: Handler) -> None:
        self.request = request
        self._news: asyncio.Queue[tuple[Question, asyncio.Future[Any]] | None] = asyncio.Queue()  # None: it has ended
        self._reply: asyncio.Future[Any] | None = None
        self.task = asyncio.create_task(work(Asker(request, self)))
        self.task.add_done_callback(lambda _: self._news.put_nowait(None))

    async def ask(self, question: Question) -> Any:
        reply = asyncio.get_running_loop().create_future()
        self._news.put_nowait((question, reply))
        return await reply

    async def next_question(self) -> Question | None:
        """None once the task has its result."""
        try:
            news = await self._news.get()
        except asyncio.CancelledError:
            self.task.cancel()
            raise
        if news is None:
            return None
        question, self._reply = news
        return question

    def answer(self, request: Request, reply: Any) -> None:
        self.request = request
        if self._reply and not self._reply.done():
            self._reply.set_result(reply)


class Questions:
    """The requests that wait for their client's reply. Each is found by a secret that only its client was given."""

    def __init__(self) -> None:
        self._open: dict[str, tuple[_WaitingWork, asyncio.TimerHandle]] = {}

    async def serve(self, request: Request, parameters: Any, work: Handler) -> Any:
        if (state := getattr(parameters, "request_state", None)) is not None:
            if state not in self._open:
                raise MCPError(types.INVALID_PARAMS, "That question is no longer open; make the request afresh")
            waiting = self._take(state)
            waiting.answer(request, (parameters.input_responses or {}).get("question"))
            return await self._result_or_question(waiting)
        has = _capabilities(request)
        can_be_asked = has.elicitation is not None or has.sampling is not None
        if can_be_asked and request.protocol_version in MODERN_PROTOCOL_VERSIONS:
            return await self._result_or_question(_WaitingWork(request, work))
        return await work(Asker(request))

    async def aclose(self) -> None:
        while self._open:
            task = self._give_up(next(iter(self._open)))
            await asyncio.wait([task])

    async def _result_or_question(self, waiting: _WaitingWork) -> Any:
        question = await waiting.next_question()
        if question is None:
            return waiting.task.result()
        state = secrets.token_urlsafe(16)
        timer = asyncio.get_running_loop().call_later(_PATIENCE_SECONDS, self._give_up, state)
        self._open[state] = waiting, timer
        return types.InputRequiredResult(input_requests={"question": question}, request_state=state)

    def _take(self, state: str) -> _WaitingWork:
        waiting, timer = self._open.pop(state)
        timer.cancel()
        return waiting

    def _give_up(self, state: str) -> asyncio.Task[Any]:
        task = self._take(state).task
        task.cancel()
        return task


def _capabilities(request: Request) -> types.ClientCapabilities:
    return request.session.client_capabilities or types.ClientCapabilities()


def told(text: str, *, failed: bool = False) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=failed)
