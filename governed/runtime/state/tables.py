"""`Tables`: the little SQL that both stores speak, so that approvals, notices and results are written once."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol

Statement = tuple[Any, ...]  # its text, and then its values


class Tables(Protocol):
    """A statement names its values `$1`, `$2` and so on, and a table `governed.NAME`."""

    async def rows(self, statement: str, *values: object) -> list[Any]: ...

    async def apply(self, statements: Sequence[Statement], *, durable: bool = True) -> bool:
        """All of them in one transaction; or, if the first changes no row, none, and then False.

        One that needn't be `durable` outlasts a killed process, but may not outlast a power cut.
        """

    async def scrub(self) -> None:
        """Overwrite what was deleted, as far as the database allows."""
