"""Notices that a run which the state calls running has lost its process."""

from __future__ import annotations

import time

from msgspec.structs import replace

from governed.errors import InputError, RefusedError
from governed.runtime.engine.engine import Engine
from governed.runtime.engine.served_results import STOPPED
from governed.runtime.state.results import StoredResult

_STARTING_SECONDS = 10  # for which a run may be listed and have no journal yet


async def as_it_stands(stored: StoredResult, engine: Engine) -> StoredResult:
    """Only a living process can hold a journal, so one that can be claimed has no process."""
    if stored.run in engine.scheduler().runs:
        return stored if stored.has_ended else replace(stored, status="running", reason="", approvals=[])
    if stored.status != "running":
        return stored
    try:
        journal, _ = await engine.store.claim_journal(stored.run)
    except RefusedError:
        return stored
    except InputError:
        is_starting = time.time() < stored.time + _STARTING_SECONDS
        return stored if is_starting else await _as_lost(stored, engine, resumable=False)
    try:
        return await _as_lost(stored, engine, resumable=True)
    finally:
        await journal.release(keep=True)


async def _as_lost(stored: StoredResult, engine: Engine, *, resumable: bool) -> StoredResult:
    """It may have ended since it was read."""
    now = await engine.store.results.of_run(stored.run)
    if now and now.status != "running":
        return now
    lost = replace(stored, status="failed", reason=STOPPED, resumable=resumable, was_stopped=resumable)
    if now:
        await engine.store.results.keep(lost)
    return lost
