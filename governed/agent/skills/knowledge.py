"""`Knowledge`: text that is loaded only if the model asks for it."""

from __future__ import annotations

import os
from collections.abc import Awaitable, Callable, Iterable
from pathlib import Path

from governed.agent.compile.defining_files import calling_file
from governed.errors import BuildError
from governed.formats.text import read_text
from governed.guard.interceptors import name_of
from governed.tools.declaring import Tool
from governed.tools.threads import in_thread, settled


class Knowledge(Tool):
    """List it under `tools`. `content` is the text itself, a `Path`, or a function that gets the text."""

    risk = "low"
    idempotent = True

    def __init__(self, name: str, description: str, content: str | Path | Callable[[], str | Awaitable[str]]) -> None:
        if isinstance(content, Path) and not content.is_file():
            raise BuildError(f"the knowledge {name} is in {content}, which isn't a file")
        self.name = name
        self.description = description
        self._content = Path(os.path.abspath(content)) if isinstance(content, Path) else content
        self._beside = os.path.dirname(os.path.abspath(calling_file() or ""))  # where it was declared

    async def run(self) -> str:
        content = self._content
        if isinstance(content, Path):
            return str(await in_thread(lambda: read_text(content)))
        return content if isinstance(content, str) else str(await settled(await in_thread(content)))

    def _source(self) -> str:
        """For the manifest, since no `filesystem` grant covers it."""
        if isinstance(self._content, Path):
            file, beside = os.path.realpath(self._content), os.path.realpath(self._beside)
            is_near = len(Path(os.path.commonpath([file, beside])).parts) > 1
            return f"file {Path(os.path.relpath(file, beside) if is_near else file).as_posix()}"
        return "text" if isinstance(self._content, str) else f"function {name_of(self._content)}"

    def _code(self) -> Iterable[object]:
        return () if isinstance(self._content, str) else (self._content,)
