"""A run's result as the caller of a server may see it."""

from __future__ import annotations

import json
import logging
from typing import Any

from governed.agent.definition import CompiledAgent
from governed.agent.result import Result
from governed.errors import GovernedError
from governed.formats.text import inert
from governed.models.messages import usage_to_data
from governed.runtime.state.results import Served, StoredResult
from governed.runtime.state.store import Suspended

STOPPED = "The server stopped before the run had ended."


def as_served(
    result: Result[Any], agent: CompiledAgent, owner: str, served: Served, *, resumable: bool = False
) -> StoredResult:
    output = None
    if result.status == "completed":
        text = agent.output.text(result.output)
        output = json.dumps(text) if agent.output.schema is None else text
    return StoredResult(
        run=result.run_id,
        owner=owner,
        agent=agent.name,
        served=served,
        manifest=result.manifest,
        thread=result.thread,
        status=result.status,
        reason=_reason(result),
        usage=usage_to_data(result.usage),
        output=output,
        approvals=[request.call for request in result.approvals],
        resumable=resumable and result.status == "failed",
        was_stopped=isinstance(result.error, Suspended),
    )


def as_running(run: str, agent: CompiledAgent, owner: str, thread: str | None, served: Served) -> StoredResult:
    manifest = agent.manifest.hash
    return StoredResult(
        run=run, owner=owner, agent=agent.name, served=served, manifest=manifest, thread=thread, status="running"
    )


def reason_of(result: Result[Any]) -> str:
    """A failure's text may hold anything, so it goes to the operator's log, and the caller gets its kind."""
    if result.status == "failed":
        logging.getLogger("governed").error("run %s failed: %s", result.run_id, inert(result.reason))
    return _reason(result)


def _reason(result: Result[Any]) -> str:
    if result.status != "failed":
        return result.reason
    if isinstance(result.error, Suspended):
        return STOPPED
    return f"The run failed with {type(result.error or GovernedError('')).__name__}. The server's log says why."
