"""Annotations that tell the guard which arguments are paths and URLs."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from governed.policy.shape import MARK_KEY


@dataclass(frozen=True, slots=True)
class Mark:
    """Travels through the JSON schema, so it is found at any depth under the name that the model uses."""

    kind: str

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        """Validation ignores this note. It is there so that a mark which the JSON schema loses is noticed."""
        found = handler(source)
        return {**found, "metadata": {**found.get("metadata", {}), MARK_KEY: self.kind}}

    def __get_pydantic_json_schema__(self, schema: Any, handler: Any) -> Any:
        found = handler(schema)
        return {**found, MARK_KEY: [*found.get(MARK_KEY, ()), self.kind]}


ReadPath = Annotated[Path, Mark("read_path")]
"""A path that the tool reads. It arrives absolute and resolved, and only if `filesystem.read` grants it."""

WritePath = Annotated[Path, Mark("write_path")]
"""A path that the tool writes. It arrives absolute and resolved, and only if `filesystem.write` grants it."""

Url = Annotated[str, Mark("url")]
"""A URL that the tool requests. Since the method isn't known, only a rule without a method grants it."""

EditPath = Annotated[Path, Mark("read_path"), Mark("write_path")]
HttpMethod = Annotated[Literal["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"], Mark("http_method")]
Argv = Annotated[list[str], Mark("command")]
