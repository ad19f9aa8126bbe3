"""Follows one run's calls through the guard: journals them, reports them, and takes their questions to the desk."""

from __future__ import annotations

from copy import copy

from governed.agent.run_events import ToolDenied, ToolFinished, ToolRequested
from governed.guard.approvals import Approval, ApprovalRequest
from governed.guard.scope import RunScope
from governed.guard.ticket import Ticket
from governed.models.messages import ToolCall
from governed.policy.verdict import Verdict
from governed.runtime.engine.listeners import copy_of
from governed.runtime.engine.tree import Tree
from governed.runtime.engine.typed_outputs import class_name
from governed.runtime.state.store import Row


class Supervision:
    def __init__(self, tree: Tree, scope: RunScope) -> None:
        self._tree = tree
        self._run = scope.run_id
        self._manifest = scope.manifest.hash
        self.fingerprints: dict[str, str] = {}  # of the calls under way, by id

    def requested(self, call_id: str, call: ToolCall) -> None:
        if emit := self._tree.emit:
            emit(ToolRequested(self._run, self._manifest, call_id, copy_of(call)))

    async def asked_before(self, call_id: str, tool: str) -> list[ApprovalRequest]:
        stored = [request for request, _ in await self._tree.store.requests(self._tree.root)]
        if self._tree.journal:
            return [request for request in stored if request.call == call_id]
        return [request for request in stored if request.tool == tool]  # its caller can only make the call again

    async def answer(self, request: ApprovalRequest) -> tuple[ApprovalRequest, Approval | None]:
        tree = self._tree
        if tree.pace:
            await tree.pace()
        first, approval = await tree.desk.collect(tree.root, request, any_call=tree.journal is None)
        if approval is None:
            tree.waiting.append(first)
        if approval is None and tree.journal:
            await tree.journal.append({"kind": "waiting", **self._naming(request.call, request.tool)})
        return first, approval

    async def starting(self, ticket: Ticket) -> None:
        tree = self._tree
        if tree.pace:
            await tree.pace()
        if tree.journal:
            row = {"kind": "starting", "seq": ticket.outcome.seq, "amounts": ticket.amounts}
            await tree.journal.append(
                row | self._naming(ticket.id, ticket.rules.tool) | {"labels": [*ticket.decision.labels]}
            )

    async def finished(self, ticket: Ticket) -> None:
        tree, outcome = self._tree, ticket.outcome
        if tree.journal:
            row: Row = {"kind": "finished", "outcome": outcome._to_data(), "labels": [*ticket.labels_met]}
            row |= {"digest": ticket.digest, "asked": ticket.asked}
            if not isinstance(outcome.output, str | None):
                row["output_class"] = class_name(outcome.output)
            await tree.journal.append(row | self._naming(ticket.id, ticket.rules.tool))
        self.fingerprints.pop(ticket.id, None)
        if tree.emit:
            kind = ToolDenied if outcome.verdict is Verdict.DENY else ToolFinished
            tree.emit(kind(self._run, self._manifest, copy(outcome)))

    def _naming(self, call: str, tool: str) -> dict[str, str]:
        return {"run": self._run, "call": call, "tool": tool, "fingerprint": self.fingerprints[call]}
