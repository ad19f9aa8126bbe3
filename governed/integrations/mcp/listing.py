"""Reads a server's lists, page by page. A tool that can't be used costs only itself."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any

from mcp import MCPError, types
from mcp.client import MCPMessage, SendNext
from pydantic import ValidationError

from governed import limits
from governed.errors import ToolError


class ToolSieve:
    """Middleware. The SDK would refuse a whole page for one tool that doesn't fit the protocol."""

    def __init__(self) -> None:
        self.left_out: dict[str, str] = {}  # why, by the server's own name for each

    async def __call__(self, message: MCPMessage[Any], call_next: SendNext) -> dict[str, Any]:
        result = await call_next(message)
        if message.method != "tools/list" or not isinstance(result.get("tools"), list):
            return result
        return result | {"tools": [*filter(self._fits, result["tools"])]}

    def _fits(self, listed: Any) -> bool:
        try:
            tool = types.Tool.model_validate(listed, by_name=False)
        except ValidationError as error:
            name = str(listed.get("name", "")) if isinstance(listed, dict) else ""
            self.left_out[name] = f"its `{'.'.join(map(str, error.errors()[0]['loc']))}` doesn't fit the protocol"
            return False
        if not (fits := _describes_an_object(tool.input_schema)):
            self.left_out[tool.name] = "its schema isn't that of an object"
        elif tool.output_schema is not None and not _describes_an_object(tool.output_schema):
            del listed["outputSchema"]  # which only a client of the newest protocol could be given
        return fits


def _describes_an_object(schema: dict[str, Any]) -> bool:
    has_fields = isinstance(schema.get("properties", {}), dict) and isinstance(schema.get("required", []), list)
    return schema.get("type") == "object" and has_fields


async def every_page(fetch: Callable[..., Awaitable[Any]], key: str) -> list[Any]:
    """An empty cursor is a cursor. But some servers mean the end by it, and then refuse it or start again."""
    first = page = await fetch(cursor=None)
    found = [*getattr(first, key)]
    cursors: set[str] = set()
    while (cursor := page.next_cursor) is not None:
        if max(len(found), len(cursors)) > limits.MCP_LIST_ITEMS:
            break
        if cursor in cursors and cursor:
            raise ToolError(f"The server's list of {key} never ends: it gave the same cursor twice.")
        try:
            page = None if cursor in cursors else await fetch(cursor=cursor)
        except MCPError as error:
            if cursor or error.code != types.INVALID_PARAMS:
                raise
            page = None
        if page is None or (not cursor and getattr(page, key) == getattr(first, key)):
            break
        cursors.add(cursor)
        found += getattr(page, key)
    if max(len(found), len(cursors)) > limits.MCP_LIST_ITEMS:
        raise ToolError(f"The server's list of {key} {limits.over('MCP_LIST_ITEMS')}.")
    return found


def as_data(model: Any) -> dict[str, Any]:
    """As it stands on the wire."""
    data: dict[str, Any] = model.model_dump(mode="json", by_alias=True, exclude_none=True)
    return data
