"""Opens a run's `deps`, if they are something that has to be opened, for one attempt at the run."""

from __future__ import annotations

import inspect
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    AsyncExitStack,
    asynccontextmanager,
    contextmanager,
)
from typing import Any

from governed.errors import InputError
from governed.tools.threads import in_thread


async def opened(deps: Any, stack: AsyncExitStack) -> Any:
    """Closing the stack closes them as after a success, since the calls that ran stand however the run ended."""
    if deps is None:
        return None
    if inspect.iscoroutine(deps):
        deps = await deps
    if _is_spent(deps):
        raise InputError("these `deps` have been used already", "Call their function again for each run or resume.")
    if inspect.isasyncgen(deps):
        deps = asynccontextmanager(lambda it: it)(deps)
    elif inspect.isgenerator(deps):
        deps = contextmanager(lambda it: it)(deps)
    if isinstance(deps, AbstractAsyncContextManager) and _is_only_an_opener(deps):
        value = await deps.__aenter__()
        stack.push_async_callback(deps.__aexit__, None, None, None)
        return value
    if isinstance(deps, AbstractContextManager) and _is_only_an_opener(deps):
        value = await in_thread(deps.__enter__)
        stack.push_async_callback(in_thread, lambda: deps.__exit__(None, None, None))
        return value
    return deps


def _is_only_an_opener(manager: object) -> bool:
    """One with methods of its own, such as a client, is useful as it is, and may be shared by other runs."""
    return not any(name[0] != "_" and callable(getattr(type(manager), name, None)) for name in dir(type(manager)))


def _is_spent(deps: object) -> bool:
    return (inspect.isgenerator(deps) and not deps.gi_frame) or (inspect.isasyncgen(deps) and not deps.ag_frame)
