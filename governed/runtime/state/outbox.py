"""`Outbox`: notices that have yet to reach their receivers. Each stays until its receiver has taken it."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec import Struct

from governed.runtime.state.encoding import VERSION, encode
from governed.runtime.state.tables import Statement, Tables


class Notice(Struct, frozen=True, kw_only=True):
    """It may hold only what the ledger holds in clear. One whose `id` is in the outbox already is dropped."""

    id: str
    type: str  # such as "approval.waiting"
    time: float
    text: str  # one sentence, for a person
    data: dict[str, Any]
    path: str = ""  # of its link, after the runtime's `public_url`
    version: int = VERSION


class DueNotice(Struct, frozen=True):
    notice: Notice
    receiver: str
    tries: int  # with this one


def posting(notices: Iterable[Notice], receivers: Iterable[str], root: str = "") -> list[Statement]:
    """For a transaction that also stores what they tell of. Erasing the run `root` takes them back."""
    statement = """INSERT INTO governed.outbox (receiver, id, root, tries, due, content) VALUES ($1, $2, $3, 0, 0, $4)
                   ON CONFLICT DO NOTHING"""
    return [(statement, to, each.id, root, encode(each).decode()) for each in notices for to in receivers]


class Outbox:
    def __init__(self, tables: Tables) -> None:
        self._tables = tables

    async def post(self, notice: Notice, receivers: Iterable[str]) -> None:
        for statement in posting([notice], receivers):
            await self._tables.apply([statement])

    async def claim(self, receiver: str, now: float, until: float) -> DueNotice | None:
        """One that is due. No other process gets it before `until`."""
        query = """SELECT id, tries, content FROM governed.outbox WHERE receiver = $1 AND due <= $2
                   ORDER BY due, number LIMIT 1"""
        claim = "UPDATE governed.outbox SET tries = tries + 1, due = $4 WHERE receiver = $1 AND id = $2 AND tries = $3"
        while found := await self._tables.rows(query, receiver, now):
            name, tries, content = found[0]
            if await self._tables.apply([(claim, receiver, name, tries, until)]):
                return DueNotice(msgspec.convert(json.loads(content), Notice), receiver, tries + 1)
        return None

    async def put_off(self, delivery: DueNotice, until: float) -> None:
        statement = "UPDATE governed.outbox SET due = $3 WHERE receiver = $1 AND id = $2"
        await self._tables.apply([(statement, delivery.receiver, delivery.notice.id, until)])

    async def remove(self, delivery: DueNotice) -> None:
        statement = "DELETE FROM governed.outbox WHERE receiver = $1 AND id = $2"
        await self._tables.apply([(statement, delivery.receiver, delivery.notice.id)])
