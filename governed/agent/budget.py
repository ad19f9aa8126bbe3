"""`Budget`: how much one run may spend."""

from __future__ import annotations

from dataclasses import asdict, dataclass

from governed.errors import BuildError
from governed.formats.canonical import SAFE_INTEGER, exact
from governed.formats.node import DocumentNode


@dataclass(frozen=True, slots=True, kw_only=True)
class Budget:
    """What children spend counts too. None is no limit. A run that reaches a limit ends as `terminated`."""

    max_steps: int | None = 25  # requests to a model
    max_tool_calls: int | None = None  # calls that were allowed
    max_tokens: int | None = None  # checked before each request
    max_seconds: float | None = None  # not counting time spent paused

    def __post_init__(self) -> None:
        for name, limit in asdict(self).items():
            kinds = (int, float) if name == "max_seconds" else (int,)
            if limit is not None and not (type(limit) in kinds and 0 <= limit <= SAFE_INTEGER):
                raise BuildError(f"the budget's {name} must be a number from 0 up, or None, not {limit!r:.40}")

    @classmethod
    def _from_node(cls, node: DocumentNode) -> Budget:
        keys = node.mapping(cls.__dataclass_fields__)
        seconds = keys.get("max_seconds")
        if seconds and seconds.number() < 0:
            seconds.fail("max_seconds can't be negative")
        counts = {name: value.count() for name, value in keys.items() if value is not seconds}
        return cls(**counts, max_seconds=float(seconds.number()) if seconds else None)

    def _describe(self) -> dict[str, int | str]:
        return {name: exact(limit) for name, limit in asdict(self).items() if limit is not None}
