"""`Inbox`: the calls that one person may see, which are their own and those that they may approve."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from governed.guard.approvals import ApprovalRequest, quorum_of
from governed.policy.approvers import Need, attributes_of
from governed.policy.principal import Principal
from governed.runtime.approvals.broker import SWEPT_IN_PASSING, ApprovalBroker
from governed.runtime.approvals.cases import Case, aged
from governed.runtime.state.approval_table import Shelf

MOST_COUNTED = 1_000


@dataclass(frozen=True, slots=True)
class InboxPage:
    cases: list[Case]
    total: int  # on all pages, up to `MOST_COUNTED`
    next: int | None  # the `after` of the next page


def may_see(principal: Principal, request: ApprovalRequest) -> bool:
    if principal.tenant != request.tenant:
        return False
    return principal.id == request.requester or is_approver(principal, quorum_of(request).needs)


async def waiting_for(broker: ApprovalBroker, principal: Principal | None) -> list[ApprovalRequest]:
    """Of every agent, oldest first. With no principal, everyone's."""
    return [request for request in await broker.waiting() if principal is None or may_see(principal, request)]


def is_approver(principal: Principal, needs: Sequence[Need]) -> bool:
    """Where the policy names nobody, any other user could approve, and so would see everyone's calls."""
    for need in (each for each in needs if not each.confirm):
        names = {name for by in need.by for name in by}
        if need.is_met_by(attributes_of(principal, names)) if names else principal.attributes.get("approver") is True:
            return True
    return False


class Inbox:
    def __init__(self, broker: ApprovalBroker, agent: str, reader: Principal) -> None:
        self._broker = broker
        self._table = broker.store.approvals
        self._own = Shelf(agent=agent, reader=reader)

    async def audiences(self) -> list[str]:
        reader = self._own.reader
        found = await self._table.audiences(reader.tenant, self._own.agent)
        return [name for name, needs in found.items() if is_approver(reader, needs)]

    async def page(
        self, *, is_waiting: bool, only_own: bool, tool: str, words: Sequence[str], after: int | None, most: int
    ) -> InboxPage:
        await self._broker.sweep(SWEPT_IN_PASSING)
        own = replace(self._own, is_waiting=is_waiting, tool=tool, words=words)
        shelves = [own, *(replace(own, audience=name) for name in ([] if only_own else await self.audiences()))]
        found: list[tuple[int, Case]] = []
        total = 0
        for shelf in shelves:
            found += (listed := await self._table.page(shelf, after, most + 1))
            is_whole = after is None and len(listed) <= most
            counted = len(listed) if is_whole else await self._table.count(shelf, MOST_COUNTED)
            total = min(total + counted, MOST_COUNTED)
        found.sort(key=lambda each: each[0], reverse=not is_waiting)
        cases = [aged(case, time.time()) for _, case in found[:most]]  # the sweep may not have got to them
        return InboxPage(cases, total, found[most - 1][0] if len(found) > most else None)
