"""The notices that a case gives rise to. They hold no argument that the ledger seals."""

from __future__ import annotations

from urllib.parse import quote

from governed.guard.approvals import quorum_of
from governed.ledger.entry import time_text
from governed.runtime.approvals.cases import Case
from governed.runtime.approvals.life import EXPIRED
from governed.runtime.state.outbox import Notice


def notices_of(before: Case | None, case: Case) -> list[Notice]:
    if not case.receivers:
        return []
    was_announced = before is not None and before.id == case.id and before.is_announced
    if case.is_announced and not was_announced:
        needs = " and ".join(map(str, quorum_of(case.request).needs))
        return [_notice(case, "approval.waiting", f"waits for {needs}")]
    if case.state is EXPIRED and before and before.state is not EXPIRED:
        return [_notice(case, "approval.expired", "has expired, and won't run")]
    return []


def _notice(case: Case, kind: str, news: str) -> Notice:
    request = case.request
    arguments = ", ".join(f"{name}={value}" for name, value in case.in_clear.items())
    whose = f" for {request.requester}" if request.requester else ""
    tenant = f" of {request.tenant}" if request.tenant else ""
    return Notice(
        id=f"{case.id}-{kind.rpartition('.')[2]}",
        type=kind,
        time=case.moved,
        text=f"{case.agent}'s call {request.tool}({arguments}){whose}{tenant} {news}.",
        data={
            "approval": case.id,
            "call": case.call,
            "run": case.root,
            "agent": case.agent,
            "tool": request.tool,
            "arguments": case.in_clear,
            "requester": request.requester,
            "tenant": request.tenant,
            "needs": [str(need) for need in quorum_of(request).needs],
            "expires": time_text(request.expires),
        },
        path=f"#call={quote(case.call, safe='')}",
    )
