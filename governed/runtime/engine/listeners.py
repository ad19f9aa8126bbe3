"""Listeners only observe: nothing that one returns is used, and nothing that one raises stops a run."""

from __future__ import annotations

import asyncio
import inspect
import logging
from collections.abc import Awaitable, Callable, Sequence
from functools import wraps

from governed.agent.definition import CompiledAgent
from governed.agent.run_events import Event
from governed.guard.interceptors import name_of

Listener = Callable[[Event], object]


def broadcaster(listeners: Sequence[Listener], tasks: set[asyncio.Task[None]]) -> Callable[[Event], None]:
    """An async one runs beside the run, as a task that is kept in `tasks` until it ends."""

    async def finish(listener: Listener, work: Awaitable[object]) -> None:
        try:
            await work
        except Exception as error:
            _report(listener, error)

    def emit(event: Event) -> None:
        for listener in listeners:
            try:
                if inspect.isawaitable(work := listener(event)):
                    tasks.add(task := asyncio.create_task(finish(listener, work)))
                    task.add_done_callback(tasks.discard)
            except Exception as error:
                _report(listener, error)

    return emit


def listeners_of(agent: CompiledAgent) -> list[Listener]:
    """Those of the agent and its children. Each hears only the runs of its own agent, whose manifest names it."""

    def only(manifest: str, listener: Listener) -> Listener:
        @wraps(listener, updated=())
        def hear(event: Event) -> object:
            return listener(event) if event.manifest == manifest else None

        return hear

    agents = dict.fromkeys(agent.walk())
    return [only(each.manifest.hash, listener) for each in agents for listener in each.listeners]


def _report(listener: Listener, error: Exception) -> None:
    logging.getLogger("governed").error("the listener %s failed", name_of(listener), exc_info=error)
