"""Waits for results, with one query at a time for all who wait."""

from __future__ import annotations

import asyncio

from governed.errors import InputError, StateError
from governed.integrations.cluster.jobs import Jobs
from governed.runtime.state.store import Unavailable

_POLL_SECONDS = 0.05


class Watch:
    def __init__(self, jobs: Jobs) -> None:
        self._jobs = jobs
        self._waiting: dict[asyncio.Future[tuple[str, bytes]], str] = {}
        self._polling: asyncio.Task[None] | None = None

    async def result(self, run: str) -> tuple[str, bytes]:
        """The run's manifest and its stored result."""
        found: asyncio.Future[tuple[str, bytes]] = asyncio.get_running_loop().create_future()
        self._waiting[found] = run
        if self._polling is None or self._polling.done():
            self._polling = asyncio.create_task(self._poll())
        try:
            return await found
        finally:
            del self._waiting[found]

    def close(self) -> None:
        if self._polling:
            self._polling.cancel()
        self._fail_all(StateError("the cluster's client was closed"))

    async def _poll(self) -> None:
        while self._waiting:
            try:
                await self._look()
            except Exception as error:
                if not (isinstance(error, Unavailable) and self._jobs.server.was_reached):
                    self._fail_all(error)
                await asyncio.sleep(10 * _POLL_SECONDS)
            await asyncio.sleep(_POLL_SECONDS)

    async def _look(self) -> None:
        asked = dict(self._waiting)  # whoever comes later may have answered the pause that this query finds
        results = await self._jobs.results(set(asked.values()))
        for found, run in asked.items():
            manifest, result = results.get(run, ("", None))
            if found.done():
                continue
            if not manifest:
                found.set_exception(InputError(f"the cluster has no run {run}", "It may have been erased."))
            elif result:
                found.set_result((manifest, result))

    def _fail_all(self, error: Exception) -> None:
        for found in self._waiting:
            if not found.done():
                found.set_exception(error)
