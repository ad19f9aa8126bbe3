"""MCP's stdio transport over asyncio's pipes: one message a line, with no thread or queue in between."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self

import anyio
from mcp import types
from mcp.shared.message import SessionMessage
from pydantic_core import from_json, to_json

Shortcut = Callable[[dict[str, Any] | None], bool]


def write_message(writer: asyncio.StreamWriter, message: dict[str, Any]) -> None:
    if not writer.is_closing():
        writer.write(to_json({"jsonrpc": "2.0", **message}) + b"\n")


class MessageLines:
    """Both of the streams that the SDK wants. `noise` is given each line that is no message.

    `shortcut` sees each message first, and None at the end. One for which it returns True doesn't reach the SDK.
    """

    def __init__(
        self,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
        noise: Callable[[bytes], None],
        shortcut: Shortcut | None,
    ) -> None:
        self._reader = reader
        self._writer = writer
        self._noise = noise
        self._shortcut: Shortcut = shortcut or (lambda _: False)

    async def receive(self) -> SessionMessage:
        while line := await self._line():
            try:
                if isinstance(data := from_json(line), dict) and self._shortcut(data):
                    continue
                return SessionMessage(types.jsonrpc_message_adapter.validate_json(line, by_name=False))
            except ValueError:
                if (failure := self._refuse(line)) and not self._shortcut(failure):
                    return SessionMessage(types.JSONRPCError(jsonrpc="2.0", **failure))
        raise anyio.EndOfStream

    async def send(self, item: SessionMessage, /) -> None:
        try:
            self._writer.write(item.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")
            await self._writer.drain()
        except OSError as error:
            raise anyio.BrokenResourceError from error

    async def aclose(self) -> None:
        """The pipes belong to whoever opened them."""

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> SessionMessage:
        try:
            return await self.receive()
        except anyio.EndOfStream:
            raise StopAsyncIteration from None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._shortcut(None)

    async def _line(self) -> bytes:
        try:
            return await self._reader.readline()
        except ValueError:
            self._noise(b"[it sent a message that was too long to read]\n")
            return b""

    def _refuse(self, line: bytes) -> dict[str, Any] | None:
        """A request or reply that can't be read fails at once, so that nobody waits for it."""
        with suppress(ValueError, RecursionError):
            data = json.loads(line.decode(errors="replace"))
            if isinstance(data, dict) and "jsonrpc" in data and type(data.get("id")) in (int, str):
                failure = {
                    "id": data["id"],
                    "error": {"code": types.PARSE_ERROR, "message": "The message isn't valid MCP"},
                }
                if "method" not in data:
                    return failure
                write_message(self._writer, failure)
        self._noise(line)
        return None
