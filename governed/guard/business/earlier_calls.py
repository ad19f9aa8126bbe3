"""`EarlierCalls`: what `earlier.TOOL` is, for one run tree."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress

from governed.guard.business.business_state import RememberedCall, ThreadCalls
from governed.policy.conditions.json_data import Json, dumps, loads, result_snapshot


class EarlierCalls:
    """`tools` are those whose calls are kept. `journalled` are the tree's own, from before it was resumed."""

    def __init__(
        self,
        tools: Collection[str],
        store: ThreadCalls,
        thread: tuple[str, str] | None,
        root: str,
        journalled: Iterable[RememberedCall],
    ) -> None:
        self.tools = tools
        self.is_whole = thread is None  # until the thread's are read
        self._store = store
        self._thread = thread
        self._root = root
        self._calls = {each.call: each for each in journalled}
        self._data: dict[str, Json] = {}  # by call, as far as it has been needed

    async def read_thread(self) -> None:
        if self._thread:
            self._calls = {each.call: each for each in await self._store.of(self._thread)} | self._calls
        self.is_whole = True

    def ids(self, tool: str) -> list[str]:
        return [each.call for each in self._calls.values() if each.tool == tool]

    def of(self, tool: str) -> list[Json]:
        """An erased call keeps its place, and has no `args` or `result`."""
        for call in (ids := self.ids(tool)):
            if call not in self._data:
                self._data[call] = loads(self._calls[call].content or "{}")
        return [self._data[call] for call in ids]

    async def add(self, call: str, tool: str, arguments: Json, output: object) -> RememberedCall:
        """It counts at once, and it is stored even if the run is being cancelled."""
        earlier = self._calls[call] = RememberedCall(call, tool, _content(arguments, lambda: result_snapshot(output)))
        if self._thread:
            await asyncio.shield(self._store.add(self._thread, self._root, earlier))
        return earlier


def _content(arguments: Json, result: Callable[[], Json]) -> str:
    """A result that has no JSON form is left out, so a condition that reads it denies."""
    with suppress(ValueError, RecursionError):
        loads(text := dumps({"args": arguments, "result": result()}))
        return text
    return dumps({"args": arguments})
