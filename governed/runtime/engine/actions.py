"""What a turn did, in the words in which later turns are told of it if it is never committed."""

from __future__ import annotations

from collections.abc import Sequence

from governed.guard.scope import RunScope
from governed.guard.stages import CallObserver, DecidedCall, FinishedCall
from governed.models.messages import Message
from governed.runtime.engine.live import Extension
from governed.runtime.state.rows import CallFinished, CallStarting, Row

_MOST_NAMED = 100
_SEE_BELOW = "The turn ended before this call's result came back. The next message says which calls ran."


class TurnActions(Extension, CallObserver):
    """The calls of a run tree that started. `rows` are those of its earlier attempts."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self._calls = {row.call: (row.tool, "unknown") for row in rows if isinstance(row, CallStarting)}
        for row in rows:
            if isinstance(row, CallFinished) and row.call in self._calls:
                self._calls[row.call] = row.tool, row.outcome.status

    def observer(self, scope: RunScope) -> CallObserver:
        return self

    async def starting(self, call: DecidedCall) -> None:
        self._calls[call.id] = call.rules.tool, "unknown"

    async def finished(self, call: FinishedCall) -> None:
        if call.outcome.call_id in self._calls:
            self._calls[call.outcome.call_id] = call.outcome.tool, call.outcome.status

    def as_messages(self, said: Message, so_far: Sequence[Message], status: str) -> list[Message]:
        """Empty if nothing ran. `so_far` has only what the model had seen, so no hook or guardrail is passed by."""
        if not self._calls:
            return []
        seen = [*so_far] or [said]
        if seen[-1].role == "assistant" and not seen[-1].calls:  # an answer that didn't pass
            seen.pop()
        unanswered = [Message("tool", _SEE_BELOW, answers=call, is_error=True) for call in seen[-1].calls]
        ran = [f"{tool} ({outcome})" for tool, outcome in self._calls.values()]
        more = f", and {len(ran) - _MOST_NAMED} more" if len(ran) > _MOST_NAMED else ""
        note = (
            f"[This turn has no answer: its status is {status}. These calls ran: {', '.join(ran[:_MOST_NAMED])}{more}.]"
        )
        return [*seen, *unanswered, Message("assistant", note)]
