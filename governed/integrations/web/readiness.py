"""`GET /ready`: whether a run that began now could be recorded."""

from __future__ import annotations

import asyncio
import logging
import math
import time

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from governed.errors import GovernedError
from governed.runtime import Runtime
from governed.runtime.runtime import engine_of

PATH = "/ready"
_FRESH_SECONDS = 0.25  # anyone may ask, so an answer is used again for this long
_WAIT_SECONDS = 5


class Readiness:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._checked = -math.inf
        self._fault = ""

    async def ready(self, request: Request) -> Response:
        """See whether the ledger can be written and the state read. This needs no token."""
        if time.monotonic() > self._checked + _FRESH_SECONDS:
            self._fault, self._checked = await self._check(), time.monotonic()
        if fault := "the server is stopping" if engine_of(self._runtime).is_closed else self._fault:
            return JSONResponse({"error": fault}, 503, {"Cache-Control": "no-store"})
        return JSONResponse({"status": "ok"}, headers={"Cache-Control": "no-store"})

    async def _check(self) -> str:
        """The cause may name paths and hosts, so it goes to the log, once."""
        try:
            async with asyncio.timeout(_WAIT_SECONDS):
                await self._runtime.check_ready()
        except TimeoutError:
            return f"the ledger or the state didn't answer within {_WAIT_SECONDS} s"
        except GovernedError as error:
            fault = f"{type(error).__name__}; the server's log says why"
            if fault != self._fault and not engine_of(self._runtime).is_closed:
                logging.getLogger("governed").error("not ready: %s %s", error.message, error.advice)
            return fault
        return ""


def route_for(runtime: Runtime) -> Route:
    return Route(PATH, Readiness(runtime).ready)
