"""What an approver is told of the way to a call. Results stay out: they may hold what only the model may read."""

from __future__ import annotations

import json
from collections.abc import Sequence

from governed.models.model import reply_from_data
from governed.runtime.approvals.cases import Background, EarlierCall
from governed.runtime.state.journal_state import fingerprint
from governed.runtime.state.rows import CallFinished, Replied, Row

_TURNS = 4
_CALLS = 20
_CHARACTERS = 2_000


def background_of(said: Sequence[str], rows: Sequence[Row], run: str, calls_made: int) -> Background:
    """`said` is what the requester typed in each turn. `rows` is the journal, which someone else's loop lacks."""
    arguments: dict[str, str] = {}
    calls: list[EarlierCall] = []
    model_words = ""
    for row in rows:
        if isinstance(row, Replied):
            message = reply_from_data(row.reply).message
            arguments |= {fingerprint(call): _as_text(call.arguments) for call in message.calls}
            model_words = message.text if row.run == run else model_words
        elif isinstance(row, CallFinished):
            status = "denied" if row.outcome.verdict == "deny" else row.outcome.status
            calls.append(EarlierCall(row.tool, _cut(arguments.get(row.fingerprint, "(arguments not kept)")), status))
    shown = calls[-_CALLS:]
    return Background(
        words=[_cut(text) for text in said[-_TURNS:] if text],
        model_words=_cut(model_words),
        calls=shown,
        calls_left_out=max(len(calls), calls_made) - len(shown),
    )


def _as_text(arguments: object) -> str:
    return arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False, default=str)


def _cut(text: str) -> str:
    more = len(text) - _CHARACTERS
    return text if more <= 0 else f"{text[:_CHARACTERS]}… [{more:,} more characters aren't shown]"
