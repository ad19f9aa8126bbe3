"""The default runtime, which keeps its ledger and state under `.governed/` in the current folder."""

from __future__ import annotations

import atexit
import os
from functools import cache
from typing import Unpack

from governed.agent import Agent, Result
from governed.runtime.runtime import In, Out, RunOptions, Runtime


async def run(agent: Agent[In, Out], input: In, **options: Unpack[RunOptions]) -> Result[Out]:
    """Run an agent in the default runtime, whose ledger and state are under `.governed/`."""
    return await default_runtime().run(agent, input, **options)


def run_sync(agent: Agent[In, Out], input: In, **options: Unpack[RunOptions]) -> Result[Out]:
    """As `run`, from code that isn't async."""
    return default_runtime().run_sync(agent, input, **options)


def default_runtime() -> Runtime:
    return _runtime(os.getcwd())


@cache
def _runtime(folder: str) -> Runtime:
    runtime = Runtime(workspace=folder)
    atexit.register(runtime.ledger.close)
    return runtime
