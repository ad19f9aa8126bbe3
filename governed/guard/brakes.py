"""`Brake`: something outside the manifest that may stop a call, such as an operator's halt. It can only deny."""

from __future__ import annotations

from typing import Protocol

from governed.guard.scope import RunScope
from governed.guard.stages import PendingCall
from governed.policy.decide import Decision


class Brake(Protocol):
    async def objection(self, scope: RunScope, call: PendingCall) -> Decision | None:
        """It is asked just before each decision, and so maybe several times for one call. If it raises, none runs."""
