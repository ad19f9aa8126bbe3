"""A served run as its owner is shown it."""

from __future__ import annotations

import json

from governed.integrations.server.bodies import Run
from governed.integrations.web.service import NoSuchRun, Service
from governed.policy.principal import Principal
from governed.runtime.state.results import StoredResult
from governed.runtime.state.run_states import RunState


async def find_run(service: Service, run_id: str, principal: Principal) -> Run:
    if stored := await service.stored(run_id, principal):
        return as_run(stored)
    await service.check_owner(run_id, principal)  # of one that paused under no server
    history = await service.engine.read_history(run_id)
    is_running = run_id in service.engine.scheduler().runs
    if not is_running and history.state_of(run_id) is not RunState.PAUSED:
        raise NoSuchRun(run_id)
    return Run(
        run_id=run_id,
        status="running" if is_running else "paused",
        manifest=history.last_attempt.manifest,
        approvals=await service.waiting(run_id),
    )


def as_run(stored: StoredResult) -> Run:
    return Run(
        run_id=stored.run,
        status=stored.status,
        output=json.loads(stored.output or "null"),
        reason=stored.reason,
        usage=stored.usage,
        manifest=stored.manifest,
        thread=stored.thread,
        approvals=stored.approvals,
        resumable=stored.resumable,
    )
