"""Ends a paused run without driving it again."""

from __future__ import annotations

from typing import Any

from governed.agent.definition import CompiledAgent
from governed.agent.result import Result
from governed.errors import RefusedError
from governed.ledger.records import RunFinished
from governed.models.messages import usage_to_data
from governed.runtime.engine.run_order import Services
from governed.runtime.engine.runner import ended_row
from governed.runtime.engine.served_results import as_served
from governed.runtime.state.journal_state import JournalState
from governed.runtime.state.run_states import MOVES, RunState


async def abandon(
    services: Services, agent: CompiledAgent, run: str, by: str | None, *, keep_journal: bool
) -> Result[Any]:
    journal, rows = await services.store.claim_journal(run)
    has_ended = False
    try:
        history = JournalState(run, rows)
        if history.header.agent != agent.name:
            raise RefusedError(f"run {run} belongs to the agent {history.header.agent}, not to {agent.name}")
        if RunState.CANCELLED not in MOVES[state := history.state_of(run)]:
            raise RefusedError(f"run {run} is {state}, not paused")
        await services.asking.broker.end_run(run, "its run was cancelled", by)
        result = await _record_end(services, agent, history)
        paused = await services.store.results.of_run(run)
        if served := paused.served if paused else history.header.served:
            await services.store.results.keep(as_served(result, agent, history.header.owner, served))
        await journal.append(ended_row(agent, result))
        has_ended = True
        return result
    finally:
        await journal.release(keep=keep_journal or not has_ended)


async def _record_end(services: Services, agent: CompiledAgent, history: JournalState) -> Result[Any]:
    recorder, manifest = services.recorder, history.last_attempt.manifest
    if not await services.asking.broker.steps.can_name(recorder, manifest):
        manifest = agent.manifest.hash
        recorder.store_manifest(manifest, agent.manifest.to_json)
    usage = history.spending_of(history.root).usage
    recorder.write(RunFinished(manifest=manifest, run=history.root, status="cancelled", usage=usage_to_data(usage)))
    await recorder.durable()
    thread = history.header.thread
    return Result(history.root, "cancelled", usage=usage, agent=agent.name, manifest=manifest, thread=thread)
