"""A server's result as text for a model. What isn't text is named, so that nothing is dropped in silence."""

from __future__ import annotations

import json
from contextlib import suppress
from typing import Any

from mcp import types

from governed.integrations.mcp.listing import as_data


def result_as_text(result: Any) -> str:
    match result:
        case types.CallToolResult():
            texts = [*map(_block_text, result.content)]
            if (data := result.structured_content) is not None and not _is_repeated_in(data, result):
                texts.append(json.dumps(data, ensure_ascii=False))
            return "\n".join(texts)
        case types.ReadResourceResult():
            return "\n".join(map(_block_text, result.contents))
        case types.GetPromptResult():
            return "\n".join(f"{message.role}: {_block_text(message.content)}" for message in result.messages)
    return json.dumps(result if isinstance(result, dict) else as_data(result), ensure_ascii=False)


def _is_repeated_in(data: Any, result: types.CallToolResult) -> bool:
    """Most servers say the same twice, and the SDKs wrap a bare value in an object with one key."""
    texts = [block.text for block in result.content if isinstance(block, types.TextContent)]
    values = [*map(_parsed, texts)]
    forms = [*texts, *values, texts, values, [*map(as_data, result.content)]] if result.content else []
    is_wrapped = isinstance(data, dict) and len(data) == 1
    return data in forms or (is_wrapped and next(iter(data.values())) in forms)


def _parsed(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    return text


def _block_text(block: Any) -> str:
    match block:
        case types.TextContent() | types.TextResourceContents():
            return block.text
        case types.EmbeddedResource():
            return _block_text(block.resource)
        case types.ResourceLink():
            return f"[a link to the resource {block.uri}]"
    size = len((getattr(block, "data", None) or getattr(block, "blob", "")).rstrip("=")) * 3 // 4
    return f"[{size:,} bytes of {block.mime_type or 'binary data'}, which aren't shown]"
