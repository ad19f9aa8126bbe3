"""What was asked of the cluster and what came of it. Temporal refers to these rows by the run's id."""

from __future__ import annotations

import json
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, TypeVar
from uuid import UUID

from msgspec import Struct, ValidationError, convert

from governed.agent import Result
from governed.agent.definition import CompiledAgent
from governed.agent.result import Status
from governed.errors import GovernedError, InputError, StateError
from governed.guard import ApprovalRequest
from governed.models.messages import Usage
from governed.policy.principal import Principal, owner_of
from governed.runtime.state.encoding import VERSION, encode
from governed.runtime.state.postgres.holds import IF_HELD
from governed.runtime.state.postgres.journals import PostgresJournal
from governed.runtime.state.postgres.store import PostgresStore
from governed.runtime.state.rows import StoredPrincipal
from governed.runtime.state.store import Store

# A pause no longer stands once a call that it waits for is answered, or the run is cancelled.
_RESULTS = """SELECT run, manifest, CASE WHEN ended IS NOT NULL OR NOT (cancelled OR EXISTS (
                  SELECT FROM governed.approvals WHERE call = ANY(jobs.waiting) AND approvals.waiting = 0))
              THEN result END FROM governed.jobs WHERE run = ANY($1)"""
_TAKE_UP = """UPDATE governed.jobs SET result = CASE WHEN ended IS NOT NULL THEN result END WHERE run = $1
              RETURNING manifest, request, cancelled, ended IS NOT NULL"""
_SETTLE = f"""{IF_HELD}, settled AS (
    UPDATE governed.jobs SET result = $4, waiting = $5, ended = CASE WHEN $6 THEN now() END
    WHERE run = $3 AND EXISTS (SELECT FROM held)) SELECT FROM held"""
_SEE_WORKERS = """WITH own AS (
    INSERT INTO governed.workers VALUES ($1, $2, now()) ON CONFLICT (origin) DO UPDATE SET name = $2, seen = now())
    SELECT origin, name FROM governed.workers WHERE origin <> $1 AND seen > now() - interval '1 hour'"""


class JobRequest(Struct, frozen=True):
    version: int
    input: str
    member: int | None
    principal: StoredPrincipal | None
    thread: str | None
    skill: str | None


class JobResult(Struct, frozen=True, omit_defaults=True):
    version: int
    status: Status
    reason: str
    thread: str | None
    turn: int | None
    usage: Usage
    approvals: list[ApprovalRequest]
    output: str | None = None  # if it completed
    member: int | None = None


Stored = TypeVar("Stored", JobRequest, JobResult)


@dataclass(frozen=True, slots=True)
class Job:
    manifest: str
    request: bytes
    cancelled: bool
    ended: bool

    def read(self, run: str) -> JobRequest:
        return _decoded(run, self.request, JobRequest)


class Jobs:
    def __init__(self, store: Store) -> None:
        if not isinstance(store, PostgresStore):
            advice = "Give a postgresql:// URL as `state=`, `--state` or GOVERNED_STATE."
            raise InputError("a cluster needs its state in PostgreSQL", advice)
        self.server = store.server

    async def deployment(self) -> tuple[str, UUID]:
        [(name, salt)] = await self.server.rows("SELECT id, salt FROM governed.deployment")
        return name, salt

    async def submit(
        self,
        run: str,
        agent: CompiledAgent,
        input: Any,
        principal: Principal | None,
        thread: str | None,
        skill: str | None,
    ) -> None:
        text, member = agent.input.text(input), agent.input.member(input)
        request = JobRequest(VERSION, text, member, StoredPrincipal.of(principal), thread, skill)
        values = run, agent.manifest.hash, owner_of(principal), encode(request)
        await self.server.rows("INSERT INTO governed.jobs VALUES ($1, $2, $3, $4)", *values)

    async def withdraw(self, run: str) -> None:
        await self.server.rows("DELETE FROM governed.jobs WHERE run = $1", run)

    async def cancel(self, run: str) -> bool:
        statement = "UPDATE governed.jobs SET cancelled = true WHERE run = $1 AND ended IS NULL RETURNING true"
        return bool(await self.server.rows(statement, run))

    async def still_wanted(self, runs: Collection[str]) -> set[str]:
        query = "SELECT run FROM governed.jobs WHERE run = ANY($1) AND NOT cancelled"
        return {run for (run,) in await self.server.rows(query, list(runs))}

    async def take_up(self, run: str) -> Job | None:
        """The caller holds the run. None if it was withdrawn or erased."""
        return next((Job(*row) for row in await self.server.rows(_TAKE_UP, run)), None)

    async def unsettled_request(self, run: str) -> JobRequest | None:
        rows = await self.server.rows("SELECT request FROM governed.jobs WHERE run = $1 AND ended IS NULL", run)
        return next((_decoded(run, request, JobRequest) for (request,) in rows), None)

    async def settle(self, journal: PostgresJournal, agent: CompiledAgent, result: Result[Any]) -> None:
        is_completed = result.status == "completed"
        data = JobResult(
            version=VERSION,
            status=result.status,
            reason=result.reason,
            thread=result.thread,
            turn=result.turn,
            usage=result.usage,
            approvals=list(result.approvals),
            output=agent.output.text(result.output) if is_completed else None,
            member=agent.output.member(result.output) if is_completed else None,
        )
        waiting = [request.call for request in result.approvals]
        await journal.write(_SETTLE, result.run_id, encode(data), waiting, result.status != "paused")

    async def results(self, runs: Collection[str]) -> dict[str, tuple[str, bytes | None]]:
        """The manifest of each run that is known, and its result if one stands."""
        return {run: (manifest, result) for run, manifest, result in await self.server.rows(_RESULTS, list(runs))}

    async def unsignalled(self) -> list[tuple[str, str]]:
        """The run and the call of each answer that Temporal may not have heard of."""
        query = """SELECT root, call FROM governed.approvals JOIN governed.jobs ON run = root
                   WHERE due = 1 AND surface = '' AND signalled IS DISTINCT FROM id LIMIT 100"""
        return [(run, call) for run, call in await self.server.rows(query)]

    async def mark_signalled(self, call: str) -> None:
        await self.server.rows("UPDATE governed.approvals SET signalled = id WHERE call = $1 AND due = 1", call)

    async def see_workers(self, origin: str, name: str) -> dict[str, str]:
        """Say that this worker lives. Returns the others of the last hour, by their ledgers' origins."""
        return dict(await self.server.rows(_SEE_WORKERS, origin, name))


def read_result(agent: CompiledAgent, run: str, manifest: str, content: bytes) -> Result[Any]:
    stored = _decoded(run, content, JobResult)
    return Result(
        run,
        stored.status,
        output=None if stored.output is None else agent.output.restore(stored.output, stored.member),
        usage=stored.usage,
        reason=stored.reason,
        error=GovernedError(stored.reason) if stored.status == "failed" else None,
        approvals=tuple(stored.approvals),
        agent=agent.name,
        manifest=manifest,
        thread=stored.thread,
        turn=stored.turn,
    )


def _decoded(run: str, content: bytes, kind: type[Stored]) -> Stored:
    try:
        data = json.loads(content)
        if data["version"] != VERSION:
            raise StateError(f"a newer release wrote the job of run {run}", "Upgrade Governed.")
        return convert(data, kind)
    except (ValueError, LookupError, TypeError, ValidationError):
        raise StateError(f"the job of run {run} is damaged") from None
