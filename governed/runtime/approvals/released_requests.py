"""Makes a case of version 1's stored request, which had one answer at most and no times but its expiry."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from msgspec import structs

from governed.errors import InputError, StateError
from governed.guard.approvals import vet
from governed.runtime.approvals.cases import CASE_VERSION, Background, Case, answered, asked
from governed.runtime.state.approval_table import ReleasedRequest
from governed.runtime.state.journal_state import JournalState
from governed.runtime.state.store import Store


async def migrated(released: ReleasedRequest, store: Store, now: float) -> Case:
    """An answer gets the latest time at which it can have been given."""
    request, latest = released.request, min(now, released.request.expires)
    case = Case(
        version=CASE_VERSION,
        id=os.urandom(8).hex(),
        request=replace(request, asked=latest, reasons=[request.reason]),
        root=released.root,
        agent=request.agent,
        can_pause=False,  # unless it has a journal
        salt=os.urandom(16).hex(),
        is_announced=True,
        is_migrated=True,
    )
    with suppress(InputError, ValueError):
        case = _with_run(case, await _history(store, released.root))
    case = asked(case, {})
    if released.answer:
        with suppress(InputError):  # the guard wouldn't have taken it either
            case = answered(case, released.answer, vet(request, released.answer), latest)
    return case


async def _history(store: Store, root: str) -> JournalState:
    try:
        return JournalState(root, await store.read_journal(root))
    except StateError as error:
        if type(error) is StateError:  # damage, which resuming that run reports
            raise InputError(error.message) from None
        raise


def _with_run(case: Case, history: JournalState) -> Case:
    header = history.header
    return structs.replace(
        case,
        request=replace(case.request, asked=datetime.fromisoformat(history.last_attempt.time).timestamp()),
        agent=header.agent,
        thread=header.thread,
        can_pause=True,
        salt=header.salt,
        ledger=history.last_attempt.ledger,
        background=Background(words=[header.input]),
    )
