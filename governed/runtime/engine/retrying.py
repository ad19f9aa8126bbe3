"""A run that failed on its model keeps its journal for a while, so that it can be resumed."""

from __future__ import annotations

import time
from contextlib import suppress

from governed import limits
from governed.errors import InputError, ModelError, RefusedError
from governed.runtime.state.rows import GaveUp
from governed.runtime.state.store import Journal, Store


async def keep_for_retry(store: Store, journal: Journal, run: str, error: ModelError, seconds: float) -> None:
    await journal.append(GaveUp(run=run, error=error.message, seconds=seconds))
    statement = "INSERT INTO governed.retryable VALUES ($1, $2) ON CONFLICT (run) DO UPDATE SET until = $2"
    await store.tables.apply([(statement, run, time.time() + limits.KEPT_SECONDS)])
    for (old,) in await store.tables.rows("SELECT run FROM governed.retryable WHERE until < $1 LIMIT 10", time.time()):
        await _forget(store, old)


async def _forget(store: Store, run: str) -> None:
    with suppress(InputError, RefusedError):  # it was resumed
        journal, rows = await store.claim_journal(run)
        await journal.release(keep=not isinstance(rows[-1], GaveUp))
    await store.tables.apply([("DELETE FROM governed.retryable WHERE run = $1", run)])
