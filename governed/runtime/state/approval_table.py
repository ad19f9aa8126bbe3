"""`ApprovalTable`: the stored cases. Each query but a search reads an index, and no more rows than it returns."""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from typing import Any
from unicodedata import normalize

import msgspec

from governed.errors import StateError
from governed.formats.text import inert
from governed.guard.approvals import Approval, ApprovalRequest, quorum_of
from governed.policy.approvers import Need
from governed.policy.principal import Principal, owner_key
from governed.runtime.approvals.cases import CASE_VERSION, Case
from governed.runtime.approvals.life import WAITING
from governed.runtime.state.encoding import encode
from governed.runtime.state.outbox import Notice, posting
from governed.runtime.state.tables import Tables

_SEARCHED_CHARACTERS = 10_000
_NEVER = 1e18
# Steps from one audience to the next in the index, without reading the rows between.
_AUDIENCES = """WITH RECURSIVE found (audience) AS (
        SELECT min(audience) FROM governed.approvals WHERE tenant = $1 AND agent = $2
        UNION ALL
        SELECT (SELECT min(audience) FROM governed.approvals
                WHERE tenant = $1 AND agent = $2 AND audience > found.audience)
        FROM found WHERE audience IS NOT NULL)
    SELECT audience, (SELECT needs FROM governed.approvals
                      WHERE tenant = $1 AND agent = $2 AND audience = found.audience ORDER BY waiting, number LIMIT 1)
    FROM found WHERE audience IS NOT NULL"""


class DamagedCase(StateError):
    pass


@dataclass(frozen=True, slots=True)
class ReleasedRequest:
    """A row of version 1, until it is first read."""

    root: str
    request: ApprovalRequest
    answer: Approval | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Shelf:
    """Some of one agent's cases: those of the reader's own, or with `audience`, others' that need the same people."""

    agent: str
    reader: Principal
    audience: str | None = None
    is_waiting: bool = True
    tool: str = ""
    words: Sequence[str] = ()

    def condition(self) -> tuple[str, list[object]]:
        tests: list[tuple[str, object]] = [("agent = $", self.agent), ("waiting = $", int(self.is_waiting))]
        owner = owner_key(self.reader.id, self.reader.tenant)
        if self.audience is None:
            tests.append(("owner = $", owner))
        else:
            tests += [("tenant = $", self.reader.tenant or ""), ("audience = $", self.audience), ("owner <> $", owner)]
        if self.tool:
            tests.append(("tool = $", inert(self.tool)))
        tests += [("search LIKE $ ESCAPE '!'", _containing(word)) for word in self.words]
        numbered = (test.replace("$", f"${number}") for number, (test, _) in enumerate(tests, 1))
        return " AND ".join(numbered), [value for _, value in tests]


