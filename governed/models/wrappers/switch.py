"""`Switch`: another model for any step of a conversation."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Iterable, Mapping

from governed.errors import BuildError, ModelError, suggest
from governed.formats.text import quoted
from governed.models.model import Model, Reply, Request, Wrapper, attempt


class Switch(Wrapper):
    """`choose(request)` returns the key of one of the `models`. It can reach no other, and all are in the manifest."""

    def __init__(self, models: Mapping[str, Model], choose: Callable[[Request], str | Awaitable[str]]) -> None:
        if not isinstance(models, Mapping) or not callable(choose):
            raise BuildError("a Switch takes a mapping of names to models, and a function that returns a name")
        super().__init__(*models.values())
        self._by_key = dict(models)
        self._choose = choose

    async def respond(self, request: Request) -> Reply:
        key = self._choose(request)
        key = await key if inspect.isawaitable(key) else key
        if not isinstance(key, str) or key not in self._by_key:
            message = f"the switch chose {quoted(str(key), 60)}, which is none of its models"
            raise ModelError(message, suggest(str(key), self._by_key))
        return await attempt(self._by_key[key], request)

    def _code(self) -> Iterable[object]:
        return (self._choose, *super()._code())
