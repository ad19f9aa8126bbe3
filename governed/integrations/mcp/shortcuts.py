"""A plain `tools/call` on a pipe, in each direction, without the SDK's dispatch, which costs several times the guard.

docs/mcp.md has the measurement that justifies it. It uses only the SDK's public names.
The SDK still opens every connection, and carries all that isn't plain: progress, questions, and every other method.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine, Mapping
from itertools import count
from typing import Any

from mcp import MCPError, types
from mcp.shared.exceptions import ConnectionClosedError
from mcp.types.methods import serialize_server_result
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from governed.errors import GovernedError
from governed.integrations.mcp.pipes import write_message

Data = dict[str, Any]
Work = Coroutine[Any, Any, types.CallToolResult]

_ENVELOPE = (types.PROTOCOL_VERSION_META_KEY, types.CLIENT_CAPABILITIES_META_KEY, "progressToken")


class Outgoing:
    """Our calls to a local server. Their ids are text, and the SDK's are numbers."""

    def __init__(self, writer: asyncio.StreamWriter, client: types.Implementation) -> None:
        self._writer = writer
        self._has_ended = False
        self._client = client.model_dump(exclude_none=True)
        self._ids = count(1)
        self._waiting: dict[str, asyncio.Future[Data | None]] = {}

    async def call(self, version: str, name: str, arguments: Data) -> types.CallToolResult:
        parameters: Data = {"name": name, "arguments": arguments}
        if version in MODERN_PROTOCOL_VERSIONS:
            parameters["_meta"] = {
                types.PROTOCOL_VERSION_META_KEY: version,
                types.CLIENT_CAPABILITIES_META_KEY: {},
                types.CLIENT_INFO_META_KEY: self._client,
            }
        reply = None if self._has_ended else await self._exchange(parameters)
        if reply is None:
            raise ConnectionClosedError(types.CONNECTION_CLOSED, "Connection closed")
        if "error" in reply:
            raise MCPError.from_error_data(types.ErrorData.model_validate(reply["error"]))
        if reply["result"].get("resultType", "complete") != "complete":
            raise MCPError(types.INVALID_REQUEST, "It has a question for a client, and none is passed on")
        return types.CallToolResult.model_validate(reply["result"], by_name=False)

    def take(self, message: Data | None) -> bool:
        if message is None:
            self._has_ended = True
            waiting = [*self._waiting.values()]
        elif "method" not in message and isinstance(key := message.get("id"), str) and key in self._waiting:
            waiting = [self._waiting[key]]
        else:
            return False
        for future in (each for each in waiting if not each.done()):
            future.set_result(message)
        return True

    async def _exchange(self, parameters: Data) -> Data | None:
        key = f"call-{next(self._ids)}"
        self._waiting[key] = asyncio.get_running_loop().create_future()
        try:
            write_message(self._writer, {"id": key, "method": "tools/call", "params": parameters})
            return await self._waiting[key]
        except asyncio.CancelledError:
            write_message(self._writer, {"method": "notifications/cancelled", "params": {"requestId": key}})
            raise
        finally:
            del self._waiting[key]


class Incoming:
    """A client's calls to the gateway. `begin` gives the work for one, or None if the SDK must carry it."""

    def __init__(self, begin: Callable[[str, Data], Work | None], server: Data) -> None:
        self._begin = begin
        self._server = server
        self._accepted: tuple[str, list[Any]] | None = None
        self._working: dict[str | int, asyncio.Task[None]] = {}

    def accept(self, version: str, parameters: Mapping[str, Any]) -> None:
        """The SDK has let this request in, so it would let in any other in the same envelope."""
        self._accepted = version, _envelope(parameters)

    def take(self, writer: asyncio.StreamWriter, message: Data | None) -> bool:
        match message:
            case {"method": "notifications/cancelled", "params": {"requestId": str() | int() as key}}:
                return key in self._working and self._working[key].cancel()
            case {"jsonrpc": "2.0", "method": "tools/call", "id": str() | int() as key, "params": dict() as given}:
                return key not in self._working and self._start(writer, key, given)
        return False

    async def aclose(self) -> None:
        for task in (tasks := [*self._working.values()]):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _start(self, writer: asyncio.StreamWriter, key: str | int, given: Data) -> bool:
        name, arguments = given.get("name"), given.get("arguments", {})
        is_plain = (
            isinstance(name, str) and isinstance(arguments, dict) and given.keys() <= {"name", "arguments", "_meta"}
        )
        if not (is_plain and self._accepted and self._accepted[1] == _envelope(given)):
            return False
        if (work := self._begin(str(name), arguments)) is None:
            return False

        def forget(_: object) -> None:
            work.close()  # it may have been cancelled before it began
            del self._working[key]

        self._working[key] = task = asyncio.create_task(self._answer(writer, key, work, self._accepted[0]))
        task.add_done_callback(forget)
        return True

    async def _answer(self, writer: asyncio.StreamWriter, key: str | int, work: Work, version: str) -> None:
        try:
            result = (await work).model_dump(mode="json", by_alias=True, exclude_none=True)
            result = serialize_server_result("tools/call", version, result)
        except Exception as error:
            message = error.message if isinstance(error, GovernedError) else "Internal server error"
            return write_message(writer, {"id": key, "error": {"code": types.INTERNAL_ERROR, "message": message}})
        if version in MODERN_PROTOCOL_VERSIONS:
            result |= {"resultType": "complete", "_meta": {types.SERVER_INFO_META_KEY: self._server}}
        return write_message(writer, {"id": key, "result": result})


def _envelope(parameters: Mapping[str, Any]) -> list[Any]:
    meta = parameters.get("_meta", {})
    return [meta.get(key) for key in _ENVELOPE] if isinstance(meta, dict) else [False]