class ApprovalTable:
    def __init__(self, tables: Tables) -> None:
        self._tables = tables

    async def get(self, call: str) -> Case | ReleasedRequest | None:
        found = await self._tables.rows("SELECT root, content FROM governed.approvals WHERE call = $1", inert(call))
        return _decoded(call, *found[0]) if found else None

    async def save(self, case: Case, notices: Sequence[Notice] = ()) -> bool:
        """False unless the stored revision is the one before. Revision 0 is for a call that has no row."""
        columns = _columns(case)
        places = [f"${number}" for number in range(1, len(columns) + 1)]
        if case.revision:
            settings = ", ".join(f"{name} = {place}" for name, place in zip(columns, places, strict=True))
            statement = f"UPDATE governed.approvals SET {settings} WHERE call = $1 AND revision + 1 = $2"
        else:
            statement = f"""INSERT INTO governed.approvals ({", ".join(columns)}) VALUES ({", ".join(places)})
                            ON CONFLICT DO NOTHING"""
        return await self._tables.apply([(statement, *columns.values()), *posting(notices, case.receivers, case.root)])

    async def delete(self, case: Case) -> None:
        await self._tables.apply([("DELETE FROM governed.approvals WHERE call = $1 AND id = $2", case.call, case.id)])

    async def calls_of(self, root: str) -> list[str]:
        return await self._column("SELECT call FROM governed.approvals WHERE root = $1 ORDER BY number", root)

    async def needing_attention(self, now: float, most: int) -> list[str]:
        query = f"SELECT call FROM governed.approvals WHERE attend < $1 ORDER BY attend LIMIT {most:d}"
        return await self._column(query, now)

    async def due_runs(self, surface: str, agent: str) -> list[str]:
        """The root runs that have an answer to act on."""
        query = "SELECT DISTINCT root FROM governed.approvals WHERE due = 1 AND surface = $1 AND agent = $2"
        return await self._column(query, surface, agent)

    async def waiting(self) -> list[Case]:
        """All of them, oldest first."""
        return [case for _, case in await self._cases("waiting = 1 ORDER BY number")]

    async def waiting_in(self, owner: str, thread: str) -> list[Case]:
        return [case for _, case in await self._cases("waiting = 1 AND owner = $1 AND thread = $2", owner, thread)]

    async def audiences(self, tenant: str | None, agent: str) -> dict[str, list[Need]]:
        """Each set of needs that some case has, under the name that a `Shelf` takes."""
        found = await self._tables.rows(_AUDIENCES, tenant or "", agent)
        return {name: msgspec.json.decode(needs, type=list[Need]) for name, needs in found if needs}

    async def page(self, shelf: Shelf, after: int | None, most: int) -> list[tuple[int, Case]]:
        """Each after its number: those that wait oldest first, and others newest first."""
        condition, values = shelf.condition()
        if after is not None:
            condition += f" AND number {'>' if shelf.is_waiting else '<'} {after:d}"
        order = "number" if shelf.is_waiting else "number DESC"
        return await self._cases(f"{condition} ORDER BY {order} LIMIT {most:d}", *values)

    async def count(self, shelf: Shelf, most: int) -> int:
        condition, values = shelf.condition()
        query = f"SELECT count(*) FROM (SELECT 1 FROM governed.approvals WHERE {condition} LIMIT {most:d}) AS counted"
        return sum(await self._column(query, *values))

    async def keep_manifest(self, manifest: str, text: str) -> None:
        await self._tables.apply(
            [("INSERT INTO governed.manifests VALUES ($1, $2) ON CONFLICT DO NOTHING", manifest, text)]
        )

    async def manifest(self, manifest: str) -> str | None:
        found = await self._column("SELECT content FROM governed.manifests WHERE hash = $1", manifest)
        return found[0] if found else None

    async def _column(self, query: str, *values: object) -> list[Any]:
        return [row[0] for row in await self._tables.rows(query, *values)]

    async def _cases(self, condition: str, *values: object) -> list[tuple[int, Case]]:
        """In a listing, one run's damage doesn't hide the others."""
        query = f"SELECT number, call, root, content FROM governed.approvals WHERE {condition}"
        found = []
        for number, *row in await self._tables.rows(query, *values):
            with suppress(DamagedCase):
                if isinstance(case := _decoded(*row), Case):
                    found.append((number, case))
        return found


def _columns(case: Case) -> dict[str, object]:
    request = case.request
    needs = encode([need for need in quorum_of(case.request).needs if not need.confirm])
    return {
        "call": case.call,
        "revision": case.revision,
        "id": case.id,
        "root": case.root,
        "agent": case.agent,
        "tenant": request.tenant or "",
        "owner": owner_key(request.requester, request.tenant) if request.requester else "",
        "thread": case.thread or "",
        "tool": request.tool,
        "needs": needs.decode(),
        "audience": sha256(needs).hexdigest()[:32],
        "waiting": int(case.state is WAITING),
        "surface": case.surface,
        "due": int(case.is_due),
        "attend": min(case.needs_attention, _NEVER),
        "search": _searched(case),
        "content": encode(case).decode(),
    }


def _searched(case: Case) -> str:
    request = case.request
    arguments = json.dumps(request.arguments, ensure_ascii=False)
    parts = [case.call, request.tool, request.requester or "", *case.background.words[-1:], arguments]
    return _folded(" ".join(parts)[:_SEARCHED_CHARACTERS])


def _containing(word: str) -> str:
    literal = _folded(word).replace("!", "!!").replace("%", "!%").replace("_", "!_")
    return f"%{literal}%"


def _folded(text: str) -> str:
    return normalize("NFKC", inert(text)).casefold()


def _decoded(call: str, root: str, content: str) -> Case | ReleasedRequest:
    try:
        data = json.loads(content)
        if data["version"] == 1:
            return ReleasedRequest(root, ApprovalRequest(**data["request"]), data["answer"] and _answer(data["answer"]))
        if data["version"] != CASE_VERSION:
            raise ValueError("a newer release wrote it")
        return msgspec.convert(data, Case)
    except (ValueError, LookupError, TypeError, msgspec.ValidationError) as error:
        raise DamagedCase(f"the approval {call} of run {root} can't be read: {error}") from None


def _answer(data: dict[str, Any]) -> Approval:
    by = data["by"] if isinstance(data["by"], str) else Principal(**data["by"])
    return Approval(data["approved"], by, data["reason"], data["_note"])
