"""Where questions to people wait, and where their answers are collected."""

from __future__ import annotations

import time
from collections.abc import Awaitable, Callable

from governed.errors import InputError
from governed.formats.text import quoted
from governed.guard.approvals import Approval, ApprovalRequest
from governed.runtime.state.store import Store
from governed.tools.threads import in_thread, is_async, settled

Approver = Callable[[ApprovalRequest], Approval | Awaitable[Approval | None] | None]


class ApprovalBroker:
    def __init__(self, store: Store, approver: Approver | None) -> None:
        self._store = store
        self._approver = approver

    async def collect(
        self, root: str, asked: ApprovalRequest, *, any_call: bool
    ) -> tuple[ApprovalRequest, Approval | None]:
        """The request as first asked, and its answer, which is handed out only this once. With none, it waits.

        `any_call` accepts an answer to an earlier call with the same arguments, for callers who can only ask again.
        """
        waiting = None
        for stored, approval in await self._store.requests(root):
            if stored.arguments_digest != asked.arguments_digest or not (any_call or stored.call == asked.call):
                continue
            if approval is None and time.time() <= stored.expires:
                waiting = waiting or stored
            elif await self._store.take_request(stored.call) and (approval or not any_call):
                return stored, approval or Approval(False, "nobody")  # which the guard finds to have expired
        request = waiting or asked
        if approval := await self._consult(request):
            if waiting is None or await self._store.take_request(waiting.call):
                return request, approval
        elif waiting is None:
            await self._store.put_request(root, request)
        return request, None

    async def waiting(self) -> list[ApprovalRequest]:
        stored = await self._store.requests()
        return [request for request, approval in stored if approval is None and time.time() <= request.expires]

    async def find(self, call: str) -> ApprovalRequest:
        for request, _ in await self._store.requests():
            if request.call == call:
                return request
        raise InputError(
            f"no call {quoted(call, 80)} waits for approval", "See those that do: `governed approvals list`."
        )

    async def answer(self, call: str, approval: Approval) -> ApprovalRequest:
        """Checked now so that the approver learns of a mistake, and again by the guard when it is used."""
        request = await self.find(call)
        request._check(approval)
        if not await self._store.put_answer(request, approval):
            raise InputError(f"the call {call} has been answered already")
        return request

    async def _consult(self, request: ApprovalRequest) -> Approval | None:
        if (approver := self._approver) is None:
            return None
        answer = await settled(approver(request) if is_async(approver) else await in_thread(lambda: approver(request)))
        if not isinstance(answer, Approval | None):
            raise InputError(f"the approver returned {type(answer).__name__}", "Return an Approval, or None to pause.")
        return answer
