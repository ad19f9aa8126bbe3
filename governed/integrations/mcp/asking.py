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
from governed.guard.approvals import check_answer
from governed.runtime import Runtime
from governed.runtime.approvals.terminal import describe

Request = ServerRequestContext[Any, Any]
Question = types.ElicitRequest | types.CreateMessageRequest

_PATIENCE_SECONDS = 3_600
_FORM = {
    "type": "object",
    "properties": {"approve": {"type": "boolean", "title": "Approve this call", "default": False}},
    "required": ["approve"],
}


class Asker:
    """The client of one request."""

    def __init__(self, request: Request, pending: dict[str, Asker]) -> None:
        self.request = request
        self._pending = pending
        self._has = request.session.client_capabilities or types.ClientCapabilities()
        self._is_modern = request.protocol_version in MODERN_PROTOCOL_VERSIONS
        self._news: asyncio.Queue[tuple[Question, asyncio.Future[Any]] | None] = asyncio.Queue()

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
            name = waiting.requester or f"{getpass.getuser()} (MCP client)"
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
        if self._is_modern:
            self._news.put_nowait((question, reply := asyncio.get_running_loop().create_future()))
            return await reply
        with suppress(MCPError, ValueError):
            related = ServerMessageMetadata(related_request_id=self.request.request_id)
            return await self.request.session.send_request(question, kind, metadata=related)
        return None

    def _begin(self, work: Coroutine[Any, Any, Any]) -> None:
        self._task = asyncio.create_task(work)
        self._task.add_done_callback(lambda _: self._news.put_nowait(None))

    def _go_on(self, request: Request, reply: Any) -> None:
        self.request = request
        self._timer.cancel()
        if not self._reply.done():
            self._reply.set_result(reply)

    async def _next(self) -> Any:
        """The result, or the next question."""
        try:
            news = await self._news.get()
        except asyncio.CancelledError:
            self._task.cancel()
            raise
        if news is None:
            return self._task.result()
        question, self._reply = news
        self._pending[state := secrets.token_urlsafe(16)] = self
        self._timer = asyncio.get_running_loop().call_later(_PATIENCE_SECONDS, self._give_up, state)
        return types.InputRequiredResult(input_requests={"question": question}, request_state=state)

    def _give_up(self, state: str) -> None:
        del self._pending[state]
        self._timer.cancel()
        self._task.cancel()


class Questions:
    """The requests that wait for their client's reply. Each is found by a secret that only its client was given."""

    def __init__(self) -> None:
        self._pending: dict[str, Asker] = {}

    async def serve(self, request: Request, parameters: Any, work: Callable[[Asker], Coroutine[Any, Any, Any]]) -> Any:
        if (state := getattr(parameters, "request_state", None)) is not None:
            if (asker := self._pending.pop(state, None)) is None:
                raise MCPError(types.INVALID_PARAMS, "That question is no longer open; make the request afresh")
            asker._go_on(request, (parameters.input_responses or {}).get("question"))
            return await asker._next()
        asker = Asker(request, self._pending)
        if not asker._is_modern or (asker._has.elicitation is None and asker._has.sampling is None):
            return await work(asker)
        asker._begin(work(asker))
        return await asker._next()

    async def aclose(self) -> None:
        for state, asker in list(self._pending.items()):
            asker._give_up(state)
            await asyncio.wait([asker._task])


def told(text: str, *, failed: bool = False) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=failed)
