"""Erases runs from the state and from one ledger's payloads: by id, by principal, or by whom they are about."""

from __future__ import annotations

import asyncio
from collections.abc import Collection
from dataclasses import dataclass

from governed.errors import InputError
from governed.ledger import retention
from governed.ledger.recorder import Recorder
from governed.ledger.records import PayloadErased
from governed.policy.principal import owner_key
from governed.runtime.operating.subjects import subject_digest
from governed.runtime.state.store import Store
from governed.runtime.state.tables import Tables

# Each turn of a thread, finished or not, in order.
_PLACES = """WITH places AS (
    SELECT owner, thread, run, number AS place, 0.0 AS time FROM governed.turns
    UNION ALL SELECT owner, thread, run, turns, time FROM governed.unfinished)"""
_PLACE_OF = f"{_PLACES} SELECT owner, thread, place, time FROM places WHERE run = $1"
_AFTER = f"""{_PLACES} SELECT run, EXISTS (SELECT 1 FROM governed.subjects WHERE subjects.run = places.run) FROM places
    WHERE owner = $1 AND thread = $2 AND (place > $3 OR (place = $3 AND time > $4)) ORDER BY place, time"""
_CARRIER = """SELECT turns.run FROM governed.unfinished JOIN governed.turns USING (owner, thread)
    WHERE unfinished.run = $1 AND number = unfinished.turns + 1"""


@dataclass(frozen=True, slots=True)
class Erasure:
    runs: Collection[str] = ()
    principal: str | None = None
    subject: str | None = None
    tenant: str | None = None

    def __post_init__(self) -> None:
        if not (self.runs or self.principal or self.subject):
            raise InputError("say what to erase", "Name a run, a principal or a subject.")
        if self.tenant is not None and not (self.principal or self.subject):
            raise InputError("a tenant says whose principal or subject is meant", "Name one of those too.")


async def erase(store: Store, recorder: Recorder, wanted: Erasure) -> list[str]:
    """Returns the ids of the root runs. If one is still going on, nothing is erased."""
    tables, principal, tenant = store.tables, wanted.principal, wanted.tenant
    owner = owner_key(principal, tenant) if principal else None
    await asyncio.to_thread(recorder.check)  # a wrong key is refused before anything is gone
    found = set(await asyncio.to_thread(retention.roots_of, recorder.folder, wanted.runs, principal, tenant))
    if owner:  # which another replica's ledger may hold
        found |= {run for (run,) in await tables.rows("SELECT run FROM governed.turns WHERE owner = $1", owner)}
    digest = await subject_digest(store, wanted.subject, tenant) if wanted.subject else None
    if digest:
        found |= await _about(tables, digest)
    await erase_state(store, found, owner)
    record = PayloadErased(runs=sorted(found), principal=principal, tenant=tenant, subject=digest)
    await asyncio.to_thread(retention.erase_payloads, recorder, record)
    await recorder.durable()
    return sorted(found)


async def erase_state(store: Store, runs: Collection[str], owner: str | None) -> None:
    tables = store.tables
    unfinished = await tables.rows("SELECT run, owner FROM governed.unfinished WHERE content IS NOT NULL")
    emptied = [run for run, whose in unfinished if run in runs or whose == owner]
    carriers = [carrier for run in emptied for (carrier,) in await tables.rows(_CARRIER, run)]
    await store.erase({*runs, *carriers}, owner)  # the turn after an unfinished one was told of it
    for run in emptied:  # its labels stay, as a turn's do
        await tables.apply([("UPDATE governed.unfinished SET content = NULL WHERE run = $1", run)])
    if owner and await tables.rows("SELECT 1 FROM governed.unfinished WHERE owner = $1", owner):
        await tables.apply([("DELETE FROM governed.unfinished WHERE owner = $1", owner)])
    await tables.scrub()


async def _about(tables: Tables, digest: str) -> set[str]:
    """A thread stays about them until a turn names someone else. The rows stay, for each other replica's ledger."""
    named = {run for (run,) in await tables.rows("SELECT run FROM governed.subjects WHERE digest = $1", digest)}
    found = set(named)
    for run in named:
        for place in await tables.rows(_PLACE_OF, run):
            for later, names_someone in await tables.rows(_AFTER, *place):
                if names_someone:
                    break
                found.add(later)
    return found
